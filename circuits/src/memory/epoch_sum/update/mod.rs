//! Works out what an epoch does to the tree, and writes nothing. See docs/protocol-2.md#the-tree.
//!
//! The work follows the number of keys that the epoch touched, and not the size of the tree. An
//! [`Update`] is both what a store has to write and what the audit's slots hold.

mod chain;
mod in_memory;
mod paths;
mod source;

use sumac_protocol::{
    F,
    field::power_of_two,
    memory::epoch_sum::tree::{ARITY, DEPTH, KEY_BITS, Leaf, empty_hash},
};

use super::{leaf::LeafChange, node::NodeChange};
use crate::slot::Record;

pub use in_memory::MemoryTree;
pub use source::{Placed, TreeSource};

/// All that changes in the tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Update {
    /// The leaves that change, in the order of their indices. No key moves to another index.
    pub leaves: Vec<LeafChange>,
    /// The root, and every other node above those leaves, by level and then by index.
    pub nodes: Vec<NodeChange>,
    /// The root's hash before the update.
    pub old_root: F,
    /// The root's hash after the update.
    pub new_root: F,
}

impl Update {
    /// The changes that turn a store with no leaf at all into the first tree.
    pub fn first(value_fields: usize) -> Self {
        let new = Some(Leaf::first(value_fields));
        let empty = |level| vec![paths::unchanged(level, 0, [empty_hash(level + 1); ARITY])];
        let leaves = vec![LeafChange { index: 0, old: None, new, drop: false }];
        Self::from_levels((0..DEPTH).map(empty).collect(), leaves)
    }

    /// The update that makes these changes to the leaves of `source`. They have to be in the order of
    /// their indices. Nothing here checks that the leaves still form a chain.
    pub fn of_leaves<S: TreeSource>(source: &S, leaves: Vec<LeafChange>) -> Result<Self, S::Error> {
        Ok(Self::from_levels(paths::read(source, &leaves)?, leaves))
    }

    fn from_levels(levels: Vec<Vec<NodeChange>>, leaves: Vec<LeafChange>) -> Self {
        let nodes = paths::rehash(levels, &leaves);
        let [old_root, new_root] = [&nodes[0].old, &nodes[0].new].map(paths::hash_of);
        Self { leaves, nodes, old_root, new_root }
    }
}

/// Plans the update that stores the `touched` records, and drops up to `max_drops` other blank leaves.
///
/// `touched` has the last record that the epoch wrote under each key, blank or not, in ascending order
/// of keys. Every leaf and node that changes is checked against [`Update::old_root`], so the caller
/// need only compare that root with the one that it expects.
pub fn plan<S: TreeSource>(
    source: &S,
    value_fields: usize,
    touched: &[(F, Record)],
    max_drops: usize,
) -> Result<Update, S::Error> {
    if !touched.is_sorted_by(|a, b| a.0 < b.0) {
        return Err(S::damaged("the touched keys are not in ascending order"));
    }
    if touched.last().is_some_and(|(key, _)| *key >= power_of_two(KEY_BITS)) {
        return Err(S::damaged("a touched key is too wide for the tree"));
    }
    if touched.iter().any(|(_, record)| record.value.len() != value_fields) {
        return Err(S::damaged("a touched record has the wrong number of fields"));
    }
    Update::of_leaves(source, chain::changes(source, touched, max_drops)?)
}
