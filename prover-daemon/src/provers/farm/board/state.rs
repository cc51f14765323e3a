//! The board's jobs and workers, and the rules by which they change.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use sumac_protocol::{encoding::Hash, proof::Commitment};
use sumac_wire::{Code, Problem};

use super::open::{Doubt, Holder, Open};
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

/// How long a job waits before the daemon tries again to read its key.
const KEY_PAUSE: Duration = Duration::from_secs(5);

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
    pub last_fault: Option<String>,
    pub connected: bool,
    pub authors: Authors<Hash, String>,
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

    /// Whether the worker may compute no commitment for now.
    pub fn is_barred(&self) -> bool {
        self.bar.is_in_force()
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
        self.workers.retain(|_, worker| worker.heard.elapsed() < MEMORY || worker.is_barred());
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
        self.last_fault = Some(format!("the worker {name} sent {what}"));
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

    /// Has the daemon recompute the commitment of a second round, because `prover`, who holds the job,
    /// gives no proof. Returns false if there is no such job, or if its commitment is confirmed.
    pub fn doubt(&mut self, id: u64, prover: &str, is_reported: bool) -> bool {
        let is_unsettled = |open: &&mut Open| {
            open.is_held_by(prover) && open.commitment().is_some() && !open.is_confirmed
        };
        let Some(open) = self.open.get_mut(&id).filter(is_unsettled) else { return false };
        open.doubt = Some(Doubt { reporter: is_reported.then(|| prover.to_owned()) });
        true
    }

    /// Ends a first round with the commitment that `worker` has sent.
    pub fn accept(
        &mut self,
        id: u64,
        worker: &str,
        commitment: Commitment,
    ) -> Option<(Job, Outcome)> {
        let Open { job, rounds, .. } = self.open.remove(&id)?;
        self.authors.note(rounds?.proof, commitment, worker.to_owned());
        Some((job, Outcome::Commitment(commitment)))
    }

    /// Takes the commitment that the daemon's own CPU has computed for a job, and blames whoever said
    /// otherwise. Returns the job and its outcome, unless that is a second round which goes on.
    pub fn settle(&mut self, id: u64, computed: Commitment) -> Option<(Job, Outcome)> {
        let open = self.open.get_mut(&id)?;
        let Some(stored) = open.commitment() else {
            return Some((self.open.remove(&id)?.job, Outcome::Commitment(computed)));
        };
        if computed == stored {
            open.is_confirmed = true;
            open.release();
            if let Some(reporter) = open.doubt.take()?.reporter {
                open.fail(&reporter, 1, &format!("sent {FALSE_REPORT}"));
                self.blame(&reporter, FALSE_REPORT);
            }
            return None;
        }
        let Open { job, rounds, .. } = self.open.remove(&id)?;
        if let Some(author) = rounds.and_then(|rounds| self.authors.of(rounds.proof, stored)) {
            self.blame(&author, WRONG_COMMITMENT);
        }
        Some((job, Outcome::WrongCommitment))
    }

    /// Takes a job for the daemon's own CPU: one that is only for the daemon, or a first round from
    /// which a live worker is barred, once no other worker can take it or it has waited for `lease`.
    pub fn take_home(&mut self, lease: Duration) -> Option<(u64, &Open)> {
        let alive = || self.workers.iter().filter(|(_, worker)| worker.heard.elapsed() < lease);
        // With no worker at all, nothing would prove the epoch either.
        let is_any_barred = alive().any(|(_, worker)| worker.is_barred());
        let is_stranded = |open: &Open| {
            let is_able =
                |(name, worker): (&String, &Worker)| !worker.is_barred() && !open.has_spent(name);
            let is_shut_out = open.is_first_round() && is_any_barred;
            is_shut_out && (open.posted.elapsed() >= lease || !alive().any(is_able))
        };
        let (id, open) = self.open.iter_mut().find(|(_, open)| {
            let is_due = open.put_off.is_none_or(|at| at.elapsed() >= KEY_PAUSE);
            open.is_waiting() && is_due && (open.is_for_the_daemon() || is_stranded(open))
        })?;
        open.is_at_home = true;
        Some((*id, open))
    }

    /// Releases a job whose key the daemon could not read, to be taken home again after a pause.
    pub fn put_off(&mut self, id: u64, cause: &str) {
        let Some(open) = self.open.get_mut(&id) else { return };
        let fault = format!("the daemon cannot read a key to compute a commitment: {cause}");
        tracing::error!(job = open.job.name, "{fault}: it tries again in {KEY_PAUSE:?}");
        open.release();
        (open.put_off, self.last_fault) = (Some(Instant::now()), Some(fault));
    }
}

#[cfg(test)]
mod tests {
    use sumac_protocol::{encoding::Bytes, service::Mode};

    use super::*;
    use crate::provers::farm::{Committer, Task, TwoRounds, Wanted};

    const LEASE: Duration = Duration::from_secs(3600);

    #[test]
    fn a_first_round_goes_home_after_one_lease_only_if_a_live_worker_is_barred() {
        for (is_barred, has_waited) in [(false, true), (true, false), (true, true)] {
            let mut state = State::default();
            state.worker("idle").unwrap();
            state.worker("busy").unwrap();
            if is_barred {
                state.blame("busy", WRONG_COMMITMENT);
            }
            let (hash, finish) = (Bytes([0; 32]), Box::new(drop));
            let job = Job { name: String::new(), key: 0, operations: 0, finish };
            let task =
                Task { key: hash, inputs: Vec::new(), mode: Mode::Private, data: Vec::new() };
            let rounds = TwoRounds { proof: hash, open: |_, _| unreachable!() };
            let mut open = Open::new(job, Wanted::Commitment(task, rounds, Committer::Anyone));
            if has_waited {
                open.posted -= LEASE;
            }
            state.open.insert(1, open);
            assert_eq!(state.take_home(LEASE).is_some(), is_barred && has_waited);
        }
    }
}
