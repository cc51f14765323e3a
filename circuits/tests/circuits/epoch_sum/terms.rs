//! Epochs that only their sum gives away. Each test names the very terms that are left over.

use ff::Field;
use sumac_circuits::memory::epoch_sum::{leaf::LeafChange, update::Update};
use sumac_protocol::{
    F,
    encoding::Element,
    field::power_of_two,
    memory::epoch_sum::{
        terms::Kind,
        tree::{ARITY, KEY_BITS, Leaf, empty_hash},
    },
};

use super::{
    attack::{
        Attack, LEAVES, Leftover, bare_node, change_term, hash_of, node, overwrite, record_term,
    },
    cells::{World, change, leaf},
    leaf_rules::with_a_second_record,
};

fn bound_term(weight: i8, key: impl Into<F>) -> Leftover {
    (weight, Kind::Bound, vec![key.into()])
}

fn due_term(weight: i8, seq: u64, operation: [F; 4]) -> Leftover {
    (weight, Kind::Due, [&[F::from(seq)], &operation[..]].concat())
}

#[test]
fn an_honest_epoch_breaks_no_rule_and_leaves_no_term() {
    let mut world = World::with_blank();
    for (key, value) in [(10, 0), (15, 1), (16, 2), (15, 3)] {
        world.put(key, value);
    }
    world.get(99);
    Attack::honestly_audited(&world).fails_by(&[], &[]);
}

#[test]
fn a_false_absence_leaves_the_true_record_unread() {
    let mut world = World::new();
    world.hide(20);
    assert_eq!(world.get(20), F::ZERO);
    Attack::honestly_audited(&world).fails_by(&[], &[record_term(1, 20, 2, 200)]);
}

#[test]
fn a_record_that_is_taken_out_of_the_tree_is_left_over() {
    let world = World::new();
    let relinked = change(2, Some(leaf(10, 1, 100, 20)), Some(leaf(10, 1, 100, 30)));
    let update = world.plan_with([relinked, change(3, Some(leaf(20, 2, 200, 30)), None)]);
    Attack::new(&world, &update).fails_by(&[], &[record_term(1, 20, 2, 200)]);
}

#[test]
fn a_write_that_the_audit_hides_is_left_over() {
    let mut world = World::new();
    world.put(25, 7);
    world.hide(25);
    Attack::honestly_audited(&world).fails_by(&[], &[record_term(1, 25, 4, 7)]);
}

#[test]
fn a_leaf_that_no_request_wrote_is_left_over() {
    let mut world = World::new();
    world.forge(25, 4, 999);
    Attack::honestly_audited(&world).fails_by(&[], &[record_term(-1, 25, 4, 999)]);
}

#[test]
fn a_stale_read_is_left_over_with_the_write_that_it_missed() {
    let mut world = World::new();
    world.put(20, 7);
    world.forge(20, 2, 200);
    assert_eq!(world.get(20), F::from(200));
    let leftovers = [record_term(1, 20, 4, 7), record_term(-1, 20, 2, 200)];
    Attack::honestly_audited(&world).fails_by(&[], &leftovers);
}

#[test]
fn a_blank_leaf_that_is_read_as_absent_has_to_be_dropped() {
    let mut world = World::with_blank();
    world.put(40, 7);
    let mut update = world.plan();
    Attack::new(&world, &update).fails_by(&[], &[]);
    update.leaves[1].drop = false;
    Attack::new(&world, &update).fails_by(&[], &[record_term(1, 40, 4, 0)]);
}

/// The read cancels the request's own write, so the request reads anything and the tree never knows.
#[test]
fn only_the_rule_about_time_stops_a_request_from_reading_its_own_write() {
    let mut world = World::new();
    world.forge(20, 4, 999);
    assert_eq!(world.get(20), F::from(999));
    world.hide(20);
    Attack::honestly_audited(&world).fails_by(&["a record is older than its reader"], &[]);
}

#[test]
fn a_second_leaf_for_one_key_leaves_its_bounds() {
    let world = with_a_second_record();
    let update = world.plan_with([change(5, None, Some(leaf(20, 4, 7, 30)))]);
    Attack::new(&world, &update).fails_by(&[], &[bound_term(1, 20), bound_term(-1, 30)]);
}

#[test]
fn a_leaf_that_is_dropped_and_not_unlinked_leaves_its_bounds() {
    let (world, end) = (World::with_blank(), power_of_two(KEY_BITS));
    let first = Leaf { next: Element(F::ZERO), ..Leaf::first(2) };
    for (index, old) in [(5, leaf(40, 4, 0, end)), (0, first)] {
        let leftovers = [bound_term(-1, old.key.0), bound_term(1, old.next.0)];
        let dropped = LeafChange { drop: true, ..change(index, Some(old), None) };
        let update = Update::of_leaves(&world.sealer.tree, vec![dropped]).unwrap();
        Attack::new(&world, &update).fails_by(&[], &leftovers);
    }
}

#[test]
fn a_leaf_slot_cannot_claim_another_old_leaf() {
    let mut world = World::new();
    world.forge(20, 2, 999);
    world.get(20);
    let mut update = world.plan();
    let (real, forged) = (leaf(20, 2, 200, 30), leaf(20, 2, 999, 30));
    let new = leaf(20, 4, 999, 30).hash();
    let leftovers = [
        change_term(1, LEAVES, 3, real.hash(), new),
        change_term(-1, LEAVES, 3, forged.hash(), new),
    ];
    update.leaves[1].old = Some(forged);
    Attack::new(&world, &update).fails_by(&[], &leftovers);
}

#[test]
fn a_place_has_one_slot_and_its_index_has_no_alias() {
    let (world, same) = (World::new(), leaf(20, 2, 200, 30));
    let slot = |index| change(index, Some(same.clone()), Some(same.clone()));
    for index in [3, 3 + (1 << 36)] {
        let mut update = world.plan_with([slot(3)]);
        update.leaves.push(slot(index));
        let leftover = change_term(-1, LEAVES, index, same.hash(), same.hash());
        Attack::new(&world, &update).fails_by(&[], &[leftover]);
    }
}

/// The prover grafts a node where an empty leaf was, to have places at level 13.
#[test]
fn a_node_cannot_stand_at_the_level_of_the_leaves() {
    let world = World::new();
    let mut update = world.plan_with([change(7, None, None)]);
    let graft = bare_node(LEAVES, 7);
    let hash = hash_of(&graft.new);
    overwrite(&mut update, LEAVES, 7, hash);
    update.leaves.clear();
    update.nodes.push(graft);
    let leftovers =
        [change_term(1, LEAVES, 7, F::ZERO, hash), change_term(-1, LEAVES, 7, hash, hash)];
    Attack::new(&world, &update).fails_by(&[], &leftovers);
}

/// The prover puts a new leaf where an empty node of level 11 was, so that no later slot reaches it.
#[test]
fn a_leaf_cannot_stand_in_for_a_node() {
    let mut world = World::new();
    world.put(25, 7);
    let mut leaves = world.plan().leaves;
    let inserted = leaves.pop().unwrap();
    let hash = inserted.new.as_ref().unwrap().hash();
    let mut update = Update::of_leaves(&world.sealer.tree, leaves).unwrap();
    node(&mut update, LEAVES - 2, 0).changed[inserted.index as usize] = true;
    overwrite(&mut update, LEAVES - 1, inserted.index, hash);
    update.leaves.push(inserted);
    let leftovers = [
        change_term(1, LEAVES - 1, 5, empty_hash(usize::from(LEAVES) - 1), hash),
        change_term(-1, LEAVES, 5, F::ZERO, hash),
    ];
    Attack::new(&world, &update).fails_by(&[], &leftovers);
}

/// Two active nodes whose hashes do not change stand above one another, with a leaf slot below. They
/// cancel each other's terms except the topmost, which only the root's descendants could add.
#[test]
fn slots_that_change_nothing_still_have_to_descend_from_the_root() {
    let (world, ghost) = (World::new(), leaf(50, 1, 999, 51));
    let mut update = world.plan();
    let mut hash = ghost.hash();
    update.leaves.push(change(0, Some(ghost.clone()), Some(ghost)));
    for level in [LEAVES - 1, LEAVES - 2] {
        let mut parent = bare_node(level, 0);
        (parent.old, parent.new) = ([Element(hash); ARITY], [Element(hash); ARITY]);
        parent.changed[0] = true;
        hash = hash_of(&parent.old);
        update.nodes.push(parent);
    }
    Attack::new(&world, &update).fails_by(&[], &[change_term(-1, LEAVES - 2, 0, hash, hash)]);
}

#[test]
fn a_node_that_is_left_out_or_doubled_leaves_its_terms() {
    let mut world = World::new();
    world.put(20, 7);
    let honest = world.plan();
    let [upper, lower] = [&honest.nodes[5], &honest.nodes[6]]
        .map(|node| (node.level, hash_of(&node.old), hash_of(&node.new)));
    let term = |weight, (level, old, new)| change_term(weight, level, 0, old, new);

    let (mut without, mut doubled) = (honest.clone(), honest);
    doubled.nodes.push(without.nodes.remove(5));
    Attack::new(&world, &without).fails_by(&[], &[term(1, upper), term(-1, lower)]);
    Attack::new(&world, &doubled).fails_by(&[], &[term(-1, upper), term(1, lower)]);
}

#[test]
fn a_proof_of_padding_that_is_left_out_leaves_its_neighbours_masks() {
    let mut attack = Attack::honestly_audited(&World::new());
    let masks = attack.sealed.leaves.remove(0).masks;
    let mask = |weight, mask: Element| (weight, Kind::Mask, vec![mask.0]);
    attack.fails_by(&[], &[mask(1, masks.subtracted), mask(-1, masks.added)]);
}

/// A service whose open epoch has one full batch, after which the returned step is due at 6.
fn with_a_step_due() -> (World, [F; 4]) {
    let mut world = World::new();
    world.get(10);
    world.run([20, 7, 1, 1].map(F::from));
    (world, [21, 7, 1, 0].map(F::from))
}

#[test]
fn a_forced_step_passes_from_one_batch_to_the_next() {
    let (mut world, due) = with_a_step_due();
    world.run_forced(due);
    let attack = Attack::honestly_audited(&world);
    assert_eq!(attack.sealed.batches.len(), 2);
    attack.fails_by(&[], &[]);
}

#[test]
fn a_forced_step_cannot_be_skipped_delayed_or_altered_between_batches() {
    let (world, due) = with_a_step_due();
    Attack::honestly_audited(&world).fails_by(&[], &[due_term(1, 6, due)]);

    let mut delayed = world.clone();
    delayed.get(10);
    delayed.get(10);
    delayed.run_forced(due);
    Attack::honestly_audited(&delayed).fails_by(&[], &[due_term(1, 6, due), due_term(-1, 8, due)]);

    let (mut altered, other) = (world, [21, 999, 1, 0].map(F::from));
    altered.run_forced(other);
    let leftovers = [due_term(1, 6, due), due_term(-1, 6, other)];
    Attack::honestly_audited(&altered).fails_by(&[], &leftovers);
}

#[test]
fn a_batch_cannot_start_with_a_forced_step_that_is_not_due() {
    let (mut world, theft) = (World::new(), [20, 0, 1, 0].map(F::from));
    world.run_forced(theft);
    Attack::honestly_audited(&world).fails_by(&[], &[due_term(-1, 4, theft)]);
}
