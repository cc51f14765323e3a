//! One proof's input, as it travels to a worker. The encoding is postcard, after the farm's version.
//!
//! A task has the salts and the blindings of its own proof, and never the secret that they come
//! from. With that secret, a worker could test guesses against every commitment in the trace.

use serde::{Deserialize, Serialize};
use sumac_circuits::{
    api::Unsatisfied,
    memory::set_hash::{audit::AuditCircuit, combine::CombineCircuit},
    request::RequestCircuit,
};
use sumac_framework::app::AnyApp;
use sumac_groth16::Witness;
use sumac_protocol::{
    F,
    encoding::{Element, Hash, elements, scalars},
    keys::CircuitKey,
    service::{Blinder, Identity, Mode},
};

use super::{
    WorkerError,
    messages::{VERSION, require_version},
};
use crate::{
    epochs::set_hash::statement::{Input, chunk_places, delta_place},
    provers::local::solve,
};

/// It holds requests or records, so it never prints.
#[derive(Serialize, Deserialize)]
pub(crate) struct Task {
    /// The fingerprint of its key.
    pub key: Hash,
    /// The public inputs that the proof has to hold for.
    pub inputs: Vec<Element>,
    mode: Mode,
    input: Input,
}

impl Task {
    pub fn new(key: Hash, mode: Mode, inputs: &[F], input: Input) -> Self {
        Self { key, inputs: elements(inputs), mode, input }
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(&(VERSION, self)).expect("a task has an encoding")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, WorkerError> {
        let unreadable =
            |_| WorkerError::Unfit("a job cannot be read: is this the daemon's build?".to_owned());
        let (version, task) = postcard::take_from_bytes(bytes).map_err(unreadable)?;
        require_version(version)?;
        postcard::from_bytes(task).map_err(unreadable)
    }

    /// Makes the witness.
    pub fn solve(self, app: &dyn AnyApp, key: &CircuitKey) -> Result<Witness, Unsatisfied> {
        let (size, capacity, mode) = (key.size, key.capacity as usize, self.mode);
        Ok(match self.input {
            Input::Batch { admin, charter, epoch, first, steps, salts, blinding } => {
                let identity = Identity::new(admin.0, charter.0);
                let salts = (first..).zip(scalars(&salts)).collect();
                let blindings = vec![(delta_place(epoch, first), blinding.0)];
                let blinder = Blinder::given(salts, blindings).in_mode(mode);
                solve(
                    &RequestCircuit { app, size, capacity, identity, blinder, epoch, first, steps },
                    size,
                )?
                .0
            }
            Input::Chunk { epoch, first, index, previous_key, records, blindings } => {
                let (shape, previous_key) = (app.shape(), previous_key.map(|key| key.0));
                let records = records.into_iter().map(|(key, record)| (key.0, record)).collect();
                let blindings = chunk_places(epoch, index).into_iter().zip(scalars(&blindings));
                let blinder = Blinder::given(Default::default(), blindings.collect()).in_mode(mode);
                solve(
                    &AuditCircuit {
                        shape,
                        capacity,
                        blinder,
                        epoch,
                        first,
                        index,
                        previous_key,
                        records,
                    },
                    size,
                )?
                .0
            }
            Input::Sum { terms, sum } => {
                solve(&CombineCircuit { mode, capacity, terms, sum }, size)?.0
            }
        })
    }
}
