//! Taking each epoch from its seal to the log: advance, commit, draw, prove, verify, sign.
//!
//! Two threads take the epochs in turn, so that one epoch's tree advances while the epoch before is
//! being proved. Epochs advance, start their proofs and close in order.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use sumac_protocol::commitment::PointOpening;
use sumac_storage::{Seal, StoreError, Table};

use super::{
    attempt::{Attempts, Subject},
    rounds::Rounds,
    tree,
};
use crate::{
    epochs::{
        Pool,
        close::{self, Verified},
        stage::{Failure, persist, wait_until},
        store::MISSING,
    },
    service::{
        Service,
        stored::{Cut, ProvenBatch, StoredBatch, Tables, chunk_key, encode},
    },
};

/// The number of epochs that are worked on at once.
pub(super) const THREADS: u64 = 2;

/// The pauses between the attempts at one epoch. Each is twice the one before.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(60))
    .without_max_times();

/// The most batches that one write stores.
const BATCHES_PER_WRITE: usize = 64;

/// What the threads share.
pub(super) struct Closers {
    pool: Pool,
    attempts: Arc<Attempts>,
    /// Held from an epoch's verification until it is released, so that epochs are released in order.
    closing: Mutex<()>,
    /// Held while the stored tree changes.
    tree: Mutex<()>,
}

impl Closers {
    pub fn new(pool: Pool, attempts: Arc<Attempts>) -> Self {
        Self { pool, attempts, closing: Mutex::default(), tree: Mutex::default() }
    }

    /// Closes each epoch whose number is `turn` modulo [`THREADS`].
    pub fn run(&self, turn: u64) -> Result<(), Failure> {
        let service = &*self.pool.service;
        let closing = self.closing.lock();
        let closed = service.marks(|marks| marks.epochs_closed);
        // An earlier process may have stored this epoch and not released it.
        if closed > 0 {
            self.release(&service.store.seal_of(closed)?.ok_or(MISSING)?)?;
        }
        // A result of a void attempt may have come after its epoch was closed.
        service.store.remove(Table::Chunks, &[], &chunk_key(closed + 1, 0))?;
        drop(closing);
        (closed + 1..)
            .filter(|epoch| epoch % THREADS == turn)
            .try_for_each(|epoch| self.lead(epoch))
    }

    /// Waits for the seal of `epoch`, and makes attempts until the epoch is closed.
    fn lead(&self, epoch: u64) -> Result<(), Failure> {
        let (pool, service) = (&self.pool, &*self.pool.service);
        wait_until(service, |marks| {
            !marks.paused && marks.advanced + 1 >= epoch && service.store.durable().1 >= epoch
        })?;
        let seal = service.store.seal_of(epoch)?.ok_or(MISSING)?;
        let first = service.store.seal_of(epoch - 1)?.map_or(0, |before| before.last) + 1;

        let (changing, started) = (self.tree.lock(), Instant::now());
        let audit = tree::advance(service, first, &seal)?;
        // The next epoch's tree will take about as long, and the provers should have work meanwhile.
        let lead = started.elapsed();
        drop(changing);
        service.mark(|marks| marks.advanced = marks.advanced.max(epoch));

        for (voided, pause) in PAUSES.build().enumerate() {
            let attempt = self.attempts.current(&service.store, epoch)?;
            let rounds = Rounds { pool, attempt, voided, first, seal, audit: &audit };
            if let Some(cuts) = self.prove(&rounds, lead)? {
                return self.close(&rounds, &cuts);
            }
            self.attempts.abandon(&service.store, epoch)?;
            tracing::warn!(epoch, "the attempt is void, and a new one starts in {pause:?}");
            if !service.wait(pause, |_| false) {
                break;
            }
        }
        Err(Failure::Stopped)
    }

    /// Takes an attempt through both rounds. Returns the epoch's batches, unless the attempt is void.
    fn prove(&self, rounds: &Rounds<'_>, lead: Duration) -> Result<Option<Vec<Cut>>, Failure> {
        let (service, &Rounds { attempt, first, seal, .. }) = (&*self.pool.service, rounds);
        rounds.commit(rounds.audit_subjects())?;
        wait_until(service, |marks| marks.committed >= seal.last)?;
        let cuts = cuts(service, first, seal.last)?;
        // The batcher has committed to these, unless that was for an earlier attempt.
        rounds.commit(cuts.iter().copied().map(Subject::Batch))?;

        let leaf = rounds.statement(&cuts)?.leaf();
        let Some(challenges) = self.attempts.draw(service, attempt, leaf)? else { return Ok(None) };
        wait_until(service, |marks| marks.running_dry + 1 >= seal.epoch)?;
        Ok(rounds.prove(&cuts, challenges, lead)?.then_some(cuts))
    }

    /// Stores an epoch that has all its proofs, if the verifier accepts it.
    fn close(&self, rounds: &Rounds<'_>, cuts: &[Cut]) -> Result<(), Failure> {
        let (service, seal) = (&*self.pool.service, rounds.seal);
        wait_until(service, |marks| !marks.paused && marks.epochs_closed + 1 >= seal.epoch)?;
        let _closing = self.closing.lock();
        let verified = match close::verify(service, rounds.entry(cuts)?) {
            Ok(verified) => verified,
            Err(rejection) => {
                // The service halts. Whatever its operator then repairs, these proofs are of no use.
                self.attempts.abandon(&service.store, seal.epoch)?;
                return Err(rejection.into());
            }
        };
        store_batches(service, cuts, &verified)?;
        verified.store(None)?;
        self.release(&seal)
    }

    /// Announces an epoch that is stored, and frees what it no longer needs.
    fn release(&self, seal: &Seal) -> Result<(), Failure> {
        let service = &*self.pool.service;
        let release = || {
            close::announce(service, seal)?;
            let _changing = self.tree.lock();
            Ok(tree::release(service, seal)?)
        };
        persist(service, release).ok_or(Failure::Stopped)
    }
}

/// The batches of the requests from `first` to `last`, all of which have been cut.
fn cuts(service: &Service, first: u64, last: u64) -> Result<Vec<Cut>, StoreError> {
    let cuts = service.store.batches_from(first).map(|batch| batch.map(|batch| batch.cut));
    cuts.take_while(|cut| !cut.as_ref().is_ok_and(|cut| cut.first > last)).collect()
}

/// Stores a verified epoch's batches with their proofs. They are served once the epoch is stored too.
/// Their receipt trees were stored with their commitments.
fn store_batches(service: &Service, cuts: &[Cut], epoch: &Verified<'_>) -> Result<(), StoreError> {
    let batches = epoch.entry().batches.chunks(BATCHES_PER_WRITE);
    for (cuts, batches) in cuts.chunks(BATCHES_PER_WRITE).zip(batches) {
        let mut entries = Vec::new();
        for (&cut, batch) in cuts.iter().zip(batches) {
            let proven = Some(ProvenBatch {
                statement: batch.statement.clone(),
                proof: batch.proof.clone(),
                delta: PointOpening::ZERO,
                levels: Vec::new(),
            });
            let key = cut.first.to_be_bytes().to_vec();
            entries.push((Table::Batches, key, encode(&StoredBatch { cut, proven })));
        }
        service.store.put(&entries)?;
    }
    Ok(())
}
