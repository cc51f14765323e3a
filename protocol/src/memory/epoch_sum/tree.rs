//! The tree in which records rest between epochs. See docs/protocol-2.md#the-tree.
//!
//! The root is at level 0 and the leaves are at level [`DEPTH`]. The children of the node at `index`
//! are at `8·index + j`. An empty leaf hashes to 0, and a node is always the hash of its children.

use std::sync::LazyLock;

use ff::Field;
use serde::{Deserialize, Serialize};

use crate::{
    F,
    encoding::{Element, scalars},
    field::power_of_two,
    poseidon::{Domain, hash},
    service::{Blinder, EpochNumber},
};

/// The number of a node's children.
pub const ARITY: usize = 8;

/// The level of the leaves.
pub const DEPTH: usize = 12;

/// Every record's key is below `2^KEY_BITS`.
pub const KEY_BITS: usize = 252;

/// The state of a service that has closed no epoch. It stands for the tree of [`first_root`]. No
/// commitment is 0, because nobody can find a preimage of 0.
pub const FIRST_STATE: F = F::ZERO;

/// A record, with the key that follows its own. The leaves form a chain from −1 to `2^KEY_BITS`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leaf {
    /// The record's key.
    pub key: Element,
    /// The sequence number of the last request that touched the record.
    pub time: u64,
    /// The record's fields.
    pub value: Vec<Element>,
    /// The least key in the tree that is greater than `key`, or else `2^KEY_BITS`.
    pub next: Element,
}

impl Leaf {
    /// The only leaf of the first tree, at index 0. Its key is −1, which no request can name.
    pub fn first(value_fields: usize) -> Self {
        let (value, next) = (vec![Element(F::ZERO); value_fields], Element(power_of_two(KEY_BITS)));
        Self { key: Element(-F::ONE), time: 0, value, next }
    }

    /// `Poseidon(key, time, value…, next)`.
    pub fn hash(&self) -> F {
        let (head, value) = ([self.key.0, F::from(self.time)], scalars(&self.value));
        hash(Domain::TREE_LEAF, &[&head[..], &value, &[self.next.0]].concat())
    }

    /// Whether the value is all zeros, so that the record counts as absent.
    pub fn is_blank(&self) -> bool {
        self.value.iter().all(|field| field.0 == F::ZERO)
    }
}

/// The hash of a node with these children.
pub fn node_hash(children: &[F; ARITY]) -> F {
    hash(Domain::TREE_NODE, children)
}

/// The hash of a place at `level` under which every leaf is empty.
pub fn empty_hash(level: usize) -> F {
    static HASHES: LazyLock<[F; DEPTH + 1]> = LazyLock::new(|| {
        let mut hashes = [F::ZERO; DEPTH + 1];
        for level in (0..DEPTH).rev() {
            hashes[level] = node_hash(&[hashes[level + 1]; ARITY]);
        }
        hashes
    });
    HASHES[level]
}

/// The root of the tree that holds only [`Leaf::first`].
pub fn first_root(value_fields: usize) -> F {
    (1..=DEPTH).rev().fold(Leaf::first(value_fields).hash(), |child, level| {
        let mut children = [empty_hash(level); ARITY];
        children[0] = child;
        node_hash(&children)
    })
}

/// The opening of a state, which is a hiding commitment to the tree's root.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct StateOpening {
    pub root: Element,
    pub blinding: Element,
}

impl StateOpening {
    /// The opening of the state in which `epoch` leaves the tree. A preloaded state has the epoch 0.
    pub fn after(blinder: &Blinder, epoch: EpochNumber, root: F) -> Self {
        let blinding = blinder.keyed("tree").number(epoch.0).element(root).finish_uniform();
        Self { root: Element(root), blinding: Element(blinding) }
    }

    /// Computes the commitment `Poseidon(root, blinding)`.
    pub fn commit(&self) -> F {
        hash(Domain::STATE, &[self.root.0, self.blinding.0])
    }
}
