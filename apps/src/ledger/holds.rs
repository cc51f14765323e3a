//! The index of the holds that are open.
//!
//! | Index key | Value |
//! |---|---|
//! | `hold\0`, number | The [`Hold`], as JSON |
//! | `payer\0` or `payee\0`, the account's key, number | A place in that account's [`Ring`] |
//! | `held\0`, the account's key | The total that it has on hold, in 16 bytes |
//!
//! A hold's entries are deleted when the hold is finished.

use serde::{Deserialize, Serialize};
use sumac_circuits::execute::Execution;
use sumac_framework::app::{State, StateError, ViewError};
use sumac_protocol::{F, encoding::Amount, name::Name};
use utoipa::ToSchema;

use super::{operation::Operation, records::account_key, ring::Ring};
use crate::index::{Index, amounts};

/// A hold that is open. An expired hold stays open until it is released or voided.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Hold {
    /// The hold's number, which is the sequence number of the request that made the hold.
    pub hold: u64,
    /// The hold's asset.
    pub asset: Name,
    /// The payer's account.
    pub from: Name,
    /// The payee's account.
    pub to: Name,
    /// The amount on hold, in the asset's smallest unit.
    pub amount: Amount,
    /// The last sequence number at which the hold can be captured, if it expires.
    pub expires_after: Option<u64>,
}

/// An account's side of a hold.
#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    #[default]
    Payer,
    Payee,
}

const DAMAGED: &str = "the index of holds is damaged";

fn entry_key(number: u64) -> Vec<u8> {
    [&b"hold\0"[..], &number.to_be_bytes()].concat()
}

pub(super) fn holds_of(role: Role, account: F) -> Ring {
    let label = match role {
        Role::Payer => b"payer\0",
        Role::Payee => b"payee\0",
    };
    Ring([&label[..], &account.to_bytes_be()].concat())
}

fn total_key(account: F) -> Vec<u8> {
    [&b"held\0"[..], &account.to_bytes_be()].concat()
}

fn total(entry: Option<Vec<u8>>) -> Option<u128> {
    entry.map_or(Some(0), |bytes| bytes.try_into().ok().map(u128::from_be_bytes))
}

/// The total of the open holds of which `account` is the payer.
pub(super) fn held(state: &dyn State, account: F) -> Result<Amount, StateError> {
    let total = total(state.entry(&total_key(account))?);
    total.map(Amount).ok_or_else(|| StateError(DAMAGED.to_owned()))
}

/// Updates the index for an `operation` that has taken effect.
pub(super) fn amend(index: &mut Index<'_>, operation: &Operation, execution: &Execution) {
    let (asset, from, to, number, made) = match operation.clone() {
        Operation::Hold { asset, from, to, amount, expires_after } => {
            let made = Hold { hold: execution.seq, asset, from, to, amount, expires_after };
            (made.asset.clone(), made.from.clone(), made.to.clone(), made.hold, Some(made))
        }
        Operation::Capture { asset, hold, from, to, .. }
        | Operation::Void { asset, hold, from, to }
        | Operation::Release { asset, hold, from, to } => (asset, from, to, hold, None),
        _ => return,
    };
    // A hold made before a takeover is missing from the index's lists and totals.
    if made.is_none() && index.get(&entry_key(number)).is_none() {
        return;
    }
    let (payer, payee) = (account_key(&asset, &from), account_key(&asset, &to));
    index.set_json(entry_key(number), made.as_ref());
    let change = if made.is_some() { Ring::push } else { Ring::remove };
    change(&holds_of(Role::Payer, payer), index, number);
    change(&holds_of(Role::Payee, payee), index, number);

    let [before, after] =
        amounts(execution.changes.last().expect("the last access is to the hold"));
    // A damaged total stays as it is, for the views to report. It must not stop the request.
    let held = total(index.get(&total_key(payer)));
    let held = held.and_then(|held| held.checked_sub(before)?.checked_add(after));
    index.extend(held.map(|held| (total_key(payer), held.to_be_bytes().to_vec())));
}

pub(super) fn find_hold(state: &dyn State, number: u64) -> Result<Hold, ViewError> {
    let missing = || ViewError::NotFound(format!("there is no open hold {number}"));
    let entry = state.entry(&entry_key(number))?.ok_or_else(missing)?;
    Ok(serde_json::from_slice(&entry).map_err(|_| StateError(DAMAGED.to_owned()))?)
}
