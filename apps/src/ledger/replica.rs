//! A published ledger without its operator's index: on a replica, and after a takeover.

use serde::{Deserialize, Serialize};
use sumac_circuits::{
    execute::Execution,
    slot::{NONCES, OWNER},
};
use sumac_framework::app::{Amendment, Lookup, State, View, ViewError};
use sumac_protocol::{
    encoding::{Amount, Element},
    field::low_u128,
    name::Name,
    request::NonceWindow,
};
use utoipa::{IntoParams, ToSchema};

use super::{AMOUNT, Operation, Outcome, Verdict, account_key, views};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct BalanceQuery {
    asset: Name,
    account: Name,
}

/// What an account's own record says.
#[derive(Serialize, ToSchema)]
struct Balance {
    /// What it can spend, in the asset's smallest unit.
    balance: Amount,
    /// The key that spends from it.
    owner: Element,
    /// The key of its record.
    home: Element,
    /// The lowest nonce above all that its owner has used.
    next_nonce: u64,
}

pub(crate) fn balance_view() -> View {
    View::new("/balance", "An account's balance", balance)
}

fn balance(
    state: &dyn State,
    BalanceQuery { asset, account }: BalanceQuery,
) -> Result<Balance, ViewError> {
    let home = account_key(&asset, &account);
    let missing = || ViewError::NotFound(format!("\"{asset}\" has no account \"{account}\""));
    let value = state.record(home)?.ok_or_else(missing)?;
    Ok(Balance {
        balance: Amount(low_u128(value[AMOUNT])),
        owner: Element(value[OWNER]),
        home: Element(home),
        next_nonce: NonceWindow::from_field(value[NONCES]).next(),
    })
}

/// Learns a name after a takeover, when the operator has records without names. Creating an asset or
/// opening an account again is refused, but reveals the name, signed by the key entitled to give it.
pub(super) fn learn_name(
    operation: &Operation,
    execution: &Execution,
    entry: &mut Lookup<'_>,
) -> Vec<Amendment> {
    let result = Outcome::from_response(&execution.response).map(|outcome| outcome.result);
    let names = views::index(operation);
    if result != Some(Verdict::AlreadyExists) || names.iter().any(|(key, _)| entry(key).is_some()) {
        return Vec::new();
    }
    names.into_iter().map(|(key, value)| (key, Some(value))).collect()
}
