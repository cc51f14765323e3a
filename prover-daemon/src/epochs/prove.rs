//! A service's way to whatever makes its daemon's proofs.

use std::sync::Arc;

use crossbeam_channel::Receiver;
use sumac_circuits::circuit::Circuit;
use sumac_groth16::ProvingKey;
use sumac_protocol::{
    F,
    encoding::{Hash, elements},
    keys::CircuitKey,
    trace::Attestation,
};

use super::{
    faults,
    stage::{Failure, persist, wait_until},
};
use crate::{
    provers::{
        Provers,
        farm::{Task, Wanted},
        job::{Input, Job, Outcome, Queue, Unproved},
        local::{Solved, solve},
    },
    service::{Service, threads::Watch},
};

/// A circuit that can be proved here, or by a worker.
pub(super) trait Provable: Circuit<Output: Send> + Send + 'static {
    /// Works out its statement, and what a worker needs to prove that. A local proof does not use this.
    fn state(self) -> Result<Stated<Self::Output>, String>;
}

/// A circuit's statement, worked out with no witness.
pub(super) struct Stated<Output> {
    /// The output that its witness would have.
    pub output: Output,
    /// Its public inputs.
    pub inputs: Vec<F>,
    /// What a worker makes the witness from.
    pub data: Vec<u8>,
}

/// What a job is for, and where it waits.
pub(super) struct Order<'a> {
    pub name: String,
    pub key: &'a CircuitKey,
    /// The number of requests that the job proves.
    pub operations: u64,
    pub queue: Queue,
}

#[derive(Clone)]
pub(crate) struct Pool {
    pub service: Arc<Service>,
    pub provers: Arc<Provers>,
    /// For each of the service's keys, its fingerprint and its position among the daemon's.
    pub keys: Vec<(Hash, usize)>,
}

impl Pool {
    /// Queues a proof of this many `operations` under one of the service's keys, and waits while the
    /// queue is full. `finish` gets the verified proof, and gets it again while it cannot store it.
    pub(super) fn submit<C: Provable>(
        &self,
        name: String,
        key: &CircuitKey,
        circuit: C,
        operations: u64,
        finish: impl Fn(&Service, &C::Output, Attestation) -> Result<(), Failure> + Send + 'static,
    ) -> Result<(), Failure> {
        let (size, fingerprint, mode) = (key.size, self.fingerprint(key), self.service.keys.mode);
        let here = move |circuit: C, _: &ProvingKey| {
            let (witness, output) = solve(&circuit, size).map_err(|rule| rule.to_string())?;
            Ok((Input::Plain(witness), output))
        };
        let elsewhere = move |circuit: C| {
            let Stated { output, inputs, data } = circuit.state()?;
            let task = Task { key: fingerprint, inputs: elements(&inputs), mode, data };
            Ok((Wanted::Proof(task), output))
        };
        let order = Order { name, key, operations, queue: Queue::Proofs };
        self.enqueue(order, circuit, here, elsewhere, move |service, output, outcome| match outcome
        {
            Outcome::Proof(proof) => finish(service, output, proof),
            _ => unreachable!("a proof in one round has no commitment"),
        })
    }

    /// The fingerprint of one of the service's keys.
    pub(super) fn fingerprint(&self, key: &CircuitKey) -> Hash {
        self.locate(key).0
    }

    fn locate(&self, &CircuitKey { role, size, .. }: &CircuitKey) -> (Hash, usize) {
        let index =
            self.service.keys.circuits.iter().position(|key| (key.role, key.size) == (role, size));
        self.keys[index.expect("the key is the service's")]
    }

    /// Queues `work`, and waits while the queue is full. Once there is room, `here` prepares the work
    /// for this host's devices, or `elsewhere` for a farm.
    pub(super) fn enqueue<Work: Send + 'static, Output: Send + 'static>(
        &self,
        Order { name, key, operations, queue }: Order<'_>,
        work: Work,
        here: impl FnOnce(Work, &ProvingKey) -> Result<(Input, Output), String> + Send + 'static,
        elsewhere: impl FnOnce(Work) -> Result<(Wanted, Output), String> + Send + 'static,
        finish: impl Fn(&Service, &Output, Outcome) -> Result<(), Failure> + Send + 'static,
    ) -> Result<(), Failure> {
        let (key, suspect) = (self.locate(key).1, faults::check(&self.service.store, &name)?);
        let service = self.service.clone();
        let job = move |name: String, output: Output| Job {
            name: name.clone(),
            key,
            operations,
            finish: Box::new(move |outcome| {
                conclude(&service, &name, outcome, |outcome| finish(&service, &output, outcome));
            }),
        };
        let service = self.service.clone();
        let queued = match &*self.provers {
            Provers::Here(devices) => {
                let proving_key = devices.key(key);
                devices.submit(queue, move || {
                    let (input, output) = attempt(&service, &name, || here(work, &proving_key))?;
                    Some(Solved { job: job(name, output), input, suspect })
                })
            }
            Provers::Farm(board) => board.submit(queue, move || {
                let (wanted, output) = attempt(&service, &name, || elsewhere(work))?;
                Some((job(name, output), wanted))
            }),
        };
        queued.then_some(()).ok_or(Failure::Stopped)
    }

    /// Waits until `count` jobs have each sent a result as they finished.
    pub(super) fn collect<T>(
        &self,
        results: &Receiver<T>,
        count: usize,
    ) -> Result<Vec<T>, Failure> {
        wait_until(&self.service, |_| results.len() >= count)?;
        Ok(results.try_iter().collect())
    }
}

/// Hands a job's outcome to `finish` until that has stored it, or deals with the job's failure.
fn conclude(
    service: &Service,
    job: &str,
    outcome: Result<Outcome, Unproved>,
    finish: impl Fn(Outcome) -> Result<(), Failure>,
) {
    let _watch = Watch("prover", service);
    match outcome {
        Ok(outcome) => {
            persist(service, || finish(outcome.clone()));
            // Wakes whoever collects the results.
            service.mark(|_| ());
        }
        Err(Unproved::DeviceLost(cause)) => {
            if let Err(error) = faults::record(&service.store, job, cause) {
                tracing::error!(job, %error, "the fault cannot be counted");
            }
        }
        Err(why) => service.halt(format!("{job} {why}")),
    }
}

/// Does `work` for a job, unless its service is over. If the work fails, the service halts.
fn attempt<T>(service: &Service, job: &str, work: impl FnOnce() -> Result<T, String>) -> Option<T> {
    if service.marks(|marks| marks.is_over()) {
        return None;
    }
    let _watch = Watch("witness", service);
    let lie = "the store has returned what was not written";
    let halt = |cause| service.halt(format!("{job} cannot be proved, because {cause}: {lie}"));
    work().map_err(halt).ok()
}
