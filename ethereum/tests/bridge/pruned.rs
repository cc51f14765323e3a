//! A node that has dropped its old logs.

use sumac_apps::token::Kind::Withdrawal;
use sumac_ethereum::{Bridge, ChainError, Result};

use crate::{gateway::*, host::*, world::*};

#[track_caller]
fn lacks<T>(result: Result<T>, words: &str) {
    let error = result.err();
    assert!(matches!(&error, Some(ChainError::Pruned(what)) if what.contains(words)), "{error:?}");
}

/// The number of the next block.
fn next_block(world: &World) -> u64 {
    world.chain.head() + 1
}

#[test]
fn the_settler_names_an_entry_whose_log_is_gone_and_passes_over_none() {
    for has_later_entry in [false, true] {
        let world = World::new();
        let ((gateway, bridge), service) = (Gateway::to(&world), Service::of(&world));
        let mut deposits = vec![world.deposit("alice", 100)];
        gateway.prune_before(next_block(&world));
        deposits.extend(has_later_entry.then(|| world.deposit("bob", 5)));
        let mut settler = settler_at(&bridge, "operator");
        lacks(settler.round(&service), "entry 0");
        assert!(service.ran.borrow().is_empty());
        assert_eq!(settler.standing().unwrap().queued, deposits.len() as u64);

        gateway.mend();
        rounds(&mut settler, &service, 1);
        assert_eq!(*service.ran.borrow(), deposits);
    }
}

#[test]
fn a_settler_that_has_kept_up_needs_no_old_log() {
    let world = World::new();
    let ((gateway, bridge), service) = (Gateway::to(&world), Service::of(&world));
    let old = world.deposit("alice", 100);
    rounds(&mut settler_at(&bridge, "operator"), &service, 1);
    let first = next_block(&world);
    gateway.answer(move |call| {
        (call.is(LOGS) && call.blocks()[0] < first)
            .then(|| error(4444, "pruned history unavailable"))
    });
    let new = world.deposit("bob", 5);
    rounds(&mut settler_at(&bridge, "operator"), &service, 1);
    assert_eq!(*service.ran.borrow(), [old, new]);
    lacks(bridge.queue(), "old blocks");
}

#[test]
fn another_history_is_noticed_without_logs() {
    let mut world = World::new();
    let ((gateway, bridge), service) = (Gateway::to(&world), Service::of(&world));
    world.chain.mine(TIMEOUT + 1);
    world.settle("stranger", &[]).unwrap();
    gateway.prune_before(u64::MAX);
    assert!(matches!(
        settler_at(&bridge, "operator").round(&service),
        Err(ChainError::Diverged(1))
    ));
}

#[test]
fn the_queue_is_read_whole_or_not_at_all() {
    let world = World::new();
    let (gateway, bridge) = Gateway::to(&world);
    world.deposit("alice", 100);
    world.chain.hold_finality(true);
    world.deposit("bob", 5);
    assert_eq!(bridge.queue().unwrap().len(), 1);
    gateway.prune_before(u64::MAX);
    lacks(bridge.queue(), "entry 0");
}

#[test]
fn payouts_and_changes_without_logs_are_reported_and_recent_payouts_can_be_claimed() {
    let mut world = World::new();
    let (gateway, bridge) = Gateway::to(&world);
    let list = [world.deposit("alice", 100), crossing(Withdrawal, "bob", 30)];
    world.settle("operator", &list).unwrap();
    gateway.prune_before(next_block(&world));
    world.settle("operator", &[crossing(Withdrawal, "bob", 7)]).unwrap();

    let owed = bridge.unclaimed(address("bob")).unwrap();
    assert_eq!(Vec::from_iter(owed.payouts.iter().map(|payout| payout.amount)), [7]);
    lacks(owed.require_whole(), "1 settled payouts");
    lacks(bridge.changes(|_| Ok(())), "settled epochs");
}

#[test]
fn a_bridge_is_checked_without_logs() {
    let world = World::new();
    let gateway = Gateway::before(&world.chain);
    gateway.prune_before(u64::MAX);
    let bridge = Bridge::open(&gateway.node, world.bridge.anchor.contract).unwrap();
    assert_eq!(bridge.genesis, world.service.genesis);
}
