//! The index of the names of assets and accounts.
//!
//! Records are keyed by hashes, so the index keeps the names: `asset\0NAME` with the asset's
//! decimals, and `account\0ASSET\0NAME`. No name holds a zero byte.

use sumac_circuits::execute::Execution;
use sumac_framework::app::{IndexEntry, Order, State, StateError, ViewError};
use sumac_protocol::name::Name;

use super::{
    operation::Operation,
    outcome::{Outcome, Verdict},
    records::{asset_id, asset_key},
};
use crate::{asset_names, index::Index};

pub(super) const ASSETS: &str = "asset\0";

pub(super) fn accounts_of(asset: &Name) -> String {
    format!("account\0{asset}\0")
}

/// The entries for the asset or account that `operation` creates, if it creates one.
pub(crate) fn names(operation: &Operation) -> Vec<IndexEntry> {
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

/// Learns a name after a takeover, when the operator has records without names. Creating an asset or
/// opening an account again is refused, but reveals the name, signed by the key entitled to give it.
pub(super) fn learn_name(index: &mut Index<'_>, operation: &Operation, execution: &Execution) {
    let result = Outcome::from_response(&execution.response).map(|outcome| outcome.result);
    let names = names(operation);
    if result == Some(Verdict::AlreadyExists)
        && names.iter().all(|(key, _)| index.get(key).is_none())
    {
        index.extend(names);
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

pub(super) fn name_in(key: &[u8]) -> Result<Name, StateError> {
    let name = str::from_utf8(key).ok().and_then(|name| name.parse().ok());
    name.ok_or_else(|| StateError("the index holds a key that is no name".to_owned()))
}
