//! One proof of one attempt: the job for each of its rounds, and the storing of what they give.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
};

use sumac_circuits::memory::epoch_sum::{layout::Part, leaf::LeafCircuit, node::NodeCircuit};
use sumac_protocol::{
    encoding::elements,
    keys::CircuitKey,
    memory::epoch_sum::{
        hiding::{Attempt, Hiding, Link},
        terms::{Challenges, bind},
    },
    trace::BatchStatement,
};
use sumac_storage::StoreError;

use super::{
    attempt::{Attempts, Item, Results, Subject},
    submit::Work,
    tree::{self, Sealed, Slots},
};
use crate::{
    epochs::{Pool, stage::Failure, store::batch_circuit},
    provers::job::Outcome,
    service::{
        Service,
        stored::{Cut, encode},
    },
};

/// A proof of one attempt, as a device or a worker is asked for it.
pub(super) struct Job<'a> {
    results: Results,
    name: String,
    key: &'a CircuitKey,
    work: Work,
    hiding: Hiding,
}

impl<'a> Job<'a> {
    pub fn of_batch(service: &'a Service, attempt: Attempt, cut: Cut) -> Result<Self, StoreError> {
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

    /// The proof at `index` in the `audit` of the epoch of the requests from `first` to `last`.
    pub fn of_audit(
        service: &'a Service,
        attempt: Attempt,
        [first, last]: [u64; 2],
        audit: &Sealed,
        index: usize,
    ) -> Result<Self, StoreError> {
        let (epoch, part) = (attempt.epoch.0, &audit.parts[index]);
        let (key, fields) = (audit_key(service, part)?, service.app.shape().value_fields);
        let (size, capacity) = (key.size, key.capacity as usize);
        let work = match tree::slots(service, epoch, part)? {
            Slots::Nodes(changes) => {
                // Only the proof that opens the states is given their openings, here or on a worker.
                let opens = index == 0;
                let states = if opens { audit.states } else { audit.states.without_openings() };
                let blank = NodeCircuit::blank(fields, size, capacity);
                Work::Nodes(NodeCircuit { states, opens, changes, ..blank })
            }
            Slots::Leaves(changes) => {
                Work::Leaves(LeafCircuit { changes, ..LeafCircuit::blank(fields, size, capacity) })
            }
        };
        let links = Link::around_audit(index as u64, audit.parts.len() as u64, first, last);
        Ok(Self {
            results: Results { attempt, subject: Subject::Audit(index) },
            name: format!("part {index} of the audit of epoch {epoch}"),
            key,
            work,
            hiding: Hiding::derive(&service.blinder, attempt, links),
        })
    }

    /// Queues the first round. `done` is called once the proof has a durable commitment.
    pub fn commit(
        self,
        pool: &Pool,
        voided: usize,
        done: impl Fn(&Service) + Send + 'static,
    ) -> Result<(), Failure> {
        let Self { results, name, key, work, hiding } = self;
        let (name, fingerprint) = (format!("the commitment to {name}"), pool.fingerprint(key));
        pool.commit(name, key, work, hiding, voided, move |service, output, commitment| {
            let mut items = vec![(Item::Commitment, encode(&commitment))];
            if let Some(output) = output {
                let delta = bind(fingerprint, commitment);
                let statement = BatchStatement { delta, ..output.statement.clone() };
                let levels: Vec<_> =
                    output.tree.levels.iter().map(|level| elements(level)).collect();
                items.push((Item::Statement, encode(&statement)));
                items.push((Item::Receipts, encode(&levels)));
            }
            results.keep_first(&service.store, items)?;
            done(service);
            Ok(())
        })
    }

    /// Queues the second round, whose outcome goes to `tally`.
    pub fn prove(
        self,
        pool: &Pool,
        challenges: Challenges,
        tally: Arc<Tally>,
    ) -> Result<(), Failure> {
        let Self { results, name, key, work, hiding } = self;
        let commitment = results.require(&pool.service.store, Item::Commitment)?;
        let operations = match results.subject {
            Subject::Batch(cut) => cut.count.into(),
            Subject::Audit(_) => 0,
        };
        let job = name.clone();
        let finish = move |service: &Service, outcome| {
            match outcome {
                Outcome::Proof(proof) => {
                    results.keep_first(&service.store, vec![(Item::Proof, encode(&proof))])?;
                    tally.finished.fetch_add(1, SeqCst);
                }
                Outcome::WrongCommitment => {
                    let epoch = results.attempt.epoch.0;
                    tracing::error!(job, epoch, "a wrong commitment: the epoch is proved again");
                    tally.is_void.store(true, SeqCst);
                    service.mark(|marks| marks.wrong_commitments += 1);
                }
                Outcome::Commitment(_) => unreachable!("a second round gives no commitment"),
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
    Job::of_batch(service, attempt, cut)?.commit(pool, 0, done)
}

/// How the jobs of one round have fared.
#[derive(Default)]
pub(super) struct Tally {
    pub finished: AtomicU32,
    /// Whether a commitment has turned out to be wrong.
    pub is_void: AtomicBool,
}

/// The key under which a part of an audit is proved.
pub(super) fn audit_key<'a>(
    service: &'a Service,
    part: &Part,
) -> Result<&'a CircuitKey, StoreError> {
    let key = service.circuits(part.role).find(|key| key.size == part.size);
    key.ok_or(StoreError::Damaged("a part of an audit of a size that has no key"))
}
