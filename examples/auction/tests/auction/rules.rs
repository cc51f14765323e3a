//! The rules, run natively and checked against the circuit. Nothing here makes a proof.

use std::collections::BTreeSet;

use sumac::{
    circuits::app::Erased,
    prelude::*,
    protocol::request::Message,
    testkit::{self, Fault, Kit, Matrices, test_key},
};
use sumac_auction::{Auction, Operation, Outcome, Sale};

fn register(paddle: u32) -> Operation {
    Operation::Register { paddle, owner: test_key(&paddle.to_string()).public() }
}

fn bid(paddle: u32, amount: u128) -> Operation {
    Operation::Bid { paddle, lot: 7, amount: Amount(amount) }
}

/// Paddles 1 and 2, and lot 7 with a reserve of 100.
fn saleroom() -> Kit<Auction> {
    let mut kit = Kit::<Auction>::default();
    for operation in [register(1), register(2), Operation::Open { lot: 7, reserve: Amount(100) }] {
        assert!(kit.run(&operation, &test_key("admin")).unwrap().done);
    }
    kit
}

#[test]
fn the_highest_bid_wins_at_the_second_price() {
    let mut kit = saleroom();
    kit.run(&bid(1, 300), &test_key("1")).unwrap();
    kit.run(&bid(2, 250), &test_key("2")).unwrap();
    assert!(kit.view("/sale", "lot=7").is_err());

    let closed = kit.run(&Operation::Close { lot: 7 }, &test_key("admin")).unwrap();
    assert_eq!(closed.sale, Some(Sale { paddle: 1, price: Amount(250) }));
    assert_eq!(kit.view("/sale", "lot=7").unwrap()["price"], "250");
    assert!(!kit.run(&bid(2, 400), &test_key("2")).unwrap().done);

    kit.check().unwrap();
    println!("{}", testkit::costs(Erased::<Auction>::APP));
}

#[test]
fn every_order_of_three_bids_ends_as_the_plain_rule_says() {
    let amounts = [100, 101, 200, u128::MAX];
    let bids: Vec<_> = [1, 2].into_iter().flat_map(|paddle| amounts.map(|a| (paddle, a))).collect();
    for choice in 0..bids.len().pow(3) {
        let placed = [1, 8, 64].map(|place| bids[choice / place % 8]);
        let mut kit = saleroom();
        for (paddle, amount) in placed {
            let outcome = kit.run(&bid(paddle, amount), &test_key(&paddle.to_string())).unwrap();
            assert_eq!(outcome, Outcome { done: true, sale: None });
        }
        let winner = placed.into_iter().rev().filter(|bid| bid.1 > 100).max_by_key(|bid| bid.1);
        let sale = winner.map(|(paddle, _)| {
            let rivals = placed.into_iter().filter(|bid| bid.0 != paddle);
            Sale { paddle, price: Amount(rivals.map(|bid| bid.1).fold(100, u128::max)) }
        });
        let closed = kit.run(&Operation::Close { lot: 7 }, &test_key("admin")).unwrap();
        assert_eq!(closed, Outcome { done: true, sale }, "{placed:?}");
    }
}

#[test]
fn what_is_there_already_or_is_not_open_is_refused_and_stays_as_it_was() {
    let (mut kit, admin) = (saleroom(), test_key("admin"));
    let takeover = Operation::Register { paddle: 1, owner: admin.public() };
    let reopen = Operation::Open { lot: 7, reserve: Amount(0) };
    for refused in [&takeover, &reopen, &Operation::Close { lot: 8 }] {
        assert_eq!(kit.run(refused, &admin), Ok(Outcome { done: false, sale: None }));
    }
    assert!(kit.run(&bid(1, 101), &test_key("1")).unwrap().done);
    let sale = Some(Sale { paddle: 1, price: Amount(100) });
    assert_eq!(kit.run(&Operation::Close { lot: 7 }, &admin), Ok(Outcome { done: true, sale }));
    for refused in [&reopen, &Operation::Close { lot: 7 }] {
        assert_eq!(kit.run(refused, &admin), Ok(Outcome { done: false, sale: None }));
    }
    kit.check().unwrap();
}

#[test]
fn nobody_bids_with_anothers_paddle() {
    let refusal = saleroom().run(&bid(1, 300), &test_key("2")).unwrap_err();
    assert_eq!(refusal.fault, Fault::WrongSigner);
}

/// The rules that stop `operation`, which `signer` alters and signs, and the operator runs anyway.
fn broken(operation: &Operation, signer: &str, alter: fn(&mut Message)) -> BTreeSet<&'static str> {
    let mut service = saleroom().rehearsal();
    service.force(service.call_altered(operation, &test_key(signer), alter));
    Matrices::compile(&service.latest()).attempt(&service.latest(), &[]).broken
}

#[test]
fn a_bidder_cannot_close_a_lot_even_with_the_operators_help() {
    let close = |message: &mut Message| message.operation[0] = F::from(3);
    assert_eq!(
        broken(&bid(1, 0), "1", close),
        ["bidders bid, and the auctioneer does the rest"].into()
    );
}

#[test]
fn each_other_rule_stops_a_cheat() {
    type Alter = fn(&mut Message);
    let cheats: [(&str, Operation, &str, Alter); 6] = [
        ("the operation is known", register(3), "admin", |m| m.operation[0] = F::from(4)),
        ("a number has 32 bits", register(3), "admin", |m| m.operation[1] = F::from(1 << 32 | 8)),
        ("an amount has 128 bits", bid(1, 0), "1", |m| m.operation[2] = -F::from(1)),
        ("a paddle has 32 bits", bid(1, 0), "1", |m| m.home = F::from(1 << 32 | 7)),
        ("bidders bid, and the auctioneer does the rest", bid(0, 300), "admin", |_| {}),
        ("paddle 0 is the auctioneer's", register(0), "admin", |_| {}),
    ];
    for (rule, operation, signer, alter) in cheats {
        assert!(broken(&operation, signer, alter).contains(rule), "{rule}");
    }
    assert_ne!(broken(&register(3), "admin", |m| m.operation[2] = F::from(1)), [].into());
}

#[test]
fn the_circuits_are_the_ones_that_were_pinned() {
    assert_eq!(testkit::pins(Erased::<Auction>::APP), include_str!("pinned.txt"));
}
