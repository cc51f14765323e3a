//! The jobs that are out, who holds each, and how each worker has behaved.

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
use sumac_protocol::{
    F,
    encoding::scalars,
    proof::{Claim, PreparedKey},
    trace::Attestation,
};
use sumac_wire::{Code, Problem};
use tokio::sync::Notify;

use super::messages::{Heartbeat, Surrender, Task};
use crate::{
    check_name,
    provers::{
        job::{ATTEMPTS, FAULTS_OF_A_SUSPECT, Job, Unproved},
        status::{Fleet, Tally, Usage, WorkerState, WorkerStatus},
    },
    stop::Stop,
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

/// How long a worker has to lease a job that it was offered, before another is offered it.
const OFFER: Duration = Duration::from_secs(1);

/// This many jobs wait for a worker, or one for each worker if that is more.
const MIN_WAITING: usize = 4;

/// How often an idle thread checks again for room, which workers and other threads change unannounced.
const ROOM_CHECK: Duration = Duration::from_millis(50);

/// Works out a job's statement, and what a worker needs to prove it, unless none is wanted any more.
type Stater = Box<dyn FnOnce() -> Option<(Job, Task)> + Send>;

pub(crate) struct Board {
    state: Mutex<State>,
    /// Told when a job may have stopped waiting.
    room: Condvar,
    /// Told when there is something to announce.
    pub(super) news: Notify,
    staters: Sender<Stater>,
    verifiers: Vec<PreparedKey>,
    pub(super) lease: Duration,
    stop: Stop,
}

#[derive(Default)]
struct State {
    last_id: u64,
    open: BTreeMap<u64, Open>,
    workers: BTreeMap<String, Worker>,
    rejected: u64,
    lost: u64,
    last_wrong_proof: Option<String>,
    connected: bool,
}

struct Open {
    job: Job,
    /// The public inputs that its proof has to hold for.
    inputs: Vec<F>,
    /// What a worker is sent.
    task: Bytes,
    holder: Option<Holder>,
    announced: Option<Instant>,
    offered: Option<Instant>,
    /// How often each worker has reported a failure on the job, or sent a wrong proof for it. A
    /// lease that runs out is not counted, because a worker that stops loses its sound jobs too.
    failures: BTreeMap<String, u32>,
    last_failure: String,
    /// The kernel faults that it has been through.
    faults: u32,
}

impl Open {
    fn new(job: Job, task: &Task) -> Self {
        let (inputs, task) = (scalars(&task.inputs), task.encode().into());
        let (holder, announced, offered, failures, last_failure, faults) = Default::default();
        Self { job, inputs, task, holder, announced, offered, failures, last_failure, faults }
    }

    fn is_held_by(&self, worker: &str) -> bool {
        self.holder.as_ref().is_some_and(|holder| holder.worker == worker)
    }

    fn is_suspect(&self) -> bool {
        self.faults >= FAULTS_OF_A_SUSPECT
    }

    /// Takes the job from its holder, who has failed on it that many `times`.
    fn fail(&mut self, worker: &str, times: u32, how: &str) {
        *self.failures.entry(worker.to_owned()).or_default() += times;
        (self.holder, self.announced) = (None, None);
        self.last_failure = format!("the worker {worker}, which {how}");
    }
}

struct Holder {
    worker: String,
    since: Instant,
    heard: Instant,
}

struct Worker {
    heard: Instant,
    usage: Usage,
    tally: Tally,
    wrong_in_a_row: u32,
    benched_until: Instant,
}

impl Worker {
    /// Gives it no job for a time that doubles with each failure in a row, and returns that time.
    fn bench(&mut self) -> Duration {
        let bench = FIRST_BENCH * (1 << self.wrong_in_a_row.min(MAX_DOUBLINGS));
        self.benched_until = Instant::now() + bench;
        self.wrong_in_a_row += 1;
        bench
    }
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
        let (staters, waiting) = bounded(0);
        let (room, news, stop) = (Condvar::new(), Notify::new(), stop.clone());
        let board = Arc::new(Self { state, room, news, staters, verifiers, lease, stop });
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            let (board, waiting) = (board.clone(), waiting.clone());
            let thread = thread::Builder::new().name("stater".to_owned());
            threads.push(thread.spawn(move || board.post(&waiting))?);
        }
        Ok(board)
    }

    /// Waits for a thread to take `stater`. Returns false if the daemon stops first.
    #[must_use]
    pub fn submit(&self, stater: impl FnOnce() -> Option<(Job, Task)> + Send + 'static) -> bool {
        self.stop.send(&self.staters, Box::new(stater))
    }

    /// Posts jobs, for as long as few are waiting. So a batch is cut only shortly before it is taken.
    fn post(&self, staters: &Receiver<Stater>) {
        while !self.stop.is_set() {
            let mut state = self.state.lock();
            let alive = state.workers.values().filter(|worker| worker.heard.elapsed() < self.lease);
            if state.waiting() >= alive.count().max(MIN_WAITING) {
                self.room.wait_for(&mut state, ROOM_CHECK);
                continue;
            }
            drop(state);
            let Ok(stater) = staters.recv_timeout(ROOM_CHECK) else { continue };
            if let Ok(Some((job, task))) = catch_unwind(AssertUnwindSafe(stater)) {
                let open = Open::new(job, &task);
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
            open.holder.is_none() && open.announced.is_none_or(|at| at.elapsed() >= self.lease / 3)
        });
        due.map(|(id, open)| (open.announced = Some(Instant::now()), *id).1).collect()
    }

    /// The oldest job that nobody holds or has just been offered, whether or not it is announced.
    pub(super) fn offer(&self) -> Option<u64> {
        self.give_up_hopeless();
        let mut state = self.state.lock();
        let (id, open) = state.open.iter_mut().find(|(_, open)| {
            open.holder.is_none() && open.offered.is_none_or(|at| at.elapsed() >= OFFER)
        })?;
        open.offered = Some(Instant::now());
        Some(*id)
    }

    fn give_up_hopeless(&self) {
        let hopeless = self.state.lock().take_hopeless(self.lease);
        for Open { job, last_failure, .. } in hopeless {
            (job.finish)(Err(Unproved::Exhausted(last_failure)));
            self.room.notify_one();
        }
    }

    /// Notes whether the broker works. Returns whether that is news.
    pub(super) fn set_connected(&self, connected: bool) -> bool {
        std::mem::replace(&mut self.state.lock().connected, connected) != connected
    }

    /// Gives a job to `worker`, unless another has it.
    pub(super) fn lease(&self, id: u64, worker: &str) -> Result<Bytes, Problem> {
        let mut state = self.state.lock();
        let benched = state.worker(worker)?.benched_until > Instant::now();
        // A suspect shares its worker with no other job. A job that is refused is announced again.
        let suspect = state.open.get(&id).is_some_and(Open::is_suspect);
        let clashes = |held: &Open| held.is_held_by(worker) && (suspect || held.is_suspect());
        let fits = !state.open.values().any(clashes);
        let open = state.open.get_mut(&id).filter(|open| fits && open.holder.is_none());
        let open = open.ok_or_else(gone)?;
        if benched {
            open.announced = None;
            self.news.notify_one();
            return Err(Code::Busy.because(
                "this worker sent a wrong proof or failed on a job, and gets no job for now",
            ));
        }
        let now = Instant::now();
        open.holder = Some(Holder { worker: worker.to_owned(), since: now, heard: now });
        self.room.notify_one();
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
        let (key, inputs) = {
            let mut state = self.state.lock();
            state.worker(worker)?;
            let Open { job, inputs, .. } = state.open.get(&id).ok_or_else(gone)?;
            (job.key, inputs.clone())
        };
        if self.verifiers[key].first_false(&[Claim { proof: proof.groth16, inputs }]).is_some() {
            self.state.lock().reject(id, worker)?;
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
        (job.finish)(Ok(proof));
        Ok(())
    }

    /// Who sent the last wrong proof, if there has been one.
    pub fn fault(&self) -> Option<String> {
        self.state.lock().last_wrong_proof.clone()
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

impl State {
    fn waiting(&self) -> usize {
        self.open.values().filter(|open| open.holder.is_none()).count()
    }

    /// The worker of this name, who has just been heard from.
    fn worker(&mut self, name: &str) -> Result<&mut Worker, Problem> {
        check_name(name).map_err(|why| Code::Malformed.because(why))?;
        if self.workers.len() >= MAX_WORKERS && !self.workers.contains_key(name) {
            return Err(Code::Busy.because(format!("the daemon has {MAX_WORKERS} workers")));
        }
        let now = Instant::now();
        let worker = self.workers.entry(name.to_owned()).or_insert_with(|| {
            tracing::info!(worker = name, "a worker has joined");
            let (usage, tally) = Default::default();
            Worker { heard: now, usage, tally, wrong_in_a_row: 0, benched_until: now }
        });
        worker.heard = now;
        Ok(worker)
    }

    /// Takes jobs back from workers who have been silent about them for `lease`.
    fn expire(&mut self, lease: Duration) {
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
        self.workers.retain(|_, worker| worker.heard.elapsed() < MEMORY);
    }

    /// Removes the jobs that have failed [`ATTEMPTS`] times on some worker, and on every worker that
    /// is alive.
    fn take_hopeless(&mut self, lease: Duration) -> Vec<Open> {
        self.expire(lease);
        let hopeless = |_: &u64, Open { failures, .. }: &mut Open| {
            let spent = |name| failures.get(name).is_some_and(|&count| count >= ATTEMPTS);
            let mut alive =
                self.workers.iter().filter(|(_, worker)| worker.heard.elapsed() < lease);
            failures.keys().any(spent) && alive.all(|(name, _)| spent(name))
        };
        self.open.extract_if(.., hopeless).map(|(_, open)| open).collect()
    }

    fn reject(&mut self, id: u64, name: &str) -> Result<(), Problem> {
        self.rejected += 1;
        self.last_wrong_proof = Some(format!("the worker {name} sent a wrong proof"));
        let worker = self.worker(name)?;
        let bench = worker.bench();
        worker.tally.rejected += 1;
        tracing::error!(worker = name, "a wrong proof: the worker gets no job for {bench:?}");
        if let Some(open) = self.open.get_mut(&id).filter(|open| open.is_held_by(name)) {
            open.fail(name, 1, "sent a wrong proof");
        }
        Ok(())
    }
}

fn gone() -> Problem {
    Code::NotFound.because("the job is done, or another worker has it")
}
