//! The tree that a service starts with, which is built from the leaves up in bounded memory.

use std::mem;

use rayon::prelude::*;
use sumac_protocol::{
    F,
    encoding::Element,
    memory::epoch_sum::tree::{ARITY, DEPTH, Leaf, empty_hash, node_hash},
};
use sumac_storage::{Key, Record, Store, StoreError};

use super::format::{Children, Edits, Head, leaf_key, node_key};
use crate::service::stored;

/// The leaves that are hashed at a time.
const STRIDE: usize = 1 << 14;

/// Writes the tree of `records`, which are in the order of their keys and are not blank, and returns
/// its root. The head is written last, so an attempt that was cut short can be repeated.
pub(crate) fn plant(
    store: &Store,
    value_fields: usize,
    records: impl Iterator<Item = Result<(Key, Record), StoreError>>,
) -> Result<F, StoreError> {
    let mut builder = Builder { edits: Edits::new(store), levels: Default::default() };
    // A leaf is complete once the next key is known.
    let (mut last, mut complete) = (Leaf::first(value_fields), Vec::new());
    let end = last.next;
    for entry in records {
        let (key, record) = entry?;
        let (key, value) = (stored::field(key)?, stored::record(&record, value_fields)?.value);
        if key.0 >= end.0 {
            return Err(StoreError::Damaged("a record's key is too wide for the tree"));
        }
        let before = mem::replace(&mut last, Leaf { key, time: record.time, value, next: end });
        complete.push(Leaf { next: key, ..before });
        if complete.len() == STRIDE {
            builder.add(&mem::take(&mut complete), false)?;
        }
    }
    complete.push(last);
    builder.add(&complete, true)?;

    let Builder { mut edits, levels } = builder;
    let (root, unused) = (Element(levels[0].waiting[0]), levels[DEPTH].written);
    let preloaded = unused - 1;
    let head = Head { epoch: 0, root, preloaded, unused, vacant_from: u64::MAX, blank_from: 0 };
    edits.put(Head::KEY.to_vec(), &head)?;
    edits.flush().map(|()| root.0)
}

struct Builder<'s> {
    edits: Edits<'s>,
    /// The root's level is the first, and the leaves' is the last.
    levels: [Level; DEPTH + 1],
}

#[derive(Default)]
struct Level {
    /// The number of its places that have been written.
    written: u64,
    /// The hashes of those whose parent has not been.
    waiting: Vec<F>,
}

impl Builder<'_> {
    /// Writes the next leaves, and each node that then has all its children. If they `are_last`, the
    /// children that are still missing are empty.
    fn add(&mut self, leaves: &[Leaf], are_last: bool) -> Result<(), StoreError> {
        let bottom = &mut self.levels[DEPTH];
        for leaf in leaves {
            self.edits.put(leaf_key(leaf.key.0), &(bottom.written, leaf))?;
            bottom.written += 1;
        }
        bottom.waiting.par_extend(leaves.par_iter().map(Leaf::hash));

        for level in (0..DEPTH).rev() {
            let mut below = mem::take(&mut self.levels[level + 1].waiting);
            if are_last {
                below.resize(below.len().next_multiple_of(ARITY), empty_hash(level + 1));
            }
            let (families, rest) = below.as_chunks::<ARITY>();
            self.levels[level + 1].waiting = rest.to_vec();
            let own = &mut self.levels[level];
            for family in families {
                let children = Children::pack(level as u8, family.map(Element));
                self.edits.put(node_key(level as u8, own.written), &children)?;
                own.written += 1;
            }
            own.waiting.par_extend(families.par_iter().map(node_hash));
        }
        Ok(())
    }
}
