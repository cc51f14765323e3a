//! The key-value store: the Spice paper's workload, with atomic requests of several accesses.
//!
//! Every registered client may read and write every item.
//!
//! See docs/protocol.md#the-key-value-store.

mod operation;
mod outcome;
mod records;
mod rules;
mod value;
mod views;

use sumac_circuits::{api::Num, execute::Execution, slot::Slot};
use sumac_framework::app::{App, Encoded, IndexEntry, Invalid, Shape, State, StateError, View};
use sumac_protocol::F;

use crate::index::took_effect;

pub use operation::{Access, Operation};
pub use outcome::{Item, Outcome, Verdict};
pub use records::{client_key, item_key};
pub use value::{MAX_VALUE_BYTES, Value};

/// The key-value app, with `WIDTH` item accesses in each slot. Unused accesses cost constraints too.
pub struct Store<const WIDTH: usize>;

/// The app `kv`, for requests of up to 16 keys.
pub type Kv = Store<16>;
/// The app `kv4`, for requests of up to four keys.
pub type Kv4 = Store<4>;
/// The app `kv1`, for requests of one key.
pub type Kv1 = Store<1>;

impl<const WIDTH: usize> App for Store<WIDTH> {
    const NAME: &'static str = match WIDTH {
        16 => "kv",
        4 => "kv4",
        1 => "kv1",
        _ => panic!("a store is 1, 4 or 16 accesses wide"),
    };
    const VERSION: u32 = 1;
    const SHAPE: Shape = Shape::new(records::ID_BITS + 1, 2, 1 + 3 * WIDTH);

    type Operation = Operation;
    type Outcome = Outcome;

    fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
        rules::step(slot)
    }

    fn encode(operation: &Operation) -> Result<Encoded, Invalid> {
        operation.encode(WIDTH)
    }

    fn outcome(op: &Operation, response: &[F], state: &dyn State) -> Result<Outcome, StateError> {
        Outcome::from_response(op.accesses(), response, WIDTH, state)
    }

    fn index(operation: &Operation, execution: &Execution) -> Vec<IndexEntry> {
        let written = operation.accesses().iter().filter(|_| took_effect(execution));
        written.filter_map(|access| access.parts().3?.block()).collect()
    }

    fn entries_in(outcome: &Outcome) -> Vec<IndexEntry> {
        outcome.items.iter().filter_map(|item| item.value.as_ref()?.block()).collect()
    }

    fn views() -> Vec<View> {
        views::all()
    }
}
