//! The payment network. Each bank is a service, and a payment between two of them is a *note*.
//!
//! ```text
//! source         debit ──────────────────────▶ settle    or    refund
//!                  │                             ▲               ▲
//! destination      └──▶ credit ──────────────────┘               │
//!                  └──▶ return, or a credit that cannot be made ─┘
//! ```
//!
//! A bank's circuit is in three files: `request` decodes an operation, `rules` runs it, and `list` ties
//! the notes to what the batch publishes. [`Network`] checks each arrow between two banks against the
//! banks' traces.
//!
//! See docs/protocol.md#the-payment-network.

mod list;
mod network;
mod operation;
mod request;
mod rules;
mod views;

use serde::{Deserialize, Serialize};
use sumac_circuits::{api::Num, execute::Execution, slot::Slot};
use sumac_framework::app::{
    Amendment, App, Emitted, Encoded, Invalid, Lookup, Shape, State, StateError, View, ViewError,
};
use sumac_protocol::{
    F,
    encoding::{Amount, Element},
    field::low_u128,
    trace::BatchStatement,
};
use utoipa::ToSchema;

use crate::ledger;

pub use list::{Event, Listing, listings};
pub use network::{Breach, Gap, Network, Tally};
pub use operation::{Note, Operation, link_key, note_key, relay_key, salt};
pub use rules::{AMOUNT, BANK};
pub use views::{Link, Payment};

/// The payments app: one bank.
pub struct Payments;

/// How a request ended. A refusal uses the nonce and changes nothing else, except that a credit
/// which is refused for `unknown_recipient` or `over_limit` returns its note.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It was done.
    Ok = 0,
    /// The payer has less than the amount: an account, an asset's unissued rest, or a link's headroom.
    InsufficientFunds = 1,
    /// The recipient has no account in this asset.
    UnknownRecipient = 2,
    /// The asset or account was there already.
    AlreadyExists = 3,
    /// This asset has no link to that bank. A bank has none to itself.
    UnknownBank = 4,
    /// The credit is for more than the link's headroom.
    OverLimit = 5,
    /// The note has been credited or returned before.
    DuplicateNote = 6,
    /// This bank did not send the note, or has refunded or settled it.
    UnknownNote = 7,
}

impl Verdict {
    const ALL: [Self; 8] = [
        Self::Ok,
        Self::InsufficientFunds,
        Self::UnknownRecipient,
        Self::AlreadyExists,
        Self::UnknownBank,
        Self::OverLimit,
        Self::DuplicateNote,
        Self::UnknownNote,
    ];
}

impl From<Verdict> for u64 {
    fn from(verdict: Verdict) -> Self {
        verdict as Self
    }
}

/// A bank's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Outcome {
    /// How the request ended.
    pub result: Verdict,
    /// The signer's balance afterwards. For an asset it is what can still be issued, and for a link its headroom.
    pub balance: Amount,
    /// The hash of the note that the request put in its batch's list, if it put one there.
    pub note: Option<Element>,
}

impl Outcome {
    /// Decodes the response in a bank's receipt. Returns `None` if the response is malformed.
    pub fn from_response(response: &[F]) -> Option<Self> {
        let &[status, balance, note] = response else { return None };
        let result = Verdict::ALL.into_iter().find(|&verdict| F::from(verdict as u64) == status)?;
        let note = Some(Element(note)).filter(|note| *note != Element::default());
        Some(Self { result, balance: Amount(low_u128(balance)), note })
    }
}

impl App for Payments {
    const NAME: &'static str = "payments";
    const VERSION: u32 = 1;
    const SHAPE: Shape =
        Shape { batch_inputs: list::INPUTS, ..Shape::new(request::KEY_BITS, 4, 6) };

    type Operation = Operation;
    type Outcome = Outcome;

    fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
        rules::step(slot)
    }

    fn encode(operation: &Operation) -> Result<Encoded, Invalid> {
        operation.encode()
    }

    fn outcome(_: &Operation, response: &[F], _: &dyn State) -> Result<Outcome, StateError> {
        Outcome::from_response(response).ok_or_else(|| StateError("not a bank's response".into()))
    }

    fn screen(operation: &Operation, state: &dyn State) -> Result<(), ViewError> {
        // A note has to be settled or returned whatever asset it names, so it is not screened.
        let inside = operation.in_ledger();
        let asset = match operation {
            Operation::Link { asset, .. }
            | Operation::RaiseLimit { asset, .. }
            | Operation::LowerLimit { asset, .. }
            | Operation::Debit { asset, .. } => Some(asset),
            _ => inside.as_ref().and_then(ledger::Operation::asset),
        };
        asset.map_or(Ok(()), |asset| ledger::views::refuse_alias(state, asset))
    }

    fn amend(
        operation: &Operation,
        execution: &Execution,
        entry: &mut Lookup<'_>,
    ) -> Vec<Amendment> {
        views::amend(operation, execution, entry)
    }

    fn views() -> Vec<View> {
        views::all()
    }

    fn data(emitted: &[Vec<F>]) -> Vec<F> {
        list::data(emitted)
    }

    fn inputs(batch: &BatchStatement) -> Result<Vec<F>, String> {
        list::inputs(batch)
    }

    fn finish<'c>(emitted: &[Emitted<'c>], inputs: &[Num<'c>]) {
        list::finish(emitted, inputs);
    }
}
