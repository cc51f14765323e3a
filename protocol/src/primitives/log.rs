//! The Merkle tree of RFC 6962, over the trace's statements and over an epoch's batches.
//!
//! See docs/protocol.md#statements.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::encoding::{Bytes, Hash};

/// The hash of a leaf with the content `data`.
pub fn leaf_hash(data: &[u8]) -> Hash {
    Bytes(Sha256::new().chain_update([0]).chain_update(data).finalize().into())
}

fn node_hash(left: &Hash, right: &Hash) -> Hash {
    let hasher = Sha256::new().chain_update([1]).chain_update(left.0).chain_update(right.0);
    Bytes(hasher.finalize().into())
}

/// The size of the left subtree of a tree of `size ≥ 2` leaves.
fn split(size: u64) -> u64 {
    1 << (size - 1).ilog2()
}

/// Computes the Merkle root over the leaf hashes `leaves`.
pub fn root(leaves: &[Hash]) -> Hash {
    let mut frontier = Frontier::default();
    leaves.iter().for_each(|leaf| frontier.push(*leaf));
    frontier.root()
}

/// The siblings of leaf `index`, from the bottom up.
pub fn inclusion_path(leaves: &[Hash], index: usize) -> Vec<Hash> {
    if leaves.len() <= 1 {
        return Vec::new();
    }
    let (left, right) = leaves.split_at(split(leaves.len() as u64) as usize);
    let (mut path, sibling) = match index.checked_sub(left.len()) {
        None => (inclusion_path(left, index), right),
        Some(index) => (inclusion_path(right, index), left),
    };
    path.push(root(sibling));
    path
}

/// Computes the root of a tree of `size` leaves from the leaf at `index` and its `path`. Returns `None`
/// if `index` is out of range or the path has the wrong length.
pub fn root_from_path(leaf: Hash, index: u64, size: u64, path: &[Hash]) -> Option<Hash> {
    if size <= 1 {
        return (index < size && path.is_empty()).then_some(leaf);
    }
    let (sibling, below) = path.split_last()?;
    let left = split(size);
    Some(match index.checked_sub(left) {
        None => node_hash(&root_from_path(leaf, index, left, below)?, sibling),
        Some(index) => node_hash(sibling, &root_from_path(leaf, index, size - left, below)?),
    })
}

/// Builds the proof that the tree over `leaves` extends the tree over the first `old` leaves.
pub fn consistency_proof(leaves: &[Hash], old: usize) -> Vec<Hash> {
    let subtrees = consistency_subtrees(old as u64, leaves.len() as u64).into_iter();
    subtrees.map(|range| root(&leaves[range.start as usize..range.end as usize])).collect()
}

/// The subtrees whose roots prove that a tree of `new` leaves extends its first `old` leaves.
pub fn consistency_subtrees(old: u64, new: u64) -> Vec<Range<u64>> {
    fn within(Range { start, end }: Range<u64>, old: u64) -> Vec<Range<u64>> {
        if old == end {
            // If the old tree starts at this subtree, the verifier has its root.
            return (start > 0).then_some(start..end).into_iter().collect();
        }
        let middle = start + split(end - start);
        let (left, right) = (start..middle, middle..end);
        let (inner, sibling) = if old <= middle { (left, right) } else { (right, left) };
        let mut subtrees = within(inner, old);
        subtrees.push(sibling);
        subtrees
    }
    if (1..=new).contains(&old) { within(0..new, old) } else { Vec::new() }
}

/// Whether `proof` shows that the tree `new` extends the tree `old`. Each is a size and a root.
#[must_use]
pub fn is_consistent(old: (u64, Hash), new: (u64, Hash), proof: &[Hash]) -> bool {
    // Computes two roots from the proof: of the old tree's part of a subtree, and of the whole subtree.
    fn within(old: u64, size: u64, known: Option<Hash>, proof: &[Hash]) -> Option<(Hash, Hash)> {
        if old == size {
            return match (known, proof) {
                (Some(root), []) | (None, &[root]) => Some((root, root)),
                _ => None,
            };
        }
        let ((sibling, below), left) = (proof.split_last()?, split(size));
        if old <= left {
            within(old, left, known, below).map(|(old, new)| (old, node_hash(&new, sibling)))
        } else {
            let (old, new) = within(old - left, size - left, None, below)?;
            Some((node_hash(sibling, &old), node_hash(sibling, &new)))
        }
    }
    (1..=new.0).contains(&old.0) && within(old.0, new.0, Some(old.1), proof) == Some((old.1, new.1))
}

/// An append-only Merkle tree that stores only the roots of its full subtrees.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frontier {
    size: u64,
    /// The roots of the full subtrees, largest first. There is one for each set bit of `size`.
    subtrees: Vec<Hash>,
}

impl Frontier {
    /// The number of leaves.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The inclusion path that the next leaf will have once it is pushed.
    pub fn next_path(&self) -> Vec<Hash> {
        self.subtrees.iter().rev().copied().collect()
    }

    /// The root of the subtree that starts at the leaf `start`, and ends with the next leaf, `last`.
    /// Returns `None` if there is no such subtree.
    pub fn next_subtree(&self, start: u64, last: Hash) -> Option<Hash> {
        let before = self.size.checked_sub(start)?;
        let below = (before + 1).next_power_of_two();
        let path = self.next_path();
        let path =
            path.get(..before.count_ones() as usize).filter(|_| start.is_multiple_of(below))?;
        root_from_path(last, before, before + 1, path)
    }

    /// Appends a leaf hash.
    pub fn push(&mut self, leaf: Hash) {
        let kept = self.subtrees.len().saturating_sub(self.size.trailing_ones() as usize);
        let merged =
            self.subtrees.drain(kept..).rfold(leaf, |right, left| node_hash(&left, &right));
        self.subtrees.push(merged);
        self.size += 1;
    }

    /// Computes the Merkle root over all the leaves so far.
    pub fn root(&self) -> Hash {
        let root =
            self.subtrees.iter().rev().copied().reduce(|right, left| node_hash(&left, &right));
        root.unwrap_or_else(|| Bytes(Sha256::digest([]).into()))
    }
}
