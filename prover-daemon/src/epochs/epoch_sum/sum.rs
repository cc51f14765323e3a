//! The sum of one proof's terms, computed with no circuit. See docs/protocol-2.md#terms.
//!
//! A farm's daemon holds each worker to this sum. The worker's own witness has to give the same, so a
//! difference between this file and the circuits stops every proof on a farm.

use ff::Field;
use sumac_circuits::{
    execute::{Change, Execution},
    memory::epoch_sum::{
        leaf::LeafChange,
        node::{NodeChange, NodeCircuit},
    },
};
use sumac_protocol::{
    F,
    encoding::scalars,
    memory::epoch_sum::{
        hiding::Masks,
        terms::{Challenges, Kind},
        tree::{ARITY, DEPTH, Leaf, first_root, node_hash},
    },
};

/// A sum of terms, kept as one fraction so that it needs only one inversion.
pub(super) struct Sum {
    challenges: Challenges,
    numerator: F,
    denominator: F,
}

impl Sum {
    /// The sum of a proof's two masks.
    pub fn new(challenges: Challenges, masks: Masks) -> Self {
        let mut sum = Self { challenges, numerator: F::ZERO, denominator: F::ONE };
        sum.subtract(Kind::Mask, &[masks.subtracted.0]);
        sum.add(Kind::Mask, &[masks.added.0]);
        sum
    }

    /// Returns the sum, or `None` if a term has the denominator 0.
    pub fn total(self) -> Option<F> {
        self.denominator.invert().into_option().map(|inverse| self.numerator * inverse)
    }

    /// Adds the terms of one step of a batch. `forced` is the step's operation if the step was forced.
    pub fn add_step(&mut self, execution: &Execution, forced: Option<&[F]>) {
        let seq = execution.seq;
        for Change { key, time, before, after, .. } in &execution.changes {
            if let Some(time) = *time {
                self.subtract(Kind::Record, &record(*key, time, before));
            }
            self.add(Kind::Record, &record(*key, seq, after));
        }
        // Within the batch these cancel.
        if let Some(operation) = forced {
            self.subtract(Kind::Due, &[&[F::from(seq)], operation].concat());
        }
        if let Some(operation) = &execution.due {
            self.add(Kind::Due, &[&[F::from(seq + 1)], &operation[..]].concat());
        }
    }

    /// Adds the terms of a node proof.
    pub fn add_nodes(&mut self, nodes: &NodeCircuit) {
        if let Some((before, after)) = nodes.states.openings.filter(|_| nodes.opens) {
            let old = before.map_or_else(|| first_root(nodes.value_fields), |state| state.root.0);
            self.add(Kind::Change, &change(0, 0, old, after.root.0));
        }
        for NodeChange { level, index, old, new, changed } in &nodes.changes {
            let [old, new] = [old, new].map(|children| children.map(|child| child.0));
            let level = u64::from(*level);
            self.subtract(Kind::Change, &change(level, *index, node_hash(&old), node_hash(&new)));
            for j in (0..ARITY).filter(|&j| changed[j]) {
                let place = index * ARITY as u64 + j as u64;
                self.add(Kind::Change, &change(level + 1, place, old[j], new[j]));
            }
        }
    }

    /// Adds the terms of one slot of a leaf proof.
    pub fn add_leaf(&mut self, LeafChange { index, old, new, drop }: &LeafChange) {
        let hash = |leaf: &Option<Leaf>| leaf.as_ref().map_or(F::ZERO, Leaf::hash);
        let held = |leaf: &Leaf| record(leaf.key.0, leaf.time, &scalars(&leaf.value));
        self.subtract(Kind::Change, &change(DEPTH as u64, *index, hash(old), hash(new)));
        if let Some(old) = old {
            if !drop {
                self.add(Kind::Record, &held(old));
            }
            self.subtract(Kind::Bound, &[old.key.0]);
            self.add(Kind::Bound, &[old.next.0]);
        }
        if let Some(new) = new {
            self.subtract(Kind::Record, &held(new));
            self.add(Kind::Bound, &[new.key.0]);
            self.subtract(Kind::Bound, &[new.next.0]);
        }
    }

    fn add(&mut self, kind: Kind, tuple: &[F]) {
        self.add_inverse(self.challenges.denominator(kind, tuple));
    }

    fn subtract(&mut self, kind: Kind, tuple: &[F]) {
        self.add_inverse(-self.challenges.denominator(kind, tuple));
    }

    /// `n/d + 1/x = (n·x + d) / (d·x)`.
    fn add_inverse(&mut self, x: F) {
        self.numerator = self.numerator * x + self.denominator;
        self.denominator *= x;
    }
}

fn record(key: F, time: u64, value: &[F]) -> Vec<F> {
    [&[key, F::from(time)], value].concat()
}

fn change(level: u64, index: u64, old: F, new: F) -> [F; 4] {
    [F::from(level), F::from(index), old, new]
}
