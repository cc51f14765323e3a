//! The Poseidon tree that ties each receipt to its batch's proof.
//!
//! The tree has one leaf for each slot of the circuit. Each level is padded with [`UNUSED`] and hashed
//! in groups of [`ARITY`], until one node is left. Even a single leaf is hashed once.
//!
//! See docs/protocol.md#the-receipt-tree.

use ff::Field;

use crate::{
    F,
    poseidon::{Domain, hash},
};

/// The number of children of an inner node.
pub const ARITY: usize = 8;

/// The leaf of a slot that ran no request. Nobody knows a preimage of this value.
pub const UNUSED: F = F::ZERO;

/// Computes the leaf of request `seq`, whose id is `message`.
pub fn leaf(seq: u64, message: F, response: &[F], salt: F) -> F {
    hash(Domain::LEAF, &[&[F::from(seq), message], response, &[salt]].concat())
}

/// Builds the levels of a tree, from `leaves` up to the root. `node` hashes a node's children.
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

/// The Merkle tree over the leaves of one batch's requests.
pub struct ReceiptTree {
    /// The nodes of each level, from the leaves up to the root.
    pub levels: Vec<Vec<F>>,
}

impl ReceiptTree {
    /// Builds the tree for a circuit with `capacity` slots. `leaves` fill the first slots.
    pub fn new(leaves: &[F], capacity: usize) -> Self {
        let mut leaves = leaves.to_vec();
        leaves.resize(capacity, UNUSED);
        // The nodes above unused slots are equal within a level, so the last hash is reused.
        let mut last = (Vec::new(), UNUSED);
        let node = |children: &[F]| {
            if last.0 != children {
                last = (children.to_vec(), hash(Domain::NODE, children));
            }
            last.1
        };
        Self { levels: levels(leaves, UNUSED, node) }
    }

    /// The root of the tree, which is a public input of the batch's proof.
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

/// Computes the root from `leaf` and its `path`. Returns `None` if `index` is not below `capacity` or
/// the path has the wrong length.
pub fn root_from_path(leaf: F, mut index: usize, capacity: usize, path: &[F]) -> Option<F> {
    let depth = (capacity.max(2) - 1).ilog(ARITY) as usize + 1;
    (index < capacity && path.len() == depth * (ARITY - 1)).then(|| {
        path.chunks(ARITY - 1).fold(leaf, |node, siblings| {
            let (before, after) = siblings.split_at(index % ARITY);
            index /= ARITY;
            hash(Domain::NODE, &[before, &[node], after].concat())
        })
    })
}
