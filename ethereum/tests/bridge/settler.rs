//! The settler, a round at a time.

use sumac_ethereum::{ChainError, abi, settler::Host};

use crate::{host::*, world::*};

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
                // A base fee above the limit is an error.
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

#[test]
fn a_service_that_is_behind_what_its_own_key_settled_waits_and_is_not_halted() {
    let world = World::new();
    let [lost, restored] = [(); 2].map(|()| Service::of(&world));
    let mut first = settler(&world, "operator");
    lost.close(0);
    rounds(&mut first, &lost, 6);
    // Once with the draft that was settled, and once with the next one begun.
    for _ in 0..2 {
        let error = settler(&world, "operator").round(&restored).unwrap_err().to_string();
        assert!(error.contains("this key has settled epoch 1"), "{error}");
        lost.close(0);
        rounds(&mut first, &lost, 1);
    }
}
