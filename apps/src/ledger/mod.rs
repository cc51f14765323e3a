//! The ledger: assets, accounts, payments, holds and groups, with 128-bit amounts.
//!
//! The circuit is in three files: `request` decodes an operation, `rules` runs it, and `group` ties a
//! group's legs together.
//!
//! See docs/protocol.md#the-ledger.

mod group;
mod holds;
mod operation;
mod replica;
mod request;
mod ring;
mod rules;
pub mod statement;
pub(super) mod views;

use serde::{Deserialize, Serialize};
use sumac_circuits::{api::Num, execute::Execution, slot::Slot};
use sumac_framework::app::{
    Amendment, App, Encoded, IndexEntry, Invalid, Leg, Lookup, Shape, State, StateError, View,
    ViewError,
};
use sumac_protocol::{
    F,
    encoding::{Amount, Transcript},
    field::{from_u128, low_u128, power_of_two},
    name::Name,
};
use utoipa::ToSchema;

use request::{ACCOUNT_BITS, ASSET_BITS, KEY_BITS, Kind};

pub use holds::Hold;
pub use operation::Operation;
pub use rules::AMOUNT;
pub use views::{Account, Asset};

/// The most legs in a group.
pub const MAX_LEGS: usize = 8;

/// The most decimal places of an asset. With any more, one whole unit would not fit 128 bits.
pub const MAX_DECIMALS: u8 = 38;

/// The ledger app.
pub struct Ledger;

/// How a request ended. All but `ok` are refusals, which use the nonce and change nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It was done.
    Ok = 0,
    /// The payer has less than the amount, or the asset has less than that left to issue.
    InsufficientFunds = 1,
    /// The recipient has no account in this asset.
    UnknownRecipient = 2,
    /// The asset or account was there already.
    AlreadyExists = 3,
    /// No hold of this number is open from this payer to this payee, in this asset.
    UnknownHold = 4,
    /// The hold has expired, and can only be released or voided; or a new one would have.
    HoldExpired = 5,
    /// The hold cannot be released yet.
    HoldNotExpired = 6,
    /// The capture is for more than the hold has.
    ExceedsHold = 7,
    /// Another leg of the group was refused.
    GroupFailed = 8,
}

impl Verdict {
    const ALL: [Self; 9] = [
        Self::Ok,
        Self::InsufficientFunds,
        Self::UnknownRecipient,
        Self::AlreadyExists,
        Self::UnknownHold,
        Self::HoldExpired,
        Self::HoldNotExpired,
        Self::ExceedsHold,
        Self::GroupFailed,
    ];
}

impl From<Verdict> for u64 {
    fn from(verdict: Verdict) -> Self {
        verdict as Self
    }
}

/// The ledger's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Outcome {
    /// How the request ended.
    pub result: Verdict,
    /// The signer's balance afterwards, without what it has on hold. For an asset it is what can still be issued.
    pub balance: Amount,
}

impl Outcome {
    /// Decodes a ledger's response, or a bank's response to one of the ledger's operations.
    pub fn from_response(response: &[F]) -> Option<Self> {
        let &[status, balance, ..] = response else { return None };
        let result = Verdict::ALL.into_iter().find(|&verdict| F::from(verdict as u64) == status)?;
        Some(Self { result, balance: Amount(low_u128(balance)) })
    }
}

/// The first `bits` bits of the hash of a name.
fn id(label: &str, name: &Name, bits: usize) -> u128 {
    let digest = Transcript::new(label).bytes(name.as_str()).finish().0;
    u128::from_be_bytes(std::array::from_fn(|i| digest[i])) >> (128 - bits)
}

pub(super) fn asset_id(asset: &Name) -> u128 {
    id("sumac/ledger/asset", asset, ASSET_BITS)
}

pub(super) fn account_id(account: &Name) -> u128 {
    id("sumac/ledger/account", account, ACCOUNT_BITS)
}

fn key(kind: Kind, middle: u128, account: u128) -> F {
    let high = (kind as u128) << ASSET_BITS | middle;
    from_u128(high) * power_of_two(ACCOUNT_BITS) + from_u128(account)
}

/// The key of an asset's record.
pub fn asset_key(asset: &Name) -> F {
    key(Kind::Asset, asset_id(asset), 0)
}

/// The key of an account's record.
pub fn account_key(asset: &Name, account: &Name) -> F {
    key(Kind::Account, asset_id(asset), account_id(account))
}

/// The key of a hold's record.
pub fn hold_key(number: u64, payer: &Name) -> F {
    key(Kind::Hold, number.into(), account_id(payer))
}

/// If `operation` is a valid leg, returns its group's hash chain and the leg's index.
fn chain(operation: &Operation) -> Option<(Vec<F>, usize)> {
    let Operation::Leg { group, legs, index } = operation else { return None };
    Some((operation::links(group, legs).ok()?, *index)).filter(|_| *index < legs.len())
}

fn took_effect(execution: &Execution) -> bool {
    Outcome::from_response(&execution.response).is_some_and(|o| o.result == Verdict::Ok)
}

impl App for Ledger {
    const NAME: &'static str = "ledger";
    const VERSION: u32 = 1;
    const SHAPE: Shape = Shape { carry_fields: group::CARRY_FIELDS, ..Shape::new(KEY_BITS, 3, 4) };

    type Operation = Operation;
    type Outcome = Outcome;

    fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
        rules::step(slot)
    }

    fn encode(operation: &Operation) -> Result<Encoded, Invalid> {
        operation.encode()
    }

    fn outcome(_: &Operation, response: &[F], _: &dyn State) -> Result<Outcome, StateError> {
        Outcome::from_response(response).ok_or_else(|| StateError("not a ledger's response".into()))
    }

    fn screen(operation: &Operation, state: &dyn State) -> Result<(), ViewError> {
        operation.asset().map_or(Ok(()), |asset| views::refuse_alias(state, asset))
    }

    fn hints(operation: &Operation, _: &mut dyn FnMut(F) -> Vec<F>, _: &mut Lookup<'_>) -> Vec<F> {
        chain(operation).map(|(links, index)| links[index + 1]).into_iter().collect()
    }

    fn leg(operation: &Operation) -> Option<Leg> {
        chain(operation).map(|(links, index)| Leg { group: links[0], index, legs: links.len() - 1 })
    }

    fn index(operation: &Operation, execution: &Execution) -> Vec<IndexEntry> {
        let names = views::index(operation).into_iter().filter(|_| took_effect(execution));
        names.chain(statement::index(operation, execution)).collect()
    }

    fn amend(
        operation: &Operation,
        execution: &Execution,
        entry: &mut Lookup<'_>,
    ) -> Vec<Amendment> {
        if took_effect(execution) {
            holds::amend(operation.action(), execution, entry)
        } else {
            replica::learn_name(operation, execution, entry)
        }
    }

    fn views() -> Vec<View> {
        views::all().into_iter().chain(holds::views()).chain(statement::views()).collect()
    }

    fn replica_views() -> Vec<View> {
        Self::views().into_iter().chain([replica::balance_view()]).collect()
    }
}
