//! A service's way to whatever makes its daemon's proofs.

use std::{fmt::Display, sync::Arc};

use crossbeam_channel::Receiver;
use sumac_circuits::circuit::Circuit;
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
        farm::Task,
        job::{Job, Unproved},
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
        &CircuitKey { role, size, .. }: &CircuitKey,
        circuit: C,
        operations: u64,
        finish: impl Fn(&Service, &C::Output, Attestation) -> Result<(), Failure> + Send + 'static,
    ) -> Result<(), Failure> {
        let index =
            self.service.keys.circuits.iter().position(|key| (key.role, key.size) == (role, size));
        let (fingerprint, key) = self.keys[index.expect("the key is the service's")];
        let suspect = faults::check(&self.service.store, &name)?;

        let (service, job) = (self.service.clone(), name.clone());
        let conclude = move |output: C::Output, proof: Result<Attestation, Unproved>| {
            let _watch = Watch("prover", &service);
            match proof {
                Ok(proof) => {
                    persist(&service, || finish(&service, &output, proof.clone()));
                    // Wakes whoever collects the results.
                    service.mark(|_| ());
                }
                Err(Unproved::DeviceLost(cause)) => {
                    if let Err(error) = faults::record(&service.store, &job, cause) {
                        tracing::error!(job, %error, "the fault cannot be counted");
                    }
                }
                Err(why) => service.halt(format!("{job} {why}")),
            }
        };
        let job = move |name, output| Job {
            name,
            key,
            operations,
            finish: Box::new(move |proof| conclude(output, proof)),
        };
        let service = self.service.clone();
        let queued = match &*self.provers {
            Provers::Here(devices) => devices.submit(move || {
                let (witness, output) = attempt(&service, &name, || solve(&circuit, size))?;
                Some(Solved { job: job(name, output), witness, suspect })
            }),
            Provers::Farm(board) => board.submit(move || {
                let Stated { output, inputs, data } = attempt(&service, &name, || circuit.state())?;
                let (inputs, mode) = (elements(&inputs), service.keys.mode);
                Some((job(name, output), Task { key: fingerprint, inputs, mode, data }))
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

/// Does `work` for a job, unless its service is over. If the work fails, the service halts.
fn attempt<T, E: Display>(
    service: &Service,
    job: &str,
    work: impl FnOnce() -> Result<T, E>,
) -> Option<T> {
    if service.marks(|marks| marks.is_over()) {
        return None;
    }
    let _watch = Watch("witness", service);
    let lie = "the store has returned what was not written";
    let halt = |cause| service.halt(format!("{job} cannot be proved, because {cause}: {lie}"));
    work().map_err(halt).ok()
}
