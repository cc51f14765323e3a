//! One proof of one attempt: the job for each of its rounds, and the storing of what they give.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
};

use sumac_circuits::{
    memory::epoch_sum::{layout::Part, leaf::LeafCircuit, node::NodeCircuit},
    request::SummedOutput,
};
use sumac_groth16::ProvingKey;
use sumac_protocol::{
    encoding::elements,
    keys::CircuitKey,
    memory::epoch_sum::{
        hiding::{Attempt, Hiding, Link},
        terms::{Challenges, bind},
    },
    receipt_tree::ReceiptTree,
    trace::BatchStatement,
};
use sumac_storage::{Store, StoreError, Table};

use super::{
    attempt::{Attempts, Committed, Item, Results, Subject},
    statement,
    tree::{self, Sealed, Slots},
    work::{Hidden, Work},
};
use crate::{
    epochs::{Pool, prove::Order, stage::Failure, store::batch_circuit},
    provers::{
        farm::Committer,
        job::{Input, Outcome, Queue},
    },
    service::{
        Service,
        stored::{Cut, Put, encode, receipts_key},
    },
};

/// Workers commit for this many attempts at an epoch, and a farm's daemon for all later ones. A bar
/// stops a worker with a faulty device after one, but not a hostile worker that takes a new name.
const ATTEMPTS_OF_WORKERS: usize = 2;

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

    /// Queues the first round, and waits while the commitments' queue is full. `voided` counts the
    /// epoch's earlier attempts. `done` is called once the proof has a durable commitment. It runs on a
    /// prover's thread, so it must queue no job.
    pub fn commit(
        self,
        pool: &Pool,
        voided: usize,
        done: impl Fn(&Service) + Send + 'static,
    ) -> Result<(), Failure> {
        let Self { results, name, key, work, hiding } = self;
        let (name, fingerprint) = (format!("the commitment to {name}"), pool.fingerprint(key));
        let here = |hidden: Hidden, _: &ProvingKey| {
            hidden.first_round().map(|(opening, output)| (Input::FirstRound(opening), output))
        };
        let committer =
            if voided < ATTEMPTS_OF_WORKERS { Committer::Anyone } else { Committer::Daemon };
        let elsewhere = move |hidden| statement::first_round(hidden, committer);
        let finish = move |service: &Service, batch: &Option<SummedOutput>, outcome| {
            let Outcome::Commitment(commitment) = outcome else {
                unreachable!("a first round gives only a commitment")
            };
            let (mut committed, mut receipts) = (Committed { statement: None, commitment }, None);
            if let Some(SummedOutput { statement, tree }) = batch {
                let delta = bind(fingerprint, commitment);
                committed.statement = Some(BatchStatement { delta, ..statement.clone() });
                receipts = unstored_receipts(&service.store, statement.first, tree)?;
            }
            results.keep_first(&service.store, Item::Commitment, &committed, receipts)?;
            done(service);
            Ok(())
        };
        let order = Order { name, key, operations: 0, queue: Queue::Commitments };
        pool.enqueue(order, Hidden { work, hiding, key: fingerprint }, here, elsewhere, finish)
    }

    /// Queues the second round, and waits while the proofs' queue is full. Its outcome goes to `tally`.
    pub fn prove(
        self,
        pool: &Pool,
        challenges: Challenges,
        tally: Arc<Tally>,
    ) -> Result<(), Failure> {
        let Self { results, name, key, work, hiding } = self;
        let Committed { commitment, .. } =
            results.require(&pool.service.store, Item::Commitment)?;
        let here = move |hidden: Hidden, key: &ProvingKey| {
            Ok((hidden.second_round(key, commitment, challenges)?, ()))
        };
        let elsewhere =
            move |hidden| Ok((statement::second_round(hidden, commitment, challenges)?, ()));
        let (job, epoch) = (name.clone(), results.attempt.epoch.0);
        let finish = move |service: &Service, (): &(), outcome| {
            match outcome {
                Outcome::Proof(proof) => {
                    results.keep_first(&service.store, Item::Proof, &proof, None)?;
                    tally.finished.fetch_add(1, SeqCst);
                }
                Outcome::WrongCommitment => {
                    tracing::error!(job, epoch, "a wrong commitment: the epoch is proved again");
                    service.mark(|marks| {
                        marks.wrong_commitments += 1;
                        marks.last_voided = marks.last_voided.max(epoch);
                    });
                    tally.is_void.store(true, SeqCst);
                }
                Outcome::Commitment(_) => unreachable!("a second round gives no commitment"),
            }
            Ok(())
        };
        let operations = match results.subject {
            Subject::Batch(cut) => cut.count.into(),
            Subject::Audit(_) => 0,
        };
        let order = Order { name, key, operations, queue: Queue::Proofs };
        let hidden = Hidden { work, hiding, key: pool.fingerprint(key) };
        pool.enqueue(order, hidden, here, elsewhere, finish)
    }
}

/// The write that stores the receipt tree of the batch from request `first`, unless an earlier attempt
/// has stored the same tree.
fn unstored_receipts(
    store: &Store,
    first: u64,
    tree: &ReceiptTree,
) -> Result<Option<Put>, StoreError> {
    let levels: Vec<_> = tree.levels.iter().map(|level| elements(level)).collect();
    let (key, value) = (receipts_key(first), encode(&levels));
    let is_stored = store.get(Table::Notes, &key)?.is_some_and(|stored| stored == value);
    Ok((!is_stored).then_some((Table::Notes, key, value)))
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
