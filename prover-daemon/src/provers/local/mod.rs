//! This process's devices: witnesses on CPU threads, then proofs on whichever device is free.
//!
//! A daemon without a farm feeds them from its services, and a worker from its daemon.

mod lane;
mod opening;
mod queues;
mod sizing;

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender, select_biased, unbounded};
use parking_lot::Mutex;
use sumac_circuits::{
    api::Unsatisfied,
    circuit::{Circuit, witness},
};
use sumac_groth16::{BackendError, Device, Prover, ProvingKey, Witness};

use self::{
    lane::{Card, Lane, Ready, Shared, Ticket},
    queues::{Queues, queues},
};
use super::{
    job::Queue,
    status::{Fleet, Tally, Usage, WorkerState, WorkerStatus},
};
use crate::{Exit, StartError, stop::Stop};

pub(crate) use lane::Solved;

/// How long proofs on other cards are waited for after a kernel's fault, which may have hung them.
const TIMEOUT_AFTER_LOSS: Duration = Duration::from_secs(10);

/// Makes a witness, unless none is wanted any more or none can be made.
type Solver = Box<dyn FnOnce() -> Option<Solved> + Send>;

/// The witness of a circuit of this size.
pub(crate) fn solve<C: Circuit>(
    circuit: &C,
    size: u8,
) -> Result<(Witness, C::Output), Unsatisfied> {
    let (assignment, output) = witness(circuit, 1 << size)?;
    Ok((Witness::new(assignment.inputs, assignment.auxiliary), output))
}

/// This process's devices. They run until their switch is set.
pub(crate) struct Devices {
    shared: Arc<Shared>,
    jobs: Queues<Sender<(Solver, Ticket)>>,
    tickets: Ticket,
    stop: Stop,
    /// Each can work on one job at a time.
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Devices {
    /// Loads `keys` onto each device that works. One broken card among several is only logged.
    pub fn open(
        devices: &[Device],
        keys: &[Arc<ProvingKey>],
        stop: &Stop,
    ) -> Result<Self, StartError> {
        let shared = Arc::new(Shared::new(opening::provers(devices, keys)?, keys));
        // No queue holds anything, so a batch is cut only when a thread is about to be free for it.
        let ((jobs, waiting), (solved, ready), returned) = (queues(), queues(), unbounded());
        let (tickets, threads) = Default::default();
        let mut this = Self { shared: shared.clone(), jobs, tickets, stop: stop.clone(), threads };

        let count = shared.cards.len();
        // The CPU prover uses every core itself.
        let on_cpu = this.provers().all(|prover| prover.device().backend() == "cpu");
        let witness_threads = if on_cpu { 1 } else { sizing::witness_threads(keys) };
        tracing::info!(devices = count, witness_threads, "the devices are ready");
        for _ in 0..witness_threads {
            let (waiting, solved, stop) = (waiting.clone(), solved.clone(), stop.clone());
            this.spawn("witness", move || make_witnesses(&waiting, &solved, count, &stop))?;
        }
        for (position, card) in shared.cards.iter().enumerate() {
            for _ in 0..card.prover.lanes() {
                let lane = Lane {
                    shared: shared.clone(),
                    position,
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
        Ok(())
    }

    /// The proving key at this position in the keyring.
    pub fn key(&self, position: usize) -> Arc<ProvingKey> {
        self.shared.keys[position].clone()
    }

    /// Waits for a thread to take `solver`. Returns false if the devices stop first.
    #[must_use]
    pub fn submit(
        &self,
        queue: Queue,
        solver: impl FnOnce() -> Option<Solved> + Send + 'static,
    ) -> bool {
        self.stop.send(self.jobs.get(queue), (Box::new(solver), self.tickets.clone()))
    }

    /// Stops them, and waits for the proofs that are being computed.
    pub fn join(&self) {
        self.stop.set(Exit::Signalled);
        let started = Instant::now();
        for thread in self.threads.lock().drain(..) {
            while !thread.is_finished() {
                if self.is_lost() && started.elapsed() >= TIMEOUT_AFTER_LOSS {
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
        self.shared
            .cards
            .iter()
            .any(|card| matches!(*card.fault.lock(), Some(BackendError::Lost(_))))
    }

    /// The name and the last failure of the first device that has had one.
    pub fn fault(&self) -> Option<String> {
        let describe = |card: &Card| {
            Some(format!("{}: {}", card.prover.device(), card.fault.lock().as_ref()?))
        };
        self.shared.cards.iter().find_map(describe)
    }

    /// Whether a job would be started at once.
    pub fn has_room(&self) -> bool {
        self.unfinished() < self.threads.lock().len()
    }

    pub fn is_idle(&self) -> bool {
        self.unfinished() == 0
    }

    fn unfinished(&self) -> usize {
        Arc::strong_count(&self.tickets) - 1
    }

    pub fn provers(&self) -> impl Iterator<Item = &Prover> {
        self.shared.cards.iter().map(|card| &card.prover)
    }

    pub fn fleet(&self) -> Fleet {
        let status = |(index, card): (usize, &Card)| {
            let tally = *card.tally.lock();
            WorkerStatus {
                name: format!("{}-{index}", card.prover.device().backend()),
                state: if tally.jobs > 0 { WorkerState::Proving } else { WorkerState::Idle },
                usage: Usage::of([&card.prover]),
                tally,
            }
        };
        let workers: Vec<_> = self.shared.cards.iter().enumerate().map(status).collect();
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

fn make_witnesses(
    waiting: &Queues<Receiver<(Solver, Ticket)>>,
    ready: &Queues<Sender<Ready>>,
    devices: usize,
    stop: &Stop,
) {
    loop {
        let next = select_biased! {
            recv(stop.stopped) -> _ => return,
            recv(waiting.commitments) -> job => job,
            recv(waiting.proofs) -> job => job,
        };
        let Ok((solver, ticket)) = next else { return };
        // One app's panic must not take this thread from the others.
        if let Ok(Some(solved)) = catch_unwind(AssertUnwindSafe(solver)) {
            let queue = ready.get(solved.input.queue());
            stop.send(queue, Ready { solved, ticket, failures: vec![0; devices] });
        }
    }
}
