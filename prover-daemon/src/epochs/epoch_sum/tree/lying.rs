//! For tests: the audit of a store that lies about the records which an epoch touched.

use std::collections::BTreeMap;

use sumac_circuits::memory::epoch_sum::{leaf::LeafChange, update::Update};
use sumac_protocol::memory::epoch_sum::tree::Leaf;
use sumac_storage::{Key, Record, StoreError};

use super::stored::StoredTree;
use crate::service::{lying::RecordFilter, stored};

/// Plans as [`StoredTree::plan`] does, on what `filter` shows of the `written` records. A key that it
/// shows twice gets a second leaf slot, so that it is the proofs which catch the lie, not the planner.
pub(super) fn plan(
    filter: &dyn RecordFilter,
    tree: &StoredTree<'_>,
    value_fields: usize,
    written: BTreeMap<Key, Record>,
    max_drops: usize,
) -> Result<Update, StoreError> {
    let (mut touched, mut doubles) = (Vec::new(), Vec::new());
    for (key, record) in written {
        let mut shown = filter.audit(&key, record).into_iter().map(|record| (key, record));
        touched.extend(shown.next());
        doubles.extend(shown);
    }
    let mut update = tree.plan(value_fields, touched, max_drops)?;
    for (key, record) in doubles {
        let (key, record) = (stored::field(key)?, stored::record(&record, value_fields)?);
        let double = update.leaves.iter().find_map(|change| {
            let next = change.new.as_ref().filter(|leaf| leaf.key == key)?.next;
            let leaf = Leaf { key, time: record.time, value: record.value.clone(), next };
            Some(LeafChange { index: change.index, old: None, new: Some(leaf), drop: false })
        });
        update.leaves.extend(double);
    }
    Ok(update)
}
