//! What keeps a restored or copied service from signing a second history.
//!
//! A restore leaves `restored.json`, and a copy is known by its [place](super::place). The store of
//! either takes no write until it is confirmed. Only an archive
//! can show that nothing came after a backup. A receipt or a checkpoint can show that something did,
//! and otherwise counts only with the operator's word that it is the latest.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sumac_framework::app::Registry;
use sumac_host::{files::PUBLIC, json::write_json};
use sumac_protocol::{
    checkpoint::{Checkpoint, CheckpointError},
    log,
    receipt::{self, Receipt, ReceiptError},
};
use sumac_storage::{Store, Table};
use sumac_wire::Problem;

use super::{
    VERSION,
    files::{self, read_versioned},
    place,
};
use crate::{
    StartError,
    folder::{Folder, FolderError},
    service::Service,
};

/// Why a restored or copied service may go on.
#[derive(Clone, Copy, Debug)]
pub enum Assurance<'a> {
    /// It catches up with this archive, and keeps it.
    Archive(&'a Path),
    /// These are the latest that anyone holds.
    Latest {
        /// One has to be for the store's last request.
        receipts: &'a [Receipt],
        /// Signed notes. They stand in for receipts only on `no_later_receipt`.
        checkpoints: &'a [String],
        /// The operator's word that the backup holds every request that got a receipt.
        no_later_receipt: bool,
    },
    /// The operator's word that this copy was made after the original's last write, and that the
    /// original will never run again. It does not confirm a restore.
    Moved,
    /// None. Whatever was acknowledged after the backup is lost, and is evidence against the operator.
    Nothing,
}

/// Why it may not.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum GuardError {
    #[error(transparent)]
    Start(#[from] StartError),
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error(transparent)]
    Unreadable(#[from] Problem),
    #[error("{0}, as far as the backup knows its keys")]
    Receipt(#[from] ReceiptError),
    #[error("{0}, as far as the backup knows its keys")]
    Checkpoint(#[from] CheckpointError),
    #[error("the service is not waiting to be confirmed")]
    NotRestored,
    #[error("the service was restored, or is known to be behind: it has not merely been moved")]
    NotMoved,
    #[error("the restore is behind: {0}. Only an archive or a later backup has the rest")]
    Behind(String),
    #[error("the restore holds another history than {0}")]
    Contradicted(String),
    #[error(
        "the restore ends at request {0}, and no receipt shown is for that one: they are not the latest"
    )]
    NotLatest(u64),
    #[error("the restore has a later checkpoint than any shown: they are not the latest")]
    OldCheckpoint,
    #[error(
        "the checkpoint matches, but says nothing of requests that ran after it: show the latest receipt too"
    )]
    NoReceipt,
}

/// `restored.json`: the furthest that the service is known to have come before it was restored.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    version: u32,
    request: u64,
    checkpoint_size: u64,
}

impl Known {
    fn read(folder: &Folder) -> Result<Self, FolderError> {
        if folder.is_restored() {
            return read_versioned(&folder.guard());
        }
        Ok(Self { version: VERSION, request: 0, checkpoint_size: 0 })
    }

    /// What of it the store lacks.
    fn missing_from(&self, store: &Store) -> Result<Option<String>, FolderError> {
        let (requests, size) = (store.durable().0, self.checkpoint_size);
        // The log's first statement is genesis, which is not in the store.
        let has_checkpoint =
            size < 2 || store.get(Table::Log, &(size - 1).to_be_bytes())?.is_some();
        Ok(if self.request > requests {
            Some(format!(
                "it ends at request {requests}, and request {} is known to have run",
                self.request
            ))
        } else {
            (!has_checkpoint).then(|| format!("it lacks the checkpoint of size {size}"))
        })
    }
}

impl Folder {
    /// Whether it has been restored or copied, and is not yet known to have lost nothing.
    pub fn is_unconfirmed(&self) -> bool {
        self.is_restored() || place::is_copy(&self.store())
    }

    pub(crate) fn is_restored(&self) -> bool {
        self.guard().exists()
    }

    fn guard(&self) -> PathBuf {
        self.path().join("restored.json")
    }
}

/// Starts to treat as restored a service that is known to have come as far as `request`.
pub(super) fn raise(folder: &Folder, request: u64) -> Result<(), FolderError> {
    folder.make()?;
    Ok(write_json(
        &folder.guard(),
        PUBLIC,
        &Known { version: VERSION, request, checkpoint_size: 0 },
    )?)
}

/// Holds a restored or copied store, unless it is level with `archive` and with all that was shown.
/// An archive that was copied with it shows nothing, since the original may be in use elsewhere.
pub(super) fn apply(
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

fn lower(folder: &Folder) -> Result<(), FolderError> {
    settle(folder)?;
    files::remove(&folder.guard())
}

/// Lets the restored or copied service in `folder`, which is stopped, go on. Returns how many
/// requests it holds.
pub fn confirm(
    folder: &Folder,
    registry: &Registry,
    assurance: Assurance<'_>,
) -> Result<u64, GuardError> {
    folder.genesis()?;
    if !folder.is_unconfirmed() {
        return Err(GuardError::NotRestored);
    }
    match assurance {
        Assurance::Moved if folder.is_restored() => return Err(GuardError::NotMoved),
        Assurance::Archive(path) => folder.start_archive(path, super::PrunedFrom::OldArchive)?,
        _ => {}
    }
    let mut known = Known::read(folder)?;
    let service = Service::open(folder, registry)?;
    let weighed = match assurance {
        Assurance::Archive(_) | Assurance::Moved | Assurance::Nothing => Ok(()),
        Assurance::Latest { receipts, checkpoints, no_later_receipt } => {
            weigh(&service, receipts, checkpoints, no_later_receipt, &mut known)
        }
    };
    let missing = known.missing_from(&service.store)?;
    if let Some(missing) = missing.filter(|_| !matches!(assurance, Assurance::Nothing)) {
        // Remembered, so that an older receipt cannot pass for the latest afterwards.
        write_json(&folder.guard(), PUBLIC, &known).map_err(FolderError::from)?;
        return Err(GuardError::Behind(missing));
    }
    weighed?;
    lower(folder)?;
    Ok(service.store.durable().0)
}

/// Compares what is shown with the store, and notes in `known` how far it goes.
fn weigh(
    service: &Service,
    receipts: &[Receipt],
    checkpoints: &[String],
    no_later_receipt: bool,
    known: &mut Known,
) -> Result<(), GuardError> {
    let authority = service.history.read().authority(&service.genesis)?;
    let (last, log_size) = (service.store.durable().0, service.history.read().size());
    let mut latest_checkpoint = false;
    for shown in receipts {
        receipt::check(shown, None, &authority, service.app)?;
        known.request = known.request.max(shown.seq);
        if shown.seq <= last && service.report(shown.seq)?.receipt.leaf != shown.leaf {
            return Err(GuardError::Contradicted(format!("the receipt for request {}", shown.seq)));
        }
    }
    for note in checkpoints {
        let Checkpoint { size, root } = authority.open(note)?;
        known.checkpoint_size = known.checkpoint_size.max(size);
        let Some(leaves) = service.leaves(size).map_err(FolderError::from)? else { continue };
        if log::root(&leaves) != root {
            return Err(GuardError::Contradicted(format!("the checkpoint of size {size}")));
        }
        latest_checkpoint |= size == log_size;
    }
    match receipts.iter().map(|receipt| receipt.seq).max() {
        Some(seq) if seq < last => Err(GuardError::NotLatest(last)),
        None if !latest_checkpoint => Err(GuardError::OldCheckpoint),
        None if !no_later_receipt => Err(GuardError::NoReceipt),
        _ => Ok(()),
    }
}
