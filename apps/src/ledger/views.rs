//! Looking up assets and accounts.
//!
//! Records are keyed by hashes, so the index keeps the names: `asset\0NAME` with the asset's
//! decimals, and `account\0ASSET\0NAME`. No name holds a zero byte.

use serde::{Deserialize, Serialize};
use sumac_circuits::slot::{NONCES, OWNER};
use sumac_framework::app::{IndexEntry, Order, State, StateError, View, ViewError};
use sumac_protocol::{
    F,
    encoding::{Amount, Element},
    field::low_u128,
    name::Name,
    request::NonceWindow,
};
use utoipa::{IntoParams, ToSchema};

use super::{AMOUNT, Operation, account_key, asset_id, asset_key, holds};
use crate::asset_names;

const ASSETS: &str = "asset\0";

fn accounts_of(asset: &Name) -> String {
    format!("account\0{asset}\0")
}

/// The entries for what `operation` makes, if it makes anything.
pub(crate) fn index(operation: &Operation) -> Vec<IndexEntry> {
    match operation {
        Operation::CreateAsset { asset, decimals, .. } => vec![
            (format!("{ASSETS}{asset}").into(), vec![*decimals]),
            asset_names::entry(asset_id(asset), asset),
        ],
        Operation::OpenAccount { asset, account, .. } => {
            vec![(format!("{}{account}", accounts_of(asset)).into(), Vec::new())]
        }
        _ => Vec::new(),
    }
}

/// Fails if `asset` differs from an existing asset's name but has the same id.
pub(crate) fn refuse_alias(state: &dyn State, asset: &Name) -> Result<(), ViewError> {
    let id = asset_id(asset);
    if asset_names::check(state, id, asset)?
        || state.entry(format!("{ASSETS}{asset}").as_bytes())?.is_some()
        || state.record(asset_key(asset))?.is_none()
    {
        return Ok(());
    }
    // A store of format 1 may have an asset's name only in the list of names.
    for entry in state.walk(ASSETS.as_bytes(), &[], Order::Oldest) {
        if asset_id(&name_in(&entry?.0)?) == id {
            return Err(asset_names::collision(asset));
        }
    }
    Ok(())
}

pub(crate) fn all() -> Vec<View> {
    vec![
        View::new("/asset", "An asset", |state, AssetQuery { asset }| find_asset(state, asset)),
        View::list("/assets", "The assets, by name", |state, AssetsQuery {}, paging| {
            paging.index(state, ASSETS.as_bytes(), |name, _| find_asset(state, name_in(name)?))
        }),
        View::new("/account", "An account", |state, AccountQuery { asset, account }| {
            find_account(state, asset, account)
        }),
        View::list(
            "/accounts",
            "An asset's accounts, by name",
            |state, query: AssetQuery, paging| {
                let asset = find_asset(state, query.asset)?.asset;
                let find =
                    |name: &[u8], _: &[u8]| find_account(state, asset.clone(), name_in(name)?);
                paging.index(state, accounts_of(&asset).as_bytes(), find)
            },
        ),
    ]
}

/// An asset.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Asset {
    /// Its name.
    pub asset: Name,
    /// The decimal places with which its amounts are shown.
    pub decimals: u8,
    /// What has been issued and not retired.
    pub supply: Amount,
    /// The key that opens its accounts and issues it.
    pub owner: Element,
    /// The key of its record.
    pub home: Element,
    /// The lowest nonce above all that its owner has used.
    pub next_nonce: u64,
}

/// An account.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Account {
    /// Its asset.
    pub asset: Name,
    /// Its name.
    pub account: Name,
    /// What it can spend, in the asset's smallest unit.
    pub balance: Amount,
    /// What it has on hold for others besides.
    pub held: Amount,
    /// The key that spends from it.
    pub owner: Element,
    /// The key of its record.
    pub home: Element,
    /// The lowest nonce above all that its owner has used.
    pub next_nonce: u64,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct AssetQuery {
    asset: Name,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct AssetsQuery {}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct AccountQuery {
    asset: Name,
    account: Name,
}

/// The owner, the next nonce and the amount of a record.
fn unpack(value: &[F]) -> (Element, u64, u128) {
    (Element(value[OWNER]), NonceWindow::from_field(value[NONCES]).next(), low_u128(value[AMOUNT]))
}

pub(crate) fn find_asset(state: &dyn State, asset: Name) -> Result<Asset, ViewError> {
    let home = asset_key(&asset);
    let entry = state.entry(format!("{ASSETS}{asset}").as_bytes())?;
    let (Some(&[decimals]), Some(value)) = (entry.as_deref(), state.record(home)?) else {
        return Err(ViewError::NotFound(format!("there is no asset \"{asset}\"")));
    };
    let (owner, next_nonce, unissued) = unpack(&value);
    let supply = Amount(u128::MAX - unissued);
    Ok(Asset { asset, decimals, supply, owner, home: Element(home), next_nonce })
}

pub(super) fn find_account(
    state: &dyn State,
    asset: Name,
    account: Name,
) -> Result<Account, ViewError> {
    let home = account_key(&asset, &account);
    let missing = || ViewError::NotFound(format!("\"{asset}\" has no account \"{account}\""));
    let (owner, next_nonce, balance) = unpack(&state.record(home)?.ok_or_else(missing)?);
    let (balance, held) = (Amount(balance), holds::held(state, home)?);
    Ok(Account { asset, account, balance, held, owner, home: Element(home), next_nonce })
}

fn name_in(key: &[u8]) -> Result<Name, StateError> {
    let name = str::from_utf8(key).ok().and_then(|name| name.parse().ok());
    name.ok_or_else(|| StateError("the index holds a key that is no name".to_owned()))
}
