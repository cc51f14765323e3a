//! Closing an epoch whose proofs are all made: verify, sign, store, announce.

use sumac_protocol::{
    commitment::PointOpening,
    encoding::Hash,
    trace::{self, Epoch, EpochStatement},
    verifier::{Rejection, Verifier},
};
use sumac_storage::{Seal, StoreError, Table};

use crate::service::{
    Service,
    stored::{StoredEpoch, audit_key, chunk_key, encode},
};

/// An epoch that has passed an auditor's checks, with its signed checkpoint. Nothing else can be stored
/// as a closed epoch.
pub(super) struct Verified<'a> {
    service: &'a Service,
    verifier: Verifier<'static>,
    first: u64,
    entry: Epoch,
    statement: EpochStatement,
    log_path: Vec<Hash>,
}

/// Checks `entry` as the next statement of the service's log. The checkpoint that this signs leaves it
/// only if the epoch passes.
pub(super) fn verify(service: &Service, mut entry: Epoch) -> Result<Verified<'_>, Rejection> {
    let mut verifier = service.verifier()?;
    let (first, mut log) = (verifier.progress().requests + 1, verifier.progress().log.clone());
    let (statement, log_path) = (entry.statement(), log.next_path());
    let checkpoint = trace::append(&mut log, statement.leaf());
    entry.checkpoint = checkpoint.sign(service.identity.id, &service.operator);
    verifier.verify_epoch(&entry)?;
    Ok(Verified { service, verifier, first, entry, statement, log_path })
}

impl Verified<'_> {
    /// The epoch as the trace will hold it.
    pub fn entry(&self) -> &Epoch {
        &self.entry
    }

    /// Adds the epoch to the log, in one write. Its batches have to be stored already. Only protocol 1
    /// has an `opening`, which opens its new state.
    pub fn store(self, opening: Option<PointOpening>) -> Result<(), StoreError> {
        let Self { service, verifier, first, entry, statement, log_path } = self;
        let Epoch { number, batches, chunks, balance, state, tree, checkpoint, .. } = entry;
        let batches = batches.iter().map(|b| (b.statement.first, b.statement.leaf())).collect();
        let leaf = statement.leaf();
        let stored = StoredEpoch {
            statement,
            first,
            chunks,
            balance,
            state,
            checkpoint,
            batches,
            log_path,
            opening: opening.unwrap_or(PointOpening::ZERO),
        };
        let mut entries = vec![(Table::Epochs, number.to_be_bytes().to_vec(), encode(&stored))];
        entries.extend(tree.map(|tree| (Table::Notes, audit_key(number), encode(&tree))));
        service.append(&verifier, leaf, None, entries)?;
        tracing::info!(epoch = number, last = verifier.progress().requests, "closed an epoch");
        Ok(())
    }
}

/// Announces an epoch that is stored, and removes the work in progress that led to it.
pub(super) fn announce(service: &Service, seal: &Seal) -> Result<(), StoreError> {
    service.mark(|marks| marks.close(seal.epoch, seal.last));
    service.store.remove(Table::Chunks, &chunk_key(seal.epoch, 0), &chunk_key(seal.epoch + 1, 0))
}
