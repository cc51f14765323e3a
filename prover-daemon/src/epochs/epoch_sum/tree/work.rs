//! An epoch's changes to the tree, which are kept until the epoch is closed.
//!
//! # Why a crash is safe
//!
//! An epoch makes four writes, in this order: the pages of its changes, its [`Plan`], the changes to
//! the tree itself, and the tree's [`Head`]. A short epoch has them all in one frame, and a long one in
//! many. The disk always holds a prefix of the frames, so a restart finds one of three cases.
//!
//! - There is no plan. The tree is untouched, and the epoch is planned again, with the same result.
//! - There is a plan, and the head is still the last epoch's. The tree may be half written, and is not
//!   read: the changes are written again from their pages.
//! - The head has reached the epoch, and nothing is left to do.

use std::ops::Range;

use serde::de::DeserializeOwned;
use sumac_circuits::memory::epoch_sum::{leaf::LeafChange, node::NodeChange, update::Update};
use sumac_protocol::encoding::Element;
use sumac_storage::{Seal, Store, StoreError};

use super::{
    format::{Edits, Head, List, MISSING, PAGE, PackedNode, Plan, TABLE, page_key},
    stored::StoredTree,
};
use crate::service::stored::Tables;

/// Brings the tree to the end of the epoch from the request `first` to `seal`. It calls `update` for
/// the epoch's changes, unless it has them already.
pub(super) fn advance(
    store: &Store,
    first: u64,
    seal: &Seal,
    update: impl FnOnce(&StoredTree<'_>) -> Result<Update, StoreError>,
) -> Result<Plan, StoreError> {
    let tree = StoredTree { store, head: Head::load(store)?.ok_or(MISSING)? };
    let stored = Plan::load(store, seal.epoch)?;
    if tree.head.epoch >= seal.epoch {
        return stored.ok_or(MISSING);
    }
    if tree.head.epoch + 1 < seal.epoch {
        return Err(StoreError::Damaged("the tree is older than the epochs that have changed it"));
    }
    let mut edits = Edits::new(store);
    let plan = if let Some(plan) = stored {
        for page in pages(plan.leaves) {
            write(&tree, &mut edits, &[], &leaves(store, seal.epoch, page)?)?;
        }
        for page in pages(plan.nodes) {
            write(&tree, &mut edits, &nodes(store, seal.epoch, page)?, &[])?;
        }
        plan
    } else {
        let update = update(&tree)?;
        let plan = keep(&tree, &mut edits, &update, (first, seal.last))?;
        write(&tree, &mut edits, &update.nodes, &update.leaves)?;
        plan
    };
    edits.put(Head::KEY.to_vec(), &plan.head)?;
    edits.flush().map(|()| plan)
}

/// Writes the pages of `update`, and then its plan. The epoch has the requests `first` to `last`.
pub(super) fn keep(
    tree: &StoredTree<'_>,
    edits: &mut Edits<'_>,
    update: &Update,
    (first, last): (u64, u64),
) -> Result<Plan, StoreError> {
    let head = tree.head_after(update, first)?;
    for (page, nodes) in update.nodes.chunks(PAGE).enumerate() {
        let packed: Vec<_> = nodes.iter().map(PackedNode::from).collect();
        edits.put(page_key(head.epoch, List::Nodes, page), &packed)?;
    }
    for (page, leaves) in update.leaves.chunks(PAGE).enumerate() {
        edits.put(page_key(head.epoch, List::Leaves, page), &leaves)?;
    }
    let (nodes, leaves) = (update.nodes.len(), update.leaves.len());
    let plan = Plan { first, last, nodes, leaves, old_root: Element(update.old_root), head };
    edits.put(Plan::key(head.epoch), &plan).map(|()| plan)
}

fn write(
    tree: &StoredTree<'_>,
    edits: &mut Edits<'_>,
    nodes: &[NodeChange],
    leaves: &[LeafChange],
) -> Result<(), StoreError> {
    leaves.iter().try_for_each(|change| tree.write_leaf(edits, change))?;
    nodes.iter().try_for_each(|change| tree.write_node(edits, change))
}

/// The changes at these positions among those that `epoch` makes to nodes.
pub(super) fn nodes(
    store: &Store,
    epoch: u64,
    slots: Range<usize>,
) -> Result<Vec<NodeChange>, StoreError> {
    let packed: Vec<PackedNode> = read(store, epoch, List::Nodes, slots)?;
    Ok(packed.into_iter().map(NodeChange::from).collect())
}

/// The changes at these positions among those that `epoch` makes to leaves.
pub(super) fn leaves(
    store: &Store,
    epoch: u64,
    slots: Range<usize>,
) -> Result<Vec<LeafChange>, StoreError> {
    read(store, epoch, List::Leaves, slots)
}

fn read<T: DeserializeOwned>(
    store: &Store,
    epoch: u64,
    list: List,
    slots: Range<usize>,
) -> Result<Vec<T>, StoreError> {
    let mut changes = Vec::new();
    for page in slots.start / PAGE..slots.end.div_ceil(PAGE) {
        let found: Vec<T> = store.load(TABLE, &page_key(epoch, list, page))?.ok_or(MISSING)?;
        let numbered = (page * PAGE..).zip(found);
        changes.extend(numbered.filter(|(slot, _)| slots.contains(slot)).map(|(_, change)| change));
    }
    if changes.len() == slots.len() { Ok(changes) } else { Err(MISSING) }
}

/// The positions in each page of a list of `count` changes.
fn pages(count: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(PAGE).map(move |start| start..count.min(start + PAGE))
}

/// Removes the records that the epoch of `seal` deleted, and then its pages and its plan.
pub(super) fn release(store: &Store, seal: &Seal) -> Result<(), StoreError> {
    // A release that failed may still be queued, and would take the pages away while they are read.
    if Plan::load(store, seal.epoch)?.is_some() {
        store.sync_if_failing()?;
    }
    let Some(plan) = Plan::load(store, seal.epoch)? else { return Ok(()) };
    let mut deleted = Vec::new();
    for page in pages(plan.leaves) {
        let new = leaves(store, seal.epoch, page)?.into_iter().filter_map(|change| change.new);
        let blank = new.filter(|leaf| leaf.time >= plan.first && leaf.is_blank());
        deleted.extend(blank.map(|leaf| leaf.key.0.to_bytes_be()));
    }
    store.forget(seal, &deleted)?;

    // The plan goes first, so that it never outlasts a page.
    let mut edits = Edits::new(store);
    edits.remove(Plan::key(seal.epoch))?;
    for (list, count) in [(List::Nodes, plan.nodes), (List::Leaves, plan.leaves)] {
        for page in 0..count.div_ceil(PAGE) {
            edits.remove(page_key(seal.epoch, list, page))?;
        }
    }
    edits.flush()
}
