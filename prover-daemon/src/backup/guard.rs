//! What keeps a restored service from signing a second history.
//!
//! A restore leaves `restored.json`, and while that is there the store takes no write. Only an archive
//! can show that nothing came after a backup. A receipt or a checkpoint can show that something did,
//! and otherwise counts only with the operator's word that it is the latest.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sumac_circuits::app::Registry;
use sumac_protocol::{
    checkpoint::{Checkpoint, CheckpointError},
    log,
    receipt::{self, Receipt, ReceiptError},
};
use sumac_storage::{Store, Table};

use super::{
    VERSION,
    files::{self, read_versioned},
};
use crate::{
    Problem, StartError,
    folder::{Folder, FolderError, write_json},
    service::Service,
};

/// Why a restored service may go on.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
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
    /// None. Whatever was acknowledged after the backup is lost, and is evidence against the operator.
    Nothing,
}

/// Why it may not.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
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
    /// Whether it has been restored, and is not yet known to have lost nothing.
    pub fn is_unconfirmed(&self) -> bool {
        self.guard().exists()
    }

    fn guard(&self) -> PathBuf {
        self.path().join("restored.json")
    }
}

/// Starts a restore of a service that is known to have come as far as `request`.
pub(super) fn raise(folder: &Folder, request: u64) -> Result<(), FolderError> {
    folder.make()?;
    write_json(&folder.guard(), &Known { version: VERSION, request, checkpoint_size: 0 })
}

/// Holds a restored store, unless it is level with a current archive and with all that was shown.
pub(super) fn apply(folder: &Folder, store: &Store, caught_up: bool) -> Result<(), FolderError> {
    if !folder.is_unconfirmed() {
        return Ok(());
    }
    let doubt = match read_versioned::<Known>(&folder.guard())?.missing_from(store)? {
        None if caught_up => return files::remove(&folder.guard()),
        None => format!("may have gone past request {}", store.durable().0),
        Some(missing) => format!("is behind: {missing}"),
    };
    store.hold(format!(
        "the service was restored from a backup, and {doubt}. It signs nothing new until `sumac confirm`"
    ));
    Ok(())
}

/// Lets the restored, stopped service in `folder` go on. Returns how many requests it holds.
pub fn confirm(
    folder: &Folder,
    registry: &Registry,
    assurance: Assurance<'_>,
) -> Result<u64, GuardError> {
    folder.genesis()?;
    if !folder.is_unconfirmed() {
        return Err(GuardError::NotRestored);
    }
    if let Assurance::Archive(path) = assurance {
        folder.change_archive(Some(path))?;
    }
    let mut known: Known = read_versioned(&folder.guard())?;
    let service = Service::open(folder, registry)?;
    let weighed = match assurance {
        Assurance::Archive(_) | Assurance::Nothing => Ok(()),
        Assurance::Latest { receipts, checkpoints, no_later_receipt } => {
            weigh(&service, receipts, checkpoints, no_later_receipt, &mut known)
        }
    };
    let missing = known.missing_from(&service.store)?;
    if let Some(missing) = missing.filter(|_| !matches!(assurance, Assurance::Nothing)) {
        // Remembered, so that an older receipt cannot pass for the latest afterwards.
        write_json(&folder.guard(), &known)?;
        return Err(GuardError::Behind(missing));
    }
    weighed?;
    files::remove(&folder.guard())?;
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
    let history = service.history.read();
    let (authority, last) = (history.authority(&service.genesis)?, service.store.durable().0);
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
        let Some(leaves) = history.leaves.get(..size as usize) else { continue };
        if log::root(leaves) != root {
            return Err(GuardError::Contradicted(format!("the checkpoint of size {size}")));
        }
        latest_checkpoint |= leaves.len() == history.leaves.len();
    }
    match receipts.iter().map(|receipt| receipt.seq).max() {
        Some(seq) if seq < last => Err(GuardError::NotLatest(last)),
        None if !latest_checkpoint => Err(GuardError::OldCheckpoint),
        None if !no_later_receipt => Err(GuardError::NoReceipt),
        _ => Ok(()),
    }
}
