//! The token's operations, and their encoding. See docs/ethereum.md#layouts-version-1.

use serde::{Deserialize, Serialize};
use sumac_framework::app::Encoded;
use sumac_protocol::{
    F,
    encoding::{Amount, Element},
    field::from_u128,
    signature::PublicKey,
};
use utoipa::ToSchema;

use super::records::Address;
use crate::numbering::into_number;

/// An operation that an account's owner signs, or that the contract queues. Amounts are in the token's
/// smallest unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs)]
pub enum Operation {
    /// Pays another account, which need not exist yet.
    Transfer { from: Address, to: Address, amount: Amount },
    /// Pays an address on the chain, which can claim the amount once the epoch is settled.
    Withdraw { from: Address, to: Address, amount: Amount },
    /// Gives the account another signing key.
    RotateKey { account: Address, owner: PublicKey },
    /// Credits the account, and sets its key unless `owner` is 0. This is the entry `index` of the
    /// contract's queue, and no client can post it.
    Deposit { index: u64, account: Address, amount: Amount, owner: Element },
    /// Pays the account's whole balance to its address. This is the entry `index` of the contract's
    /// queue, and no client can post it.
    Exit { index: u64, account: Address },
}

/// The kind of an operation.
#[derive(Clone, Copy)]
pub(super) enum Code {
    Transfer = 0,
    Withdraw = 1,
    RotateKey = 2,
    Deposit = 3,
    Exit = 4,
}

into_number!(Code => usize);

impl Operation {
    pub(super) fn encode(self) -> Encoded {
        let none = F::default();
        let (code, home, target, amount, owner) = match self {
            Self::Transfer { from, to, amount } => {
                (Code::Transfer, from, to.to_field(), amount.0, none)
            }
            Self::Withdraw { from, to, amount } => {
                (Code::Withdraw, from, to.to_field(), amount.0, none)
            }
            Self::RotateKey { account, owner } => {
                (Code::RotateKey, account, none, 0, owner.to_field())
            }
            Self::Deposit { index, account, amount, owner } => {
                (Code::Deposit, account, index.into(), amount.0, owner.0)
            }
            Self::Exit { index, account } => (Code::Exit, account, index.into(), 0, none),
        };
        Encoded::new(home.to_field(), [F::from(code as u64), target, from_u128(amount), owner])
    }
}
