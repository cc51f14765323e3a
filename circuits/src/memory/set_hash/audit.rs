//! Ψ_audit: a chunk of an epoch's final records has strictly increasing keys and two committed sums.
//!
//! Public: commitments to the key before the chunk, to its last key, to minus the sum of all its
//! records, and to the sum of those that are not zero. In a published service three more follow, which
//! tie the chunk to its Δ: see `published.rs`. See docs/protocol.md#the-circuits.

mod published;

use ff::Field;
use sumac_protocol::{
    F,
    commitment::{KeyOpening, PointOpening},
    encoding::{Element, scalars},
    memory::set_hash::changes::{Change, Changes},
    poseidon::Domain,
    service::{Blinder, EpochNumber, Mode, Place},
    trace::ChunkStatement,
};

use crate::{
    api::{Cs, Num},
    circuit::Circuit,
    gadgets::{edwards::Edwards, poseidon::hash},
    memory::set_hash::point::hash_record,
    slot::{Record, Shape, all_zero},
};

/// The maximum width of a key, in bits. Wrapping around the field, and so repeating a key, would take
/// 2^54 gaps of this width. No verifier will ever read the chunks for that many records.
pub const MAX_KEY_BITS: usize = 200;

/// Ψ_audit, with one chunk's data.
#[derive(Clone)]
pub struct AuditCircuit {
    /// The app's shape, of which the widths of keys and values matter here.
    pub shape: Shape,
    /// The most records in a chunk.
    pub capacity: usize,
    /// The source of blindings.
    pub blinder: Blinder,
    /// The chunk's epoch.
    pub epoch: EpochNumber,
    /// In a published service, the epoch's first sequence number.
    pub first: Option<u64>,
    /// The chunk's position, from 0.
    pub index: u64,
    /// The last key of the previous chunk, or `None` in the first chunk.
    pub previous_key: Option<F>,
    /// The records, under their keys.
    pub records: Vec<(F, Record)>,
}

/// What a chunk's proof states, the openings of its two sums, and its Δ if it is published.
#[allow(missing_docs)]
pub struct ChunkOutput {
    pub statement: ChunkStatement,
    pub all: PointOpening,
    pub live: PointOpening,
    pub changes: Option<Changes>,
}

impl AuditCircuit {
    /// A chunk of nothing but padding.
    pub fn blank(shape: Shape, mode: Mode, capacity: usize) -> Self {
        let (blinder, records) = (Blinder::new(&[0; 32]).in_mode(mode), Vec::new());
        let first = (mode == Mode::Published).then_some(1);
        let epoch = EpochNumber(1);
        Self { shape, capacity, blinder, epoch, first, index: 0, previous_key: None, records }
    }

    /// The chunk's Δ, if the service is published.
    pub fn changes(&self) -> Option<Changes> {
        let first = self.first?;
        let changed = self.records.iter().filter(|(_, record)| record.time >= first);
        let change = |(key, Record { time, value }): &(F, Record)| Change {
            key: *key,
            time: *time,
            value: scalars(value),
        };
        Some(Changes::pack(self.shape.value_fields, &changed.map(change).collect::<Vec<_>>()))
    }
}

impl Circuit for AuditCircuit {
    type Output = ChunkOutput;

    fn define(&self, cs: Cs<'_>) -> ChunkOutput {
        assert!(self.shape.key_bits <= MAX_KEY_BITS, "keys this wide could wrap around the field");
        let [before, after, of_all, of_live] = Place::of_chunk(self.epoch, self.index);
        let before = self
            .previous_key
            .map_or_else(KeyOpening::before_first, |key| self.blinder.key(before, key));
        let mut last = cs.hint("previous key", before.key);
        let previous_key = commit_to_key(last, before);

        let (mut all, mut live) = (Edwards::identity(cs), Edwards::identity(cs));
        let mut rows = Vec::new();
        for index in 0..self.capacity {
            cs.scope("record", || {
                let honest = self.records.get(index);
                let active = cs.hint_bit("a record is there or not", honest.is_some());
                let key = cs.hint("key", honest.map_or(last.value(), |(key, _)| *key));
                (!active).enforce_implies_zero("padding keeps the key", key - last);
                (key - last - active).to_uint("keys rise", self.shape.key_bits);
                last = key;

                // Time and value need no checks: a record that nobody wrote cancels nothing.
                let time = cs.hint("time", honest.map_or(0, |(_, record)| record.time).into());
                let field = |i: usize| honest.and_then(|(_, record)| record.value.get(i));
                let field = |i: usize| cs.hint("value", field(i).map_or(F::ZERO, |field| field.0));
                let value: Vec<_> = (0..self.shape.value_fields).map(field).collect();

                let point = hash_record(key, time, &value).when(active);
                all = all + point;
                live = live + point.when(!all_zero(&value));
                rows.push(published::Row { active, key, time, value });
            });
        }

        let after = self.blinder.key(after, last.value());
        let last_key = commit_to_key(last, after);
        let blind = |place| move |point| self.blinder.point(place, point);
        let ((all_hidden, all), (live_hidden, live)) =
            ((-all).commit(blind(of_all)), live.commit(blind(of_live)));

        cs.publish("the previous key is the public one", previous_key);
        cs.publish("the last key is the public one", last_key);
        cs.publish("the sum of all records is the public one", all_hidden);
        cs.publish("the sum of live records is the public one", live_hidden);
        let commitments = [previous_key, last_key, all_hidden, live_hidden].map(Num::value);
        let changes = self.changes();
        if let Some((first, changes)) = self.first.zip(changes.as_ref()) {
            published::fold(cs, &rows, first, changes.challenge(&commitments, first.into()));
        }
        let statement = ChunkStatement {
            last_key: Element(last_key.value()),
            all: Element(all_hidden.value()),
            live: Element(live_hidden.value()),
        };
        ChunkOutput { statement, all, live, changes }
    }
}

fn commit_to_key(key: Num<'_>, honest: KeyOpening) -> Num<'_> {
    hash(Domain::KEY_COMMITMENT, &[key, key.cs().hint("blinding", honest.blinding)])
}
