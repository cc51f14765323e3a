//! Which name each asset was created under.
//!
//! An asset's records are keyed by 64 bits of the hash of its name, so a colliding name can be found.
//! The index stores the original name under `asset-id\0` followed by those bits, and the daemon rejects
//! a request that uses a colliding name. No proof covers this check: a client checks the name in the
//! admin's signed `create_asset`.

use sumac_framework::app::{IndexEntry, State, ViewError};
use sumac_protocol::name::Name;

use crate::layout::AssetId;

/// The index key of the name of the asset `id`.
fn key(id: AssetId) -> Vec<u8> {
    [&b"asset-id\0"[..], &id.0.to_be_bytes()].concat()
}

/// The entry that gives the asset `id` its name.
pub(super) fn entry(id: AssetId, asset: &Name) -> IndexEntry {
    (key(id), asset.as_str().into())
}

/// Returns whether the asset `id` has a name in the index. Fails if that name is not `asset`.
pub(super) fn check(state: &dyn State, id: AssetId, asset: &Name) -> Result<bool, ViewError> {
    match state.entry(&key(id))? {
        Some(name) if name != asset.as_str().as_bytes() => Err(collision(asset)),
        name => Ok(name.is_some()),
    }
}

pub(super) fn collision(asset: &Name) -> ViewError {
    ViewError::BadQuery(format!("the name \"{asset}\" has the 64-bit id of another asset"))
}
