//! Views of accounts and of the queue. Both come from records alone, so they survive a takeover.

use serde::{Deserialize, Serialize};
use sumac_framework::app::{State, StateError, View, ViewError};
use sumac_protocol::{
    encoding::{Amount, Element},
    field::low_u128,
};
use utoipa::{IntoParams, ToSchema};

use super::records::{Address, QUEUE};
use crate::{
    layout::AMOUNT,
    views::{EmptyQuery, unpack_home},
};

/// An account of the token.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Account {
    /// The account's address.
    pub account: Address,
    /// The amount that the account can spend, in the token's smallest unit.
    pub balance: Amount,
    /// The public key that spends from the account. It is 0 until a deposit from the address sets one.
    pub owner: Element,
    /// The key of the account's record.
    pub home: Element,
    /// The lowest nonce above every nonce that the account's owner has used.
    pub next_nonce: u64,
}

/// The contract's queue of deposits and exits.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Queue {
    /// The number of the queue's entries that have run, which is also the index of the next entry.
    pub executed: u64,
}

impl Queue {
    /// Reads the queue's position from `state`.
    pub fn of(state: &dyn State) -> Result<Self, StateError> {
        let executed = state.record(QUEUE)?.map_or(0, |value| low_u128(value[AMOUNT]) as u64);
        Ok(Self { executed })
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct AccountQuery {
    account: Address,
}

pub(super) fn all() -> Vec<View> {
    vec![
        View::new("/account", "An account", |state, AccountQuery { account }| {
            let home = account.to_field();
            let record = if home == QUEUE { None } else { state.record(home)? };
            let absent = || ViewError::NotFound(format!("{account} has no account"));
            let (owner, next_nonce, balance) = unpack_home(&record.ok_or_else(absent)?);
            Ok(Account { account, balance, owner, home: Element(home), next_nonce })
        }),
        View::new("/queue", "How much of the contract's queue has run", |state, EmptyQuery {}| {
            Ok(Queue::of(state)?)
        }),
    ]
}
