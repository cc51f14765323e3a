//! Looking up the holds that are open.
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
use sumac_framework::app::{Amendment, Lookup, State, StateError, View, ViewError};
use sumac_protocol::{F, encoding::Amount, field::low_u128, name::Name};
use utoipa::{IntoParams, ToSchema};

use super::{
    AMOUNT, Operation, account_key,
    ring::{Ring, numbers},
    views::find_account,
};

/// A hold that is open. One that has expired stays open until it is released or voided.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Hold {
    /// Its number: the sequence number of the request that made it.
    pub hold: u64,
    /// Its asset.
    pub asset: Name,
    /// Its payer.
    pub from: Name,
    /// Its payee.
    pub to: Name,
    /// What it holds, in the asset's smallest unit.
    pub amount: Amount,
    /// The last sequence number at which it can be captured, if it expires.
    pub expires_after: Option<u64>,
}

/// An account's side of a hold.
#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Role {
    #[default]
    Payer,
    Payee,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct HoldQuery {
    /// The hold's number.
    hold: u64,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct HoldsQuery {
    asset: Name,
    account: Name,
    /// The account's side of the holds. The default is `payer`.
    #[serde(default)]
    #[param(inline)]
    role: Role,
}

const DAMAGED: &str = "the index of holds is damaged";

fn entry_key(number: u64) -> Vec<u8> {
    [&b"hold\0"[..], &number.to_be_bytes()].concat()
}

fn holds_of(role: Role, account: F) -> Ring {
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

/// What `operation`, which has taken effect, changes in the index.
pub(super) fn amend(
    operation: &Operation,
    execution: &Execution,
    entry: &mut Lookup<'_>,
) -> Vec<Amendment> {
    let (asset, from, to, number, value) = match operation.clone() {
        Operation::Hold { asset, from, to, amount, expires_after } => {
            let made = Hold { hold: execution.seq, asset, from, to, amount, expires_after };
            let json = serde_json::to_vec(&made).expect("a hold is JSON");
            (made.asset, made.from, made.to, made.hold, Some(json))
        }
        Operation::Capture { asset, hold, from, to, .. }
        | Operation::Void { asset, hold, from, to }
        | Operation::Release { asset, hold, from, to } => (asset, from, to, hold, None),
        _ => return Vec::new(),
    };
    // A hold made before a takeover is missing from the index's lists and totals.
    if value.is_none() && entry(&entry_key(number)).is_none() {
        return Vec::new();
    }
    let (payer, payee) = (account_key(&asset, &from), account_key(&asset, &to));

    let record = execution.changes.last().expect("the last access is to the hold");
    let [before, after] = [&record.before, &record.after].map(|value| low_u128(value[AMOUNT]));
    // A damaged total stays as it is, for the views to report. It must not stop the request.
    let held =
        total(entry(&total_key(payer))).and_then(|t| t.checked_sub(before)?.checked_add(after));
    let held = held.map(|held| (total_key(payer), Some(held.to_be_bytes().to_vec())));

    let change = if value.is_some() { Ring::push } else { Ring::remove };
    let lists = [holds_of(Role::Payer, payer), holds_of(Role::Payee, payee)];
    let lists = lists.iter().flat_map(|list| change(list, number, entry));
    lists.chain([(entry_key(number), value)]).chain(held).collect()
}

fn find_hold(state: &dyn State, number: u64) -> Result<Hold, ViewError> {
    let missing = || ViewError::NotFound(format!("there is no open hold {number}"));
    let entry = state.entry(&entry_key(number))?.ok_or_else(missing)?;
    Ok(serde_json::from_slice(&entry).map_err(|_| StateError(DAMAGED.to_owned()))?)
}

pub(super) fn views() -> Vec<View> {
    vec![
        View::new("/hold", "A hold that is open", |state, HoldQuery { hold }| {
            find_hold(state, hold)
        }),
        View::list("/holds", "An account's open holds, oldest first", |state, query, paging| {
            let HoldsQuery { asset, account, role } = query;
            let list = holds_of(role, find_account(state, asset, account)?.home.0);
            let rows = list.after(state, numbers(paging.after().unwrap_or_default())[0]);
            let rows = rows.map(|row| row.map(|number| (number.to_be_bytes().to_vec(), number)));
            paging.page(rows, |_, number| find_hold(state, number))
        }),
    ]
}
