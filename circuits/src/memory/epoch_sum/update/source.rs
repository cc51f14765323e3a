//! What the planner reads of a stored tree. See docs/protocol-2.md#the-tree.

use sumac_protocol::{
    F,
    memory::epoch_sum::tree::{ARITY, Leaf},
};

/// A leaf, and where it stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placed {
    /// The leaf's position in the tree's lowest level.
    pub index: u64,
    /// The leaf's contents.
    pub leaf: Leaf,
}

/// A stored tree, as it is before an epoch. The planner calls it from many threads.
///
/// Keys are ordered as integers, except that the first leaf's key, −1, is the least.
pub trait TreeSource: Sync {
    /// Why a read failed.
    type Error: Send;

    /// The leaf that has `key`, if any. `key` is never −1.
    fn leaf(&self, key: F) -> Result<Option<Placed>, Self::Error>;

    /// The leaf with the greatest key below `key`, which may be the first leaf. `key` is never −1.
    fn predecessor(&self, key: F) -> Result<Placed, Self::Error>;

    /// The hashes of a node's children. The planner asks only about a node that has a leaf under it.
    fn children(&self, level: u8, index: u64) -> Result<[F; ARITY], Self::Error>;

    /// The `count` lowest indices that have no leaf, in ascending order.
    fn free_indices(&self, count: usize) -> Result<Vec<u64>, Self::Error>;

    /// Any `count` leaves whose values are all zeros, or all of them if there are fewer. The first leaf
    /// is never among them.
    fn blank_leaves(&self, count: usize) -> Result<Vec<Placed>, Self::Error>;

    /// The error for a tree that contradicts itself, or for touched records that cannot be in a tree.
    fn damaged(what: &'static str) -> Self::Error;
}
