//! The payment network. Each bank is a service, and a payment between two of them is a *note*.
//!
//! ```text
//! source         debit ──────────────────────▶ settle    or    refund
//!                  │                             ▲               ▲
//! destination      └──▶ credit ──────────────────┘               │
//!                  └──▶ return, or a credit that cannot be made ─┘
//! ```
//!
//! `list` ties a batch's notes to what the batch publishes, and [`Network`] checks each arrow between two
//! banks against the banks' traces.
//!
//! See docs/protocol.md#the-payment-network.

mod index;
mod list;
mod network;
mod operation;
mod outcome;
mod records;
mod request;
mod rules;
mod views;

use sumac_circuits::{api::Num, execute::Execution, slot::Slot};
use sumac_framework::app::{
    Amendment, App, Emitted, Encoded, Invalid, Lookup, Shape, State, StateError, View, ViewError,
};
use sumac_protocol::{F, service::Publication};

use crate::index::Index;

pub use crate::layout::AMOUNT;
pub use list::{Event, Listing, listings};
pub use network::{Breach, Gap, Network, Tally};
pub use operation::{Note, Operation, salt};
pub use outcome::{Outcome, Verdict};
pub use records::{BANK, link_key, note_key, relay_key};
pub use views::{Link, Payment};

/// The payments app: one bank.
pub struct Payments;

impl App for Payments {
    const NAME: &'static str = "payments";
    const VERSION: u32 = 1;
    const SHAPE: Shape =
        Shape { batch_inputs: list::INPUTS, ..Shape::new(records::KEY_BITS, 4, 6) };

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
        index::refuse_alias(operation, state)
    }

    fn amend(
        operation: &Operation,
        execution: &Execution,
        entry: &mut Lookup<'_>,
    ) -> Vec<Amendment> {
        Index::amend(entry, |index| index::amend(index, operation, execution))
    }

    fn views() -> Vec<View> {
        views::all()
    }

    fn data(emitted: &[Vec<F>]) -> Vec<F> {
        list::data(emitted)
    }

    fn inputs(batch: Publication<'_>) -> Result<Vec<F>, String> {
        list::inputs(batch)
    }

    fn finish<'c>(emitted: &[Emitted<'c>], inputs: &[Num<'c>]) {
        list::finish(emitted, inputs);
    }
}
