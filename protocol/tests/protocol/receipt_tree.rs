//! The receipt tree, at capacities on both sides of each change of depth.

use ff::Field;
use sumac_protocol::{
    F,
    poseidon::{Domain, hash},
    receipt_tree::{ReceiptTree, root_from_path},
};

use crate::elements;

/// Capacities, with the depths of their trees.
fn capacities() -> impl Iterator<Item = (usize, u32)> {
    let shallow = (1..=17).map(|capacity| (capacity, if capacity <= 8 { 1 } else { 2 }));
    shallow.chain([(46, 2), (63, 2), (64, 2), (65, 3), (73, 3), (511, 3), (512, 3), (513, 4)])
}

/// The node over the slots from `start` on. It is 0 if the circuit has none of them.
fn naive_node(leaves: &[F], capacity: usize, start: usize, height: u32) -> F {
    if height == 0 || start >= capacity {
        return leaves.get(start).copied().unwrap_or(F::ZERO);
    }
    let child = |i| naive_node(leaves, capacity, start + i * 8usize.pow(height - 1), height - 1);
    hash(Domain::NODE, &(0..8).map(child).collect::<Vec<_>>())
}

#[test]
fn the_root_is_the_naive_one_however_full_the_batch() {
    for (capacity, depth) in capacities() {
        for count in [1, capacity.div_ceil(2), capacity] {
            let leaves: Vec<F> = elements(1).take(count).collect();
            let root = ReceiptTree::new(&leaves, capacity).root();
            assert_eq!(root, naive_node(&leaves, capacity, 0, depth), "{count} of {capacity}");
        }
    }
}

#[test]
fn each_path_has_seven_siblings_a_level_and_reaches_the_root() {
    for (capacity, depth) in capacities() {
        let leaves: Vec<F> = elements(2).take(capacity).collect();
        let tree = ReceiptTree::new(&leaves, capacity);
        let stride = if capacity < 100 { 1 } else { 37 };
        for index in (0..capacity).rev().step_by(stride) {
            let path = tree.path(index);
            assert_eq!(path.len(), 7 * depth as usize);
            assert_eq!(root_from_path(leaves[index], index, capacity, &path), Some(tree.root()));
        }
    }
}

#[test]
fn a_path_fails_from_another_slot_or_with_any_sibling_changed() {
    let leaves: Vec<F> = elements(3).take(20).collect();
    let tree = ReceiptTree::new(&leaves, 20);
    let holds = |index, path: &[F]| root_from_path(leaves[9], index, 20, path) == Some(tree.root());
    for index in 0..80 {
        assert_eq!(holds(index, &tree.path(9)), index == 9);
    }
    for sibling in 0..14 {
        let mut path = tree.path(9);
        path[sibling] += F::ONE;
        assert!(!holds(9, &path));
    }
}

#[test]
fn an_inner_node_does_not_pass_as_a_leaf() {
    let tree = ReceiptTree::new(&elements(4).take(20).collect::<Vec<_>>(), 20);
    assert_eq!(root_from_path(tree.levels[1][0], 0, 20, &tree.path(0)[7..]), None);
    assert_eq!(root_from_path(tree.root(), 0, 1, &[]), None);
}
