//! Ψ_leaf: the leaves that an epoch changed. See docs/protocol-2.md#the-circuits.
//!
//! Public: only the challenges and the sum. Each slot replaces the leaf at one index, and has three
//! kinds of term.
//!
//! - `change` ties the slot to the tree. [`super::node`] shows that the old leaf really stood at that
//!   index, that the new leaf stands there afterwards, and that no other slot has the same index.
//! - `record` ties the slot to the requests: *old leaves + writes = reads + new leaves*.
//! - `bound` keeps each key in at most one leaf, as follows.
//!
//! Take a leaf as an arrow from its `key` to its `next`. The first tree has one arrow, from −1 to
//! `2^KEY_BITS`. If `bound` balances, then at each point the arrows that leave minus the arrows that
//! arrive are as many as before the epoch. So the arrows are always one path from −1 to `2^KEY_BITS`,
//! and perhaps cycles beside it. Every arrow points upwards, so there is no cycle, and the path meets
//! no key twice.

use ff::Field;
use serde::{Deserialize, Serialize};
use sumac_protocol::{
    F,
    memory::epoch_sum::{
        hiding::Masks,
        terms::Kind,
        tree::{DEPTH, KEY_BITS, Leaf},
    },
    poseidon::Domain,
};

use crate::{
    api::{Cs, Num},
    circuit::{FirstRound, Weight, add_term},
    gadgets::poseidon::hash,
};

/// The width of `key + 1` and of `next − key − 1`, each of which can be as large as `2^KEY_BITS`.
const SPAN_BITS: usize = KEY_BITS + 1;

// Two values of this width and a 1 add up to less than 2^254, and so to less than `p`.
const _: () = assert!(SPAN_BITS < 254);

/// What an epoch does to the leaf at one index. The two leaves need not have the same key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeafChange {
    /// The leaf's position in the tree's lowest level.
    pub index: u64,
    /// The leaf before the epoch, unless the place was empty.
    pub old: Option<Leaf>,
    /// The leaf after the epoch, unless the place is left empty.
    pub new: Option<Leaf>,
    /// Whether the old leaf's record, which has to be blank, counts as absent in this epoch.
    pub drop: bool,
}

/// Ψ_leaf, with one proof's data.
#[derive(Clone, Serialize, Deserialize)]
pub struct LeafCircuit {
    /// The number of fields in a record.
    pub value_fields: usize,
    /// The circuit has at most `2^size` constraints.
    pub size: u8,
    /// The number of slots.
    pub capacity: usize,
    /// The masks that hide the proof's sum.
    pub masks: Masks,
    /// The changes, at most one for each slot.
    pub changes: Vec<LeafChange>,
}

impl LeafCircuit {
    /// A proof of nothing but padding.
    pub fn blank(value_fields: usize, size: u8, capacity: usize) -> Self {
        Self { value_fields, size, capacity, masks: Masks::default(), changes: Vec::new() }
    }

    fn slot(&self, cs: Cs<'_>, honest: Option<&LeafChange>) {
        let old = honest.and_then(|change| change.old.as_ref());
        let new = honest.and_then(|change| change.new.as_ref());
        let active = cs.hint_bit("a leaf slot is active or not", honest.is_some());
        let had = cs.hint_bit("a slot had a leaf or not", old.is_some());
        let has = cs.hint_bit("a slot has a leaf or not", new.is_some());
        let drop = cs.hint_bit("a leaf is dropped or not", honest.is_some_and(|slot| slot.drop));
        had.enforce_implies("only an active slot had a leaf", active);
        has.enforce_implies("only an active slot has a leaf", active);
        drop.enforce_implies("only a leaf that was there is dropped", had);

        // The old leaf needs no range checks, because it passed them when it was new. No time or value
        // needs one either: each is a field of its own in every hash and tuple.
        let [old, new] = [old, new].map(|leaf| Fields::claimed(cs, self.value_fields, leaf));
        for &field in &old.value {
            drop.enforce_implies_zero("only a blank leaf is dropped", field);
        }
        new.enforce_points_upwards();

        // The index needs no range check, because only a node's term can cancel this one.
        let index = cs.hint("leaf index", honest.map_or(0, |change| change.index).into());
        let change = [cs.constant(DEPTH as u64), index, had * old.hash(), has * new.hash()];
        add_term(Kind::Change, Weight::minus(active), &change);

        // Because `drop` implies `had`, the old record is never subtracted, which would cancel a write.
        add_term(Kind::Record, Weight::difference(had, drop), &old.record());
        add_term(Kind::Record, Weight::minus(has), &new.record());

        add_term(Kind::Bound, Weight::minus(had), &[old.key]);
        add_term(Kind::Bound, Weight::plus(had), &[old.next]);
        add_term(Kind::Bound, Weight::plus(has), &[new.key]);
        add_term(Kind::Bound, Weight::minus(has), &[new.next]);
    }
}

impl FirstRound for LeafCircuit {
    type Output = ();

    fn size(&self) -> u8 {
        self.size
    }

    fn masks(&self) -> Masks {
        self.masks
    }

    fn define(&self, cs: Cs<'_>) {
        for index in 0..self.capacity {
            cs.scope("leaf", || self.slot(cs, self.changes.get(index)));
        }
    }
}

/// A leaf in the circuit.
struct Fields<'c> {
    key: Num<'c>,
    time: Num<'c>,
    value: Vec<Num<'c>>,
    next: Num<'c>,
}

impl<'c> Fields<'c> {
    /// Allocates a leaf that the prover chooses. An absent one points from 0 to 1, so that it passes
    /// [`Self::enforce_points_upwards`] too.
    fn claimed(cs: Cs<'c>, value_fields: usize, honest: Option<&Leaf>) -> Self {
        let field = |index: usize| {
            let field = honest.and_then(|leaf| leaf.value.get(index));
            cs.hint("leaf value", field.map_or(F::ZERO, |field| field.0))
        };
        Self {
            key: cs.hint("leaf key", honest.map_or(F::ZERO, |leaf| leaf.key.0)),
            time: cs.hint("leaf time", honest.map_or(0, |leaf| leaf.time).into()),
            value: (0..value_fields).map(field).collect(),
            next: cs.hint("next key", honest.map_or(F::ONE, |leaf| leaf.next.0)),
        }
    }

    /// Enforces `key + 1 < next + 1` as integers.
    ///
    /// `next + 1 = (key + 1) + (next − key − 1) + 1`, and that sum cannot wrap around `p`. The check of
    /// the gap is not enough alone: four such gaps reach round the field, and so close a cycle.
    fn enforce_points_upwards(&self) {
        (self.key + 1).to_uint("a leaf's key is in range", SPAN_BITS);
        (self.next - self.key - 1).to_uint("a leaf's key is below the next", SPAN_BITS);
    }

    fn record(&self) -> Vec<Num<'c>> {
        [&[self.key, self.time], &self.value[..]].concat()
    }

    fn hash(&self) -> Num<'c> {
        hash(Domain::TREE_LEAF, &[&self.record()[..], &[self.next]].concat())
    }
}
