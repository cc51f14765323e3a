//! For each rule of Ψ_node, an epoch that would verify without it.

use ff::Field;
use sumac_circuits::memory::epoch_sum::update::Update;
use sumac_protocol::{F, encoding::Element};

use super::{
    attack::{Attack, Case, LEAVES, MATRICES, Proof, VERIFIER, bare_node, cover, node, overwrite},
    cells::{World, change, leaf, record},
};

const ACTIVE: &str = "a node slot is active or not";
const CHANGES: &str = "a child changes or not";
const OPENS: &str = "a proof opens the states or not";
const PUBLIC_BEFORE: &str = "the state before is the public one";
const PUBLIC_AFTER: &str = "the state after is the public one";
const PUBLIC_OPENS: &str = "the bit that opens the states is the public one";
const FIRST: Proof = Proof::Node(0);

const CASES: [Case; 12] = [
    ("an unchanged child keeps its hash", a_leaf_that_changes_without_a_slot),
    ("only an active slot changes a child", a_leaf_under_a_node_outside_the_tree),
    (CHANGES, a_node_outside_the_tree_whose_bits_add_up_to_zero),
    (ACTIVE, two_stray_slots_that_cancel),
    ("the first state has the first root", || start_from(&with_a_planted_record(), F::ZERO)),
    ("the old root opens the state before", || {
        start_from(&with_a_planted_record(), World::new().state())
    }),
    ("what is said to be zero is zero", a_return_to_the_first_state),
    ("the new root opens the state after", an_end_in_another_tree),
    (PUBLIC_BEFORE, a_state_before_that_is_not_the_verifiers),
    (PUBLIC_AFTER, a_state_after_that_is_not_the_traces),
    (PUBLIC_OPENS, || opened_twice().lie(Proof::Node(1), PUBLIC_OPENS, 0, F::ZERO)),
    (PUBLIC_OPENS, || never_opened().lie(FIRST, PUBLIC_OPENS, 0, F::ONE)),
];

#[test]
fn each_rule_alone_stops_an_attack() {
    for (rule, attack) in CASES {
        attack().fails_by(&[rule], &[]);
    }
}

#[test]
fn every_rule_has_an_attack() {
    cover(&MATRICES[1], &CASES, &[OPENS]);
}

#[test]
fn only_the_verifiers_inputs_stop_two_openings_or_none_or_another_state() {
    let mut from_another_state = Attack::honestly_audited(&with_a_planted_record());
    from_another_state.before = World::new().state();
    for attack in [opened_twice(), never_opened(), from_another_state] {
        attack.fails_by(&[VERIFIER], &[]);
    }
}

#[test]
fn one_proof_cannot_open_the_states_with_the_weight_two() {
    let mut attack = opened_twice();
    attack.sealed.nodes[1].opens = false;
    attack.lie(FIRST, OPENS, 0, F::from(2)).fails_by(&[OPENS, VERIFIER], &[]);
}

fn a_leaf_that_changes_without_a_slot() -> Attack {
    let mut world = World::new();
    world.get(10);
    let mut update = world.plan();
    overwrite(&mut update, LEAVES, 3, leaf(20, 2, 999, 30).hash());
    Attack::new(&world, &update)
}

/// A request reads 999 under a key that was never written. An active leaf slot at index 7 vouches for
/// it, and a last node slot claims that leaf as its child.
fn with_a_ghost() -> (World, Update) {
    let mut world = World::new();
    world.forge(50, 1, 999);
    assert_eq!(world.get(50), F::from(999));
    let (mut update, ghost) = (world.plan(), leaf(50, 1, 999, 50));
    let mut parent = bare_node(LEAVES - 1, 0);
    (parent.old[7], parent.changed[7]) = (Element(ghost.hash()), true);
    update.nodes.push(parent);
    update.leaves.push(change(7, Some(ghost), None));
    (world, update)
}

fn a_leaf_under_a_node_outside_the_tree() -> Attack {
    let (world, update) = with_a_ghost();
    Attack::new(&world, &update).lie(FIRST, ACTIVE, update.nodes.len() - 1, F::ZERO)
}

/// The ghost's parent gives its empty child 6 the bit −1, and the real node cancels that term.
fn a_node_outside_the_tree_whose_bits_add_up_to_zero() -> Attack {
    let (world, mut update) = with_a_ghost();
    node(&mut update, LEAVES - 1, 0).changed[6] = true;
    let slot = update.nodes.len() - 1;
    let attack = Attack::new(&world, &update).lie(FIRST, ACTIVE, slot, F::ZERO);
    attack.lie(FIRST, CHANGES, 8 * slot + 6, -F::ONE)
}

fn two_stray_slots_that_cancel() -> Attack {
    let world = World::new();
    let mut update = world.plan();
    update.nodes.extend([bare_node(40, 0), bare_node(40, 0)]);
    Attack::new(&world, &update).lie(FIRST, ACTIVE, update.nodes.len() - 1, -F::ONE)
}

/// A service whose open epoch reads a record that no proved epoch wrote.
fn with_a_planted_record() -> World {
    let mut world = World::new();
    world.plant(20, record(2, [999, 0]));
    assert_eq!(world.get(20), F::from(999));
    world
}

/// The open epoch of `world`, which claims to start in the state `before`.
fn start_from(world: &World, before: F) -> Attack {
    let mut attack = Attack::honestly_audited(world);
    attack.before = before;
    attack.sealed.nodes[0].states.before = Element(before);
    attack
}

/// The prover says that the verifier's state is 0, and starts again from an empty tree.
fn a_return_to_the_first_state() -> Attack {
    let mut world = World::empty();
    assert_eq!(world.get(20), F::ZERO);
    start_from(&world, World::new().state()).lie(FIRST, "inverse, unless zero", 0, F::ZERO)
}

/// An honest epoch, whose trace says that it ends in a tree with a planted record.
fn with_another_end() -> Attack {
    let mut world = World::new();
    world.get(10);
    let mut attack = Attack::honestly_audited(&world);
    attack.after = with_a_planted_record().state();
    attack
}

fn an_end_in_another_tree() -> Attack {
    let mut attack = with_another_end();
    attack.sealed.nodes[0].states.after = Element(attack.after);
    attack
}

fn a_state_after_that_is_not_the_traces() -> Attack {
    let attack = with_another_end();
    let after = attack.after;
    attack.lie(FIRST, PUBLIC_AFTER, 0, after)
}

fn a_state_before_that_is_not_the_verifiers() -> Attack {
    let mut attack = Attack::honestly_audited(&with_a_planted_record());
    let before = World::new().state();
    attack.before = before;
    attack.lie(FIRST, PUBLIC_BEFORE, 0, before)
}

/// An audit that drops one leaf, with each of its proofs there twice.
fn opened_twice() -> Attack {
    let mut attack = Attack::honestly_audited(&World::with_blank());
    attack.sealed.nodes.extend_from_within(..);
    attack.sealed.leaves.extend_from_within(..);
    attack.remasked()
}

/// An audit with no slots, which ends in whatever state it likes.
fn never_opened() -> Attack {
    let mut attack = Attack::honestly_audited(&World::new());
    attack.after = with_a_planted_record().state();
    let proof = &mut attack.sealed.nodes[0];
    (proof.opens, proof.changes, proof.states.after) = (false, Vec::new(), Element(attack.after));
    attack
}
