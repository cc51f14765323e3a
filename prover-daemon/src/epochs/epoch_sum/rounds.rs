//! The two rounds of each of an epoch's proofs. A result that is in the store is not made again.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use serde::de::DeserializeOwned;
use sumac_circuits::memory::epoch_sum::{
    leaf::LeafCircuit,
    node::{NodeCircuit, States},
};
use sumac_protocol::{
    encoding::elements,
    keys::{CircuitKey, Role},
    memory::epoch_sum::{
        audit::{self, AuditProof, AuditStatement, TreeAudit},
        hiding::{Attempt, Hiding, Link},
        terms::{Challenges, bind},
    },
    trace::{Batch, BatchStatement, Epoch, EpochStatement},
};
use sumac_storage::{Seal, StoreError};

use super::{
    attempt::{Attempts, Item, Results, Subject},
    submit::{Proved, Work},
    tree::{self, Sealed, Slots},
};
use crate::{
    epochs::{
        Pool,
        stage::{Failure, wait_until, wait_while_paused},
        store::batch_circuit,
    },
    service::{Service, stored::Cut},
};

/// A proof of one attempt, as a device or a worker is asked for it.
struct Job<'a> {
    results: Results,
    name: String,
    key: &'a CircuitKey,
    work: Work,
    hiding: Hiding,
}

impl<'a> Job<'a> {
    fn of_batch(service: &'a Service, attempt: Attempt, cut: Cut) -> Result<Self, StoreError> {
        let (key, circuit) = batch_circuit(service, cut)?;
        let links = Link::around_batch(cut.first, cut.count.into());
        Ok(Self {
            results: Results { attempt, subject: Subject::Batch(cut) },
            name: format!("the batch from request {}", cut.first),
            key,
            work: Work::Batch(circuit),
            hiding: Hiding::derive(&service.blinder, attempt, links),
        })
    }

    /// Queues the first round. `done` is called once the commitment is durable.
    fn commit(self, pool: &Pool, done: impl Fn(&Service) + Send + 'static) -> Result<(), Failure> {
        let Self { results, name, key, work, hiding } = self;
        let (name, fingerprint) = (format!("the commitment to {name}"), pool.fingerprint(key));
        pool.commit(name, key, work, hiding, move |service, output, commitment| {
            let mut entries = vec![results.to_put(Item::Commitment, &commitment)];
            if let Some(output) = output {
                let delta = bind(fingerprint, commitment);
                let statement = BatchStatement { delta, ..output.statement.clone() };
                let levels: Vec<_> =
                    output.tree.levels.iter().map(|level| elements(level)).collect();
                entries.push(results.to_put(Item::Statement, &statement));
                entries.push(results.to_put(Item::Receipts, &levels));
            }
            service.store.put(&entries)?;
            done(service);
            Ok(())
        })
    }

    /// Queues the second round, whose outcome goes to `tally`.
    fn prove(self, pool: &Pool, challenges: Challenges, tally: Arc<Tally>) -> Result<(), Failure> {
        let Self { results, name, key, work, hiding } = self;
        let commitment = results.require(&pool.service.store, Item::Commitment)?;
        let operations = match results.subject {
            Subject::Batch(cut) => cut.count.into(),
            Subject::Audit(_) => 0,
        };
        let job = name.clone();
        let finish = move |service: &Service, proved| {
            match proved {
                Proved::Holds(proof) => {
                    service.store.put(&[results.to_put(Item::Proof, &proof)])?;
                    tally.finished.fetch_add(1, SeqCst);
                }
                Proved::WrongCommitment => {
                    let epoch = results.attempt.epoch.0;
                    tracing::error!(job, epoch, "a wrong commitment: the epoch is proved again");
                    tally.is_void.store(true, SeqCst);
                    service.mark(|marks| marks.wrong_commitments += 1);
                }
            }
            Ok(())
        };
        pool.prove_committed(name, key, work, hiding, commitment, challenges, operations, finish)
    }
}

/// Commits to a batch that has just been cut, or that an earlier process cut.
pub(super) fn commit_early(pool: &Pool, attempts: &Attempts, cut: Cut) -> Result<(), Failure> {
    let service = &*pool.service;
    let attempt = attempts.current(&service.store, cut.epoch)?;
    let done = move |service: &Service| service.mark(|marks| marks.commit(&cut));
    if (Results { attempt, subject: Subject::Batch(cut) }).has(&service.store, Item::Commitment)? {
        done(service);
        return Ok(());
    }
    Job::of_batch(service, attempt, cut)?.commit(pool, done)
}

/// How the jobs of one round have fared.
#[derive(Default)]
struct Tally {
    finished: AtomicU32,
    /// Whether a commitment has turned out to be wrong.
    is_void: AtomicBool,
}

/// One attempt at a sealed epoch whose tree has advanced.
pub(super) struct Rounds<'a> {
    pub pool: &'a Pool,
    pub attempt: Attempt,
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
                .commit(self.pool, move |_| _ = tally.finished.fetch_add(1, SeqCst))?;
        }
        wait_until(service, |_| tally.finished.load(SeqCst) as usize >= missing.len())
    }

    /// The epoch's statement, once all its proofs are committed.
    pub fn statement(&self, cuts: &[Cut]) -> Result<EpochStatement, StoreError> {
        let leaf =
            |&cut| Ok(self.require::<BatchStatement>(Subject::Batch(cut), Item::Statement)?.leaf());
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
        let batch = |subject| {
            let statement = self.require(subject, Item::Statement)?;
            Ok(Batch { statement, proof: self.require(subject, Item::Proof)?, leaves: None })
        };
        let batches = cuts.iter().copied().map(Subject::Batch).map(batch);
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
    pub fn require<T: DeserializeOwned>(
        &self,
        subject: Subject,
        item: Item,
    ) -> Result<T, StoreError> {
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

    fn audit_key(&self, index: usize) -> Result<&CircuitKey, StoreError> {
        let part = &self.audit.parts[index];
        let key = self.pool.service.circuits(part.role).find(|key| key.size == part.size);
        key.ok_or(StoreError::Damaged("a part of an audit of a size that has no key"))
    }

    fn audit_statement(&self, index: usize) -> Result<AuditStatement, StoreError> {
        let key = self.audit_key(index)?;
        let commitment = self.require(Subject::Audit(index), Item::Commitment)?;
        Ok(AuditStatement { size: key.size, binding: bind(self.pool.fingerprint(key), commitment) })
    }

    fn job(&self, subject: Subject) -> Result<Job<'_>, StoreError> {
        match subject {
            Subject::Batch(cut) => Job::of_batch(&self.pool.service, self.attempt, cut),
            Subject::Audit(index) => self.audit_job(index),
        }
    }

    fn audit_job(&self, index: usize) -> Result<Job<'_>, StoreError> {
        let Self { pool, attempt, first, seal, audit } = *self;
        let (service, key) = (&*pool.service, self.audit_key(index)?);
        let links = Link::around_audit(index as u64, audit.parts.len() as u64, first, seal.last);
        let hiding = Hiding::derive(&service.blinder, attempt, links);
        let (value_fields, masks) = (service.app.shape().value_fields, hiding.masks);
        let (size, capacity) = (key.size, key.capacity as usize);
        let work = match tree::part(service, seal.epoch, index)? {
            Slots::Nodes(changes) => {
                // Only the proof that opens the states is given their openings.
                let opens = index == 0;
                let states = if opens { audit.states } else { audit.states.without_openings() };
                Work::Nodes(NodeCircuit {
                    value_fields,
                    size,
                    capacity,
                    masks,
                    states,
                    opens,
                    changes,
                })
            }
            Slots::Leaves(changes) => {
                Work::Leaves(LeafCircuit { value_fields, size, capacity, masks, changes })
            }
        };
        let results = Results { attempt, subject: Subject::Audit(index) };
        let name = format!("part {index} of the audit of epoch {}", seal.epoch);
        Ok(Job { results, name, key, work, hiding })
    }
}
