//! A tree that is held in memory, for tests and rehearsals. See docs/protocol-2.md#the-tree.

use std::collections::{BTreeMap, BTreeSet};

use ff::Field;
use sumac_protocol::{
    F,
    memory::epoch_sum::tree::{ARITY, empty_hash},
};

use super::{
    Update,
    chain::rank,
    source::{Placed, TreeSource},
};

/// A whole tree in memory. Finding its blank leaves and free indices takes a pass over all leaves.
#[derive(Clone)]
pub struct MemoryTree {
    /// The leaves, under the ranks of their keys.
    leaves: BTreeMap<F, Placed>,
    nodes: BTreeMap<(u8, u64), [F; ARITY]>,
    root: F,
}

impl MemoryTree {
    /// The first tree of an app whose records have `value_fields` fields.
    pub fn new(value_fields: usize) -> Self {
        let mut tree = Self { leaves: BTreeMap::new(), nodes: BTreeMap::new(), root: F::ZERO };
        tree.apply(&Update::first(value_fields));
        tree
    }

    /// Makes the changes of an update that was planned on this tree.
    pub fn apply(&mut self, update: &Update) {
        for old in update.leaves.iter().filter_map(|change| change.old.as_ref()) {
            self.leaves.remove(&rank(old.key.0));
        }
        for change in &update.leaves {
            if let Some(leaf) = change.new.clone() {
                self.leaves.insert(rank(leaf.key.0), Placed { index: change.index, leaf });
            }
        }
        for node in &update.nodes {
            self.nodes.insert((node.level, node.index), node.new.map(|child| child.0));
        }
        self.root = update.new_root;
    }

    /// The hash of the tree's root.
    pub fn root(&self) -> F {
        self.root
    }

    /// Every leaf in the order of the chain, from the first leaf on.
    pub fn leaves(&self) -> impl Iterator<Item = &Placed> {
        self.leaves.values()
    }
}

impl TreeSource for MemoryTree {
    type Error = &'static str;

    fn leaf(&self, key: F) -> Result<Option<Placed>, Self::Error> {
        Ok(self.leaves.get(&rank(key)).cloned())
    }

    fn predecessor(&self, key: F) -> Result<Placed, Self::Error> {
        let found = self.leaves.range(..rank(key)).next_back();
        found.map(|(_, placed)| placed.clone()).ok_or("the tree has no first leaf")
    }

    fn children(&self, level: u8, index: u64) -> Result<[F; ARITY], Self::Error> {
        let empty = || [empty_hash(usize::from(level) + 1); ARITY];
        Ok(self.nodes.get(&(level, index)).copied().unwrap_or_else(empty))
    }

    fn free_indices(&self, count: usize) -> Result<Vec<u64>, Self::Error> {
        let taken: BTreeSet<_> = self.leaves().map(|placed| placed.index).collect();
        Ok((0..).filter(|index| !taken.contains(index)).take(count).collect())
    }

    fn blank_leaves(&self, count: usize) -> Result<Vec<Placed>, Self::Error> {
        let blank = self.leaves().skip(1).filter(|placed| placed.leaf.is_blank());
        Ok(blank.take(count).cloned().collect())
    }

    fn damaged(what: &'static str) -> Self::Error {
        what
    }
}
