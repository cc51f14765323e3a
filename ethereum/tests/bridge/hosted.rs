//! Hosted nodes: rate limits, timeouts and private relays.

use sumac_ethereum::{ChainError, settler::Host};

use crate::{gateway::*, host::*, world::*};

#[test]
fn a_rate_limit_is_waited_out_and_does_not_shrink_the_range() {
    let world = World::new();
    world.deposit("alice", 100);
    let infura = error(-32005, "project ID request rate exceeded");
    let alchemy = error(429, "Your app has exceeded its compute unit capacity");
    let asked = RETRY_AFTER_SECONDS;
    for (reply, seconds) in
        [(page(429), [asked, asked, 4]), (infura, [1, 2, 4]), (alchemy, [1, 2, 4])]
    {
        let ((gateway, bridge), mut replies) = (Gateway::to(&world), vec![reply; 3]);
        gateway.answer(move |call| call.is(LOGS).then(|| replies.pop())?);
        assert_eq!(bridge.queue().unwrap().len(), 1);
        let ranges = Vec::from_iter(gateway.take(LOGS).iter().map(Call::blocks));
        assert_eq!(ranges, [ranges[0]; 4]);
        assert_eq!(
            Vec::from_iter(gateway.clock.pauses.lock().iter().map(|p| p.as_secs())),
            seconds
        );
    }
}

#[test]
fn a_timeout_or_too_many_logs_shrinks_the_range() {
    let world = World::new();
    let mut deposits = vec![world.deposit("alice", 100)];
    (0..30).for_each(|_| world.chain.mine(1));
    deposits.push(world.deposit("bob", 5));
    let too_many = error(-32005, "query returned more than 10000 results");
    for reply in [page(504), error(-32002, "request timed out"), too_many] {
        let ((gateway, bridge), service) = (Gateway::to(&world), Service::of(&world));
        gateway.answer(move |call| {
            let [from, to] = call.is(LOGS).then(|| call.blocks())?;
            (to - from >= 4).then(|| reply.clone())
        });
        assert_eq!(bridge.queue().unwrap().len(), 2);
        let mut settler = settler_at(&bridge, "operator");
        assert!((0..8).any(|_| settler.round(&service).is_ok()));
        assert_eq!(*service.ran.borrow(), deposits);
    }
}

#[test]
fn what_was_read_before_a_failure_runs_and_is_not_read_again_after_a_restart() {
    let world = World::new();
    let ((gateway, bridge), service) = (Gateway::to(&world), Service::of(&world));
    let first = world.deposit("alice", 100);
    // More blocks than the node shows logs of at once.
    (0..150).for_each(|_| world.chain.mine(12));
    let (second, block) = (world.deposit("bob", 5), world.chain.head());
    (0..9).for_each(|_| world.chain.mine(12));
    gateway.answer(move |call| (call.is(LOGS) && call.blocks()[0] == block).then(|| page(429)));
    assert!(matches!(
        settler_at(&bridge, "operator").round(&service),
        Err(ChainError::RateLimited)
    ));
    assert_eq!(*service.ran.borrow(), [first]);

    gateway.mend();
    gateway.take(LOGS);
    rounds(&mut settler_at(&bridge, "operator"), &service, 2);
    assert_eq!(*service.ran.borrow(), [first, second]);
    assert_eq!(Vec::from_iter(gateway.take(LOGS).iter().map(|call| call.blocks()[0])), [block]);
}

#[test]
fn epochs_are_settled_while_the_queue_cannot_be_read() {
    let failures: [fn(&Call) -> bool; 2] =
        [|call| call.is(LOGS), |call| call.parameter(0) == "finalized"];
    for fails in failures {
        let world = World::new();
        let ((gateway, bridge), service) = (Gateway::to(&world), Service::of(&world));
        service.close(0);
        world.deposit("alice", 100);
        gateway.answer(move |call| fails(call).then(|| page(503)));
        let mut settler = settler_at(&bridge, "operator");
        assert!((0..8).all(|_| settler.round(&service).is_err()));
        assert_eq!((settled(&world), service.entries().unwrap()), (1, 0));
    }
}

#[test]
fn at_a_private_relay_the_settler_waits_for_what_it_sent_and_then_offers_more() {
    let world = World::new();
    let ((gateway, bridge), service) = (Gateway::to(&world), Service::of(&world));
    let mut settler = settler_at(&bridge, "operator");
    service.close(0);
    gateway.hide_pending();
    world.chain.hold_mining(true);
    rounds(&mut settler, &service, 1);
    world.chain.set_base_fee(3 * GWEI);
    let mut sends = vec![gateway.take(SEND).len()];
    for _ in 0..5 {
        world.chain.mine(12);
        rounds(&mut settler, &service, 2);
        sends.push(gateway.take(SEND).len());
    }
    world.chain.mine(12);
    assert_eq!((sends, paid(&world, "operator")), (vec![1, 0, 0, 0, 0, 1], 1));
}

#[test]
fn the_settler_pays_for_each_step_once_though_every_answer_to_a_send_is_lost() {
    let world = World::new();
    let ((gateway, bridge), service) = (Gateway::to(&world), Service::of(&world));
    let (mut settler, mut arrives) = (settler_at(&bridge, "operator"), true);
    service.close(2);
    gateway.answer(move |call| {
        call.is(SEND).then(|| {
            arrives = !arrives;
            if arrives {
                call.forward();
            }
            page(502)
        })
    });
    let steps = calls(&service.epochs.borrow()[0]);
    (0..2 * steps).for_each(|_| _ = settler.round(&service));
    assert_eq!((settled(&world), paid(&world, "operator")), (1, steps));
}

#[test]
fn a_base_fee_over_the_limit_is_reported_and_does_not_drive_up_the_tip() {
    let world = World::new();
    let (service, mut settler) = (Service::of(&world), settler(&world, "operator"));
    service.close(0);
    world.chain.set_base_fee(101 * GWEI);
    for _ in 0..30 {
        world.chain.mine(12);
        assert!(matches!(settler.round(&service), Err(ChainError::BaseFee(_))));
    }
    world.chain.set_base_fee(GWEI);
    world.chain.mine(12);
    rounds(&mut settler, &service, 1);
    let mined = world.chain.mined(address("operator"));
    assert_eq!((mined.len(), mined[1].tip), (2, mined[0].tip));
}

#[test]
fn a_settler_without_ether_fails_in_every_round_and_shows_how_near_the_timeout_is() {
    let world = World::new();
    let (service, mut settler) = (Service::of(&world), settler(&world, "operator"));
    world.chain.set_balance(address("operator"), 7);
    world.chain.mine(TIMEOUT * 4 / 5 - 1);
    for _ in 0..2 {
        assert!(settler.round(&service).unwrap_err().to_string().contains("insufficient funds"));
    }
    let standing = settler.standing().unwrap();
    assert_eq!((standing.balance_wei, standing.waited_seconds), (7, TIMEOUT * 4 / 5));
}
