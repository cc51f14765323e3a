//! What a proof has to state, worked out with no witness.
//!
//! A worker could prove a batch over reads that it made up. That proof holds, and yet the epoch
//! could never close. So the daemon does not ask a worker what it has proved: it tells it.

use serde::{Deserialize, Serialize};
use sumac_circuits::{
    circuit::Circuit,
    execute::{Change, Position, Step, replay},
    memory::set_hash::{
        audit::{AuditCircuit, ChunkOutput},
        combine::CombineCircuit,
        due_point,
    },
    request::{BatchOutput, RequestCircuit},
    slot::Record,
};
use sumac_protocol::{
    F,
    commitment::{KeyOpening, PointOpening},
    curve::Point,
    encoding::{Element, elements, scalars},
    receipt_tree::{self, ReceiptTree},
    service::Place,
    set_hash::hash_record,
    trace::{BatchStatement, ChunkStatement},
};

/// A proof that is ready to be handed out.
pub(crate) struct Stated<Output> {
    /// The output that its witness would have.
    pub output: Output,
    /// Its public inputs.
    pub inputs: Vec<F>,
    /// What a worker makes the witness from.
    pub input: Input,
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
pub(crate) fn delta_place(epoch: u64, first: u64) -> Place {
    Place { epoch, role: "delta", index: first }
}

/// The places of the commitments that a chunk opens: to the key before the chunk, to its last key,
/// to all its records, and to its live ones.
pub(crate) fn chunk_places(epoch: u64, index: u64) -> [Place; 4] {
    let places = [("key", index), ("key", index + 1), ("all", index), ("live", index)];
    places.map(|(role, index)| Place { epoch, role, index })
}

/// A circuit that can be proved elsewhere.
pub(crate) trait Portable: Circuit<Output: Send> + Send + 'static {
    /// Works out its statement, and what a worker needs to prove that.
    fn state(self) -> Result<Stated<Self::Output>, String>;

    /// The requests that it proves.
    fn operations(&self) -> u64 {
        0
    }
}

impl Portable for RequestCircuit<'static> {
    fn state(self) -> Result<Stated<BatchOutput>, String> {
        let (mut points, mut leaves, mut emitted, mut carry) = (vec![], vec![], vec![], vec![]);
        let mut salts = Vec::new();
        for (seq, step) in (self.first..).zip(&self.steps) {
            let position = Position { seq, service: self.identity, carry: &carry };
            let execution = replay(self.app, position, step);
            execution.flaw.map_or(Ok(()), |flaw| Err(flaw.to_string()))?;
            for Change { key, time, before, after, .. } in &execution.changes {
                points.extend(time.map(|time| -hash_record(*key, time, before)));
                points.push(hash_record(*key, seq, after));
            }
            // Within the batch these cancel.
            let ran = step.call.forced_operation(self.app.shape());
            points.extend(ran.map(|operation| -due_point(seq, operation)));
            points.extend(execution.due.map(|operation| due_point(seq + 1, &operation)));
            let id = step.call.message.id(self.identity.id);
            let salt = self.blinder.salt(seq, id);
            leaves.push(receipt_tree::leaf(seq, id, &execution.response, salt));
            salts.push(Element(salt));
            emitted.push(execution.emitted);
            carry = execution.carry;
        }
        let place = delta_place(self.epoch, self.first);
        let delta = self.blinder.point(place, points.into_iter().sum());
        let tree = ReceiptTree::new(&leaves, self.capacity);
        let statement = BatchStatement {
            size: self.size,
            first: self.first,
            count: self.steps.len() as u32,
            receipts: Element(tree.root()),
            delta: Element(delta.commit()),
            data: elements(&self.app.data(&emitted)),
        };
        let inputs = statement.inputs(self.identity.id, &self.app.inputs(&statement)?);
        let input = Input::Batch {
            admin: Element(self.identity.admin),
            charter: Element(self.identity.rest),
            epoch: self.epoch,
            first: self.first,
            steps: self.steps,
            salts,
            blinding: delta.blinding,
        };
        Ok(Stated { output: BatchOutput { statement, delta, tree }, inputs, input })
    }

    fn operations(&self) -> u64 {
        self.steps.len() as u64
    }
}

impl Portable for AuditCircuit {
    fn state(self) -> Result<Stated<ChunkOutput>, String> {
        let [before_place, last_place, all_place, live_place] =
            chunk_places(self.epoch, self.index);
        let before = self
            .previous_key
            .map_or_else(KeyOpening::before_first, |key| self.blinder.key(before_place, key));
        let last = self.records.last().map_or(before.key, |(key, _)| *key);
        let last = self.blinder.key(last_place, last);
        let is_live =
            |record: &Record| record.value.iter().any(|field| *field != Element::default());
        let sum = |live| -> Point {
            let records = self.records.iter().filter(|(_, record)| is_live(record) == live);
            records
                .map(|(key, record)| hash_record(*key, record.time, &scalars(&record.value)))
                .sum()
        };
        let (live, deleted) = (sum(true), sum(false));
        let all = self.blinder.point(all_place, -(live + deleted));
        let live = self.blinder.point(live_place, live);
        let statement = ChunkStatement {
            last_key: Element(last.commit()),
            all: Element(all.commit()),
            live: Element(live.commit()),
        };
        let (mut inputs, changes) = (statement.inputs(before.commit()), self.changes());
        if let Some((first, changes)) = self.first.zip(changes.as_ref()) {
            let more = changes.inputs(self.shape.value_fields, &inputs, first);
            inputs.extend(more.map_err(|error| format!("of its changes, {error}"))?);
        }
        let Self { epoch, first, index, previous_key, records, .. } = self;
        let input = Input::Chunk {
            epoch,
            first,
            index,
            previous_key: previous_key.map(Element),
            records: records.into_iter().map(|(key, record)| (Element(key), record)).collect(),
            blindings: [
                Element(before.blinding),
                Element(last.blinding),
                all.blinding,
                live.blinding,
            ],
        };
        Ok(Stated { output: ChunkOutput { statement, all, live, changes }, inputs, input })
    }
}

impl Portable for CombineCircuit {
    fn state(self) -> Result<Stated<()>, String> {
        let term = |index| self.terms.get(index).unwrap_or(&PointOpening::ZERO).commit();
        let inputs = (0..self.capacity).map(term).chain([self.sum.commit()]).collect();
        Ok(Stated { output: (), inputs, input: Input::Sum { terms: self.terms, sum: self.sum } })
    }
}
