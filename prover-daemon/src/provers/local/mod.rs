//! This process's devices: witnesses on CPU threads, then proofs on whichever device is free.
//!
//! A daemon without a farm feeds them from its services, and a worker from its daemon.

mod lane;
mod opening;
mod sizing;

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, SendTimeoutError, Sender, bounded, unbounded};
use parking_lot::Mutex;
use sumac_circuits::{
    api::Unsatisfied,
    circuit::{Circuit, witness},
};
use sumac_groth16::{BackendError, Device, Prover, ProvingKey, Witness};
use sumac_protocol::trace::Attestation;

use self::lane::{Lane, Ready};
use crate::{
    Exit,
    ops::monitor::{Fleet, Tally, Usage, WorkerState, WorkerStatus},
    stop::Stop,
};

/// A job is given up once it has failed this often on every device, or on every worker of a farm.
pub(crate) const ATTEMPTS: u32 = 5;

/// A kernel's fault fails every job that is on a device with it. So a job that has been through this
/// many is a suspect, and is proved with no other under way: a further fault is then its own.
pub(crate) const FAULTS_OF_A_SUSPECT: u32 = 2;

/// How often a thread that waits looks whether it should stop.
pub(crate) const POLL: Duration = Duration::from_millis(50);

/// How long proofs on other cards are waited for after a kernel's fault, which may have hung them.
const PATIENCE_AFTER_LOSS: Duration = Duration::from_secs(10);

/// Makes a witness, unless none is wanted any more or none can be made.
type Job = Box<dyn FnOnce() -> Option<Solved> + Send>;

/// A witness, and what to do with its proof.
pub(crate) struct Solved {
    pub name: String,
    /// The position of its key among those that the devices were opened with.
    pub key: usize,
    /// The requests that it proves.
    pub operations: u64,
    pub witness: Witness,
    /// Whether no other job may be on any device with it. See [`FAULTS_OF_A_SUSPECT`].
    pub suspect: bool,
    /// Gets a proof that has been verified, or the reason why this process will make none.
    pub finish: Box<dyn FnOnce(Result<Attestation, Unproved>) + Send>,
}

/// Why a job has no proof.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unproved {
    /// No device is at fault, so no retry can help.
    #[error("cannot be proved with the service's key: {0}")]
    Unfit(String),
    /// It has had all its [`ATTEMPTS`]. This holds the last failure.
    #[error("has failed {ATTEMPTS} times on every device, last on {0}")]
    Exhausted(String),
    /// A kernel faulted. The process is stopping, and a new one may succeed.
    #[error("was under way on {0}")]
    DeviceLost(String),
}

/// The witness of a circuit of this size.
pub(crate) fn solve<C: Circuit>(
    circuit: &C,
    size: u8,
) -> Result<(Witness, C::Output), Unsatisfied> {
    let (assignment, output) = witness(circuit, 1 << size)?;
    Ok((Witness::new(assignment.inputs, assignment.auxiliary), output))
}

/// Counts a job as unfinished for as long as it is held.
type Ticket = Arc<()>;

/// They run until their switch is set.
pub(crate) struct Devices {
    cards: Vec<Arc<Card>>,
    jobs: Sender<(Job, Ticket)>,
    tickets: Ticket,
    stop: Stop,
    /// How many jobs can be worked on at once.
    capacity: usize,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

struct Card {
    prover: Prover,
    tally: Mutex<Tally>,
    /// Its last failure. A loss is never replaced.
    fault: Mutex<Option<BackendError>>,
}

impl Card {
    fn note(&self, error: &BackendError) {
        let mut fault = self.fault.lock();
        if !matches!(*fault, Some(BackendError::Lost(_))) {
            *fault = Some(error.clone());
        }
    }
}

impl Devices {
    /// Loads `keys` onto each device that works. One broken card among several is only logged.
    pub fn open(
        devices: &[Device],
        keys: &[Arc<ProvingKey>],
        stop: &Stop,
    ) -> Result<Self, crate::StartError> {
        let card =
            |prover| Arc::new(Card { prover, tally: Mutex::default(), fault: Mutex::default() });
        let cards: Vec<_> = opening::provers(devices, keys)?.into_iter().map(card).collect();
        // Neither queue holds anything, so a batch is cut only when a thread is about to be free for it.
        let ((jobs, waiting), (solved, ready), returned) = (bounded(0), bounded(0), unbounded());
        let mut this = Self {
            cards,
            jobs,
            tickets: Arc::default(),
            stop: stop.clone(),
            capacity: 0,
            threads: Mutex::default(),
        };

        let count = this.cards.len();
        // The CPU prover uses every core itself.
        let on_cpu = this.provers().all(|prover| prover.device().backend() == "cpu");
        let witness_threads = if on_cpu { 1 } else { sizing::witness_threads(keys) };
        tracing::info!(devices = count, witness_threads, "the devices are ready");
        for _ in 0..witness_threads {
            let (waiting, solved, stop) = (waiting.clone(), solved.clone(), stop.clone());
            this.spawn("witness", move || make_witnesses(&waiting, &solved, count, &stop))?;
        }
        let company = Arc::default();
        for (position, card) in this.cards.clone().into_iter().enumerate() {
            for _ in 0..card.prover.lanes() {
                let lane = Lane {
                    card: card.clone(),
                    position,
                    ready: ready.clone(),
                    returned: returned.clone(),
                    company: Arc::clone(&company),
                    stop: stop.clone(),
                };
                this.spawn("prover", move || lane.run())?;
            }
        }
        Ok(this)
    }

    fn spawn(&mut self, name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<()> {
        self.threads.get_mut().push(thread::Builder::new().name(name.to_owned()).spawn(run)?);
        self.capacity += 1;
        Ok(())
    }

    /// Waits for a thread to take `job`. Returns false if the devices stop first.
    #[must_use]
    pub fn submit(&self, job: impl FnOnce() -> Option<Solved> + Send + 'static) -> bool {
        send(&self.jobs, (Box::new(job) as Job, self.tickets.clone()), &self.stop)
    }

    /// Stops them, and waits for the proofs that are being computed.
    pub fn join(&self) {
        self.stop.set(Exit::Signalled);
        let started = Instant::now();
        for thread in self.threads.lock().drain(..) {
            while !thread.is_finished() {
                if self.is_lost() && started.elapsed() >= PATIENCE_AFTER_LOSS {
                    return tracing::warn!("a card hangs since the fault, and is not waited for");
                }
                thread::sleep(Duration::from_millis(1));
            }
            // A thread that panicked has said so already.
            _ = thread.join();
        }
    }

    /// Whether a kernel has faulted. None of this process's cards can be relied on then.
    pub fn is_lost(&self) -> bool {
        self.cards.iter().any(|card| matches!(*card.fault.lock(), Some(BackendError::Lost(_))))
    }

    /// The name and the last failure of the first device that has had one.
    pub fn fault(&self) -> Option<String> {
        let describe = |card: &Arc<Card>| {
            Some(format!("{}: {}", card.prover.device(), card.fault.lock().as_ref()?))
        };
        self.cards.iter().find_map(describe)
    }

    /// Whether a job would be started at once.
    pub fn has_room(&self) -> bool {
        self.unfinished() < self.capacity
    }

    pub fn is_idle(&self) -> bool {
        self.unfinished() == 0
    }

    fn unfinished(&self) -> usize {
        Arc::strong_count(&self.tickets) - 1
    }

    pub fn provers(&self) -> impl Iterator<Item = &Prover> {
        self.cards.iter().map(|card| &card.prover)
    }

    pub fn fleet(&self) -> Fleet {
        let status = |(index, card): (usize, &Arc<Card>)| {
            let tally = *card.tally.lock();
            WorkerStatus {
                name: format!("{}-{index}", card.prover.device().backend()),
                state: if tally.jobs > 0 { WorkerState::Proving } else { WorkerState::Idle },
                usage: Usage::of([&card.prover]),
                tally,
            }
        };
        let workers: Vec<_> = self.cards.iter().enumerate().map(status).collect();
        let total = |count: fn(&Tally) -> u64| workers.iter().map(|w| count(&w.tally)).sum::<u64>();
        Fleet {
            farm: false,
            broker_connected: None,
            queued: (self.unfinished() as u64).saturating_sub(total(|tally| tally.jobs)),
            rejected: total(|tally| tally.rejected),
            lost: total(|tally| tally.lost),
            workers,
        }
    }
}

impl Drop for Devices {
    fn drop(&mut self) {
        self.join();
    }
}

/// Waits until `item` is taken. Returns false if the switch is set first.
pub(crate) fn send<T>(channel: &Sender<T>, mut item: T, stop: &Stop) -> bool {
    loop {
        match channel.send_timeout(item, POLL) {
            Err(SendTimeoutError::Timeout(back)) if !stop.is_set() => item = back,
            result => return result.is_ok(),
        }
    }
}

fn make_witnesses(
    waiting: &Receiver<(Job, Ticket)>,
    solved: &Sender<Ready>,
    devices: usize,
    stop: &Stop,
) {
    while !stop.is_set() {
        let Ok((job, ticket)) = waiting.recv_timeout(POLL) else { continue };
        // One app's panic must not take this thread from the others.
        if let Ok(Some(job)) = catch_unwind(AssertUnwindSafe(job)) {
            send(solved, Ready { job, ticket, failures: vec![0; devices] }, stop);
        }
    }
}
