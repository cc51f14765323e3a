//! The jobs that are out, who holds each, and how each worker has behaved.

mod open;
mod state;

use std::{
    collections::BTreeMap,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime},
};

use axum::body::Bytes;
use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::{Condvar, Mutex};
use sumac_keys::KeyError;
use sumac_protocol::{
    proof::{Commitment, PreparedKey},
    trace::Attestation,
};
use sumac_wire::{Code, Problem};
use tokio::sync::Notify;

use self::{
    open::{Holder, Open},
    state::{FALSE_REPORT, State, Worker},
};
use super::messages::{Heartbeat, Surrender};
use crate::{
    check_name,
    provers::{
        job::{ATTEMPTS, Job, Outcome, Queue, Unproved},
        status::{Fleet, Tally, Usage, WorkerState, WorkerStatus},
    },
    stop::Stop,
};

pub(crate) use open::{Committer, TwoRounds, Wanted};

/// How long a worker has to lease a job that it was offered, before another is offered it.
const OFFER: Duration = Duration::from_secs(1);

/// This many jobs of each queue wait for a worker, or one for each worker if that is more.
const MIN_WAITING: usize = 4;

/// How often an idle thread checks again for room, which workers and other threads change unannounced.
pub(super) const ROOM_CHECK: Duration = Duration::from_millis(50);

/// Works out a job's statement, and what a worker needs to prove it, unless none is wanted any more.
type Stater = Box<dyn FnOnce() -> Option<(Job, Wanted)> + Send>;

/// Why the daemon's own CPU has made no commitment.
pub(super) enum HomeError {
    /// The proving key cannot be read, which may pass.
    Key(KeyError),
    /// No retry can help.
    Unfit(String),
}

pub(crate) struct Board {
    state: Mutex<State>,
    /// Told when a job may have stopped waiting.
    room: Condvar,
    /// Told when there is something to announce.
    pub(super) news: Notify,
    /// One for each [`Queue`], in its order.
    staters: [Sender<Stater>; 2],
    verifiers: Vec<PreparedKey>,
    pub(super) lease: Duration,
    pub(super) stop: Stop,
}

impl Board {
    pub(super) fn start(
        verifiers: Vec<PreparedKey>,
        lease: Duration,
        stop: &Stop,
        threads: &mut Vec<JoinHandle<()>>,
    ) -> io::Result<Arc<Self>> {
        // So that a job of an earlier process is not taken for one of this.
        let last_id = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_micros() as u64);
        let state = Mutex::new(State { last_id, ..State::default() });
        let (commitments, proofs) = (bounded(0), bounded(0));
        let staters = [commitments.0, proofs.0];
        let (room, news, stop) = (Condvar::new(), Notify::new(), stop.clone());
        let board = Arc::new(Self { state, room, news, staters, verifiers, lease, stop });
        for (queue, waiting) in [(Queue::Commitments, commitments.1), (Queue::Proofs, proofs.1)] {
            for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
                let (board, waiting) = (board.clone(), waiting.clone());
                let thread = thread::Builder::new().name("stater".to_owned());
                threads.push(thread.spawn(move || board.post(queue, &waiting))?);
            }
        }
        Ok(board)
    }

    /// Waits for a thread to take `stater`. Returns false if the daemon stops first.
    #[must_use]
    pub fn submit(
        &self,
        queue: Queue,
        stater: impl FnOnce() -> Option<(Job, Wanted)> + Send + 'static,
    ) -> bool {
        self.stop.send(&self.staters[queue as usize], Box::new(stater))
    }

    /// Posts one queue's jobs, for as long as few of them are waiting. So a batch is cut only shortly
    /// before it is taken.
    fn post(&self, queue: Queue, staters: &Receiver<Stater>) {
        while !self.stop.is_set() {
            let mut state = self.state.lock();
            let alive = state.workers.values().filter(|worker| worker.heard.elapsed() < self.lease);
            let waiting =
                state.open.values().filter(|open| open.is_waiting() && open.queue == queue);
            if waiting.count() >= alive.count().max(MIN_WAITING) {
                self.room.wait_for(&mut state, ROOM_CHECK);
                continue;
            }
            drop(state);
            let Ok(stater) = staters.recv_timeout(ROOM_CHECK) else { continue };
            if let Ok(Some((job, wanted))) = catch_unwind(AssertUnwindSafe(stater)) {
                let open = Open::new(job, wanted);
                let mut state = self.state.lock();
                state.last_id += 1;
                let id = state.last_id;
                state.open.insert(id, open);
                self.news.notify_one();
            }
        }
    }

    /// The jobs to announce now: those that nobody holds, if they are new or seem to have been missed.
    pub(super) fn due(&self) -> Vec<u64> {
        self.give_up_hopeless();
        let mut state = self.state.lock();
        let due = state.open.iter_mut().filter(|(_, open)| {
            open.is_waiting_for_a_worker()
                && open.announced.is_none_or(|at| at.elapsed() >= self.lease / 3)
        });
        due.map(|(id, open)| (open.announced = Some(Instant::now()), *id).1).collect()
    }

    /// The oldest job that nobody holds or has just been offered, whether or not it is announced.
    pub(super) fn offer(&self) -> Option<u64> {
        self.give_up_hopeless();
        let mut state = self.state.lock();
        let (id, open) = state.open.iter_mut().find(|(_, open)| {
            open.is_waiting_for_a_worker() && open.offered.is_none_or(|at| at.elapsed() >= OFFER)
        })?;
        open.offered = Some(Instant::now());
        Some(*id)
    }

    fn give_up_hopeless(&self) {
        let hopeless = self.state.lock().take_hopeless(self.lease);
        for Open { job, last_failure, .. } in hopeless {
            (job.finish)(Err(Unproved::Exhausted(last_failure)));
            self.room.notify_all();
        }
    }

    /// Notes whether the broker works. Returns whether that is news.
    pub(super) fn set_connected(&self, connected: bool) -> bool {
        std::mem::replace(&mut self.state.lock().connected, connected) != connected
    }

    /// Gives a job to `worker`, unless another has it.
    pub(super) fn lease(&self, id: u64, worker: &str) -> Result<Bytes, Problem> {
        let mut state = self.state.lock();
        let applicant = state.worker(worker)?;
        let (benched, barred) = (applicant.benched_until > Instant::now(), applicant.is_barred());
        // A suspect shares its worker with no other job. A job that is refused is announced again.
        let suspect = state.open.get(&id).is_some_and(Open::is_suspect);
        let clashes = |held: &Open| held.is_held_by(worker) && (suspect || held.is_suspect());
        let fits = !state.open.values().any(clashes);
        let is_free = |open: &&mut Open| fits && open.is_waiting_for_a_worker();
        let open = state.open.get_mut(&id).filter(is_free).ok_or_else(gone)?;
        if benched {
            open.announced = None;
            self.news.notify_one();
            return Err(Code::Busy.because(
                "this worker sent a wrong result or failed on a job, and gets no job for now",
            ));
        }
        if barred && open.is_first_round() {
            // The announcer's next round finds it. Waking the announcer would let this worker spin.
            open.announced = None;
            return Err(gone());
        }
        let now = Instant::now();
        open.holder = Some(Holder { worker: worker.to_owned(), since: now, heard: now });
        self.room.notify_all();
        Ok(open.task.clone())
    }

    pub(super) fn hear(&self, Heartbeat { worker, jobs, usage }: Heartbeat) -> Result<(), Problem> {
        let mut state = self.state.lock();
        let device = usage.device.chars().take(200).collect();
        let fallback = usage.fallback.as_ref().map(|text| text.chars().take(1000).collect());
        state.worker(&worker)?.usage = Usage { device, fallback, ..usage };
        for id in jobs {
            let holder = state.open.get_mut(&id).and_then(|open| open.holder.as_mut());
            if let Some(holder) = holder.filter(|holder| holder.worker == worker) {
                holder.heard = Instant::now();
            }
        }
        Ok(())
    }

    /// Takes a job back from the worker that holds it, whose devices made no proof.
    pub(super) fn take_back(&self, id: u64, surrender: Surrender) -> Result<(), Problem> {
        let Surrender { worker: name, faulted, cause } = surrender;
        let cause: String = cause.chars().take(500).collect();
        let mut state = self.state.lock();
        let open =
            state.open.get_mut(&id).filter(|open| open.is_held_by(&name)).ok_or_else(gone)?;
        tracing::error!(job = open.job.name, worker = name, cause, "a worker failed on a job");
        open.fail(&name, if faulted { 1 } else { ATTEMPTS }, &format!("says: {cause}"));
        open.faults += u32::from(faulted);
        state.lost += 1;
        let worker = state.worker(&name)?;
        worker.tally.lost += 1;
        if !faulted {
            worker.bench();
        }
        self.news.notify_one();
        Ok(())
    }

    /// Takes a proof if it holds, even from a worker whose lease has run out. This blocks.
    pub(super) fn complete(
        &self,
        id: u64,
        worker: &str,
        proof: Attestation,
    ) -> Result<(), Problem> {
        // The trace will show it.
        check_name(&proof.backend).map_err(|why| Code::Malformed.because(why))?;
        let (key, claim) = {
            let mut state = self.state.lock();
            state.worker(worker)?;
            let open = state.open.get(&id).ok_or_else(gone)?;
            (open.job.key, open.claim(&proof))
        };
        if claim.is_none_or(|claim| self.verifiers[key].first_false(&[claim]).is_some()) {
            // A worker verifies a proof before it sends it, so it is at fault whatever the commitment is.
            let mut state = self.state.lock();
            state.doubt(id, worker, false);
            state.reject(id, worker, "a wrong proof");
            self.news.notify_one();
            return Err(Code::Unprovable.because("the proof does not hold"));
        }

        let mut state = self.state.lock();
        let Open { job, .. } = state.open.remove(&id).ok_or_else(gone)?;
        if let Some(worker) = state.workers.get_mut(worker) {
            worker.tally.prove(job.operations);
            worker.wrong_in_a_row = 0;
        }
        drop(state);
        tracing::debug!(job = job.name, worker, "proved");
        (job.finish)(Ok(Outcome::Proof(proof)));
        Ok(())
    }

    /// Takes a commitment, which cannot be verified, and so only from the job's holder. This blocks.
    pub(super) fn commit(
        &self,
        id: u64,
        worker: &str,
        commitment: Commitment,
    ) -> Result<(), Problem> {
        let is_in_subgroup = commitment.point().is_some();
        let mut state = self.state.lock();
        state.worker(worker)?;
        let is_asked = |open: &&Open| open.is_held_by(worker) && open.is_first_round();
        state.open.get(&id).filter(is_asked).ok_or_else(gone)?;
        if !is_in_subgroup {
            state.reject(id, worker, "a commitment outside the subgroup");
            self.news.notify_one();
            return Err(Code::Unprovable.because("the commitment is not a point of the subgroup"));
        }
        let settled = state.accept(id, worker, commitment);
        drop(state);
        self.conclude(settled);
        Ok(())
    }

    /// Takes a second round back from the worker that holds it, who says that its commitment is wrong.
    pub(super) fn dispute(&self, id: u64, worker: &str) -> Result<(), Problem> {
        let mut state = self.state.lock();
        state.worker(worker)?;
        state.open.get(&id).filter(|open| open.is_held_by(worker)).ok_or_else(gone)?;
        if state.doubt(id, worker, true) {
            state.open.entry(id).and_modify(Open::release);
        } else {
            state.reject(id, worker, FALSE_REPORT);
        }
        self.news.notify_one();
        Ok(())
    }

    /// Has `compute` make one commitment that is left to the daemon, given the position of its key and
    /// its encoded task. Returns false if there is none to make.
    pub(super) fn commit_at_home(
        &self,
        compute: impl FnOnce(usize, &[u8], TwoRounds) -> Result<Commitment, HomeError>,
    ) -> bool {
        let copy =
            |(id, open): (u64, &Open)| Some((id, open.job.key, open.task.clone(), open.rounds?));
        let taken = self.state.lock().take_home(self.lease).and_then(copy);
        let Some((id, key, task, rounds)) = taken else { return false };
        let computed = catch_unwind(AssertUnwindSafe(|| compute(key, &task, rounds)));
        match computed.unwrap_or_else(|_| Err(HomeError::Unfit("the prover panicked".to_owned()))) {
            Ok(commitment) => {
                let settled = self.state.lock().settle(id, commitment);
                self.conclude(settled);
            }
            Err(HomeError::Key(error)) => self.state.lock().put_off(id, &error.to_string()),
            Err(HomeError::Unfit(cause)) => {
                let open = self.state.lock().open.remove(&id);
                if let Some(Open { job, .. }) = open {
                    (job.finish)(Err(Unproved::Unfit(cause)));
                }
            }
        }
        true
    }

    /// Finishes a job that is settled, or else announces it again.
    fn conclude(&self, settled: Option<(Job, Outcome)>) {
        match settled {
            Some((job, outcome)) => (job.finish)(Ok(outcome)),
            None => self.news.notify_one(),
        }
    }

    /// The last wrong proof, wrong commitment or unreadable key, if there has been one.
    pub fn fault(&self) -> Option<String> {
        self.state.lock().last_fault.clone()
    }

    pub fn fleet(&self) -> Fleet {
        let mut state = self.state.lock();
        state.expire(self.lease);
        let mut held = BTreeMap::<&str, u64>::new();
        for holder in state.open.values().filter_map(|open| open.holder.as_ref()) {
            *held.entry(&holder.worker).or_default() += 1;
        }
        let status = |(name, worker): (&String, &Worker)| {
            let jobs = held.get(name.as_str()).copied().unwrap_or(0);
            let state = match jobs {
                _ if worker.heard.elapsed() >= self.lease => WorkerState::Silent,
                _ if worker.benched_until > Instant::now() => WorkerState::Benched,
                0 => WorkerState::Idle,
                _ => WorkerState::Proving,
            };
            let (usage, tally) = (worker.usage.clone(), Tally { jobs, ..worker.tally });
            WorkerStatus { name: name.clone(), state, usage, tally }
        };
        Fleet {
            farm: true,
            broker_connected: Some(state.connected),
            queued: state.waiting() as u64,
            rejected: state.rejected,
            lost: state.lost,
            workers: state.workers.iter().map(status).collect(),
        }
    }
}

fn gone() -> Problem {
    Code::NotFound.because("the job is done, or another worker has it")
}
