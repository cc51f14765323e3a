//! This process's devices: witnesses on CPU threads, then proofs on whichever device is free.
//!
//! A daemon without a farm feeds them from its services, and a worker from its daemon.

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread::{self, JoinHandle},
    time::Duration,
};

use crossbeam_channel::{Receiver, SendTimeoutError, Sender, bounded, select_biased, unbounded};
use parking_lot::Mutex;
use sumac_circuits::{
    api::Unsatisfied,
    circuit::{Circuit, witness},
};
use sumac_groth16::{BackendError, Device, ProveError, Prover, ProvingKey, Witness};
use sumac_protocol::{proof::Proof, trace::Attestation};

use crate::{
    Exit,
    monitor::{Fleet, Tally, Usage, WorkerState, WorkerStatus},
    stop::Stop,
};

/// The most witness threads for each GPU. One makes about a sixth of what a fast card proves.
const WITNESS_THREADS_PER_GPU: usize = 10;

/// How often a thread that waits looks whether it should stop.
pub(crate) const POLL: Duration = Duration::from_millis(50);

/// How long a device rests after a failure.
const REST: Duration = Duration::from_secs(1);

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
    /// Gets a proof that has been verified, or a reason why no retry would bring one.
    pub finish: Box<dyn FnOnce(Result<Attestation, String>) + Send>,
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

type Ready = (Solved, Ticket);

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
}

impl Devices {
    /// Loads `keys` onto each device that works. One broken card among several is only logged.
    pub fn open(
        devices: &[Device],
        keys: &[Arc<ProvingKey>],
        stop: &Stop,
    ) -> Result<Self, crate::StartError> {
        let card = |prover| Arc::new(Card { prover, tally: Mutex::default() });
        let cards: Vec<_> = provers(devices, keys)?.into_iter().map(card).collect();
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

        let cores = thread::available_parallelism().map_or(1, usize::from);
        let gpus = this.cards.iter().filter(|card| card.prover.device().backend() != "cpu").count();
        for _ in 0..cores.min(WITNESS_THREADS_PER_GPU * gpus).max(1) {
            let (waiting, solved, stop) = (waiting.clone(), solved.clone(), stop.clone());
            this.spawn("witness", move || make_witnesses(&waiting, &solved, &stop))?;
        }
        for card in this.cards.clone() {
            for _ in 0..card.prover.lanes() {
                let lane = Lane {
                    card: card.clone(),
                    ready: ready.clone(),
                    returned: returned.clone(),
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
        // A thread that panicked has said so already.
        self.threads.lock().drain(..).for_each(|thread| _ = thread.join());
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

fn provers(devices: &[Device], keys: &[Arc<ProvingKey>]) -> Result<Vec<Prover>, BackendError> {
    let (mut provers, mut failure) = (Vec::new(), BackendError::Fault("none was given".to_owned()));
    thread::scope(|scope| {
        let open = |device| (device, scope.spawn(move || Prover::new(device, keys)));
        for (device, opening) in devices.iter().map(open).collect::<Vec<_>>() {
            match opening.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                Ok(prover) => provers.push(prover),
                Err(error) => {
                    tracing::error!(%device, %error, "the device cannot be used");
                    failure = error;
                }
            }
        }
    });
    if provers.is_empty() { Err(failure) } else { Ok(provers) }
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

fn make_witnesses(waiting: &Receiver<(Job, Ticket)>, solved: &Sender<Ready>, stop: &Stop) {
    while !stop.is_set() {
        let Ok((job, ticket)) = waiting.recv_timeout(POLL) else { continue };
        // One app's panic must not take this thread from the others.
        if let Ok(Some(witness)) = catch_unwind(AssertUnwindSafe(job)) {
            send(solved, (witness, ticket), stop);
        }
    }
}

/// One thread that feeds one device.
struct Lane {
    card: Arc<Card>,
    ready: Receiver<Ready>,
    /// Witnesses that a device failed on, for any lane to take. Each lane adds at most one.
    returned: (Sender<Ready>, Receiver<Ready>),
    stop: Stop,
}

impl Lane {
    fn run(self) {
        while !self.stop.is_set() {
            let next = select_biased! {
                recv(self.returned.1) -> job => job,
                recv(self.ready) -> job => job,
                default(POLL) => continue,
            };
            let Ok((job, ticket)) = next else { return };
            let Card { prover, tally } = &*self.card;
            let device = prover.device();
            tally.lock().jobs += 1;
            let result = catch_unwind(AssertUnwindSafe(|| prover.prove(job.key, &job.witness)));
            tally.lock().jobs -= 1;

            let outcome = match result {
                Ok(Ok(proof)) => {
                    tally.lock().prove(job.operations);
                    tracing::debug!(job = job.name, %device, "proved");
                    let groth16 = Proof::new(&proof.a, &proof.b, &proof.c);
                    Ok(Attestation { groth16, backend: device.backend().to_owned() })
                }
                Ok(Err(ProveError::Backend(error))) => {
                    tracing::warn!(job = job.name, %device, %error, "the proof will be tried again");
                    match error {
                        BackendError::WrongResult => tally.lock().rejected += 1,
                        _ => tally.lock().lost += 1,
                    }
                    _ = self.returned.0.send((job, ticket));
                    self.recover(error);
                    continue;
                }
                Ok(Err(error)) => Err(error.to_string()),
                Err(_) => Err("the prover panicked".to_owned()),
            };
            drop(job.witness);
            _ = catch_unwind(AssertUnwindSafe(|| (job.finish)(outcome)));
        }
    }

    /// Returns once the device works again, or the process is to stop.
    fn recover(&self, mut error: BackendError) {
        let prover = &self.card.prover;
        loop {
            if matches!(error, BackendError::Lost(_)) {
                return self.stop.set(Exit::DeviceLost);
            }
            // The pause also lets another device take the witness.
            if !self.stop.sleep(REST) {
                return;
            }
            let Err(again) = prover.recover() else { return };
            tracing::warn!(device = %prover.device(), error = %again, "the device is not back yet");
            error = again;
        }
    }
}
