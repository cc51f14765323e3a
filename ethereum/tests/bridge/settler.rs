//! The settler, a round at a time, for a service that closes an epoch as soon as it is sealed.

use std::cell::RefCell;

use sumac_circuits::apps::token::{Crossing, Kind, Operation};
use sumac_ethereum::{
    ChainError, Result, abi,
    settler::{Host, Settler},
    testing::{Simulator, test_wallet},
};
use sumac_protocol::trace::Epoch;

use crate::world::*;

const GWEI: u64 = 1_000_000_000;

struct Service {
    simulator: RefCell<Simulator>,
    ran: RefCell<Vec<Crossing>>,
    epochs: RefCell<Vec<Epoch>>,
}

impl Service {
    fn of(world: &World) -> Self {
        let (ran, epochs) = Default::default();
        Self { simulator: world.service.clone().into(), ran, epochs }
    }

    /// Closes an epoch with the entries that have run since the last, and `more` batches.
    fn close(&self, more: usize) {
        let listed = |epoch: &Epoch| epoch.batches[0].statement.data.len() / 3;
        let taken: usize = self.epochs.borrow().iter().map(listed).sum();
        let mut batches = vec![(8, self.ran.borrow()[taken..].to_vec())];
        batches.resize(1 + more, (1, Vec::new()));
        let epoch = self.simulator.borrow_mut().epoch(&batches, &[vec![record(1)], vec![]]);
        self.epochs.borrow_mut().push(epoch);
    }
}

impl Host for Service {
    fn entries(&self) -> Result<u64> {
        Ok(self.ran.borrow().len() as u64)
    }

    fn run(&self, entries: &[Operation]) -> Result<()> {
        for &entry in entries {
            let (index, crossing) = match entry {
                Operation::Deposit { index, account: address, amount, owner } => {
                    (index, Crossing { kind: Kind::Deposit, address, amount: amount.0, owner })
                }
                Operation::Exit { index, account: address } => {
                    (index, Crossing { address, ..crossing(Kind::Exit, "", 1) })
                }
                _ => panic!("{entry:?} is no entry"),
            };
            assert_eq!(index, self.entries()?);
            self.ran.borrow_mut().push(crossing);
        }
        Ok(())
    }

    fn seal(&self) -> Result<()> {
        self.close(0);
        Ok(())
    }

    fn closed(&self) -> u64 {
        self.epochs.borrow().len() as u64
    }

    fn epoch(&self, number: u64) -> Result<Option<Epoch>> {
        Ok(self.epochs.borrow().get(number as usize - 1).cloned())
    }
}

fn settler(world: &World, name: &str) -> Settler {
    Settler::new(world.bridge.clone(), test_wallet(name), u128::from(100 * GWEI))
}

fn rounds(settler: &mut Settler, service: &Service, count: usize) {
    (0..count).for_each(|_| settler.round(service).unwrap());
}

fn settled(world: &World) -> u64 {
    world.bridge.position().unwrap().epochs
}

/// How many calls `name` has paid for, once none is found to have failed.
fn paid(world: &World, name: &str) -> usize {
    let mined = world.chain.mined(address(name));
    assert!(mined.iter().all(|mined| mined.succeeded));
    mined.iter().filter(|mined| mined.to.is_some()).count()
}

/// `begin`, `close`, `settle`, and one for each proof.
fn calls(epoch: &Epoch) -> usize {
    3 + epoch.batches.len() + epoch.chunks.len() + epoch.balance.len() + epoch.state.len()
}

#[test]
fn only_finalised_entries_run_and_each_runs_once() {
    let world = World::new();
    let (service, mut first) = (Service::of(&world), settler(&world, "operator"));
    let kept = world.deposit("alice", 100);
    // More blocks than the node shows logs of at once.
    (0..150).for_each(|_| world.chain.mine(1));
    world.chain.hold_finality(true);
    world.deposit("eve", 1000);
    rounds(&mut first, &service, 2);
    assert_eq!(*service.ran.borrow(), [kept]);

    world.chain.reorganise();
    let later = world.deposit("bob", 5);
    world.chain.hold_finality(false);
    rounds(&mut first, &service, 1);
    rounds(&mut settler(&world, "operator"), &service, 1);
    assert_eq!(*service.ran.borrow(), [kept, later]);
}

#[test]
fn one_that_forgets_everything_at_every_point_pays_for_each_step_once() {
    let world = World::new();
    let service = Service::of(&world);
    world.deposit("alice", 100);
    rounds(&mut settler(&world, "operator"), &service, 1);
    service.close(17);
    service.close(0);

    world.chain.hold_mining(true);
    let mut most_waiting = 0;
    for _ in 0..20 {
        // The second starts while what the first has sent is still to be mined.
        (0..2).for_each(|_| rounds(&mut settler(&world, "operator"), &service, 1));
        most_waiting = most_waiting.max(world.chain.waiting());
        world.chain.mine(1);
    }
    assert_eq!((settled(&world), most_waiting), (2, 16));
    assert_eq!(paid(&world, "operator"), service.epochs.borrow().iter().map(calls).sum::<usize>());
}

#[test]
fn steps_that_a_reorganisation_drops_are_sent_again() {
    let world = World::new();
    let (service, mut settler) = (Service::of(&world), settler(&world, "operator"));
    service.close(1);
    rounds(&mut settler, &service, 2);
    world.chain.hold_finality(true);
    rounds(&mut settler, &service, 5);
    assert_eq!(settled(&world), 1);
    world.chain.reorganise();
    assert_eq!(settled(&world), 0);
    rounds(&mut settler, &service, 5);
    assert_eq!(
        (settled(&world), paid(&world, "operator")),
        (1, calls(&service.epochs.borrow()[0]))
    );
}

#[test]
fn a_stalled_transaction_is_offered_for_more_but_never_past_the_limit() {
    let world = World::new();
    let (service, mut settler) = (Service::of(&world), settler(&world, "operator"));
    service.close(0);
    world.chain.hold_mining(true);
    rounds(&mut settler, &service, 1);
    for (gwei, mined) in [(101, 0), (60, 1)] {
        world.chain.set_base_fee(gwei * GWEI);
        for _ in 0..12 {
            world.chain.mine(1);
            if paid(&world, "operator") == 0 {
                // At the limit the node refuses the same offer again.
                _ = settler.round(&service);
            }
        }
        assert_eq!(paid(&world, "operator"), mined);
    }
}

#[test]
fn an_idle_operator_stays_and_one_with_an_old_entry_seals() {
    let world = World::new();
    let (service, mut settler) = (Service::of(&world), settler(&world, "operator"));
    for stays in 1..=3 {
        world.chain.mine(TIMEOUT * 2 / 3);
        rounds(&mut settler, &service, 2);
        assert_eq!(paid(&world, "operator"), stays);
        assert!(!world.bridge.view(&abi::is_openCall {}).unwrap());
    }
    world.call("alice", &abi::exitCall {}).unwrap();
    rounds(&mut settler, &service, 2);
    assert_eq!(service.closed(), 0);
    world.chain.mine(TIMEOUT * 2 / 3);
    rounds(&mut settler, &service, 8);
    assert_eq!((settled(&world), world.owed("alice").len()), (1, 1));
}

#[test]
fn an_operator_that_was_away_settles_its_old_epochs_with_the_one_that_catches_up() {
    let world = World::new();
    let (service, mut settler) = (Service::of(&world), settler(&world, "operator"));
    service.close(0);
    world.deposit("alice", 100);
    world.chain.mine(2 * TIMEOUT);
    rounds(&mut settler, &service, 14);
    assert_eq!(settled(&world), 2);
    assert_eq!(
        paid(&world, "operator"),
        service.epochs.borrow().iter().map(calls).sum::<usize>() - 2
    );
}

#[test]
fn a_stranger_spends_nothing_before_its_time_and_the_operator_then_stops() {
    let world = World::new();
    let [own, other] = [(); 2].map(|()| Service::of(&world));
    let [mut operator, mut stranger] = ["operator", "stranger"].map(|name| settler(&world, name));
    other.close(0);
    for _ in 0..2 {
        world.deposit("alice", 1);
        rounds(&mut stranger, &other, 2);
    }
    assert_eq!((paid(&world, "stranger"), other.ran.borrow().len()), (0, 0));

    world.chain.mine(TIMEOUT + 1);
    world.chain.hold_finality(true);
    rounds(&mut stranger, &other, 14);
    own.close(0);
    rounds(&mut operator, &own, 2);
    assert_eq!((settled(&world), paid(&world, "operator"), other.ran.borrow().len()), (2, 0, 2));
    world.chain.hold_finality(false);
    assert!(matches!(operator.round(&own), Err(ChainError::Diverged(2))));
}

#[test]
fn a_draft_of_another_history_is_begun_again() {
    let world = World::new();
    let [lost, service] = [(); 2].map(|()| Service::of(&world));
    lost.close(2);
    rounds(&mut settler(&world, "operator"), &lost, 2);
    service.close(4);
    let mut settler = settler(&world, "operator");
    (0..16).for_each(|_| _ = settler.round(&service));
    assert_eq!(world.bridge.position().unwrap().state.0, service.simulator.borrow().state);
}
