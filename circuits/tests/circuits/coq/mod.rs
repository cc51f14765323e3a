//! The Coq model of the memory argument accepts the same histories as the circuits. See docs/proofs.md.

mod operator;
mod script;

use std::collections::BTreeSet;

use ff::Field;
use rand::RngExt;
use sumac_circuits::{
    circuit::witness,
    memory::epoch_sum::{layout::Room, update::Update},
};
use sumac_protocol::{F, curve::Point, encoding::Element, memory::epoch_sum::tree::Leaf};
use sumac_testkit::Rehearsal;

use self::{
    operator::{Cheat, Operator},
    script::Script,
};
use crate::epoch_sum::{
    attack::{LEAVES, overwrite},
    cells::{Cells, ROOMS, World, change},
};

const HISTORIES: usize = 150;

const EPOCHS: usize = 6;

/// One protocol's circuits, which are given a history an epoch at a time.
trait Circuits: Default {
    /// The model's verdict, short of its last argument, which is the list of epochs.
    const ACCEPTED: &str;
    const CHEATS: &[&[Cheat]];

    /// Runs an epoch. Returns whether the circuits accept it, and the same epoch in the model's terms.
    fn epoch(&mut self, operator: &mut Operator, script: &mut Script) -> (bool, String);
}

#[derive(Default)]
struct SetHash {
    service: Rehearsal<Cells<64>>,
    /// The sum of the records that the last epoch left, unless this is the first.
    state: Option<Point>,
}

impl Circuits for SetHash {
    const ACCEPTED: &str = "Protocol1.accepted []";
    const CHEATS: &[&[Cheat]] = &[&Cheat::OF_THE_STORE];

    fn epoch(&mut self, operator: &mut Operator, script: &mut Script) -> (bool, String) {
        let first = self.service.steps.len() as u64 + 1;
        let run = operator.run(&mut self.service);
        let batch = self.service.batch(first, run.accesses.len());
        let mut audit = self.service.audit(self.service.records.len() + 1).remove(0);
        audit.records.extend(run.second_record);
        audit.records.sort_by_key(|(key, _)| *key);
        self.service.next_epoch();

        let is_accepted = match (witness(&batch, 0), witness(&audit, 0)) {
            (Ok((_, batch)), Ok((_, audit))) => {
                let before = self.state.replace(audit.live.point).unwrap_or(Point::IDENTITY);
                before + batch.delta.point + audit.all.point == Point::IDENTITY
            }
            _ => false,
        };
        (is_accepted, script.epoch_of_protocol_1(&run.accesses, &audit.records))
    }
}

struct EpochSum(World);

impl Default for EpochSum {
    fn default() -> Self {
        let mut world = World::empty();
        // Small circuits cut each audit into several proofs.
        world.sealer.rooms =
            ROOMS.map(|room| Room { capacity: room.capacity.min(5), ..room }).into();
        Self(world)
    }
}

impl Circuits for EpochSum {
    const ACCEPTED: &str = "Protocol2.accepted genesis";
    const CHEATS: &[&[Cheat]] = &[&Cheat::OF_THE_STORE, &Cheat::OF_THE_TREE];

    fn epoch(&mut self, operator: &mut Operator, script: &mut Script) -> (bool, String) {
        let run = operator.run(&mut self.0.service);
        // A gap of 0 balances the `bound` terms, and a gap of 1 passes the range checks.
        let gap = F::from(operator.rng.random_range(0..2));
        let second_leaf = run.second_record.map(|(key, record)| {
            let (key, next) = (Element(key), Element(key + gap));
            change(99, None, Some(Leaf { key, time: record.time, value: record.value, next }))
        });
        let mut update = self.0.plan_with(second_leaf);
        script.learn_hashes(&update);
        alter(&mut update, operator, run.last_key);

        let World { service, sealer } = &mut self.0;
        let is_accepted = sealer.circuits(service, &update).balances() == Ok(true);
        sealer.advance(service, &update);
        (is_accepted, script.epoch_of_protocol_2(&run.accesses, &update))
    }
}

/// Commits the operator's cheat, if it is one that needs a false update of the tree.
fn alter(update: &mut Update, operator: &mut Operator, last_key: F) {
    let mut any = |count: usize| operator.rng.random_range(0..count);
    match operator.cheat {
        Some(Cheat::DropAHiddenRecord) => {
            let is_its = |leaf: &Leaf| leaf.key.0 == last_key;
            let slot = update.leaves.iter_mut().find(|slot| slot.old.as_ref().is_some_and(is_its));
            slot.into_iter().for_each(|slot| slot.drop = true);
        }
        Some(Cheat::EraseALeaf) => overwrite(update, LEAVES, any(8) as u64, F::ZERO),
        Some(Cheat::LeaveOutANode) => drop(update.nodes.remove(any(update.nodes.len()))),
        Some(Cheat::RepeatALeafSlot) => {
            update.leaves.push(update.leaves[any(update.leaves.len())].clone());
        }
        _ => {}
    }
}

/// Each history tries one cheat, or none, in random epochs. It ends with the first that is refused.
fn compare<C: Circuits>() {
    let mut script = Script::default();
    let (mut accepted, mut caught) = (0, BTreeSet::new());
    let cheats = C::CHEATS.concat().into_iter().map(Some).chain([None]).cycle();
    for (seed, cheat) in cheats.take(HISTORIES).enumerate() {
        let (mut circuits, mut operator) = (C::default(), Operator::new(seed as u64));
        let mut epochs = Vec::new();
        for number in 1..=EPOCHS {
            operator.cheat = cheat.filter(|_| number > 1 && operator.rng.random());
            let (is_accepted, epoch) = circuits.epoch(&mut operator, &mut script);
            epochs.push(epoch);
            let case = format!("seed {seed}, epoch {number}, {cheat:?}");
            script.expect(&case, C::ACCEPTED, &epochs, is_accepted);
            if !is_accepted {
                assert!(cheat.is_some(), "{case}: an honest history is refused");
                caught.extend(operator.cheat);
                break;
            }
            accepted += 1;
        }
    }
    script.check();
    assert!(accepted > 2 * HISTORIES, "{accepted}");
    assert_eq!(caught, C::CHEATS.concat().into_iter().collect());
}

#[test]
#[ignore = "it needs Coq: run `make test-proofs`"]
fn the_model_of_protocol_1_agrees_with_its_circuits() {
    compare::<SetHash>();
}

#[test]
#[ignore = "it needs Coq: run `make test-proofs`"]
fn the_model_of_protocol_2_agrees_with_its_circuits() {
    compare::<EpochSum>();
}
