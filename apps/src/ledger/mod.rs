//! The ledger: assets, accounts, payments, holds and groups, with 128-bit amounts.
//!
//! `group` holds the rules that tie a group's legs together. `holds` and `account_statement` keep
//! indexes of their own.
//!
//! See docs/protocol.md#the-ledger.

pub mod account_statement;
mod group;
mod holds;
pub(crate) mod index;
mod operation;
mod outcome;
pub(crate) mod records;
mod request;
mod ring;
mod rules;
pub(crate) mod views;

use sumac_circuits::{api::Num, execute::Execution, slot::Slot};
use sumac_framework::app::{
    Amendment, App, Encoded, IndexEntry, Invalid, Leg, Lookup, Shape, State, StateError, View,
    ViewError,
};
use sumac_protocol::F;

use crate::index::{Index, took_effect};
use records::KEY_BITS;

pub use crate::layout::AMOUNT;
pub use holds::Hold;
pub use operation::{MAX_DECIMALS, MAX_LEGS, Operation};
pub use outcome::{Outcome, Verdict};
pub use records::{account_key, asset_key, hold_key};
pub use views::{Account, Asset};

/// The ledger app.
pub struct Ledger;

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
        operation.asset().map_or(Ok(()), |asset| index::refuse_alias(state, asset))
    }

    fn hints(operation: &Operation, _: &mut dyn FnMut(F) -> Vec<F>, _: &mut Lookup<'_>) -> Vec<F> {
        operation.chain().map(|(links, index)| links[index + 1]).into_iter().collect()
    }

    fn leg(operation: &Operation) -> Option<Leg> {
        let (links, index) = operation.chain()?;
        Some(Leg { group: links[0], index, legs: links.len() - 1 })
    }

    fn index(operation: &Operation, execution: &Execution) -> Vec<IndexEntry> {
        if !took_effect(execution) {
            return Vec::new();
        }
        [index::names(operation), account_statement::entries(operation, execution)].concat()
    }

    fn amend(
        operation: &Operation,
        execution: &Execution,
        entry: &mut Lookup<'_>,
    ) -> Vec<Amendment> {
        Index::amend(entry, |index| match took_effect(execution) {
            true => holds::amend(index, operation.action(), execution),
            false => index::learn_name(index, operation, execution),
        })
    }

    fn views() -> Vec<View> {
        let all = [views::assets_and_accounts(), views::holds(), account_statement::views()];
        all.into_iter().flatten().collect()
    }

    fn replica_views() -> Vec<View> {
        Self::views().into_iter().chain([views::balance()]).collect()
    }
}
