//! The tree's entries in the store's index, encoded with postcard. They are part of the store's
//! format, so no field here may change without a new version and a migration.
//!
//! | Key, with numbers in big-endian bytes | Value |
//! |---|---|
//! | `th` | [`Head`] |
//! | `tl`, a leaf's key plus 1 | the leaf's index, and the [`Leaf`] |
//! | `tn`, a level, an index | the node's [`Children`], unless all are empty |
//! | `tb`, a blank leaf's time, its index | the leaf's key |
//! | `tf`, an index | nothing: a leaf has left that place |
//! | `tw`, an epoch | its [`Plan`], until it is released |
//! | `tw`, an epoch, `n` or `l`, a number | a page of its [`PackedNode`]s, or of its `LeafChange`s |
//!
//! Only [`Store::edit`] writes these keys.

use std::array;

use serde::{Deserialize, Serialize};
use sumac_circuits::memory::epoch_sum::node::NodeChange;
use sumac_protocol::{
    F,
    encoding::Element,
    memory::epoch_sum::tree::{ARITY, DEPTH, Leaf, empty_hash},
};
use sumac_storage::{Edit, Store, StoreError, Table};

use crate::service::stored::{Tables, encode};

/// The index is neither read whole on opening nor merged at the close of an epoch.
pub(super) const TABLE: Table = Table::Index;

pub(super) const MISSING: StoreError = StoreError::Damaged("a part of the tree is missing");

/// About the most that goes into one frame, so that no request waits long behind it.
const FRAME_BYTES: usize = 2 << 20;

/// Where the tree stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Head {
    /// The last epoch whose changes are all in the tree, or 0.
    pub epoch: u64,
    pub root: Element,
    /// The number of records that the service was founded with.
    pub preloaded: u64,
    /// The lowest index that has never had a leaf.
    pub unused: u64,
    /// No vacated index is below this one. RocksDB steps over each entry that was removed lately, so
    /// a search starts here and not at 0.
    pub vacant_from: u64,
    /// No blank leaf has an earlier time. A search starts here, for the same reason.
    pub blank_from: u64,
}

impl Head {
    pub const KEY: &[u8] = b"th";

    pub fn load(store: &Store) -> Result<Option<Self>, StoreError> {
        store.load(TABLE, Self::KEY)
    }
}

/// The summary of an epoch's changes. It is written after all their pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Plan {
    /// The epoch's first and last requests.
    pub first: u64,
    pub last: u64,
    /// The numbers of nodes and of leaves that change.
    pub nodes: usize,
    pub leaves: usize,
    pub old_root: Element,
    /// Where the tree stands after the epoch.
    pub head: Head,
}

impl Plan {
    pub fn key(epoch: u64) -> Vec<u8> {
        [b"tw", &epoch.to_be_bytes()[..]].concat()
    }

    pub fn load(store: &Store, epoch: u64) -> Result<Option<Self>, StoreError> {
        store.load(TABLE, &Self::key(epoch))
    }
}

/// The hashes of a node's children, with `None` for a child that has no leaf under it.
#[derive(Serialize, Deserialize)]
pub(super) struct Children([Option<Element>; ARITY]);

impl Children {
    /// Packs the children of a node at `level`.
    pub fn pack(level: u8, hashes: [Element; ARITY]) -> Self {
        let empty = empty_child(level);
        Self(hashes.map(|hash| (hash != empty).then_some(hash)))
    }

    pub fn unpack(&self, level: u8) -> [Element; ARITY] {
        self.0.map(|hash| hash.unwrap_or_else(|| empty_child(level)))
    }

    pub fn are_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }
}

fn empty_child(level: u8) -> Element {
    Element(empty_hash(DEPTH.min(usize::from(level) + 1)))
}

/// A [`NodeChange`] without the hashes that are empty or repeated, which is most of them.
#[derive(Serialize, Deserialize)]
pub(super) struct PackedNode {
    level: u8,
    index: u64,
    old: Children,
    /// The new hash of each child that changes.
    new: [Option<Element>; ARITY],
}

impl From<&NodeChange> for PackedNode {
    fn from(&NodeChange { level, index, old, new, changed }: &NodeChange) -> Self {
        let new = array::from_fn(|child| changed[child].then_some(new[child]));
        Self { level, index, old: Children::pack(level, old), new }
    }
}

impl From<PackedNode> for NodeChange {
    fn from(PackedNode { level, index, old, new }: PackedNode) -> Self {
        let (old, changed) = (old.unpack(level), new.map(|hash| hash.is_some()));
        let new = array::from_fn(|child| new[child].unwrap_or(old[child]));
        Self { level, index, old, new, changed }
    }
}

pub(super) const LEAVES: &[u8] = b"tl";

/// Adding 1 puts the first leaf, whose key is −1, before all the others.
pub(super) fn leaf_key(key: F) -> Vec<u8> {
    [LEAVES, &(key + F::from(1)).to_bytes_be()].concat()
}

pub(super) fn node_key(level: u8, index: u64) -> Vec<u8> {
    [b"tn", &[level][..], &index.to_be_bytes()].concat()
}

pub(super) fn blank_key(time: u64, index: u64) -> Vec<u8> {
    [b"tb", &time.to_be_bytes()[..], &index.to_be_bytes()].concat()
}

/// The key that lists the leaf at `index` as blank, if it is one that may be dropped.
pub(super) fn listing(index: u64, leaf: &Leaf) -> Option<Vec<u8>> {
    (index != 0 && leaf.is_blank()).then(|| blank_key(leaf.time, index))
}

pub(super) fn vacant_key(index: u64) -> Vec<u8> {
    [b"tf", &index.to_be_bytes()[..]].concat()
}

/// The index in a key that [`vacant_key`] made.
pub(super) fn vacant_index(key: &[u8]) -> Result<u64, StoreError> {
    key.last_chunk().copied().map(u64::from_be_bytes).ok_or(MISSING)
}

/// Which of an epoch's two lists of changes a page is from.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum List {
    Nodes = b'n',
    Leaves = b'l',
}

/// The changes in each page but a list's last.
pub(super) const PAGE: usize = 256;

pub(super) fn page_key(epoch: u64, list: List, page: usize) -> Vec<u8> {
    [&Plan::key(epoch)[..], &[list as u8], &(page as u64).to_be_bytes()].concat()
}

/// Edits that reach the store in order, in frames of a bounded size.
pub(super) struct Edits<'s> {
    store: &'s Store,
    edits: Vec<Edit>,
    bytes: usize,
}

impl<'s> Edits<'s> {
    pub fn new(store: &'s Store) -> Self {
        Self { store, edits: Vec::new(), bytes: 0 }
    }

    pub fn put(&mut self, key: Vec<u8>, value: &impl Serialize) -> Result<(), StoreError> {
        self.push(key, Some(encode(value)))
    }

    pub fn remove(&mut self, key: Vec<u8>) -> Result<(), StoreError> {
        self.push(key, None)
    }

    /// Returns once every edit so far is durable.
    pub fn flush(&mut self) -> Result<(), StoreError> {
        if self.edits.is_empty() {
            return Ok(());
        }
        self.bytes = 0;
        self.store.edit(std::mem::take(&mut self.edits))
    }

    fn push(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) -> Result<(), StoreError> {
        self.bytes += key.len() + value.as_ref().map_or(0, Vec::len);
        self.edits.push(Edit { table: TABLE, key, value });
        if self.bytes >= FRAME_BYTES { self.flush() } else { Ok(()) }
    }
}
