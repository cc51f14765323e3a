//! The planner, on trees that are too large for circuits here, and on damaged ones.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use ff::Field;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use sumac_circuits::{
    memory::epoch_sum::{
        layout::Counts,
        update::{MemoryTree, Placed, TreeSource, Update, plan},
    },
    slot::Record,
};
use sumac_protocol::{
    F,
    field::power_of_two,
    memory::epoch_sum::tree::{ARITY, DEPTH, KEY_BITS, empty_hash, first_root, node_hash},
};

use super::cells::record;

/// Asserts that the leaves form one chain, and that hashing all of them afresh gives the root.
#[track_caller]
pub fn assert_is_whole(tree: &MemoryTree) {
    let end = tree.leaves().fold(-F::ONE, |key, Placed { leaf, .. }| {
        assert_eq!(leaf.key.0, key);
        leaf.next.0
    });
    assert_eq!(end, power_of_two(KEY_BITS));

    let mut hashes: BTreeMap<_, _> =
        tree.leaves().map(|placed| (placed.index, placed.leaf.hash())).collect();
    for level in (1..=DEPTH).rev() {
        let mut parents = BTreeMap::new();
        for (index, hash) in hashes {
            parents.entry(index / 8).or_insert([empty_hash(level); ARITY])[index as usize % 8] =
                hash;
        }
        hashes = parents.iter().map(|(&index, children)| (index, node_hash(children))).collect();
    }
    assert_eq!(hashes, [(0, tree.root())].into());
}

fn records(keys: impl IntoIterator<Item = u64>, value: u64) -> Vec<(F, Record)> {
    keys.into_iter().map(|key| (F::from(key), record(1, [value, 0]))).collect()
}

fn store(tree: &mut MemoryTree, touched: &[(F, Record)], max_drops: usize) -> Update {
    let update = plan(tree, 2, touched, max_drops).unwrap();
    assert_eq!(update.old_root, tree.root());
    tree.apply(&update);
    update
}

#[derive(Clone, Copy, PartialEq)]
enum Damage {
    ChangedLeaf,
    LostLeaf,
    ChangedNode,
    TakenIndex,
    NoFreeIndex,
    IndexOutside,
    LiveLeafAsBlank,
    FirstLeafAsBlank,
    WrongPredecessor,
}

/// A tree that counts its reads of leaves and nodes, and may give wrong answers.
struct Watched<'t> {
    tree: &'t MemoryTree,
    damage: Option<Damage>,
    reads: AtomicUsize,
}

impl<'t> Watched<'t> {
    fn new(tree: &'t MemoryTree, damage: Option<Damage>) -> Self {
        Self { tree, damage, reads: AtomicUsize::new(0) }
    }
}

impl TreeSource for Watched<'_> {
    type Error = &'static str;

    fn leaf(&self, key: F) -> Result<Option<Placed>, Self::Error> {
        self.reads.fetch_add(1, Relaxed);
        let mut found = self.tree.leaf(key)?;
        match (self.damage, &mut found) {
            (Some(Damage::ChangedLeaf), Some(placed)) => placed.leaf.time += 1,
            (Some(Damage::LostLeaf), _) => found = None,
            _ => {}
        }
        Ok(found)
    }

    fn predecessor(&self, key: F) -> Result<Placed, Self::Error> {
        self.reads.fetch_add(1, Relaxed);
        self.tree.predecessor(if self.damage == Some(Damage::WrongPredecessor) {
            F::ZERO
        } else {
            key
        })
    }

    fn children(&self, level: u8, index: u64) -> Result<[F; ARITY], Self::Error> {
        self.reads.fetch_add(1, Relaxed);
        let mut children = self.tree.children(level, index)?;
        if self.damage == Some(Damage::ChangedNode) && level == 7 {
            children[5] += F::ONE;
        }
        Ok(children)
    }

    fn free_indices(&self, count: usize) -> Result<Vec<u64>, Self::Error> {
        match self.damage {
            Some(Damage::TakenIndex) => Ok(vec![1; count]),
            Some(Damage::NoFreeIndex) => Ok(Vec::new()),
            Some(Damage::IndexOutside) => Ok(vec![1 << 36; count]),
            _ => self.tree.free_indices(count),
        }
    }

    fn blank_leaves(&self, count: usize) -> Result<Vec<Placed>, Self::Error> {
        match self.damage {
            Some(Damage::LiveLeafAsBlank) => Ok(self.tree.leaves().skip(1).cloned().collect()),
            Some(Damage::FirstLeafAsBlank) => Ok(self.tree.leaves().take(1).cloned().collect()),
            _ => self.tree.blank_leaves(count),
        }
    }

    fn damaged(what: &'static str) -> Self::Error {
        what
    }
}

#[test]
fn the_first_tree_has_the_first_root_and_an_empty_update_keeps_it() {
    let mut tree = MemoryTree::new(2);
    assert_eq!((tree.root(), Update::first(2).old_root), (first_root(2), empty_hash(0)));
    let update = store(&mut tree, &[], 5);
    assert_eq!((update.leaves.len(), update.nodes.len(), tree.root()), (0, 1, first_root(2)));
}

#[test]
fn the_least_and_the_greatest_key_have_their_places() {
    let (mut tree, greatest) = (MemoryTree::new(2), power_of_two(KEY_BITS) - F::ONE);
    store(&mut tree, &[(F::ZERO, record(1, [0, 0])), (greatest, record(1, [0, 0]))], 0);
    assert_is_whole(&tree);
    store(&mut tree, &[], 2);
    assert_eq!(tree.root(), first_root(2));
}

#[test]
fn large_random_updates_keep_the_tree_whole_and_stay_within_the_public_worst_case() {
    let (mut rng, mut tree) = (SmallRng::seed_from_u64(2), MemoryTree::new(2));
    let (mut map, mut requests_so_far) = (BTreeMap::new(), 0);
    for epoch in 1..=24 {
        let requests: u64 = [900, 3, 40, 1][epoch as usize % 4];
        let keys: BTreeSet<u64> = (0..requests).map(|_| rng.random_range(0..1500)).collect();
        let write = |key| (F::from(key), record(epoch, [rng.random_range(0..2), 0]));
        let touched: Vec<_> = keys.into_iter().map(write).collect();
        requests_so_far += requests;
        let counts =
            Counts { accesses: 1, requests, requests_so_far, preloaded: 0, is_confidential: true };
        let update = store(&mut tree, &touched, counts.max_drops(touched.len()));
        let worst = counts.worst_case();
        assert!(update.leaves.len() <= worst.leaves && update.nodes.len() <= worst.nodes);

        map.extend(touched);
        map.retain(|_, record| record.value[0].0 != F::ZERO);
        let live = tree.leaves().map(|placed| &placed.leaf).filter(|leaf| !leaf.is_blank());
        let live =
            live.map(|leaf| (leaf.key.0, Record { time: leaf.time, value: leaf.value.clone() }));
        assert!(live.eq(map.clone()), "epoch {epoch}");
        assert_is_whole(&tree);
    }
}

#[test]
fn an_epoch_can_reach_the_worst_case_of_three_leaves_for_each_key() {
    let mut tree = MemoryTree::new(2);
    store(&mut tree, &records((1..=12).map(|i| 10 * i), 1), 0);
    store(&mut tree, &records([11, 21, 31, 41], 0), 0);
    let counts = Counts {
        accesses: 2,
        requests: 2,
        requests_so_far: 10,
        preloaded: 0,
        is_confidential: true,
    };
    for touched in [[51, 61, 71, 81], [90, 100, 110, 120]] {
        let update = plan(&tree, 2, &records(touched, 1), counts.max_drops(4)).unwrap();
        assert_eq!(update.leaves.len(), counts.worst_case().leaves);
    }
}

#[test]
fn blank_leaves_that_are_touched_again_do_not_keep_others_in_the_tree() {
    let mut tree = MemoryTree::new(2);
    store(&mut tree, &records(1..=6, 0), 0);
    for left in [4, 2, 2] {
        store(&mut tree, &records([1, 2], 0), 2);
        assert_eq!(tree.leaves().count(), 1 + left);
        assert_is_whole(&tree);
    }
}

#[test]
fn a_run_of_new_keys_takes_the_lowest_indices_in_order_and_few_reads() {
    let mut tree = MemoryTree::new(2);
    for run in [1..=1500, 1501..=3000] {
        let watched = Watched::new(&tree, None);
        let update = plan(&watched, 2, &records(run, 1), 0).unwrap();
        assert!(watched.reads.into_inner() < 30);
        tree.apply(&update);
    }
    assert!(tree.leaves().map(|placed| placed.index).eq(0..=3000));
    assert_is_whole(&tree);

    let watched = Watched::new(&tree, None);
    plan(&watched, 2, &records([777], 2), 1).unwrap();
    assert_eq!(watched.reads.into_inner(), 1 + DEPTH);
}

#[test]
fn a_damaged_tree_is_an_error() {
    let mut tree = MemoryTree::new(2);
    store(&mut tree, &records([10, 20, 30], 1), 0);
    for (damage, complaint) in [
        (Damage::ChangedLeaf, "does not match"),
        (Damage::LostLeaf, "chain"),
        (Damage::ChangedNode, "does not match"),
        (Damage::TakenIndex, "does not match"),
        (Damage::NoFreeIndex, "no free index"),
        (Damage::IndexOutside, "outside"),
        (Damage::LiveLeafAsBlank, "cannot be dropped"),
        (Damage::FirstLeafAsBlank, "cannot be dropped"),
        (Damage::WrongPredecessor, "chain"),
    ] {
        let planned = plan(&Watched::new(&tree, Some(damage)), 2, &records([20, 35], 2), 2);
        let error = planned.err().unwrap_or("no error");
        assert!(error.contains(complaint), "{error}, and not: {complaint}");
    }
}

#[test]
fn records_that_cannot_be_in_a_tree_are_an_error() {
    let wide = |key| vec![(key, record(1, [1, 0]))];
    for (touched, fields, complaint) in [
        (records([2, 1], 1), 2, "ascending"),
        (records([1, 1], 1), 2, "ascending"),
        (wide(power_of_two(KEY_BITS)), 2, "too wide"),
        (wide(-F::ONE), 2, "too wide"),
        (records([1], 1), 3, "number of fields"),
    ] {
        let error = plan(&MemoryTree::new(fields), fields, &touched, 0).unwrap_err();
        assert!(error.contains(complaint), "{error}");
    }
}
