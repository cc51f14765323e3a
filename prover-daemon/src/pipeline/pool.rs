//! The proving pool: witnesses on CPU threads, then proofs on whichever device is free.

use std::{io, sync::Arc, thread::JoinHandle};

use crossbeam_channel::{Receiver, Sender, bounded, select_biased, unbounded};
use sumac_circuits::circuit::{Circuit, witness};
use sumac_groth16::{BackendError, ProveError, Prover, Witness};
use sumac_protocol::{keys::Role, proof::Proof, trace::Attestation};

use super::{Failure, POLL, RETRY, persist, spawn};
use crate::service::Service;

/// The most witness threads for each GPU. One makes about a sixth of what a fast card proves.
const WITNESS_THREADS_PER_GPU: usize = 10;

/// Makes a witness.
type Job = Box<dyn FnOnce() -> Result<Solved, Failure> + Send>;

/// A witness, and what to do with its proof.
struct Solved {
    name: String,
    key: usize,
    witness: Witness,
    finish: Box<dyn FnMut(Attestation) -> Result<(), Failure> + Send>,
}

/// The way in. The pool's threads end once every copy of it is dropped.
#[derive(Clone)]
pub(super) struct Pool {
    service: Arc<Service>,
    jobs: Sender<Job>,
}

impl Pool {
    /// Queues a proof, and waits while the queue is full. `finish` gets the proof once it has been
    /// verified, and gets it again for as long as it cannot store it.
    pub fn submit<C: Circuit<Output: Send> + Send + 'static>(
        &self,
        name: String,
        (role, size): (Role, u8),
        circuit: C,
        mut finish: impl FnMut(&C::Output, Attestation) -> Result<(), Failure> + Send + 'static,
    ) -> Result<(), Failure> {
        let circuits = &self.service.keys.circuits;
        let key = circuits.iter().position(|key| (key.role, key.size) == (role, size));
        let key =
            key.ok_or(sumac_storage::StoreError::Damaged("a batch of a size that has no key"))?;
        let job = move || {
            let (assignment, output) = witness(&circuit, 1 << size)
                .map_err(|rule| Failure::Unprovable(name.clone(), rule))?;
            let witness = Witness::new(assignment.inputs, assignment.auxiliary);
            Ok(Solved { name, key, witness, finish: Box::new(move |proof| finish(&output, proof)) })
        };
        self.jobs.send(Box::new(job)).map_err(|_| Failure::Stopped)
    }
}

pub(super) fn start(
    service: &Arc<Service>,
    provers: &[Arc<Prover>],
) -> io::Result<(Pool, Vec<JoinHandle<()>>)> {
    // Neither queue holds anything, so a batch is cut only when a thread is about to be free for it.
    let ((jobs, waiting), (solved, ready)) = (bounded::<Job>(0), bounded(0));
    let returned = unbounded();

    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let gpus = provers.iter().filter(|prover| prover.device().backend() != "cpu").count();
    let mut threads = Vec::new();
    for _ in 0..cores.min(WITNESS_THREADS_PER_GPU * gpus).max(1) {
        let (waiting, solved) = (waiting.clone(), solved.clone());
        threads.push(spawn("witness", service, move |service| {
            for job in waiting.iter().take_while(|_| !service.marks(|marks| marks.is_over())) {
                match job() {
                    Ok(witness) => _ = solved.send(witness),
                    Err(failure) => service.halt(failure.to_string()),
                }
            }
        })?);
    }
    for prover in provers.iter().flat_map(|prover| std::iter::repeat_n(prover, prover.lanes())) {
        let lane =
            Lane { prover: prover.clone(), ready: ready.clone(), returned: returned.clone() };
        threads.push(spawn("prover", service, move |service| lane.run(service))?);
    }
    Ok((Pool { service: service.clone(), jobs }, threads))
}

/// One thread that feeds one device.
struct Lane {
    prover: Arc<Prover>,
    ready: Receiver<Solved>,
    /// Witnesses that a device failed on, for any lane to take. Each lane adds at most one.
    returned: (Sender<Solved>, Receiver<Solved>),
}

impl Lane {
    fn run(self, service: &Service) {
        while !service.marks(|marks| marks.is_over()) {
            let next = select_biased! {
                recv(self.returned.1) -> job => job,
                recv(self.ready) -> job => job,
                default(10 * POLL) => continue,
            };
            let Ok(mut job) = next else { return };
            let device = self.prover.device();
            match self.prover.prove(job.key, &job.witness) {
                Ok(proof) => {
                    let groth16 = Proof::new(&proof.a, &proof.b, &proof.c);
                    let proof = Attestation { groth16, backend: device.backend().to_owned() };
                    tracing::debug!(job = job.name, %device, "proved");
                    persist(service, || (job.finish)(proof.clone()));
                }
                Err(ProveError::Backend(error)) => {
                    tracing::warn!(job = job.name, %device, %error, "the proof will be tried again");
                    _ = self.returned.0.send(job);
                    self.recover(service, error);
                }
                Err(error) => service.halt(Failure::WrongKey(job.name, error).to_string()),
            }
        }
    }

    /// Returns once the device works again, or the service stops.
    fn recover(&self, service: &Service, mut error: BackendError) {
        loop {
            if matches!(error, BackendError::Lost(_)) {
                return service.mark(|marks| (marks.device_lost, marks.stopping) = (true, true));
            }
            // The pause also lets another device take the witness.
            if !service.wait(RETRY, |_| false) {
                return;
            }
            let Err(again) = self.prover.recover() else { return };
            tracing::warn!(device = %self.prover.device(), error = %again, "the device is not back yet");
            error = again;
        }
    }
}
