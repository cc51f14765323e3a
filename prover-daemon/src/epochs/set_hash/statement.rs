//! What a proof has to state, worked out with no witness.
//!
//! A worker could prove a batch over reads that it made up. That proof holds, and yet the epoch
//! could never close. So the daemon does not ask a worker what it has proved: it tells it.
//!
//! A worker gets the salts and the blindings of its own proof, and never the secret that they come
//! from. With that secret, it could test guesses against every commitment in the trace.

use serde::{Deserialize, Serialize};
use sumac_circuits::{
    execute::Change,
    memory::set_hash::{
        audit::{AuditCircuit, ChunkOutput},
        combine::CombineCircuit,
        due_point,
    },
    request::{BatchOutput, RequestCircuit},
    slot::Record,
};
use sumac_framework::app::AnyApp;
use sumac_groth16::Witness;
use sumac_protocol::{
    commitment::{KeyOpening, PointOpening},
    curve::Point,
    encoding::{Element, scalars},
    keys::CircuitKey,
    memory::set_hash::hash_record,
    service::{Blinder, EpochNumber, Place},
    trace::ChunkStatement,
};

use crate::{
    epochs::{
        prove::{Provable, Stated},
        replay::{Replayed, SentBatch, replay_batch},
    },
    provers::{farm::Task, local::solve},
    service::stored::{decode, encode},
};

/// What a worker is sent of a circuit: all that its key does not determine, and no secret.
#[derive(Serialize, Deserialize)]
enum Input {
    Batch {
        batch: SentBatch,
        /// The blinding of the commitment at [`Place::delta`].
        blinding: Element,
    },
    Chunk {
        epoch: EpochNumber,
        first: Option<u64>,
        index: u64,
        previous_key: Option<Element>,
        records: Vec<(Element, Record)>,
        /// The blindings of the commitments at [`Place::of_chunk`].
        blindings: [Element; 4],
    },
    Sum {
        terms: Vec<PointOpening>,
        sum: PointOpening,
    },
}

/// Makes the witness of a worker's task, whose key is `key`.
pub(crate) fn witness(task: &Task, app: &dyn AnyApp, key: &CircuitKey) -> Result<Witness, String> {
    let (size, capacity, mode) = (key.size, key.capacity as usize, task.mode);
    let solved = match decode(&task.data).map_err(|_| Task::UNREADABLE)? {
        Input::Batch { batch, blinding } => {
            let batch = batch.into_circuit(app, key, mode, Some(blinding));
            solve(&batch, size).map(|(witness, _)| witness)
        }
        Input::Chunk { epoch, first, index, previous_key, records, blindings } => {
            let (shape, previous_key) = (app.shape(), previous_key.map(|key| key.0));
            let records = records.into_iter().map(|(key, record)| (key.0, record)).collect();
            let blindings = Place::of_chunk(epoch, index).into_iter().zip(scalars(&blindings));
            let blinder = Blinder::given(Default::default(), blindings.collect()).in_mode(mode);
            let chunk = AuditCircuit {
                shape,
                capacity,
                blinder,
                epoch,
                first,
                index,
                previous_key,
                records,
            };
            solve(&chunk, size).map(|(witness, _)| witness)
        }
        Input::Sum { terms, sum } => {
            solve(&CombineCircuit { mode, capacity, terms, sum }, size).map(|(witness, ())| witness)
        }
    };
    solved.map_err(|rule| rule.to_string())
}

impl Provable for RequestCircuit<'static> {
    fn state(self) -> Result<Stated<BatchOutput>, String> {
        let (service, blinder) = (self.identity.id, self.blinder.clone());
        let (place, mut points) = (Place::delta(self.epoch, self.first), Vec::new());
        let replayed = replay_batch(self, |execution, forced| {
            let seq = execution.seq;
            for Change { key, time, before, after, .. } in &execution.changes {
                points.extend(time.map(|time| -hash_record(*key, time, before)));
                points.push(hash_record(*key, seq, after));
            }
            // Within the batch these cancel.
            points.extend(forced.map(|operation| -due_point(seq, operation)));
            points.extend(execution.due.as_ref().map(|operation| due_point(seq + 1, operation)));
        });
        let Replayed { mut statement, tree, app_inputs, sent } = replayed?;
        let delta = blinder.point(place, points.into_iter().sum());
        statement.delta = Element(delta.commit());
        let inputs = statement.inputs(service, &app_inputs);
        let data = encode(&Input::Batch { batch: sent, blinding: delta.blinding });
        Ok(Stated { output: BatchOutput { statement, delta, tree }, inputs, data })
    }
}

impl Provable for AuditCircuit {
    fn state(self) -> Result<Stated<ChunkOutput>, String> {
        let [before_place, last_place, all_place, live_place] =
            Place::of_chunk(self.epoch, self.index);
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
        let previous_key = previous_key.map(Element);
        let records = records.into_iter().map(|(key, record)| (Element(key), record)).collect();
        let blindings =
            [Element(before.blinding), Element(last.blinding), all.blinding, live.blinding];
        let data = encode(&Input::Chunk { epoch, first, index, previous_key, records, blindings });
        Ok(Stated { output: ChunkOutput { statement, all, live, changes }, inputs, data })
    }
}

impl Provable for CombineCircuit {
    fn state(self) -> Result<Stated<()>, String> {
        let term = |index| self.terms.get(index).unwrap_or(&PointOpening::ZERO).commit();
        let inputs = (0..self.capacity).map(term).chain([self.sum.commit()]).collect();
        let data = encode(&Input::Sum { terms: self.terms, sum: self.sum });
        Ok(Stated { output: (), inputs, data })
    }
}
