//! What keeps a restored or copied service from signing a second history.
//!
//! A restore leaves `restored.json`, and a copy is known by its [place](super::place). The store of
//! either takes no write until it is confirmed. Only an archive
//! can show that nothing came after a backup. A receipt or a checkpoint can show that something did,
//! and otherwise counts only with the operator's word that it is the latest, in a store that has no
//! epoch left to close.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sumac_host::{
    files::{PRIVATE, PUBLIC},
    json::write_json,
};
use sumac_storage::{Store, Table};

use super::{
    Folder, FolderError,
    files::{self, VERSION, read_versioned},
    place,
};

/// `restored.json`: the furthest that the service is known to have come before it was restored.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Known {
    version: u32,
    pub request: u64,
    pub checkpoint_size: u64,
}

impl Known {
    pub fn read(folder: &Folder) -> Result<Self, FolderError> {
        if folder.is_restored() {
            return read_versioned(&folder.guard());
        }
        Ok(Self { version: VERSION, request: 0, checkpoint_size: 0 })
    }

    pub fn write(&self, folder: &Folder) -> Result<(), FolderError> {
        Ok(write_json(&folder.guard(), PUBLIC, self)?)
    }

    /// Says which known request or checkpoint the store lacks, if any.
    pub fn missing_from(&self, store: &Store) -> Result<Option<String>, FolderError> {
        let (Self { request, checkpoint_size: size, .. }, last) = (*self, store.durable().0);
        // The log's first statement is genesis, which is not in the store.
        let has_checkpoint =
            size < 2 || store.get(Table::Log, &(size - 1).to_be_bytes())?.is_some();
        Ok(if request > last {
            Some(format!("it ends at request {last}, and request {request} is known to have run"))
        } else {
            (!has_checkpoint).then(|| format!("it lacks the checkpoint of size {size}"))
        })
    }
}

impl Folder {
    /// Whether the folder has been restored or copied, and is not yet known to have lost nothing.
    pub fn is_unconfirmed(&self) -> bool {
        self.is_restored() || place::is_copy(&self.store())
    }

    pub(crate) fn is_restored(&self) -> bool {
        self.guard().exists()
    }

    fn guard(&self) -> PathBuf {
        self.path().join("restored.json")
    }

    fn confirmation(&self) -> PathBuf {
        self.store().join("confirmed.json")
    }
}

/// Starts to treat as restored a service that is known to have come as far as `request`.
pub(crate) fn raise(folder: &Folder, request: u64) -> Result<(), FolderError> {
    folder.make()?;
    Known { version: VERSION, request, checkpoint_size: 0 }.write(folder)
}

/// Holds a restored or copied store, unless it is level with `archive` and with all that was shown.
/// An archive that was copied with it shows nothing, since the original may be in use elsewhere.
pub(crate) fn apply(
    folder: &Folder,
    store: &Store,
    archive: Option<&Path>,
) -> Result<(), FolderError> {
    if !folder.is_unconfirmed() {
        // On a full disk the service still has to start, and the next start marks it.
        _ = settle(folder).inspect_err(|error| tracing::warn!(%error, "its place is not marked"));
        return Ok(());
    }
    // The archive of a restore is one that the operator has named since.
    let counts = |archive: &Path| folder.is_restored() || place::is_settled(archive);
    let doubt = match Known::read(folder)?.missing_from(store)? {
        None if archive.is_some_and(counts) => {
            tracing::warn!("its archive has confirmed this folder, and the service goes on here");
            return lower(folder);
        }
        None => format!("may have gone past request {}", store.durable().0),
        Some(missing) => format!("is behind: {missing}"),
    };
    store.hold(if folder.is_restored() {
        format!("the service was restored, and {doubt}. It signs nothing new until `sumac confirm`")
    } else {
        format!(
            "this folder is a copy, and the original {doubt}. It signs nothing new until `sumac \
             confirm`: pass --moved if the original was stopped first and will never run again"
        )
    });
    Ok(())
}

/// Marks the store and its archive as the originals.
fn settle(folder: &Folder) -> Result<(), FolderError> {
    if let Some(archive) = folder.archive()? {
        place::settle_archive(&archive, &folder.store())?;
    }
    place::settle(&folder.store())
}

/// Ends the wait for confirmation.
pub(crate) fn lower(folder: &Folder) -> Result<(), FolderError> {
    write_json(&folder.confirmation(), PRIVATE, &serde_json::json!({ "version": VERSION }))?;
    settle(folder)?;
    files::remove(&folder.guard())
}

/// Whether the folder has been confirmed, and no daemon has run in it since.
pub(crate) fn is_newly_confirmed(folder: &Folder) -> bool {
    folder.confirmation().exists()
}

/// Notes that a daemon has done what a newly confirmed folder needs.
pub(crate) fn mark_resumed(folder: &Folder) -> Result<(), FolderError> {
    files::remove(&folder.confirmation())
}
