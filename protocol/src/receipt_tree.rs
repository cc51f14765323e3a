//! The Poseidon tree that ties each receipt to its batch's proof.
//!
//! It has one leaf for each slot of the circuit. Each level is cut into groups of [`ARITY`], the
//! last one filled with [`UNUSED`], until one node is left. There is always at least one node.

use ff::Field;

use crate::{
    F,
    poseidon::{Domain, hash},
};

/// The children of a node.
pub const ARITY: usize = 8;

/// The leaf of a slot that ran no request. Nobody knows a preimage of it.
pub const UNUSED: F = F::ZERO;

/// The leaf of a request.
pub fn leaf(seq: u64, message: F, response: &[F], salt: F) -> F {
    hash(Domain::Leaf, &[&[F::from(seq), message], response, &[salt]].concat())
}

/// The levels of a tree over `leaves`, from those to the root, made with the caller's hash.
pub fn levels<T: Copy>(leaves: Vec<T>, unused: T, mut node: impl FnMut(&[T]) -> T) -> Vec<Vec<T>> {
    let (mut levels, mut level) = (Vec::new(), leaves);
    loop {
        level.resize(level.len().max(1).next_multiple_of(ARITY), unused);
        let parents: Vec<T> = level.chunks(ARITY).map(&mut node).collect();
        levels.push(std::mem::replace(&mut level, parents));
        if level.len() == 1 {
            levels.push(level);
            return levels;
        }
    }
}

/// A batch's tree.
pub struct ReceiptTree {
    /// From the leaves up to the root.
    pub levels: Vec<Vec<F>>,
}

impl ReceiptTree {
    /// The tree of a circuit with `capacity` slots, the first of which hold `leaves`.
    pub fn new(leaves: &[F], capacity: usize) -> Self {
        let mut leaves = leaves.to_vec();
        leaves.resize(capacity, UNUSED);
        // Over unused slots the nodes of a level are all the same, and are hashed only once.
        let mut last = (Vec::new(), UNUSED);
        let node = |children: &[F]| {
            if last.0 != children {
                last = (children.to_vec(), hash(Domain::Node, children));
            }
            last.1
        };
        Self { levels: levels(leaves, UNUSED, node) }
    }

    /// The root.
    pub fn root(&self) -> F {
        self.levels[self.levels.len() - 1][0]
    }

    /// The siblings of leaf `index`: seven for each level, from the bottom up.
    pub fn path(&self, mut index: usize) -> Vec<F> {
        let mut path = Vec::new();
        for level in &self.levels[..self.levels.len() - 1] {
            let group = index / ARITY * ARITY..(index / ARITY + 1) * ARITY;
            path.extend(group.filter(|&i| i != index).map(|i| level[i]));
            index /= ARITY;
        }
        path
    }
}

/// The root that `path` leads to from leaf `index`, unless the path has the wrong length.
pub fn root_from_path(leaf: F, mut index: usize, capacity: usize, path: &[F]) -> Option<F> {
    let depth = (capacity.max(2) - 1).ilog(ARITY) as usize + 1;
    (index < capacity && path.len() == depth * (ARITY - 1)).then(|| {
        path.chunks(ARITY - 1).fold(leaf, |node, siblings| {
            let (before, after) = siblings.split_at(index % ARITY);
            index /= ARITY;
            hash(Domain::Node, &[before, &[node], after].concat())
        })
    })
}
