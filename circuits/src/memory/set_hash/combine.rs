//! Ψ_combine: one committed point is the sum of several others. See docs/protocol.md#the-circuits.
//!
//! Public: the commitments to the terms, then the commitment to their sum.

use sumac_protocol::{
    commitment::PointOpening,
    curve::Point,
    service::{Blinder, EpochNumber, Mode, Place},
};

use crate::{api::Cs, circuit::Circuit, gadgets::edwards::Edwards};

/// Ψ_combine, with one node's data.
#[derive(Clone)]
pub struct CombineCircuit {
    /// The service's mode.
    pub mode: Mode,
    /// The number of terms, of which the unused ones are `ZERO`.
    pub capacity: usize,
    /// The openings of the points to add.
    pub terms: Vec<PointOpening>,
    /// The sum of the terms, with its blinding.
    pub sum: PointOpening,
}

impl CombineCircuit {
    /// Returns a circuit whose terms are all padding.
    pub fn blank(mode: Mode, capacity: usize) -> Self {
        Self { mode, capacity, terms: Vec::new(), sum: PointOpening::ZERO }
    }
}

impl Circuit for CombineCircuit {
    type Output = ();

    fn define(&self, cs: Cs<'_>) {
        let terms = (0..self.capacity).map(|index| {
            let opening = self.terms.get(index).copied().unwrap_or(PointOpening::ZERO);
            let term = Edwards::hint(cs, opening.point);
            cs.publish("a term is the public one", term.commit(|_| opening).0);
            term
        });
        let sum = terms.reduce(|sum, term| sum + term).expect("a circuit has terms");
        let blinding = cs.hint("blinding", self.sum.blinding.0);
        if self.mode == Mode::Published {
            // Otherwise an operator could publish every record, and yet leave a state that only it
            // can open, so that nobody else could prove another epoch.
            blinding.enforce_equal("a published sum has no blinding", 0);
        }
        cs.publish("the sum is the public one", sum.commit_under(blinding));
    }
}

/// Selects one of an epoch's two trees of sums.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tree {
    /// The tree whose root has no blinding, so that the verifier can see that the root is `ZERO`.
    Balance,
    /// The tree whose root is the new state.
    State,
}

/// The nodes of a tree over `level`, in the order in which the trace lists them.
pub fn tree(
    which: Tree,
    capacity: usize,
    blinder: &Blinder,
    epoch: EpochNumber,
    mut level: Vec<PointOpening>,
) -> Vec<CombineCircuit> {
    let place = if which == Tree::Balance { Place::balance } else { Place::state };
    let mut nodes = Vec::new();
    loop {
        let (start, is_root) = (nodes.len(), level.len() <= capacity);
        for terms in level.chunks(capacity) {
            let point: Point = terms.iter().map(|term| term.point).sum();
            let sum = if is_root && which == Tree::Balance {
                PointOpening { point, ..PointOpening::ZERO }
            } else {
                blinder.point(place(epoch, nodes.len() as u64), point)
            };
            nodes.push(CombineCircuit {
                mode: blinder.mode(),
                capacity,
                terms: terms.to_vec(),
                sum,
            });
        }
        if is_root {
            return nodes;
        }
        level = nodes[start..].iter().map(|node| node.sum).collect();
    }
}
