//! A service's way to whatever makes its daemon's proofs.

use std::sync::Arc;

use sumac_protocol::{
    encoding::Hash,
    keys::{CircuitKey, Role},
    trace::Attestation,
};
use sumac_storage::StoreError;

use super::{Failure, Watch, faults, persist};
use crate::{
    ops::monitor::Fleet,
    provers::{
        farm::{Board, Job, Portable, Stated, Task},
        local::{Devices, Solved, Unproved, solve},
    },
    service::Service,
};

/// What makes a daemon's proofs.
pub(crate) enum Provers {
    Here(Devices),
    Farm(Arc<Board>),
}

impl Provers {
    pub fn fleet(&self) -> Fleet {
        match self {
            Self::Here(devices) => devices.fleet(),
            Self::Farm(board) => board.fleet(),
        }
    }

    /// A device's failure or a worker's wrong proof, if there has been one.
    pub fn fault(&self) -> Option<String> {
        match self {
            Self::Here(devices) => devices.fault(),
            Self::Farm(board) => board.fault(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Pool {
    pub service: Arc<Service>,
    pub provers: Arc<Provers>,
    /// For each of the service's keys, its fingerprint and its position among the daemon's.
    pub keys: Vec<(Hash, usize)>,
}

impl Pool {
    /// Queues a proof, and waits while the queue is full. `finish` gets the proof once it has been
    /// verified, and gets it again for as long as it cannot store it.
    pub(super) fn submit<C: Portable>(
        &self,
        name: String,
        (role, size): (Role, u8),
        circuit: C,
        mut finish: impl FnMut(&C::Output, Attestation) -> Result<(), Failure> + Send + 'static,
    ) -> Result<(), Failure> {
        let wanted = |key: &CircuitKey| (key.role, key.size) == (role, size);
        let index = self.service.keys.circuits.iter().position(wanted);
        let index = index.ok_or(StoreError::Damaged("a batch of a size that has no key"))?;
        let ((fingerprint, key), operations) = (self.keys[index], circuit.operations());
        let suspect = faults::check(&self.service.store, &name)?;

        let (service, job) = (self.service.clone(), name.clone());
        let store = move |output: C::Output, proof: Result<Attestation, Unproved>| {
            let _watch = Watch("prover", service.clone());
            match proof {
                Ok(proof) => _ = persist(&service, || finish(&output, proof.clone())),
                Err(Unproved::DeviceLost(cause)) => {
                    if let Err(error) = faults::record(&service.store, &job, cause) {
                        tracing::error!(job, %error, "the fault cannot be counted");
                    }
                }
                Err(why) => service.halt(Failure::Unproved(job, why).to_string()),
            }
        };
        let service = self.service.clone();
        let queued = match &*self.provers {
            Provers::Here(devices) => devices.submit(move || {
                let (witness, output) = attempt(&service, &name, || solve(&circuit, size))?;
                let finish = Box::new(|proof| store(output, proof));
                Some(Solved { name, key, operations, witness, suspect, finish })
            }),
            Provers::Farm(board) => board.submit(move || {
                let Stated { output, inputs, input } =
                    attempt(&service, &name, || circuit.state())?;
                let task = Task::new(fingerprint, service.keys.mode, &inputs, input);
                let finish = Box::new(|proof| store(output, proof));
                Some(Job { name, key, operations, inputs, task: task.encode().into(), finish })
            }),
        };
        queued.then_some(()).ok_or(Failure::Stopped)
    }
}

/// Does `work` for a job, unless its service is over. If the work fails, the service halts.
fn attempt<T, E: ToString>(
    service: &Arc<Service>,
    job: &str,
    work: impl FnOnce() -> Result<T, E>,
) -> Option<T> {
    if service.marks(|marks| marks.is_over()) {
        return None;
    }
    let _watch = Watch("witness", service.clone());
    let halt =
        |cause: E| service.halt(Failure::Unprovable(job.to_owned(), cause.to_string()).to_string());
    work().map_err(halt).ok()
}
