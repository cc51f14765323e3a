//! Gas limits and fees, under both forks and under a node's cap of 1 ether.

use sumac_apps::token::{Crossing, Kind};
use sumac_ethereum::{
    Anchor, Bridge, abi, deployment,
    settler::Host,
    testing::{CHAIN_ID, Fork, Mined, TestChain, test_wallet},
};
use sumac_protocol::{F, field::from_u128, memory::set_hash::changes::Change, trace::Genesis};
use sumac_testkit::forgery::random;

use crate::{host::*, world::*};

/// A chunk in which `count` records have changed, each about as long as a real account.
fn chunk(count: u64) -> Vec<Change> {
    let value = || vec![random(), F::from(u64::MAX), from_u128(1 << 79 | 1)];
    let key = |index| from_u128(u128::MAX / 3) * F::from(1_000_003 + index);
    (0..count).map(|index| Change { key: key(index), time: 1, value: value() }).collect()
}

/// Runs the operator's settler, a block a round, until the service's epochs are settled. Returns the
/// transactions of each block.
fn settle(world: &World, service: &Service) -> Vec<Vec<Mined>> {
    let (mut settler, mut blocks) = (settler(world, "operator"), Vec::new());
    world.chain.hold_mining(true);
    while settled(world) < service.closed() {
        let before = world.chain.mined(address("operator")).len();
        settler.round(service).unwrap();
        world.chain.mine(1);
        let block = world.chain.mined(address("operator")).split_off(before);
        assert!(!block.is_empty() && block.iter().all(|mined| mined.succeeded));
        blocks.push(block);
    }
    blocks
}

/// A chain with these rules and this base fee, and a service that is still to be deployed there.
fn undeployed(fork: Fork, gwei: u64) -> (TestChain, Genesis) {
    let chain = TestChain::start(0).unwrap();
    chain.set_fork(fork);
    let anchor = Anchor::new(CHAIN_ID, chain.create_token().unwrap(), address("operator"), TIMEOUT);
    chain.set_base_fee(gwei * GWEI);
    chain.mine(1);
    (chain, simulator(&anchor, [8, 4, 2]).genesis)
}

#[test]
fn a_deployment_gets_all_its_gas_even_when_twice_the_base_fee_is_over_the_cap() {
    for (fork, is_large, gwei) in [(Fork::Osaka, false, 150), (Fork::Glamsterdam, true, 25)] {
        let (chain, genesis) = undeployed(fork, gwei);
        let sent = deployment::deploy(&chain.node(), &test_wallet("operator"), &genesis);
        let receipt = sent.unwrap().unwrap();
        assert_eq!(receipt.gas_used > 1 << 24, is_large);
        assert!(u128::from(receipt.gas_used) * u128::from(2 * gwei * GWEI) > ETHER, "{receipt:?}");
        Bridge::open(&chain.node(), receipt.contract_address.unwrap()).unwrap();
    }
}

#[test]
fn a_deployment_that_cannot_be_under_the_cap_keeps_its_nonce() {
    let (chain, genesis) = undeployed(Fork::Glamsterdam, 100);
    let error = deployment::deploy(&chain.node(), &test_wallet("operator"), &genesis).unwrap_err();
    assert!(error.to_string().contains("exceeds the configured cap"), "{error}");
    assert_eq!((chain.waiting(), chain.mined(address("operator")).len()), (0, 0));
}

#[test]
fn full_chunks_go_together_at_a_base_fee_of_90_gwei_with_limits_near_their_cost() {
    for fork in Fork::ALL {
        let world = World::under(fork, TestChain::create_token, [8, 800, 2]);
        let service = Service::of(&world);
        service.close_with(&[(1, Vec::new())], &[chunk(800), chunk(800), chunk(800)]);
        world.chain.set_base_fee(90 * GWEI);
        world.chain.set_balance(address("operator"), 2 * ETHER);
        let chunks = settle(&world, &service).swap_remove(2);
        assert_eq!(chunks.len(), 3);
        for Mined { gas, gas_limit, .. } in chunks {
            assert!(gas > 3_000_000 && gas_limit < gas + gas / 5, "{gas} of {gas_limit}");
        }
    }
}

#[test]
fn no_step_of_an_uneven_epoch_runs_out_of_gas_or_has_far_too_much() {
    for fork in Fork::ALL {
        let world = World::under(fork, TestChain::create_token, [256, 800, 8]);
        let service = Service::of(&world);
        service.close(0);
        settle(&world, &service);
        world.chain.hold_mining(false);
        // The first refund ever fills three storage slots, behind a batch that fills only one.
        let first = Crossing { kind: Kind::Refund, ..world.deposit("alice", 1) };
        let mut deposits: Vec<_> = (0..40).map(|_| world.deposit("alice", 1)).collect();
        let refund = |deposit| Crossing { kind: Kind::Refund, ..deposit };
        let refunds = deposits.split_off(20).into_iter().map(refund).collect();
        let paid = |count| vec![crossing(Kind::Withdrawal, "bob", 1); count];
        let lists =
            [vec![], vec![first], deposits, refunds, paid(30), paid(256), paid(250), vec![]];
        let chunks = [0, 1, 50, 700, 800, 800, 3, 0].map(chunk);
        service.close_with(&lists.map(|list| (256, list)), &chunks);

        let blocks = settle(&world, &service);
        assert!(blocks[1].len() >= 4, "steps that differ little still go together");
        for Mined { gas, gas_limit, .. } in blocks.concat() {
            assert!(gas_limit < gas + gas / 4 + 1_000_000, "{gas} of {gas_limit}");
        }
        world.chain.hold_mining(false);
        world.call("bob", &world.owed("bob")[0].claim()).unwrap();
        world.call("bob", &abi::exitCall {}).unwrap();
    }
}
