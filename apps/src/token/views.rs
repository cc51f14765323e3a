//! Looking up accounts and the queue. Both come from records alone, so they survive a takeover.

use serde::{Deserialize, Serialize};
use sumac_circuits::slot::{NONCES, OWNER};
use sumac_framework::app::{State, StateError, View, ViewError};
use sumac_protocol::{
    F,
    encoding::{Amount, Element},
    field::low_u128,
    request::NonceWindow,
};
use utoipa::{IntoParams, ToSchema};

use super::{AMOUNT, Address, QUEUE};

pub(super) fn all() -> Vec<View> {
    vec![
        View::new("/account", "An account", |state, AccountQuery { account }| {
            let key = Some(account.to_field()).filter(|&key| key != QUEUE);
            let record = key.map(|key| state.record(key)).transpose()?.flatten();
            let absent = || ViewError::NotFound(format!("{account} has no account"));
            record.map(|value| Account::new(account, &value)).ok_or_else(absent)
        }),
        View::new("/queue", "How much of the contract's queue has run", |state, QueueQuery {}| {
            Ok(Queue::of(state)?)
        }),
    ]
}

/// An account.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Account {
    /// Its address.
    pub account: Address,
    /// What it can spend, in the token's smallest unit.
    pub balance: Amount,
    /// The key that spends from it. It is 0 until a deposit from the address has set one.
    pub owner: Element,
    /// The key of its record.
    pub home: Element,
    /// The lowest nonce above all that its owner has used.
    pub next_nonce: u64,
}

impl Account {
    fn new(account: Address, value: &[F]) -> Self {
        Self {
            account,
            balance: Amount(low_u128(value[AMOUNT])),
            owner: Element(value[OWNER]),
            home: Element(account.to_field()),
            next_nonce: NonceWindow::from_field(value[NONCES]).next(),
        }
    }
}

/// The contract's queue of deposits and exits.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Queue {
    /// How many of its entries have run, which is the index of the next.
    pub executed: u64,
}

impl Queue {
    /// Reads the queue's position from `state`.
    pub fn of(state: &dyn State) -> Result<Self, StateError> {
        Ok(Self {
            executed: state.record(QUEUE)?.map_or(0, |value| low_u128(value[AMOUNT]) as u64),
        })
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct AccountQuery {
    account: Address,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct QueueQuery {}
