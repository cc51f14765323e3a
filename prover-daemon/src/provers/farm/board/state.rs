//! The board's jobs and workers, and the rules by which they change.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use sumac_protocol::proof::Commitment;
use sumac_wire::{Code, Problem};

use super::open::{Confirmer, Doubt, Holder, Open};
use crate::{
    check_name,
    provers::{
        commitments::{Authors, Bar},
        job::{Job, Outcome},
        status::{Tally, Usage},
    },
};

/// The most workers that are known at once.
const MAX_WORKERS: usize = 1024;

/// A worker that is silent for this long is forgotten.
const MEMORY: Duration = Duration::from_secs(3600);

/// However its heart beats, no worker keeps a job for longer: its device may hang.
const MAX_HOLD: Duration = Duration::from_secs(600);

/// How long a worker gets no job after a wrong proof. Each further one in a row doubles that.
const FIRST_BENCH: Duration = Duration::from_secs(10);
const MAX_DOUBLINGS: u32 = 6;

/// What a worker may be blamed for.
const WRONG_COMMITMENT: &str = "a wrong commitment";
pub(super) const FALSE_REPORT: &str = "a false report of a wrong commitment";

#[derive(Default)]
pub(super) struct State {
    pub last_id: u64,
    pub open: BTreeMap<u64, Open>,
    pub workers: BTreeMap<String, Worker>,
    pub rejected: u64,
    pub lost: u64,
    pub last_wrong_result: Option<String>,
    pub connected: bool,
    pub authors: Authors<String>,
}

pub(super) struct Worker {
    pub heard: Instant,
    pub usage: Usage,
    pub tally: Tally,
    pub wrong_in_a_row: u32,
    pub benched_until: Instant,
    bar: Bar,
}

impl Worker {
    /// Gives it no job for a time that doubles with each failure in a row, and returns that time.
    pub fn bench(&mut self) -> Duration {
        let bench = FIRST_BENCH * (1 << self.wrong_in_a_row.min(MAX_DOUBLINGS));
        self.benched_until = Instant::now() + bench;
        self.wrong_in_a_row += 1;
        bench
    }

    /// Whether this worker, whose name is `name`, is believed about what `open` needs now.
    pub fn may_take(&self, name: &str, open: &Open) -> bool {
        let is_neutral = !open.has_party(name) && !open.is_for_the_daemon();
        !open.needs_commitment() || (is_neutral && !self.bar.is_in_force())
    }
}

impl State {
    pub fn waiting(&self) -> usize {
        self.open.values().filter(|open| open.is_waiting()).count()
    }

    /// The worker of this name, who has just been heard from.
    pub fn worker(&mut self, name: &str) -> Result<&mut Worker, Problem> {
        check_name(name).map_err(|why| Code::Malformed.because(why))?;
        if self.workers.len() >= MAX_WORKERS && !self.workers.contains_key(name) {
            return Err(Code::Busy.because(format!("the daemon has {MAX_WORKERS} workers")));
        }
        let now = Instant::now();
        let worker = self.workers.entry(name.to_owned()).or_insert_with(|| {
            tracing::info!(worker = name, "a worker has joined");
            let (usage, tally, bar) = Default::default();
            Worker { heard: now, usage, tally, wrong_in_a_row: 0, benched_until: now, bar }
        });
        worker.heard = now;
        Ok(worker)
    }

    /// Takes jobs back from workers who have been silent about them for `lease`.
    pub fn expire(&mut self, lease: Duration) {
        let lapsed = |holder: &mut Holder| {
            holder.heard.elapsed() >= lease || holder.since.elapsed() >= MAX_HOLD
        };
        for open in self.open.values_mut() {
            let Some(Holder { worker, .. }) = open.holder.take_if(lapsed) else { continue };
            let job = &open.job.name;
            tracing::warn!(job, worker, "the worker has lost a job, and another gets it");
            (open.announced, self.lost) = (None, self.lost + 1);
            self.workers.entry(worker).and_modify(|worker| worker.tally.lost += 1);
        }
        self.workers
            .retain(|_, worker| worker.heard.elapsed() < MEMORY || worker.bar.is_in_force());
    }

    /// Removes the jobs that have had all their attempts on some worker, and on every worker that is
    /// alive. A job in doubt stays, because none of those failures may be the workers' fault.
    pub fn take_hopeless(&mut self, lease: Duration) -> Vec<Open> {
        self.expire(lease);
        let hopeless = |_: &u64, open: &mut Open| {
            let mut alive =
                self.workers.iter().filter(|(_, worker)| worker.heard.elapsed() < lease);
            open.doubt.is_none()
                && open.has_spent_any()
                && alive.all(|(name, _)| open.has_spent(name))
        };
        self.open.extract_if(.., hopeless).map(|(_, open)| open).collect()
    }

    /// Benches a worker that sent `what`, which is wrong. A wrong commitment bars it too.
    fn blame(&mut self, name: &str, what: &str) {
        self.rejected += 1;
        self.last_wrong_result = Some(format!("the worker {name} sent {what}"));
        let Some(worker) = self.workers.get_mut(name) else { return };
        worker.tally.rejected += 1;
        // A worker's wrong commitments show together, long after it made them, and are one offence.
        if what != WRONG_COMMITMENT || worker.bar.impose() {
            let bench = worker.bench();
            tracing::error!(worker = name, "{what}: the worker gets no job for {bench:?}");
        }
    }

    /// Blames a worker that sent `what` for a job, and takes the job from it if it holds it.
    pub fn reject(&mut self, id: u64, name: &str, what: &str) {
        self.blame(name, what);
        if let Some(open) = self.open.get_mut(&id).filter(|open| open.is_held_by(name)) {
            open.fail(name, 1, &format!("sent {what}"));
        }
    }

    /// Has the commitment of a second round recomputed, because `prover`, who holds the job, gives no
    /// proof. Returns false if there is no such job, or if the daemon has confirmed its commitment.
    pub fn doubt(&mut self, id: u64, prover: &str, is_reported: bool) -> bool {
        let is_unsettled = |open: &&mut Open| {
            open.is_held_by(prover) && open.doubt.is_none() && open.confirmer != Confirmer::Daemon
        };
        let Some(open) = self.open.get_mut(&id).filter(is_unsettled) else { return false };
        let Some(commitment) = open.commitment() else { return false };
        let (author, prover) = (self.authors.of(commitment), prover.to_owned());
        open.doubt = Some(Doubt { commitment, author, prover, is_reported, since: Instant::now() });
        true
    }

    /// Takes the commitment that a job needs, from a `worker` or else from the daemon's own CPU.
    /// Returns the job and its outcome, unless that is a second round which goes on.
    pub fn settle(
        &mut self,
        id: u64,
        worker: Option<&str>,
        computed: Commitment,
    ) -> Option<(Job, Outcome)> {
        let open = self.open.get_mut(&id)?;
        let Some(Doubt { commitment, author, prover, is_reported, .. }) = open.doubt.take() else {
            worker.into_iter().for_each(|name| self.authors.note(computed, name.to_owned()));
            return Some((self.open.remove(&id)?.job, Outcome::Commitment(computed)));
        };
        if computed == commitment {
            open.confirmer = worker.map_or(Confirmer::Daemon, |_| Confirmer::Worker);
            open.release();
            if is_reported {
                open.fail(&prover, 1, &format!("sent {FALSE_REPORT}"));
                self.blame(&prover, FALSE_REPORT);
            }
            return None;
        }
        if let Some(author) = author {
            self.blame(&author, WRONG_COMMITMENT);
        }
        Some((self.open.remove(&id)?.job, Outcome::WrongCommitment))
    }

    /// Takes for the daemon's own CPU a job that needs a commitment, if no worker that may compute it is
    /// alive, or if it is in doubt and none has taken it for the length of a lease.
    pub fn take_home(&mut self, lease: Duration) -> Option<(u64, &Open)> {
        let is_stranded = |open: &Open| {
            let alive = || self.workers.iter().filter(|(_, worker)| worker.heard.elapsed() < lease);
            let is_able = |(name, worker): (&String, &Worker)| {
                worker.may_take(name, open) && !open.has_spent(name)
            };
            // With no worker at all, nothing would prove the epoch either.
            let is_shut_out = alive().any(|(name, worker)| !worker.may_take(name, open));
            let is_overdue =
                open.doubt.as_ref().is_some_and(|doubt| doubt.since.elapsed() >= lease);
            is_overdue || (is_shut_out && !alive().any(is_able))
        };
        let mut needy = self.open.iter_mut().filter(|(_, open)| open.needs_commitment());
        let (id, open) = needy.find(|(_, open)| open.is_waiting() && is_stranded(open))?;
        open.is_at_home = true;
        Some((*id, open))
    }
}
