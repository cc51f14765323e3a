//! What a proof has to state, worked out with no witness.
//!
//! A worker could prove a batch over reads that it made up. That proof holds, and yet the epoch
//! could never close. So the daemon does not ask a worker what it has proved: it tells it.

use sumac_circuits::{
    audit::{AuditCircuit, ChunkOutput},
    circuit::Circuit,
    combine::CombineCircuit,
    execute::{Change, Position, replay},
    forced,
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

use super::task::Input;

/// A circuit that can be proved elsewhere.
pub(crate) trait Portable: Circuit<Output: Send> + Send + 'static {
    /// The output that its witness would have, and the public inputs.
    fn state(&self) -> Result<(Self::Output, Vec<F>), String>;

    fn into_input(self) -> Input;

    /// The requests that it proves.
    fn operations(&self) -> u64 {
        0
    }
}

impl Portable for RequestCircuit<'static> {
    fn state(&self) -> Result<(BatchOutput, Vec<F>), String> {
        let (mut points, mut leaves, mut emitted, mut carry) = (vec![], vec![], vec![], vec![]);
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
            points.extend(ran.map(|operation| -forced::point(seq, operation)));
            points.extend(execution.due.map(|operation| forced::point(seq + 1, &operation)));
            let id = step.call.message.id(self.identity.id);
            leaves.push(receipt_tree::leaf(
                seq,
                id,
                &execution.response,
                self.blinder.salt(seq, id),
            ));
            emitted.push(execution.emitted);
            carry = execution.carry;
        }
        let place = Place { epoch: self.epoch, role: "delta", index: self.first };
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
        Ok((BatchOutput { statement, delta, tree }, inputs))
    }

    fn into_input(self) -> Input {
        let Self { identity, epoch, first, steps, .. } = self;
        Input::Batch {
            admin: Element(identity.admin),
            charter: Element(identity.rest),
            epoch,
            first,
            steps,
        }
    }

    fn operations(&self) -> u64 {
        self.steps.len() as u64
    }
}

impl Portable for AuditCircuit {
    fn state(&self) -> Result<(ChunkOutput, Vec<F>), String> {
        let place = |role, index| Place { epoch: self.epoch, role, index };
        let before = self.previous_key.map_or_else(KeyOpening::before_first, |key| {
            self.blinder.key(place("key", self.index), key)
        });
        let last = self.records.last().map_or(before.key, |(key, _)| *key);
        let is_live =
            |record: &Record| record.value.iter().any(|field| *field != Element::default());
        let sum = |live| -> Point {
            let records = self.records.iter().filter(|(_, record)| is_live(record) == live);
            records
                .map(|(key, record)| hash_record(*key, record.time, &scalars(&record.value)))
                .sum()
        };
        let (live, deleted) = (sum(true), sum(false));
        let all = self.blinder.point(place("all", self.index), -(live + deleted));
        let live = self.blinder.point(place("live", self.index), live);
        let statement = ChunkStatement {
            last_key: Element(self.blinder.key(place("key", self.index + 1), last).commit()),
            all: Element(all.commit()),
            live: Element(live.commit()),
        };
        let (mut inputs, changes) = (statement.inputs(before.commit()), self.changes());
        if let Some((first, changes)) = self.first.zip(changes.as_ref()) {
            let more = changes.inputs(self.shape.value_fields, &inputs, first);
            inputs.extend(more.map_err(|error| format!("of its changes, {error}"))?);
        }
        Ok((ChunkOutput { statement, all, live, changes }, inputs))
    }

    fn into_input(self) -> Input {
        let Self { epoch, first, index, previous_key, records, .. } = self;
        let records = records.into_iter().map(|(key, record)| (Element(key), record)).collect();
        Input::Chunk { epoch, first, index, previous_key: previous_key.map(Element), records }
    }
}

impl Portable for CombineCircuit {
    fn state(&self) -> Result<((), Vec<F>), String> {
        let term = |index| self.terms.get(index).unwrap_or(&PointOpening::ZERO).commit();
        Ok(((), (0..self.capacity).map(term).chain([self.sum.commit()]).collect()))
    }

    fn into_input(self) -> Input {
        Input::Sum { terms: self.terms, sum: self.sum }
    }
}
