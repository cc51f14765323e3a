//! Many honest epochs through all three circuits.

use std::collections::{BTreeMap, BTreeSet};

use ff::Field;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use sumac_apps::ledger::Ledger;
use sumac_circuits::memory::epoch_sum::layout::Room;
use sumac_protocol::{
    F, encoding::Bytes, keys::Role, memory::epoch_sum::hiding::Attempt, service::EpochNumber,
};
use sumac_testkit::{Sealed, Sealer, test_key};

use super::{
    cells::{ROOMS, SIZE, World},
    plan::assert_is_whole,
};
use crate::fixtures::{bank, pay};

/// The most requests in an epoch of the random history.
const BUSIEST: usize = 9;

/// Runs a random request, and holds its response to `map`. Most reads are of keys that never come again.
fn random_request(rng: &mut SmallRng, world: &mut World, map: &mut BTreeMap<u64, u64>) {
    let (key, value) = (1000 * rng.random_range(1..25), rng.random_range(1..u64::MAX));
    let (found, expected) = match rng.random_range(0..8) {
        0..=2 => (world.put(key, value), map.insert(key, value)),
        3 | 4 => (world.put(key, 0), map.remove(&key)),
        5 => (world.get(key), map.get(&key).copied()),
        _ => (world.get(key + rng.random_range(1..1000)), None),
    };
    assert_eq!(found, F::from(expected.unwrap_or(0)));
}

#[test]
fn random_epochs_balance_and_match_a_plain_map_and_the_tree_does_not_grow() {
    let (mut rng, mut world, mut map) =
        (SmallRng::seed_from_u64(16), World::empty(), BTreeMap::new());
    let rooms = [(Role::Node, 0, 3), (Role::Node, 1, 7), (Role::Leaf, 0, 2), (Role::Leaf, 1, 5)];
    let rooms = rooms.map(|(role, more, capacity)| Room { role, size: SIZE + more, capacity });
    world.sealer.rooms = [&ROOMS[..1], &rooms].concat();
    let (mut kinds_of_slot, mut keys_ever) = (BTreeSet::new(), BTreeSet::new());
    for epoch in 0..80 {
        for _ in 0..rng.random_range(1..=BUSIEST) {
            random_request(&mut rng, &mut world, &mut map);
        }
        keys_ever.extend(world.service.records.keys().copied());
        let sealed = world.sealer.seal(&mut world.service);
        assert_eq!(sealed.balances(), Ok(true), "epoch {epoch}");
        for slot in sealed.leaves.iter().flat_map(|proof| &proof.changes) {
            let [old, new] = [&slot.old, &slot.new].map(|leaf| leaf.as_ref().map(|leaf| leaf.key));
            kinds_of_slot.insert((old.is_some(), new.is_some(), slot.drop, old == new));
        }

        // After the first leaf and the admin's home come the cells.
        let tree = &world.sealer.tree;
        assert_is_whole(tree);
        let cells = tree.leaves().skip(2).map(|placed| &placed.leaf);
        let (blank, live): (Vec<_>, Vec<_>) = cells.partition(|leaf| leaf.is_blank());
        let expected = map.iter().map(|(&key, &value)| (F::from(key), F::from(value)));
        assert!(live.iter().map(|leaf| (leaf.key.0, leaf.value[0].0)).eq(expected));
        assert!(blank.len() <= BUSIEST);
        assert!(tree.leaves().all(|placed| placed.index < 2 + 24 + BUSIEST as u64));
    }
    assert!(keys_ever.len() > 100);
    // An insertion, an update, a removal, a blank leaf that is touched, and a vacated place reused.
    assert_eq!(kinds_of_slot.len(), 5, "{kinds_of_slot:?}");
}

#[test]
fn a_ledgers_epochs_balance_and_each_starts_in_the_state_that_the_last_one_left() {
    let (mut service, mut sealer) = (bank(), Sealer::new::<Ledger>(ROOMS.into()));
    let first = sealer.seal(&mut service);
    for payee in ["bob", "nobody"] {
        service.submit(&pay("alice", payee, 10), &test_key("alice")).unwrap();
    }
    let second = sealer.seal(&mut service);
    assert_eq!([first.balances(), second.balances()], [Ok(true); 2]);
    assert_eq!(first.nodes[0].states.before.0, F::ZERO);
    assert_eq!(second.nodes[0].states.before, first.nodes[0].states.after);
}

#[test]
fn another_attempt_changes_every_proofs_sum_and_still_balances() {
    let mut world = World::new();
    world.put(20, 7);
    let mut sealed = world.sealer.seal(&mut world.service);
    let before = sealed.shares(Sealed::challenges()).unwrap();
    sealed.mask(&world.service.blinder, Attempt { epoch: EpochNumber(2), nonce: Bytes([1; 16]) });
    let after = sealed.shares(Sealed::challenges()).unwrap();
    assert!(before.iter().zip(&after).all(|(before, after)| before != after));
    assert_eq!(after.into_iter().sum::<F>(), F::ZERO);
}
