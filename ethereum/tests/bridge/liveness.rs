//! Who may settle, and that nobody can keep a holder in.

use sumac_apps::token::Kind::{Exit, Withdrawal};
use sumac_ethereum::abi;

use crate::world::*;

#[test]
fn a_stranger_settles_only_once_the_operator_has_been_silent() {
    let mut world = World::new();
    world.chain.mine(TIMEOUT - 100);
    refused(world.settle("stranger", &[]), "only the operator");
    refused(world.call("stranger", &abi::stayCall {}), "only the operator");
    world.call("operator", &abi::stayCall {}).unwrap();
    world.chain.mine(TIMEOUT - 100);
    refused(world.settle("stranger", &[]), "only the operator");

    // One stranger's epoch does not shut out the next.
    world.chain.mine(100);
    world.settle("stranger", &[]).unwrap();
    world.settle("another", &[]).unwrap();
    world.settle("operator", &[]).unwrap();
    refused(world.settle("stranger", &[]), "only the operator");
}

#[test]
fn an_operator_who_ignores_an_entry_can_settle_nothing_else_and_anyone_may_take_it() {
    let mut world = World::new();
    let deposit = world.deposit("alice", 100);
    world.settle("operator", &[deposit]).unwrap();
    world.call("alice", &abi::exitCall {}).unwrap();
    world.chain.mine(TIMEOUT - 100);
    world.settle("operator", &[]).unwrap();
    world.chain.mine(100);

    world.call("operator", &abi::stayCall {}).unwrap();
    for prover in ["operator", "stranger"] {
        refused(world.settle(prover, &[]), "an overdue entry");
    }
    // An entry that is not overdue cannot be used to spoil a proof that was made before it.
    world.deposit("eve", 1);
    world.settle("stranger", &[crossing(Exit, "alice", 100)]).unwrap();
    world.call("alice", &world.owed("alice")[0].claim()).unwrap();
    assert_eq!(world.balance("alice"), 100);
    refused(world.settle("stranger", &[]), "only the operator");
}

#[test]
fn nobody_can_touch_anothers_draft_and_what_is_not_settled_counts_for_nothing() {
    let mut world = World::new();
    let list = [world.deposit("alice", 100), crossing(Withdrawal, "bob", 10)];
    let mut service = world.service.clone();
    let steps = World::steps(&mut service, 0, &list);
    world.call("operator", &abi::beginCall {}).unwrap();
    world.send("operator", &steps[..2]).unwrap();

    // Eve goes on with the operator's steps, copies them all, and proves a history of her own.
    refused(world.send("eve", &steps[2..]), "no current draft");
    world.call("eve", &abi::beginCall {}).unwrap();
    world.send("eve", &steps).unwrap();
    world.draw_up("eve", &[list[0], crossing(Withdrawal, "eve", 100)]).unwrap();

    world.send("operator", &steps[2..]).unwrap();
    world.settle_draft("operator").unwrap();
    world.service = service;
    world.chain.mine(TIMEOUT + 1);
    refused(world.settle_draft("eve"), "no current draft");
    assert_eq!([world.owed("eve").len(), world.owed("bob").len()], [0, 1]);

    // Half an epoch after a closed one would smuggle its payouts and its changes in.
    let mut service = world.draw_up("eve", &[]).unwrap();
    let more = World::steps(
        &mut service,
        world.draft("eve").steps.to(),
        &[crossing(Withdrawal, "eve", 90)],
    );
    world.send("eve", &more[..2]).unwrap();
    refused(world.settle_draft("eve"), "not closed");
    let mut records = Vec::new();
    world
        .bridge
        .changes(|changes| {
            records.extend(changes.unpack(3).unwrap());
            Ok(())
        })
        .unwrap();
    assert_eq!(records, [record(1)]);
}
