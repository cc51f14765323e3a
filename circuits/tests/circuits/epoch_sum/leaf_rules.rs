//! For each rule of Ψ_leaf, an epoch that would verify without it.

use ff::{Field, PrimeField};
use sumac_circuits::memory::epoch_sum::{leaf::LeafChange, update::Update};
use sumac_protocol::{
    F,
    encoding::Element,
    field::power_of_two,
    memory::epoch_sum::tree::{Leaf, StateOpening},
};

use super::{
    attack::{Attack, Case, LEAVES, MATRICES, Proof, cover, overwrite, reversed},
    cells::{World, change, leaf, record},
};

const ACTIVE: &str = "a leaf slot is active or not";
const HAD: &str = "a slot had a leaf or not";
const HAS: &str = "a slot has a leaf or not";
const DROP: &str = "a leaf is dropped or not";

const CASES: [Case; 11] = [
    ("only an active slot had a leaf", a_record_from_nowhere),
    ("only an active slot has a leaf", a_write_that_never_reaches_the_tree),
    ("only a leaf that was there is dropped", a_drop_of_nothing_that_cancels_a_write),
    ("only a blank leaf is dropped", || a_false_absence([200, 0])),
    ("only a blank leaf is dropped", || a_false_absence([0, 200])),
    ("a leaf's key is below the next", a_second_leaf_that_points_to_itself),
    ("a leaf's key is in range", a_second_leaf_in_a_cycle_round_the_field),
    (HAS, a_leaf_that_is_hidden_as_two_halves),
    (HAD, a_leaf_that_comes_back_from_two_halves),
    (DROP, a_drop_that_swallows_a_write),
    (ACTIVE, two_stray_slots_that_cancel),
];

#[test]
fn each_rule_alone_stops_an_attack() {
    for (rule, attack) in CASES {
        attack().fails_by(&[rule], &[]);
    }
}

#[test]
fn every_rule_has_an_attack() {
    cover(&MATRICES[2], &CASES, &[]);
}

/// A slot outside the tree drops a leaf that it never had. Its record then has the weight −1, and
/// cancels a request's write.
fn a_drop_of_nothing_that_cancels_a_write() -> Attack {
    let mut world = World::new();
    world.get(25);
    world.hide(25);
    let mut update = world.plan();
    update.leaves.push(LeafChange { drop: true, ..change(7, Some(leaf(25, 4, 0, 25)), None) });
    let attack = Attack::new(&world, &update).lie(Proof::Leaf(0), ACTIVE, 1, F::ZERO);
    attack.lie(Proof::Leaf(0), HAD, 1, F::ZERO)
}

/// A request reads 999 under a key that was never written. A slot outside the tree vouches for it.
fn a_record_from_nowhere() -> Attack {
    let mut world = World::new();
    world.forge(50, 1, 999);
    assert_eq!(world.get(50), F::from(999));
    let mut update = world.plan();
    update.leaves.push(change(7, Some(leaf(50, 1, 999, 50)), None));
    Attack::new(&world, &update).lie(Proof::Leaf(0), ACTIVE, update.leaves.len() - 1, F::ZERO)
}

fn a_write_that_never_reaches_the_tree() -> Attack {
    let mut world = World::new();
    world.put(25, 7);
    let mut leaves = world.plan().leaves;
    let inserted = leaves.pop().unwrap();
    let mut update = Update::of_leaves(&world.sealer.tree, leaves).unwrap();
    update.leaves.push(inserted);
    Attack::new(&world, &update).lie(Proof::Leaf(0), ACTIVE, update.leaves.len() - 1, F::ZERO)
}

/// A request is told that a record is absent, and the audit drops that record.
fn a_false_absence(value: [u64; 2]) -> Attack {
    let mut world = World::new();
    world.plant(20, record(2, value));
    world.hide(20);
    assert_eq!(world.get(20), F::ZERO);
    let mut update = world.plan();
    update.leaves[1].drop = true;
    Attack::new(&world, &update)
}

/// A service whose open epoch wrote 7 under the key 20 as if that key were absent. The audit has yet
/// to account for that write, at the time 4.
pub fn with_a_second_record() -> World {
    let mut world = World::new();
    world.hide(20);
    assert_eq!(world.put(20, 7), F::ZERO);
    world.hide(20);
    world
}

fn a_second_leaf_that_points_to_itself() -> Attack {
    let world = with_a_second_record();
    Attack::new(&world, &world.plan_with([change(5, None, Some(leaf(20, 4, 7, 20)))]))
}

/// Four leaves, each at most `2^253` below the next, lead from the key 20 back to it. Three of their
/// keys are too wide, so the attack needs an app that lets a request write such keys.
fn a_second_leaf_in_a_cycle_round_the_field() -> Attack {
    let mut world = with_a_second_record();
    let keys = [0, 1, 2, 3].map(|steps| F::from(20) + F::from(steps) * power_of_two(253));
    for &key in &keys[1..] {
        world.run([key, F::from(7), F::ONE, F::ZERO]);
        world.hide(key);
    }
    let link = |i: usize| leaf(keys[i], 4 + i as u64, 7, keys[(i + 1) % 4]);
    let cycle = (0..4).map(|i| change(5 + i as u64, None, Some(link(i))));
    Attack::new(&world, &world.plan_with(cycle))
}

/// An update that leaves half the hash of the key 20's leaf at the indices 3 and 5.
fn halved(world: &World) -> Update {
    let whole: Leaf = leaf(20, 2, 200, 30);
    let (half, whole) = (whole.hash() * F::TWO_INV, Some(whole));
    let mut update =
        world.plan_with([change(3, whole.clone(), whole.clone()), change(5, None, whole)]);
    overwrite(&mut update, LEAVES, 3, half);
    overwrite(&mut update, LEAVES, 5, half);
    update
}

fn a_leaf_that_is_hidden_as_two_halves() -> Attack {
    let world = World::new();
    let attack = Attack::new(&world, &halved(&world));
    attack.lie(Proof::Leaf(0), HAS, 0, F::TWO_INV).lie(Proof::Leaf(0), HAS, 1, F::TWO_INV)
}

fn a_leaf_that_comes_back_from_two_halves() -> Attack {
    let mut world = World::new();
    let update = reversed(halved(&world));
    let root = Element(update.old_root);
    world.sealer.opening = Some(StateOpening { root, blinding: Element(F::ONE) });
    let attack = Attack::new(&world, &update);
    attack.lie(Proof::Leaf(0), HAD, 0, F::TWO_INV).lie(Proof::Leaf(0), HAD, 1, F::TWO_INV)
}

/// With `drop = 2` the old record has the weight −1. The tree is given a blank leaf that equals the
/// next request's write, and that write then vanishes.
fn a_drop_that_swallows_a_write() -> Attack {
    let mut world = World::new();
    world.plant(40, record(4, [0, 0]));
    world.get(40);
    world.hide(40);
    let update = world.plan();
    let slot = update.leaves.iter().position(|change| change.drop).unwrap();
    Attack::new(&world, &update).lie(Proof::Leaf(0), DROP, slot, F::from(2))
}

fn two_stray_slots_that_cancel() -> Attack {
    let world = World::new();
    let mut update = world.plan();
    update.leaves = vec![change(1 << 40, None, None); 2];
    Attack::new(&world, &update).lie(Proof::Leaf(0), ACTIVE, 1, -F::ONE)
}
