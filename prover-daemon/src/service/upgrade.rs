//! Moving a stopped service to new proving keys or a new signing key.
//!
//! New files are written beside the old ones, under the upgrade's position in the log, and copied to
//! the archive, and new proving keys are added to the folder's pin file. One write to the store then
//! puts them in force, so a crash at any point leaves a service that starts, on keys that it pins.

use std::path::Path;

use sumac_circuits::memory::epoch_sum::layout::Room;
use sumac_framework::app::{AnyApp, Registry};
use sumac_host::lock::FolderLock;
use sumac_protocol::{
    keys::{KeySet, Protocol},
    operator::Operator,
    trace::upgrade::Upgrade,
};
use sumac_storage::Table;

use super::{
    Service,
    limit::Footprint,
    stored::{forget_unclosed, receipts_key},
};
use crate::{StartError, folder::Folder};

/// Upgrades the service in `folder`, after its last closed epoch.
///
/// `new_keys` is shown the keys in force. It writes others to the folder given, or returns `None`.
/// Requests that are not yet final are proved again under new keys, unless those are for another
/// version of the app: then there must be none. Nor may they be too many for one epoch under those keys.
pub fn upgrade<E: From<StartError>>(
    folder: &Folder,
    registry: &Registry,
    rotate_operator: bool,
    new_keys: impl FnOnce(&'static dyn AnyApp, &KeySet, &Path) -> Result<Option<KeySet>, E>,
) -> Result<Upgrade, E> {
    let service = Service::open(folder, registry)?;
    service.store.require_trusted().map_err(StartError::from)?;
    let _exclusive =
        FolderLock::take(folder.path()).map_err(|error| StartError::Folder(error.into()))?;
    // No daemon runs, so a write that fails is reported and not tried for ever.
    service.mark(|marks| marks.stopping = true);
    let position = service.history.read().size();
    let keys = new_keys(service.app, &service.keys, &folder.keys_since(position))?;
    Ok(apply(folder, &service, keys, rotate_operator)?)
}

fn apply(
    folder: &Folder,
    service: &Service,
    keys: Option<KeySet>,
    rotate: bool,
) -> Result<Upgrade, StartError> {
    let (mut verifier, (executed, _)) = (service.verifier()?, service.store.durable());
    let progress = verifier.progress().clone();
    let protocol = service.keys.protocol();
    if keys.as_ref().is_some_and(|keys| keys.protocol() != protocol) {
        return Err(StartError::OtherProtocol(protocol));
    }
    let new_version = keys.as_ref().is_some_and(|keys| keys.version != service.keys.version);
    let unclosed = executed.saturating_sub(progress.requests);
    if new_version && unclosed > 0 {
        return Err(StartError::NotFinal(unclosed));
    }
    if let Some(keys) = keys.as_ref().filter(|_| protocol == Protocol::EpochSum) {
        // Smaller circuits make more proofs of an epoch that is sealed already, and so a longer line.
        let most = Footprint::of(service.app).most_in_a_line(&Room::all(keys));
        if unclosed > most {
            return Err(StartError::CircuitsTooSmall { unclosed, most });
        }
    }

    let seed = rotate
        .then(|| folder.secret_or_new(&Folder::operator_since(progress.log.size())))
        .transpose()?;
    let successor = seed.map(|seed| Operator::from_seed(seed.expose()));
    let successor = successor.as_ref().map(|new| (new, executed));
    let upgrade =
        Upgrade::sign(service.identity.id, &progress.log, keys, &service.operator, successor);
    verifier.verify_upgrade(&upgrade)?;
    folder.archive_keys(upgrade.position)?;

    if let Some(keys) = &upgrade.keys {
        // A service runs without a pin file too.
        if folder.pins().exists() {
            folder.add_pins([keys])?;
        }
        // Nothing that was signed depends on these, and the old keys could make them again. A
        // commitment needs its batch's receipt tree and cut, so the attempts end first.
        let first = progress.requests + 1;
        forget_unclosed(&service.store)?;
        service.store.remove(Table::Notes, &receipts_key(first), &receipts_key(u64::MAX))?;
        service.store.remove(Table::Batches, &first.to_be_bytes(), &[0xff; 8])?;
    }
    service.append(&verifier, upgrade.leaf(service.identity.id), Some(upgrade.clone()), vec![])?;
    folder.remove_retired_keys(&service.history.read().bookmark.upgrades)?;
    Ok(upgrade)
}
