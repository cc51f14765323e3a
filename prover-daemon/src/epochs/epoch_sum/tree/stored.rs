//! Reading the stored tree for the planner, and writing the planner's changes to it.

use rayon::prelude::*;
use sumac_circuits::memory::epoch_sum::{
    leaf::LeafChange,
    node::NodeChange,
    update::{self, Placed, TreeSource, Update},
};
use sumac_protocol::{F, encoding::Element, memory::epoch_sum::tree::ARITY};
use sumac_storage::{Key, Record, Store, StoreError};

use super::format::{
    Children, Edits, Head, LEAVES, MISSING, TABLE, blank_key, leaf_key, listing, node_key,
    vacant_index, vacant_key,
};
use crate::service::stored::{self, Tables, decode};

/// The tree as it stands at `head`.
pub(super) struct StoredTree<'s> {
    pub store: &'s Store,
    pub head: Head,
}

impl StoredTree<'_> {
    /// Plans the update that stores the `written` records, which are in the order of their keys, and
    /// drops up to `max_drops` blank leaves. All that it has read is checked against the head's root.
    pub fn plan(
        &self,
        value_fields: usize,
        written: impl IntoIterator<Item = (Key, Record)>,
        max_drops: usize,
    ) -> Result<Update, StoreError> {
        let convert =
            |(key, record)| Ok((stored::field(key)?.0, stored::record(&record, value_fields)?));
        let touched = written.into_iter().map(convert).collect::<Result<Vec<_>, StoreError>>()?;
        let update = update::plan(self, value_fields, &touched, max_drops)?;
        if update.old_root != self.head.root.0 {
            return Err(StoreError::Damaged(
                "the tree does not have the root that it was left with",
            ));
        }
        Ok(update)
    }

    /// Where the tree will stand after `update`, which is that of the epoch from the request `first`.
    pub fn head_after(&self, update: &Update, first: u64) -> Result<Head, StoreError> {
        let Head { epoch, preloaded, unused, vacant_from, .. } = self.head;
        let filled = update.leaves.iter().filter(|change| change.old.is_none());
        // The lowest free indices are filled first, so none is left below the last that is filled.
        let (unused, vacant_from) = match filled.map(|change| change.index).max() {
            None => (unused, vacant_from),
            Some(last) if last < unused => (unused, last + 1),
            Some(last) => (last + 1, u64::MAX),
        };
        let vacated = update.leaves.iter().filter(|change| change.new.is_none());
        let oldest_blank = self.blank_leaves(1)?.pop();
        Ok(Head {
            epoch: epoch + 1,
            root: Element(update.new_root),
            preloaded,
            unused,
            vacant_from: vacated.map(|change| change.index).fold(vacant_from, u64::min),
            blank_from: oldest_blank.map_or(first, |placed| placed.leaf.time),
        })
    }

    /// Writes a leaf's change. It reads nothing, so to write it again does no harm.
    pub fn write_leaf(&self, edits: &mut Edits<'_>, change: &LeafChange) -> Result<(), StoreError> {
        let LeafChange { index, ref old, ref new, .. } = *change;
        match old {
            // No other change of the epoch writes the old leaf's key, because no key moves.
            Some(old) if new.as_ref().is_none_or(|new| new.key != old.key) => {
                edits.remove(leaf_key(old.key.0))?;
            }
            None if index < self.head.unused => edits.remove(vacant_key(index))?,
            _ => {}
        }
        if let Some(key) = old.as_ref().and_then(|old| listing(index, old)) {
            edits.remove(key)?;
        }
        let Some(new) = new else { return edits.put(vacant_key(index), &()) };
        if let Some(key) = listing(index, new) {
            edits.put(key, &new.key)?;
        }
        edits.put(leaf_key(new.key.0), &(index, new))
    }

    /// Writes a node's change, on the terms of [`Self::write_leaf`].
    pub fn write_node(&self, edits: &mut Edits<'_>, change: &NodeChange) -> Result<(), StoreError> {
        let key = node_key(change.level, change.index);
        let children = Children::pack(change.level, change.new);
        if children.are_empty() { edits.remove(key) } else { edits.put(key, &children) }
    }
}

impl TreeSource for StoredTree<'_> {
    type Error = StoreError;

    fn leaf(&self, key: F) -> Result<Option<Placed>, StoreError> {
        self.store.get(TABLE, &leaf_key(key))?.map(|bytes| placed(&bytes)).transpose()
    }

    /// This steps over the leaves that were dropped lately. The store compacts long runs of those away.
    fn predecessor(&self, key: F) -> Result<Placed, StoreError> {
        let start = leaf_key(key - F::from(1));
        let found = self.store.reading(None).scan(TABLE, LEAVES, &start, true).next();
        placed(&found.ok_or(MISSING)??.1)
    }

    fn children(&self, level: u8, index: u64) -> Result<[F; ARITY], StoreError> {
        let children: Children = self.store.load(TABLE, &node_key(level, index))?.ok_or(MISSING)?;
        Ok(children.unpack(level).map(|hash| hash.0))
    }

    fn free_indices(&self, count: usize) -> Result<Vec<u64>, StoreError> {
        let Head { vacant_from, unused, .. } = self.head;
        let vacant =
            self.store.range(TABLE, &vacant_key(vacant_from), &vacant_key(unused), count)?;
        let vacant = vacant.iter().map(|(key, _)| vacant_index(key));
        vacant.chain((unused..).map(Ok)).take(count).collect()
    }

    /// Returns the oldest, so that a blank leaf which nobody touches is soon dropped.
    fn blank_leaves(&self, count: usize) -> Result<Vec<Placed>, StoreError> {
        let [start, end] = [self.head.blank_from, u64::MAX].map(|time| blank_key(time, 0));
        let leaf = |(_, key): &(_, Vec<u8>)| self.leaf(decode::<Element>(key)?.0)?.ok_or(MISSING);
        self.store.range(TABLE, &start, &end, count)?.par_iter().map(leaf).collect()
    }

    fn damaged(what: &'static str) -> StoreError {
        StoreError::Damaged(what)
    }
}

fn placed(bytes: &[u8]) -> Result<Placed, StoreError> {
    decode(bytes).map(|(index, leaf)| Placed { index, leaf })
}
