//! The token app: an ERC-20 token that a contract on Ethereum holds and that a service moves off chain.
//!
//! An account is an Ethereum address. Its transfers and withdrawals are signed requests. Its deposits
//! and exits come from the contract's queue, unsigned: `rules` runs them in the queue's order, and
//! `crossing` lists them, so that the contract accepts no batch with one that it did not queue.
//!
//! See docs/ethereum.md#accounts.

mod address;
mod crossing;
mod rules;
mod views;

use serde::{Deserialize, Serialize};
use sumac_circuits::{api::Num, slot::Slot};
use sumac_framework::app::{App, Emitted, Encoded, Invalid, Shape, State, StateError, View};
use sumac_protocol::{
    F,
    encoding::{Amount, Element},
    field::{from_u128, low_u128},
    signature::PublicKey,
    trace::BatchStatement,
};
use utoipa::ToSchema;

use rules::Code;

pub use address::Address;
pub use crossing::{Crossing, Kind, crossings};
pub use rules::{AMOUNT, QUEUE};
pub use views::{Account, Queue};

/// The token app.
pub struct Token;

/// What an account's owner can sign, and what the contract can queue. Amounts are in the token's
/// smallest unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Operation {
    /// Pays another account, which need not exist yet.
    Transfer { from: Address, to: Address, amount: Amount },
    /// Pays an address on the chain, which can claim the amount once the epoch is settled.
    Withdraw { from: Address, to: Address, amount: Amount },
    /// Gives the account another signing key.
    RotateKey { account: Address, owner: PublicKey },
    /// The queue's entry `index` credits the account, and sets its key unless `owner` is 0. Nobody
    /// can post this.
    Deposit { index: u64, account: Address, amount: Amount, owner: Element },
    /// The queue's entry `index` pays the account's whole balance to its address. Nobody can post
    /// this.
    Exit { index: u64, account: Address },
}

/// How a request ended. A refusal changes no balance and no key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It was done.
    Ok = 0,
    /// The account has less than the amount.
    InsufficientFunds = 1,
    /// The recipient's balance would pass 2^128 − 1. Such a deposit is paid back.
    TooLarge = 2,
}

/// The token's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Outcome {
    /// How the request ended.
    pub result: Verdict,
    /// The account's balance afterwards.
    pub balance: Amount,
    /// What the contract will pay out for it.
    pub paid_out: Amount,
}

impl App for Token {
    const NAME: &'static str = "token";
    const VERSION: u32 = 1;
    const SHAPE: Shape =
        Shape { batch_inputs: crossing::INPUTS, ..Shape::new(address::BITS, 3, 4) };

    type Operation = Operation;
    type Outcome = Outcome;

    fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
        rules::step(slot)
    }

    fn encode(operation: &Operation) -> Result<Encoded, Invalid> {
        let none = F::default();
        let (code, home, target, amount, owner) = match *operation {
            Operation::Transfer { from, to, amount } => {
                (Code::Transfer, from, to.to_field(), amount.0, none)
            }
            Operation::Withdraw { from, to, amount } => {
                (Code::Withdraw, from, to.to_field(), amount.0, none)
            }
            Operation::RotateKey { account, owner } => {
                (Code::RotateKey, account, none, 0, owner.to_field())
            }
            Operation::Deposit { index, account, amount, owner } => {
                (Code::Deposit, account, index.into(), amount.0, owner.0)
            }
            Operation::Exit { index, account } => (Code::Exit, account, index.into(), 0, none),
        };
        Ok(Encoded::new(home.to_field(), [F::from(code as u64), target, from_u128(amount), owner]))
    }

    fn outcome(_: &Operation, response: &[F], _: &dyn State) -> Result<Outcome, StateError> {
        let foreign = || StateError("not a token's response".into());
        let &[status, balance, paid_out] = response else { return Err(foreign()) };
        let result = [Verdict::Ok, Verdict::InsufficientFunds, Verdict::TooLarge]
            .into_iter()
            .find(|&verdict| F::from(verdict as u64) == status)
            .ok_or_else(foreign)?;
        let [balance, paid_out] = [balance, paid_out].map(|field| Amount(low_u128(field)));
        Ok(Outcome { result, balance, paid_out })
    }

    fn views() -> Vec<View> {
        views::all()
    }

    fn data(emitted: &[Vec<F>]) -> Vec<F> {
        crossing::data(emitted)
    }

    fn inputs(batch: &BatchStatement) -> Result<Vec<F>, String> {
        crossing::inputs(batch)
    }

    fn finish<'c>(emitted: &[Emitted<'c>], inputs: &[Num<'c>]) {
        crossing::finish(emitted, inputs);
    }
}
