//! Two variants of the ledger, for amounts below 32.

use sumac_apps::ledger::{Ledger, Operation, Outcome};
use sumac_circuits::{
    api::{Num, Uint},
    slot::Slot,
};
use sumac_framework::app::{App, Encoded, Invalid, Shape, State, StateError};
use sumac_protocol::F;

/// The ledger's next version, with one more rule.
pub type Capped = NarrowLedger<true>;

/// The ledger, only assuming that an amount is below 32. That adds no constraint, so the ledger's keys fit.
pub type Careless = NarrowLedger<false>;

pub struct NarrowLedger<const CHECKS: bool>;

impl<const CHECKS: bool> App for NarrowLedger<CHECKS> {
    const NAME: &'static str = Ledger::NAME;
    const VERSION: u32 = Ledger::VERSION + CHECKS as u32;
    const SHAPE: Shape = Ledger::SHAPE;
    type Operation = Operation;
    type Outcome = Outcome;

    fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
        let amount = slot.operation()[2];
        if CHECKS {
            amount.to_uint("an amount is below 32", 5);
        } else {
            Uint::assume(amount, 5);
        }
        Ledger::step(slot)
    }

    fn encode(operation: &Operation) -> Result<Encoded, Invalid> {
        Ledger::encode(operation)
    }

    fn outcome(
        operation: &Operation,
        response: &[F],
        state: &dyn State,
    ) -> Result<Outcome, StateError> {
        Ledger::outcome(operation, response, state)
    }
}
