//! The stored tree, on a real store, beside the tree in memory.

use std::{iter, path::Path};

use sumac_circuits::{
    memory::epoch_sum::{
        layout::{Counts, Room, Slots},
        update::{self, MemoryTree, TreeSource, Update},
    },
    sizes::accesses,
};
use sumac_protocol::{
    F,
    encoding::{Element, Transcript},
    keys::Role,
    memory::epoch_sum::tree::first_root,
};
use sumac_storage::{Archive, Commit, Edit, Entry, Record, Seal, Store, StoreError, StoreKey};

use super::{
    format::{Edits, Head, List, PAGE, Plan, TABLE, leaf_key, node_key, page_key},
    parts, plant,
    stored::StoredTree,
    work,
};
use crate::service::stored::{self, value_bytes};

const FIELDS: usize = 2;

fn secret() -> StoreKey {
    StoreKey::new(&[7; 32])
}

fn planted(folder: &Path) -> Store {
    let store = Store::create(folder, &secret()).unwrap();
    assert_eq!(plant(&store, FIELDS, iter::empty()).unwrap(), first_root(FIELDS));
    store
}

fn value(number: u64) -> Vec<u8> {
    value_bytes(&[Element(F::from(number)); FIELDS])
}

/// Runs a request for each write of a value under a key, and seals. Returns the first one's number too.
fn epoch(store: &Store, writes: impl IntoIterator<Item = (u64, u64)>) -> (u64, Seal) {
    let commit = |(key, number)| Commit {
        records: vec![(F::from(key).to_bytes_be(), value(number))],
        ..Commit::default()
    };
    let commits: Vec<Commit> = writes.into_iter().map(commit).collect();
    let first = store.append(store.lock([]), |_| Ok::<_, ()>(commits)).unwrap();
    (first, store.seal_without_snapshot(0).unwrap().unwrap())
}

fn planned(tree: &StoredTree<'_>, (first, seal): (u64, Seal)) -> Result<Update, StoreError> {
    let written = tree.store.written(first..=seal.last)?;
    let max_drops = written.len();
    tree.plan(FIELDS, written, max_drops)
}

fn advance(store: &Store, epoch: (u64, Seal)) -> Result<Plan, StoreError> {
    work::advance(store, epoch.0, &epoch.1, |tree| planned(tree, epoch))
}

fn tree(store: &Store) -> StoredTree<'_> {
    StoredTree { store, head: Head::load(store).unwrap().unwrap() }
}

/// The changes of an epoch, as its proofs would read them.
fn kept(store: &Store, plan: Plan) -> Update {
    Update {
        leaves: work::leaves(store, plan.head.epoch, 0..plan.leaves).unwrap(),
        nodes: work::nodes(store, plan.head.epoch, 0..plan.nodes).unwrap(),
        old_root: plan.old_root.0,
        new_root: plan.head.root.0,
    }
}

fn entries(store: &Store, prefix: &[u8]) -> Vec<Entry> {
    store.reading(None).scan(TABLE, prefix, prefix, false).map(Result::unwrap).collect()
}

/// Up to 24 seeded writes among 60 keys. Half of them delete a record, or read an absent one.
fn writes(epoch: u64) -> Vec<(u64, u64)> {
    let dice = |index| Transcript::new("writes").number(epoch).number(index).finish().0;
    let write = |index| dice(index).map(u64::from);
    let write = |index| (write(index)[0] % 60, write(index)[1].saturating_sub(128));
    (0..=u64::from(dice(99)[0] % 24)).map(write).collect()
}

#[test]
fn many_epochs_leave_the_tree_that_memory_has_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let (store, mut memory) = (planted(folder.path()), MemoryTree::new(FIELDS));
    for number in 1..=60 {
        let (first, seal) = epoch(&store, writes(number));
        let update = kept(&store, advance(&store, (first, seal)).unwrap());
        assert!(Update::of_leaves(&memory, update.leaves.clone()).unwrap() == update, "{number}");
        memory.apply(&update);
        work::release(&store, &seal).unwrap();

        let tree = tree(&store);
        assert_eq!(tree.free_indices(70).unwrap(), memory.free_indices(70).unwrap());
        let mut blank = tree.blank_leaves(70).unwrap();
        blank.sort_by_key(|placed| placed.leaf.key.0);
        assert_eq!(blank, memory.blank_leaves(70).unwrap());
        assert_eq!(entries(&store, b"tl").len(), memory.leaves().count());
        assert_eq!(entries(&store, b"tw"), []);

        // The records are the leaves that are not blank.
        let live = memory.leaves().map(|placed| &placed.leaf).filter(|leaf| !leaf.is_blank());
        let live = live.map(|leaf| {
            (leaf.key.0.to_bytes_be(), Record { time: leaf.time, value: value_bytes(&leaf.value) })
        });
        assert!(store.records(&[0; 32]).map(Result::unwrap).eq(live), "{number}");
    }
}

#[test]
fn keys_that_are_only_read_do_not_make_the_tree_grow() {
    let folder = tempfile::tempdir().unwrap();
    let store = planted(folder.path());
    for number in 0..20 {
        advance(&store, epoch(&store, (0..10).map(|key| (10 * number + key, 0)))).unwrap();
    }
    assert_eq!((entries(&store, b"tl").len(), tree(&store).head.unused), (11, 11));
}

#[test]
fn the_exchanges_audit_is_the_worst_case_whatever_keys_its_requests_touch() {
    const REQUESTS: u64 = 100;
    let plans = [1, REQUESTS].map(|keys| {
        let folder = tempfile::tempdir().unwrap();
        let store = planted(folder.path());
        advance(&store, epoch(&store, (0..REQUESTS).map(|request| (request % keys, 1)))).unwrap()
    });
    let [exchange, ledger] =
        ["exchange", "ledger"].map(|name| sumac_apps::built_in().find(name).unwrap());
    // With one slot in each proof, the proofs count the slots.
    let rooms = [Role::Node, Role::Leaf].map(|role| Room { role, size: 14, capacity: 1 });
    let shape = |app, plan| {
        let parts = parts(app, &rooms, plan);
        let count = |role| parts.iter().filter(|part| part.role == role).count();
        Slots { nodes: count(Role::Node), leaves: count(Role::Leaf) }
    };
    let counts = Counts {
        accesses: accesses(exchange),
        requests: REQUESTS,
        requests_so_far: REQUESTS,
        preloaded: 0,
        is_confidential: true,
    };
    assert_eq!(plans.each_ref().map(|plan| shape(exchange, plan)), [counts.worst_case(); 2]);
    assert_ne!(shape(ledger, &plans[0]), shape(ledger, &plans[1]));
}

#[test]
fn an_epoch_that_is_cut_short_at_any_write_ends_in_the_same_tree() {
    let before_the_cut = |folder: &Path| {
        let store = planted(folder);
        advance(&store, epoch(&store, (0..12).map(|key| (key, key % 2)))).unwrap();
        let second = epoch(&store, [(1, 0), (2, 7), (20, 1), (21, 0)]);
        (store, second)
    };
    let folder = tempfile::tempdir().unwrap();
    let (whole, second) = before_the_cut(folder.path());
    let plan = advance(&whole, second).unwrap();

    for written in iter::once(None).chain((0..=plan.leaves + plan.nodes).step_by(3).map(Some)) {
        let folder = tempfile::tempdir().unwrap();
        let (store, second) = before_the_cut(folder.path());
        let (tree, mut edits) = (tree(&store), Edits::new(&store));
        let update = planned(&tree, second).unwrap();
        work::keep(&tree, &mut edits, &update, (second.0, second.1.last)).unwrap();
        if let Some(written) = written {
            for change in update.leaves.iter().take(written) {
                tree.write_leaf(&mut edits, change).unwrap();
            }
            for change in update.nodes.iter().take(written.saturating_sub(plan.leaves)) {
                tree.write_node(&mut edits, change).unwrap();
            }
        } else {
            // Only the pages have reached the disk.
            edits.remove(Plan::key(2)).unwrap();
        }
        edits.flush().unwrap();
        assert_eq!(advance(&store, second).unwrap(), plan, "{written:?}");
        assert!(entries(&store, b"t") == entries(&whole, b"t"), "{written:?}");
    }
}

#[test]
fn an_epochs_changes_stay_readable_in_any_slice_until_it_is_released() {
    let folder = tempfile::tempdir().unwrap();
    let store = planted(folder.path());
    let long = epoch(&store, (0..2 * PAGE as u64).map(|key| (key, 1)));
    let update = planned(&tree(&store), long).unwrap();
    let plan = advance(&store, long).unwrap();
    advance(&store, epoch(&store, [(3, 0)])).unwrap();

    let end = store.end();
    assert_eq!((advance(&store, long).unwrap(), store.end()), (plan, end));
    assert!(kept(&store, plan) == update);
    for slots in [0..0, PAGE - 1..PAGE + 1, 7..plan.leaves, plan.leaves..plan.leaves] {
        assert!(work::leaves(&store, 1, slots.clone()).unwrap() == update.leaves[slots]);
    }
    for _ in 0..2 {
        work::release(&store, &long.1).unwrap();
        assert!(entries(&store, &Plan::key(1)).is_empty() && work::nodes(&store, 1, 0..1).is_err());
    }
    assert!(Plan::load(&store, 2).unwrap().is_some());
}

#[test]
fn a_store_that_is_rebuilt_from_its_archive_has_the_same_tree() {
    let scratch = tempfile::tempdir().unwrap();
    let [own, copy, rebuilt] = ["own", "copy", "rebuilt"].map(|name| scratch.path().join(name));
    let mut store = planted(&own);
    store.attach(Archive::open(&copy, &secret()).unwrap()).unwrap();
    for number in 1..=5 {
        advance(&store, epoch(&store, writes(number))).unwrap();
    }
    let expected = entries(&store, b"t");
    drop(store);

    let archive = Archive::open(&copy, &secret()).unwrap();
    sumac_storage::rebuild(&rebuilt, &secret(), Some(&archive)).unwrap();
    let stores = [own, rebuilt].map(|folder| Store::open(&folder, &secret()).unwrap());
    assert!(entries(&stores[1], b"t") == expected);
    let [own, rebuilt] = stores.map(|store| {
        store.scrub(|| true).unwrap();
        advance(&store, epoch(&store, writes(6))).unwrap()
    });
    assert_eq!(own, rebuilt);
}

#[test]
fn an_entry_that_is_missing_or_out_of_date_is_damage_and_nothing_is_written() {
    let keys = [leaf_key(F::from(5)), node_key(11, 0), node_key(0, 0), Head::KEY.to_vec()];
    for (key, is_removed) in keys.iter().flat_map(|key| [(key, false), (key, true)]) {
        let folder = tempfile::tempdir().unwrap();
        let store = planted(folder.path());
        advance(&store, epoch(&store, [(4, 1), (5, 1)])).unwrap();
        let old = store.get(TABLE, key).unwrap().filter(|_| !is_removed);
        advance(&store, epoch(&store, [(5, 2)])).unwrap();
        store.edit(vec![Edit { table: TABLE, key: key.clone(), value: old }]).unwrap();

        let (third, end) = (epoch(&store, [(5, 3)]), store.end());
        let error = advance(&store, third).unwrap_err().to_string();
        assert!(error.contains("the store is damaged: ") && error.contains("tree"), "{error}");
        assert_eq!(store.end(), end);
    }
}

#[test]
fn a_planted_tree_is_the_one_that_inserting_its_records_makes() {
    // The largest is more than one stride.
    for count in [1, 7, 8, 64, 16_400] {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::create(folder.path(), &secret()).unwrap();
        let records = (0..count).map(|key| (F::from(3 * key), Record { time: 0, value: value(1) }));
        let bytes = records.clone().map(|(key, record)| Ok((key.to_bytes_be(), record)));
        let root = plant(&store, FIELDS, bytes).unwrap();

        let touched: Vec<_> =
            records.map(|(key, record)| (key, stored::record(&record, FIELDS).unwrap())).collect();
        let inserted = update::plan(&MemoryTree::new(FIELDS), FIELDS, &touched, 0).unwrap();
        assert_eq!((root, tree(&store).head.preloaded), (inserted.new_root, count));
        let plan = advance(&store, epoch(&store, [(1, 1), (3 * (count - 1), 2)])).unwrap();
        assert_eq!((plan.old_root.0, plan.head.unused), (root, count + 2));
    }
}

#[test]
fn a_key_that_is_too_wide_is_not_planted() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::create(folder.path(), &secret()).unwrap();
    let record = ((-F::from(2)).to_bytes_be(), Record { time: 0, value: value(1) });
    let error = plant(&store, FIELDS, iter::once(Ok(record))).unwrap_err();
    assert!(error.to_string().contains("too wide") && Head::load(&store).unwrap().is_none());
}

/// The hash covers every kind of entry. If it changes, older stores can no longer be read.
#[test]
fn the_format_of_the_entries_is_pinned() {
    let folder = tempfile::tempdir().unwrap();
    let store = planted(folder.path());
    advance(&store, epoch(&store, [(1, 1), (2, 0), (3, 0)])).unwrap();
    advance(&store, epoch(&store, [(1, 2), (4, 0)])).unwrap();
    for prefix in [&b"th"[..], b"tl", b"tn", b"tb", b"tf", &page_key(2, List::Nodes, 0)] {
        assert!(!entries(&store, prefix).is_empty());
    }
    let add = |hash: Transcript, (key, value): &Entry| hash.bytes(key).bytes(value);
    let hash = Transcript::new("entries").list(&entries(&store, b"t"), add).finish();
    assert_eq!(
        hash.to_string(),
        "299826370bd94d09a2d60db446e3adbb351af5ab4be63952fe52e12ac5521af7"
    );
}
