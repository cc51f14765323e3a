//! The ledger's records, and their keys.
//!
//! | Record | Key | Value |
//! |---|---|---|
//! | The admin | `0, 0, 0` | owner, nonces, 0 |
//! | An asset | `1, asset, 0` | owner, nonces, what has not been issued |
//! | An account | `2, asset, account` | owner, nonces, balance |
//! | A hold | `3, number, payer` | the payee's key, expiry, amount |
//!
//! A hold's number is the sequence number of the request that made it, so no two share a key.
//!
//! See docs/protocol.md#the-ledger.

use sumac_protocol::{F, name::Name};

use crate::layout::{AssetId, KIND_AT, hash_name, key};

pub(super) const KIND_BITS: usize = 2;
pub(super) const KEY_BITS: usize = KIND_BITS + KIND_AT;

/// The field of a hold's record that holds the key of the payee's account.
pub(super) const PAYEE: usize = 0;
pub(super) const EXPIRY: usize = 1;

/// The kind of a record.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Admin = 0,
    Asset = 1,
    Account = 2,
    Hold = 3,
}

/// The first 128 bits of the hash of an account's name.
#[derive(Clone, Copy, Default)]
pub(crate) struct AccountId(pub u128);

pub(crate) fn asset_id(asset: &Name) -> AssetId {
    AssetId(u64::from_be_bytes(hash_name("sumac/ledger/asset", asset)))
}

pub(crate) fn account_id(account: &Name) -> AccountId {
    AccountId(u128::from_be_bytes(hash_name("sumac/ledger/account", account)))
}

/// The key of an asset's record.
pub fn asset_key(asset: &Name) -> F {
    key(Kind::Asset as u8, asset_id(asset).0, 0)
}

/// The key of an account's record.
pub fn account_key(asset: &Name, account: &Name) -> F {
    key(Kind::Account as u8, asset_id(asset).0, account_id(account).0)
}

/// The key of a hold's record.
pub fn hold_key(number: u64, payer: &Name) -> F {
    key(Kind::Hold as u8, number, account_id(payer).0)
}
