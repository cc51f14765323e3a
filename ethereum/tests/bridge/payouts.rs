//! Tokens going in and coming out.

use alloy_sol_types::sol;
use sumac_apps::token::{
    Crossing,
    Kind::{Deposit, Exit, Refund, Withdrawal},
};
use sumac_ethereum::{
    Payout, U256,
    abi::{self, SolCall, SolEvent, claimCall, word},
    testing::test_wallet,
};
use sumac_protocol::{F, encoding::Element};

use crate::world::*;

sol! {
    function misbehave(uint256 quirk, bytes callback);
    function callbacks_made() returns (uint256);
    function callbacks_passed() returns (uint256);
}

const RETURNS_FALSE: u8 = 1;
const RETURNS_NOTHING: u8 = 2;
const KEEPS_A_TENTH: u8 = 3;
const CALLS_BACK: u8 = 4;

fn odd_world() -> World {
    World::with(
        |chain| chain.create(include_str!("../../contracts/build/odd_token.hex")),
        [8, 4, 2],
    )
}

fn misbehave(world: &World, quirk: u8, callback: Vec<u8>) {
    let call = misbehaveCall { quirk: U256::from(quirk), callback: callback.into() };
    test_wallet("faucet").call(&world.bridge.node, world.bridge.anchor.token, &call).unwrap();
}

#[test]
fn a_payout_is_made_once_as_it_was_listed_and_only_when_settled() {
    let world = World::new();
    let list = [
        world.deposit("alice", 100),
        crossing(Withdrawal, "bob", 30),
        crossing(Withdrawal, "bob", 30),
    ];
    world.draw_up("operator", &list).unwrap();
    assert!(world.owed("bob").is_empty());
    let logs = world.chain.mined(address("operator")).into_iter().flat_map(|mined| mined.logs);
    let crossed = logs.filter_map(|log| abi::Crossed::decode_log_data(&log.data).ok()).next();
    let claim = Payout::of(&crossed.unwrap()).unwrap()[0].claim();
    refused(world.call("bob", &claim), "no such payout");

    world.settle_draft("operator").unwrap();
    let alterations: [fn(&mut claimCall); 5] = [
        |claim| claim.amount += U256::from(1),
        |claim| claim.to = address("eve"),
        |claim| claim.number += U256::from(2),
        |claim| claim.draft += U256::from(1),
        |claim| claim.path.clear(),
    ];
    for alter in alterations {
        let mut altered = claim.clone();
        alter(&mut altered);
        refused(world.call("eve", &altered), "no such payout");
    }
    world.call("eve", &claim).unwrap();
    refused(world.call("bob", &claim), "claimed already");
    assert_eq!([world.balance("bob"), world.balance("eve")], [30, 0]);
    assert_eq!(world.owed("bob").iter().map(|payout| payout.number).collect::<Vec<_>>(), [1]);
}

#[test]
fn every_payout_of_a_list_can_be_claimed_whatever_its_length() {
    let mut world = World::new();
    let funds = world.deposit("alice", 1000);
    world.call("bob", &abi::exitCall {}).unwrap();
    let refund = Crossing { kind: Refund, ..world.deposit("bob", 7) };
    world.settle("operator", &[funds, crossing(Exit, "bob", 9), refund]).unwrap();
    for length in [1, 3, 6, 7] {
        world.settle("operator", &vec![crossing(Withdrawal, "bob", 10); length]).unwrap();
    }
    world.owed("bob").iter().for_each(|payout| world.call("bob", &payout.claim()).unwrap());
    assert_eq!([world.balance("bob"), world.balance("alice")], [9 + 7 + 170, 0]);
    assert!(world.owed("alice").is_empty());
}

#[test]
fn a_batch_takes_exactly_the_next_entries_of_the_queue() {
    let mut world = World::new();
    let (first, second) = (world.deposit("alice", 100), world.deposit("bob", 0));
    world.call("carol", &abi::exitCall {}).unwrap();
    let (exit, invented) = (crossing(Exit, "carol", 5), crossing(Deposit, "eve", 1));
    let wrong = [
        vec![second],
        vec![invented],
        vec![first, first],
        vec![first, exit],
        vec![first, second, exit, invented],
        vec![Crossing { amount: 101, ..first }],
        vec![Crossing { kind: Refund, amount: 101, ..first }],
        vec![Crossing { address: invented.address, ..first }],
        vec![Crossing { owner: Element(F::from(1)), ..first }],
        vec![first, Crossing { kind: Exit, ..second }],
        vec![first, second, crossing(Deposit, "carol", 0)],
        vec![first, second, crossing(Exit, "alice", 5)],
    ];
    for list in wrong {
        refused(world.settle("operator", &list), "not the queue's next entry");
    }
    world.settle("operator", &[first]).unwrap();
    refused(world.settle("operator", &[first]), "not the queue's next entry");
    world.settle("operator", &[second, exit]).unwrap();
    assert_eq!(world.bridge.position().unwrap().entries, 3);
}

#[test]
fn nothing_is_queued_that_a_circuit_could_not_take() {
    let world = World::new();
    let (token, spender) = (world.bridge.anchor.token, world.bridge.anchor.contract);
    let (amount, alice) = (U256::from(1) << 128, test_wallet("alice"));
    alice.call(&world.bridge.node, token, &abi::mintCall { to: alice.address(), amount }).unwrap();
    alice.call(&world.bridge.node, token, &abi::approveCall { spender, amount }).unwrap();
    refused(world.call("alice", &abi::depositCall { amount, owner: U256::ZERO }), "too large");
    let owner = word(-F::from(1)) + U256::from(1);
    refused(
        world.call("alice", &abi::depositCall { amount: U256::ZERO, owner }),
        "not in the field",
    );
    refused(world.call("bob", &abi::depositCall { amount: U256::from(1), owner: U256::ZERO }), "");
    assert_eq!(world.queued(), U256::ZERO);
}

#[test]
fn a_token_that_returns_false_moves_nothing_and_loses_nothing() {
    let mut world = odd_world();
    let list = [world.deposit("alice", 100), crossing(Withdrawal, "bob", 30)];
    world.settle("operator", &list).unwrap();
    misbehave(&world, RETURNS_FALSE, Vec::new());
    world.chain.mint(world.bridge.anchor.token, address("eve"), 5).unwrap();
    let mut eve = world.bridge.sender(&test_wallet("eve"));
    refused(world.bridge.deposit(&mut eve, 5, None), "the token refused");
    refused(world.call("bob", &world.owed("bob")[0].claim()), "the token refused");

    misbehave(&world, 0, Vec::new());
    world.call("bob", &world.owed("bob")[0].claim()).unwrap();
    assert_eq!((world.balance("bob"), world.queued()), (30, U256::from(1)));
}

#[test]
fn a_token_that_returns_nothing_works_and_one_with_a_fee_is_credited_with_what_arrives() {
    let mut world = odd_world();
    misbehave(&world, KEEPS_A_TENTH, Vec::new());
    let sent = world.deposit("alice", 100);
    refused(world.settle("operator", &[sent]), "not the queue's next entry");

    misbehave(&world, RETURNS_NOTHING, Vec::new());
    let list = [
        Crossing { amount: 90, ..sent },
        world.deposit("alice", 10),
        crossing(Withdrawal, "bob", 100),
    ];
    world.settle("operator", &list).unwrap();
    world.call("bob", &world.owed("bob")[0].claim()).unwrap();
    assert_eq!(world.balance("bob"), 100);
}

#[test]
fn a_token_that_calls_back_gets_into_nothing() {
    let mut world = odd_world();
    let payout = crossing(Withdrawal, "bob", 10);
    let list = [world.deposit("alice", 100), payout, payout, payout];
    world.settle("operator", &list).unwrap();
    let claims: Vec<_> = world.owed("bob").iter().map(Payout::claim).collect();

    // The same claim, and then another, which would be good at any other time.
    for (outer, inner) in [(0, 0), (1, 2)] {
        misbehave(&world, CALLS_BACK, claims[inner].abi_encode());
        world.call("bob", &claims[outer]).unwrap();
    }
    // Either would change the balance from which a deposit learns what has arrived.
    let nested = abi::depositCall { amount: U256::ZERO, owner: U256::ZERO };
    for callback in [nested.abi_encode(), claims[2].abi_encode()] {
        misbehave(&world, CALLS_BACK, callback);
        world.deposit("alice", 50);
    }
    let (node, token) = (&world.bridge.node, world.bridge.anchor.token);
    let counts =
        [node.view(token, &callbacks_madeCall {}), node.view(token, &callbacks_passedCall {})];
    assert_eq!(counts.map(|count| count.unwrap().to::<u8>()), [4, 0]);
    assert_eq!((world.balance("bob"), world.queued()), (20, U256::from(3)));
}
