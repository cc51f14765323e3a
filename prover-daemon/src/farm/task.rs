//! One proof's input, as it travels to a worker. The encoding is postcard, after the farm's version.
//!
//! A task has the salts and the blindings of its own proof, and never the secret that they come
//! from. With that secret, a worker could test guesses against every commitment in the trace.

use serde::{Deserialize, Serialize};
use sumac_circuits::{
    api::Unsatisfied, app::AnyApp, audit::AuditCircuit, combine::CombineCircuit, execute::Step,
    request::RequestCircuit, slot::Record,
};
use sumac_groth16::Witness;
use sumac_protocol::{
    F,
    commitment::PointOpening,
    encoding::{Element, Hash, elements, scalars},
    keys::CircuitKey,
    service::{Blinder, Identity, Mode, Place},
};

use super::{
    WorkerError,
    messages::{VERSION, require_version},
};
use crate::devices::solve;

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

/// What a circuit holds, but for what its key determines.
#[derive(Serialize, Deserialize)]
pub(crate) enum Input {
    Batch {
        admin: Element,
        charter: Element,
        epoch: u64,
        first: u64,
        steps: Vec<Step>,
        /// One for each step.
        salts: Vec<Element>,
        /// The blinding of the commitment at [`delta_place`].
        blinding: Element,
    },
    Chunk {
        epoch: u64,
        first: Option<u64>,
        index: u64,
        previous_key: Option<Element>,
        records: Vec<(Element, Record)>,
        /// The blindings of the commitments at [`chunk_places`].
        blindings: [Element; 4],
    },
    Sum {
        terms: Vec<PointOpening>,
        sum: PointOpening,
    },
}

/// The place of the one commitment that the batch from request `first` opens.
pub(super) fn delta_place(epoch: u64, first: u64) -> Place {
    Place { epoch, role: "delta", index: first }
}

/// The places of the commitments that a chunk opens: to the key before the chunk, to its last key,
/// to all its records, and to its live ones.
pub(super) fn chunk_places(epoch: u64, index: u64) -> [Place; 4] {
    let places = [("key", index), ("key", index + 1), ("all", index), ("live", index)];
    places.map(|(role, index)| Place { epoch, role, index })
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
