//! Views of assets, accounts and open holds.

use serde::{Deserialize, Serialize};
use sumac_framework::app::{State, View, ViewError};
use sumac_protocol::{
    encoding::{Amount, Element},
    name::Name,
};
use utoipa::{IntoParams, ToSchema};

use super::{
    holds::{Role, find_hold, held, holds_of},
    index::{ASSETS, accounts_of, name_in},
    records::{account_key, asset_key},
    ring::numbers,
};
use crate::views::{AssetQuery, EmptyQuery, unpack_home};

/// An asset in the ledger.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Asset {
    /// The asset's name.
    pub asset: Name,
    /// The number of decimal places with which the asset's amounts are shown.
    pub decimals: u8,
    /// The amount that has been issued and not retired.
    pub supply: Amount,
    /// The public key that opens the asset's accounts and issues the asset.
    pub owner: Element,
    /// The key of the asset's record.
    pub home: Element,
    /// The lowest nonce above every nonce that the asset's owner has used.
    pub next_nonce: u64,
}

/// An account in one asset.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Account {
    /// The account's asset.
    pub asset: Name,
    /// The account's name.
    pub account: Name,
    /// The amount that the account can spend, in the asset's smallest unit.
    pub balance: Amount,
    /// The amount that the account has on hold for others. It is not part of `balance`.
    pub held: Amount,
    /// The public key that spends from the account.
    pub owner: Element,
    /// The key of the account's record.
    pub home: Element,
    /// The lowest nonce above every nonce that the account's owner has used.
    pub next_nonce: u64,
}

/// The contents of an account's record, which a replica can show without the operator's index.
#[derive(Serialize, ToSchema)]
struct Balance {
    /// The amount that the account can spend, in the asset's smallest unit.
    balance: Amount,
    /// The public key that spends from the account.
    owner: Element,
    /// The key of the account's record.
    home: Element,
    /// The lowest nonce above every nonce that the account's owner has used.
    next_nonce: u64,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct AccountQuery {
    asset: Name,
    account: Name,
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

pub(crate) fn assets_and_accounts() -> Vec<View> {
    vec![
        View::new("/asset", "An asset", |state, AssetQuery { asset }| find_asset(state, asset)),
        View::list("/assets", "The assets, by name", |state, EmptyQuery {}, paging| {
            paging.index(state, ASSETS.as_bytes(), |name, _| find_asset(state, name_in(name)?))
        }),
        View::new("/account", "An account", |state, AccountQuery { asset, account }| {
            find_account(state, asset, account)
        }),
        View::list("/accounts", "An asset's accounts, by name", |state, query, paging| {
            let AssetQuery { asset } = query;
            let asset = find_asset(state, asset)?.asset;
            let find = |name: &[u8], _: &[u8]| find_account(state, asset.clone(), name_in(name)?);
            paging.index(state, accounts_of(&asset).as_bytes(), find)
        }),
    ]
}

pub(super) fn holds() -> Vec<View> {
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

pub(super) fn balance() -> View {
    View::new("/balance", "An account's balance", |state, AccountQuery { asset, account }| {
        find_balance(state, &asset, &account)
    })
}

pub(crate) fn find_asset(state: &dyn State, asset: Name) -> Result<Asset, ViewError> {
    let home = asset_key(&asset);
    let entry = state.entry(format!("{ASSETS}{asset}").as_bytes())?;
    let (Some(&[decimals]), Some(value)) = (entry.as_deref(), state.record(home)?) else {
        return Err(ViewError::NotFound(format!("there is no asset \"{asset}\"")));
    };
    let (owner, next_nonce, unissued) = unpack_home(&value);
    let supply = Amount(u128::MAX - unissued.0);
    Ok(Asset { asset, decimals, supply, owner, home: Element(home), next_nonce })
}

fn find_balance(state: &dyn State, asset: &Name, account: &Name) -> Result<Balance, ViewError> {
    let home = account_key(asset, account);
    let missing = || ViewError::NotFound(format!("\"{asset}\" has no account \"{account}\""));
    let (owner, next_nonce, balance) = unpack_home(&state.record(home)?.ok_or_else(missing)?);
    Ok(Balance { balance, owner, home: Element(home), next_nonce })
}

pub(super) fn find_account(
    state: &dyn State,
    asset: Name,
    account: Name,
) -> Result<Account, ViewError> {
    let Balance { balance, owner, home, next_nonce } = find_balance(state, &asset, &account)?;
    Ok(Account { asset, account, balance, held: held(state, home.0)?, owner, home, next_nonce })
}
