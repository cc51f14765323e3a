//! The token app: an ERC-20 token that a contract on Ethereum holds and that a service moves off chain.
//!
//! An account is an Ethereum address. Its transfers and withdrawals are signed requests. Its deposits
//! and exits come from the contract's queue, unsigned: `rules` runs them in the queue's order, and
//! `crossing` lists them, so that the contract accepts no batch with one that it did not queue.
//!
//! See docs/ethereum.md#accounts.

mod crossing;
mod operation;
mod outcome;
mod records;
mod rules;
mod views;

use sumac_circuits::{api::Num, slot::Slot};
use sumac_framework::app::{App, Emitted, Encoded, Invalid, Shape, State, StateError, View};
use sumac_protocol::{F, service::Publication};

pub use crate::layout::AMOUNT;
pub use crossing::{Crossing, Kind, crossings};
pub use operation::Operation;
pub use outcome::{Outcome, Verdict};
pub use records::Address;
pub use views::{Account, Queue};

/// The token app.
pub struct Token;

impl App for Token {
    const NAME: &'static str = "token";
    const VERSION: u32 = 1;
    const SHAPE: Shape =
        Shape { batch_inputs: crossing::INPUTS, ..Shape::new(records::ADDRESS_BITS, 3, 4) };

    type Operation = Operation;
    type Outcome = Outcome;

    fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
        rules::step(slot)
    }

    fn encode(operation: &Operation) -> Result<Encoded, Invalid> {
        Ok(operation.encode())
    }

    fn outcome(_: &Operation, response: &[F], _: &dyn State) -> Result<Outcome, StateError> {
        Outcome::from_response(response).ok_or_else(|| StateError("not a token's response".into()))
    }

    fn views() -> Vec<View> {
        views::all()
    }

    fn data(emitted: &[Vec<F>]) -> Vec<F> {
        crossing::data(emitted)
    }

    fn inputs(batch: Publication<'_>) -> Result<Vec<F>, String> {
        crossing::inputs(batch)
    }

    fn finish<'c>(emitted: &[Emitted<'c>], inputs: &[Num<'c>]) {
        crossing::finish(emitted, inputs);
    }
}
