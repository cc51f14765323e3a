//! One attempt's way through both rounds. A result that is in the store is not made again.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::{Duration, Instant},
};

use serde::de::DeserializeOwned;
use sumac_circuits::memory::epoch_sum::node::States;
use sumac_protocol::{
    keys::Role,
    memory::epoch_sum::{
        audit::{self, AuditProof, AuditStatement, TreeAudit},
        hiding::Attempt,
        terms::{Challenges, bind},
    },
    trace::{Batch, BatchStatement, Epoch, EpochStatement},
};
use sumac_storage::{Seal, StoreError};

use super::{
    attempt::{Committed, Item, Results, Subject},
    job::{Job, Tally, audit_key},
    tree::Sealed,
};
use crate::{
    epochs::{
        Pool,
        stage::{Failure, wait_until, wait_while_paused},
        store::MISSING,
    },
    service::stored::Cut,
};

/// One attempt at a sealed epoch whose tree has advanced.
pub(super) struct Rounds<'a> {
    pub pool: &'a Pool,
    pub attempt: Attempt,
    /// The number of earlier attempts at the epoch that this process has found void.
    pub voided: usize,
    /// The epoch's first request.
    pub first: u64,
    pub seal: Seal,
    pub audit: &'a Sealed,
}

impl Rounds<'_> {
    /// The audit's proofs, in order.
    pub fn audit_subjects(&self) -> impl Iterator<Item = Subject> + use<> {
        (0..self.audit.parts.len()).map(Subject::Audit)
    }

    /// Makes the commitments that `subjects` lack, and waits for them.
    pub fn commit(&self, subjects: impl Iterator<Item = Subject>) -> Result<(), Failure> {
        let (service, tally) = (&*self.pool.service, Arc::new(Tally::default()));
        let missing = self.lacking(subjects, Item::Commitment)?;
        for &subject in &missing {
            wait_while_paused(service)?;
            let tally = tally.clone();
            self.job(subject)?
                .commit(self.pool, self.voided, move |_| _ = tally.finished.fetch_add(1, SeqCst))?;
        }
        wait_until(service, |_| tally.finished.load(SeqCst) as usize >= missing.len())
    }

    /// The epoch's statement, once all its proofs are committed.
    pub fn statement(&self, cuts: &[Cut]) -> Result<EpochStatement, StoreError> {
        let leaf = |&cut| Ok(self.batch_statement(cut)?.leaf());
        let leaves = cuts.iter().map(leaf).collect::<Result<Vec<_>, StoreError>>()?;
        let [nodes, audit_leaves] = self.by_role(|index| self.audit_statement(index))?;
        let States { before, after, .. } = self.audit.states;
        let digest = audit::digest(&nodes, &audit_leaves, before.0, after.0);
        Ok(EpochStatement::new(self.seal.epoch, self.seal.sealed_at, &leaves, digest))
    }

    /// Makes the proofs that the epoch lacks, and waits for them. Returns false as soon as a commitment
    /// turns out to be wrong. Once less than `lead` of proving is left, it asks for the next epoch.
    pub fn prove(
        &self,
        cuts: &[Cut],
        challenges: Challenges,
        lead: Duration,
    ) -> Result<bool, Failure> {
        let (service, tally) = (&*self.pool.service, Arc::new(Tally::default()));
        let subjects = cuts.iter().copied().map(Subject::Batch).chain(self.audit_subjects());
        let missing = self.lacking(subjects, Item::Proof)?;
        let (started, count) = (Instant::now(), missing.len() as u32);
        let run_dry =
            || service.mark(|marks| marks.running_dry = marks.running_dry.max(self.seal.epoch));
        for (left, subject) in (0..count).rev().zip(missing) {
            wait_while_paused(service)?;
            if tally.is_void.load(SeqCst) {
                return Ok(false);
            }
            self.job(subject)?.prove(self.pool, challenges, tally.clone())?;
            let pace = started.elapsed().checked_div(tally.finished.load(SeqCst));
            if pace.is_some_and(|pace| pace.saturating_mul(left) <= lead) {
                run_dry();
            }
        }
        run_dry();
        wait_until(service, |_| {
            tally.is_void.load(SeqCst) || tally.finished.load(SeqCst) >= count
        })?;
        Ok(!tally.is_void.load(SeqCst))
    }

    /// The epoch's compact entry, but for its checkpoint, once all its proofs are made.
    pub fn entry(&self, cuts: &[Cut]) -> Result<Epoch, StoreError> {
        let batches = cuts.iter().map(|&cut| {
            let proof = self.require(Subject::Batch(cut), Item::Proof)?;
            Ok(Batch { statement: self.batch_statement(cut)?, proof, leaves: None })
        });
        let [nodes, leaves] = self.by_role(|index| {
            let proof = self.require(Subject::Audit(index), Item::Proof)?;
            Ok(AuditProof { statement: self.audit_statement(index)?, proof })
        })?;
        let States { before, after, .. } = self.audit.states;
        Ok(Epoch {
            number: self.seal.epoch,
            sealed_at: self.seal.sealed_at,
            batches: batches.collect::<Result<_, StoreError>>()?,
            tree: Some(TreeAudit { nodes, leaves, before, after }),
            ..Epoch::default()
        })
    }

    /// Loads a result that this attempt is known to have.
    fn require<T: DeserializeOwned>(&self, subject: Subject, item: Item) -> Result<T, StoreError> {
        Results { attempt: self.attempt, subject }.require(&self.pool.service.store, item)
    }

    fn lacking(
        &self,
        subjects: impl Iterator<Item = Subject>,
        item: Item,
    ) -> Result<Vec<Subject>, StoreError> {
        let mut lacking = Vec::new();
        for subject in subjects {
            if !(Results { attempt: self.attempt, subject }).has(&self.pool.service.store, item)? {
                lacking.push(subject);
            }
        }
        Ok(lacking)
    }

    /// What `read` gives for each of the audit's node proofs, and for each of its leaf proofs.
    fn by_role<T>(
        &self,
        read: impl Fn(usize) -> Result<T, StoreError>,
    ) -> Result<[Vec<T>; 2], StoreError> {
        let parts = &self.audit.parts;
        let mut nodes = (0..parts.len()).map(read).collect::<Result<Vec<_>, _>>()?;
        let leaves = nodes.split_off(parts.partition_point(|part| part.role == Role::Node));
        Ok([nodes, leaves])
    }

    fn batch_statement(&self, cut: Cut) -> Result<BatchStatement, StoreError> {
        self.require::<Committed>(Subject::Batch(cut), Item::Commitment)?.statement.ok_or(MISSING)
    }

    fn audit_statement(&self, index: usize) -> Result<AuditStatement, StoreError> {
        let key = audit_key(&self.pool.service, &self.audit.parts[index])?;
        let Committed { commitment, .. } = self.require(Subject::Audit(index), Item::Commitment)?;
        Ok(AuditStatement { size: key.size, binding: bind(self.pool.fingerprint(key), commitment) })
    }

    fn job(&self, subject: Subject) -> Result<Job<'_>, StoreError> {
        let Self { pool, attempt, first, seal, audit, .. } = *self;
        match subject {
            Subject::Batch(cut) => Job::of_batch(&pool.service, attempt, cut),
            Subject::Audit(index) => {
                Job::of_audit(&pool.service, attempt, [first, seal.last], audit, index)
            }
        }
    }
}
