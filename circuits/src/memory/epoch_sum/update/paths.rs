//! The nodes above the leaves that an epoch changes. See docs/protocol-2.md#the-tree.
//!
//! The nodes are read from the root down, so each is checked against its parent, and an empty one is
//! not read at all. Their new hashes are then computed from the leaves up, a level at a time.

use ff::Field;
use rayon::prelude::*;
use sumac_protocol::{
    F,
    encoding::Element,
    memory::epoch_sum::tree::{ARITY, DEPTH, Leaf, empty_hash, node_hash},
};

use super::source::TreeSource;
use crate::memory::epoch_sum::{leaf::LeafChange, node::NodeChange};

/// The bits that each level adds to an index.
const LEVEL_BITS: usize = ARITY.ilog2() as usize;

const MISMATCH: &str = "a hash in the tree does not match what is under it";

/// The hash of a node with these children.
pub(super) fn hash_of(children: &[Element; ARITY]) -> F {
    node_hash(&children.map(|child| child.0))
}

/// A node whose children have these hashes, and do not change yet.
pub(super) fn unchanged(level: usize, index: u64, children: [F; ARITY]) -> NodeChange {
    let old = children.map(Element);
    NodeChange { level: level as u8, index, old, new: old, changed: [false; ARITY] }
}

/// Reads the root and each node above `leaves`, by level and then by index. `leaves` are in the order
/// of their indices.
pub(super) fn read<S: TreeSource>(
    source: &S,
    leaves: &[LeafChange],
) -> Result<Vec<Vec<NodeChange>>, S::Error> {
    let are_distinct = leaves.is_sorted_by(|a, b| a.index < b.index);
    if !are_distinct || leaves.last().is_some_and(|last| last.index >> (LEVEL_BITS * DEPTH) != 0) {
        return Err(S::damaged("a leaf's index is taken twice, or is outside the tree"));
    }
    let mut levels = vec![vec![unchanged(0, 0, source.children(0, 0)?)]];
    for level in 1..DEPTH {
        let shift = LEVEL_BITS * (DEPTH - level);
        let mut indices: Vec<_> = leaves.iter().map(|leaf| leaf.index >> shift).collect();
        indices.dedup();
        let parents = &levels[level - 1];
        let nodes = indices.into_par_iter().map(|index| node(source, level, index, parents));
        let nodes = nodes.collect::<Result<_, _>>()?;
        levels.push(nodes);
    }
    let is_there = |leaf: &LeafChange| {
        leaf_hash(leaf.old.as_ref()) == old_hash(&levels[DEPTH - 1], leaf.index)
    };
    if leaves.par_iter().all(is_there) { Ok(levels) } else { Err(S::damaged(MISMATCH)) }
}

/// Fills in the new hashes of `levels`, which hold every node above `leaves`. Returns the nodes with
/// the root first.
pub(super) fn rehash(mut levels: Vec<Vec<NodeChange>>, leaves: &[LeafChange]) -> Vec<NodeChange> {
    let mut hashes: Vec<_> =
        leaves.par_iter().map(|leaf| (leaf.index, leaf_hash(leaf.new.as_ref()))).collect();
    for nodes in levels.iter_mut().rev() {
        for (index, hash) in hashes {
            let (parent, child) = locate(nodes, index);
            nodes[parent].new[child] = Element(hash);
            nodes[parent].changed[child] = true;
        }
        hashes = nodes.par_iter().map(|node| (node.index, hash_of(&node.new))).collect();
    }
    levels.into_iter().flatten().collect()
}

fn node<S: TreeSource>(
    source: &S,
    level: usize,
    index: u64,
    parents: &[NodeChange],
) -> Result<NodeChange, S::Error> {
    let expected = old_hash(parents, index);
    if expected == empty_hash(level) {
        return Ok(unchanged(level, index, [empty_hash(level + 1); ARITY]));
    }
    let children = source.children(level as u8, index)?;
    if node_hash(&children) != expected {
        return Err(S::damaged(MISMATCH));
    }
    Ok(unchanged(level, index, children))
}

fn leaf_hash(leaf: Option<&Leaf>) -> F {
    leaf.map_or(F::ZERO, Leaf::hash)
}

/// The hash that its parent, which is among `parents`, held for the place at `index`.
fn old_hash(parents: &[NodeChange], index: u64) -> F {
    let (parent, child) = locate(parents, index);
    parents[parent].old[child].0
}

/// Where among `parents` the parent of the place at `index` is, and which of its children the place is.
fn locate(parents: &[NodeChange], index: u64) -> (usize, usize) {
    (parents.partition_point(|node| node.index < index >> LEVEL_BITS), index as usize % ARITY)
}
