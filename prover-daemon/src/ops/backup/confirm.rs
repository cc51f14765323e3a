//! Letting a restored or copied service go on, once there is evidence that it has lost nothing.

use std::path::Path;

use sumac_framework::app::Registry;
use sumac_protocol::{
    receipt::{self, Receipt, ReceiptError},
    trace::checkpoint::{Checkpoint, CheckpointError},
};
use sumac_wire::Problem;

use super::PrunedFrom;
use crate::{
    StartError,
    folder::{
        Folder, FolderError,
        guard::{Known, lower},
    },
    service::Service,
};

/// Why a restored or copied service may go on.
#[derive(Clone, Copy, Debug)]
pub enum Assurance<'a> {
    /// The service catches up with this archive, and keeps it.
    Archive(&'a Path),
    /// These receipts and checkpoints are the latest that anyone holds. That confirms only a store whose
    /// requests are all final.
    Latest {
        /// One of the receipts has to be for the store's last request.
        receipts: &'a [Receipt],
        /// Signed notes. They stand in for receipts only on `no_later_receipt`.
        checkpoints: &'a [String],
        /// The operator's word that the backup holds every request that got a receipt.
        no_later_receipt: bool,
    },
    /// The operator's word that this copy was made after the original's last write, and that the
    /// original will never run again. It does not confirm a restore.
    Moved,
    /// No assurance. Whatever was acknowledged after the backup is lost, and incriminates the operator.
    Nothing,
}

/// Why a restored or copied service may not go on.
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
    #[error(
        "the restore's requests from {0} on are not final, and the original may have signed their \
         checkpoint since: this service would sign a different one. Use the archive or a later backup, \
         or pass --risk-signing-twice if you know that the original closed no further epoch"
    )]
    NotFinal(u64),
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
        Assurance::Archive(path) => folder.start_archive(path, PrunedFrom::OldArchive)?,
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
        known.write(folder)?;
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
        let Some(own) = service.root(size).map_err(FolderError::from)? else { continue };
        if own != root {
            return Err(GuardError::Contradicted(format!("the checkpoint of size {size}")));
        }
        latest_checkpoint |= size == log_size;
    }
    // A daemon closes an epoch unasked, and no receipt shows that it has not. To close that epoch again
    // gives another checkpoint of the same size: the seal's time, the cuts or the attempt would differ.
    let finalised = service.marks(|marks| marks.finalised);
    match receipts.iter().map(|receipt| receipt.seq).max() {
        Some(seq) if seq < last => Err(GuardError::NotLatest(last)),
        None if !latest_checkpoint => Err(GuardError::OldCheckpoint),
        None if !no_later_receipt => Err(GuardError::NoReceipt),
        _ if finalised < last => Err(GuardError::NotFinal(finalised + 1)),
        _ => Ok(()),
    }
}
