//! The exchange: a dark pool of limit orders, in strict order of price and then of time.
//!
//! `book` holds the rules for a market's lists of orders, and `queue` finds an order's predecessor.
//!
//! See docs/protocol.md#the-exchange.

mod book;
mod index;
mod operation;
mod outcome;
mod queue;
mod records;
mod request;
mod rules;
mod views;

use sumac_circuits::{api::Num, execute::Execution, slot::Slot};
use sumac_framework::app::{
    Amendment, App, Encoded, IndexEntry, Invalid, Lookup, Shape, State, StateError, View, ViewError,
};
use sumac_protocol::F;

use crate::index::Index;

pub use crate::layout::AMOUNT;
pub use operation::Operation;
pub use outcome::{Outcome, Trade, Verdict};
pub use records::{Side, asset_key, balance_key, market_key, order_key, trader_key};
pub use rules::MAX_FILLS;
pub use views::{Balance, Fill, Market, OpenOrder, Reserve, Role};

/// The exchange app.
pub struct Exchange;

impl App for Exchange {
    const NAME: &'static str = "exchange";
    const VERSION: u32 = 1;
    const SHAPE: Shape = Shape {
        max_forced: MAX_FILLS as usize + 1,
        ..Shape::new(records::KEY_BITS, records::FIELDS, 4)
    };
    const CONFIDENTIAL: bool = true;

    type Operation = Operation;
    type Outcome = Outcome;

    fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
        rules::step(slot)
    }

    fn encode(operation: &Operation) -> Result<Encoded, Invalid> {
        operation.encode()
    }

    fn outcome(op: &Operation, response: &[F], _: &dyn State) -> Result<Outcome, StateError> {
        let outcome = Outcome::from_response(op, response);
        outcome.ok_or_else(|| StateError("not an exchange's response".into()))
    }

    fn screen(operation: &Operation, state: &dyn State) -> Result<(), ViewError> {
        index::refuse_aliases(operation, state)
    }

    fn hints(
        operation: &Operation,
        _: &mut dyn FnMut(F) -> Vec<F>,
        entry: &mut Lookup<'_>,
    ) -> Vec<F> {
        queue::predecessor(&mut Index::over(entry), operation).map(F::from).into_iter().collect()
    }

    fn forced(cause: &Operation, fields: &[F]) -> Option<Operation> {
        cause.forced(fields)
    }

    fn parties(operation: &Operation, execution: &Execution) -> Vec<F> {
        index::parties(operation, execution)
    }

    fn amend(
        operation: &Operation,
        execution: &Execution,
        entry: &mut Lookup<'_>,
    ) -> Vec<Amendment> {
        Index::amend(entry, |index| index::amend(index, operation, execution))
    }

    fn reindex(key: F, read: &mut dyn FnMut(F) -> Vec<F>) -> Vec<IndexEntry> {
        queue::rebuild(key, read)
    }

    fn views() -> Vec<View> {
        views::all()
    }
}
