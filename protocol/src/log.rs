//! The Merkle tree of RFC 6962, over the trace's statements and over an epoch's batches.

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

/// The root over these leaf hashes.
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

/// The root that `path` leads to from leaf `index` of `size`, unless the path has the wrong length.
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

/// A growing tree, of which only the roots of the full subtrees are kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frontier {
    size: u64,
    /// One for each set bit of `size`, the largest first.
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

    /// Appends a leaf hash.
    pub fn push(&mut self, leaf: Hash) {
        let kept = self.subtrees.len().saturating_sub(self.size.trailing_ones() as usize);
        let merged =
            self.subtrees.drain(kept..).rfold(leaf, |right, left| node_hash(&left, &right));
        self.subtrees.push(merged);
        self.size += 1;
    }

    /// The root.
    pub fn root(&self) -> Hash {
        let root =
            self.subtrees.iter().rev().copied().reduce(|right, left| node_hash(&left, &right));
        root.unwrap_or_else(|| Bytes(Sha256::digest([]).into()))
    }
}
