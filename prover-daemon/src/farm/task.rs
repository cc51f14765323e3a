//! One proof's input, as it travels to a worker. The encoding is postcard.

use serde::{Deserialize, Serialize};
use sumac_circuits::{
    api::Unsatisfied, app::AnyApp, audit::AuditCircuit, combine::CombineCircuit, execute::Step,
    request::RequestCircuit, slot::Record,
};
use sumac_groth16::Witness;
use sumac_protocol::{
    F,
    commitment::PointOpening,
    encoding::{Element, Hash, elements},
    keys::CircuitKey,
    service::{Blinder, Identity, Mode},
};

use crate::devices::solve;

/// It holds requests or records, and the service's blinding secret, so it never prints.
#[derive(Serialize, Deserialize)]
pub(crate) struct Task {
    /// The fingerprint of its key.
    pub key: Hash,
    /// The public inputs that the proof has to hold for.
    pub inputs: Vec<Element>,
    mode: Mode,
    blinding: [u8; 32],
    input: Input,
}

/// What a circuit holds, but for what its key and the blinding secret determine.
#[derive(Serialize, Deserialize)]
pub(crate) enum Input {
    Batch {
        admin: Element,
        charter: Element,
        epoch: u64,
        first: u64,
        steps: Vec<Step>,
    },
    Chunk {
        epoch: u64,
        first: Option<u64>,
        index: u64,
        previous_key: Option<Element>,
        records: Vec<(Element, Record)>,
    },
    Sum {
        terms: Vec<PointOpening>,
        sum: PointOpening,
    },
}

impl Task {
    pub fn new(key: Hash, mode: Mode, blinding: [u8; 32], inputs: &[F], input: Input) -> Self {
        Self { key, inputs: elements(inputs), mode, blinding, input }
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a task has an encoding")
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }

    /// Makes the witness.
    pub fn solve(self, app: &dyn AnyApp, key: &CircuitKey) -> Result<Witness, Unsatisfied> {
        let (size, capacity, blinder) =
            (key.size, key.capacity as usize, Blinder::new(&self.blinding).in_mode(self.mode));
        Ok(match self.input {
            Input::Batch { admin, charter, epoch, first, steps } => {
                let identity = Identity::new(admin.0, charter.0);
                solve(
                    &RequestCircuit { app, size, capacity, identity, blinder, epoch, first, steps },
                    size,
                )?
                .0
            }
            Input::Chunk { epoch, first, index, previous_key, records } => {
                let (shape, previous_key) = (app.shape(), previous_key.map(|key| key.0));
                let records = records.into_iter().map(|(key, record)| (key.0, record)).collect();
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
                solve(&CombineCircuit { mode: self.mode, capacity, terms, sum }, size)?.0
            }
        })
    }
}
