//! Groups through a real daemon: admission, retries, concurrency, proofs and the command line.

use std::thread;

use serde_json::{Value, json};
use sumac_apps::ledger::Operation;
use sumac_framework::app::Terms;
use sumac_protocol::{encoding::Element, receipt::Status};
use sumac_wire::{AnyRequest, Code, GroupReceipts, ReceiptReport};

use crate::harness::*;

fn receipts(reports: &[ReceiptReport]) -> Vec<Value> {
    reports.iter().map(|report| json!(report.receipt)).collect()
}

#[test]
fn a_swap_and_a_refused_group_are_proved_and_no_batch_splits_them() {
    let mut service = Service::paused_bank();
    for operation in [create(), open("alice"), open("bob"), issue("bob", 7)] {
        service.run(&in_dollars(&operation));
    }
    // With two or four slots a batch, this puts the groups across the places where batches would end.
    service.run(&hold("alice", "bob", 40, None));
    let swap =
        [(capture(9, "alice", "bob", Some(30)), 0), (in_dollars(&pay("bob", "alice", 7)), 0)];
    let swap = service.sign_group("swap", &swap);
    let first = service.client.submit_group(&swap).unwrap();
    assert_eq!(results(&first), ["ok", "ok"]);
    let overdraft = [(pay("alice", "bob", 50), 1), (pay("alice", "bob", 30), 2)];
    let overdraft = service.sign_group("overdraft", &overdraft);
    let refused = service.client.submit_group(&overdraft).unwrap();
    assert_eq!(results(&refused), ["group_failed", "insufficient_funds"]);
    assert_eq!([service.balance("alice"), service.balance("bob")], [70, 30]);

    service.restart(|_| ());
    service.client.api.seal().unwrap();
    let again = json!({ "requests": swap }).to_string();
    let again = service.post("/groups?wait=final&timeout=300", again.as_bytes()).2;
    let again = serde_json::from_value::<GroupReceipts>(again).unwrap().receipts;
    assert_eq!(receipts(&again), receipts(&first));
    for report in again.into_iter().chain(refused.iter().map(|leg| service.finalised(leg))) {
        let batch = &report.batch.as_ref().unwrap().statement;
        // Each group ends its batch, and the first may share one with the hold before it.
        let first_leg = report.receipt.seq & !1;
        assert!(batch.first <= first_leg, "{batch:?}");
        let end = batch.first + u64::from(batch.count);
        assert_eq!((report.status, end), (Status::Final, first_leg + 2));
    }
    assert_eq!(verify(&service.trace()).unwrap().progress.requests, 13);
}

#[test]
fn what_is_not_one_whole_group_is_turned_away_and_changes_nothing() {
    let service = Service::paused_bank();
    let (out, back) = (pay("alice", "bob", 5), pay("bob", "alice", 1));
    let sign = |group, nonces: [u64; 2]| {
        service.sign_group(group, &[(out.clone(), nonces[0]), (back.clone(), nonces[1])])
    };
    let (good, other) = (sign("g", [0, 0]), sign("h", [0, 0]));
    let second = Operation::group(&name("g"), &[out.clone(), back.clone()]).remove(1);
    let with_second = |leg: AnyRequest| vec![good[0].clone(), leg];
    let late = Terms { valid_until: Some(5), ..nonce(0) };
    let twice = Operation::group(&name("g"), &[out.clone(), out.clone()]);
    let referenced = |n| Terms { reference: Some(name("r")), ..nonce(n) };
    let too_many: Vec<_> = (0..=slots()).map(|number| (out.clone(), number)).collect();

    let cases = [
        (vec![], "bad_group", None),
        (vec![good[0].clone()], "bad_group", None),
        (vec![good[1].clone(), good[0].clone()], "bad_group", Some(0)),
        (vec![good[0].clone(), good[0].clone()], "bad_group", Some(1)),
        ([&good[..], &good[..]].concat(), "bad_group", Some(0)),
        (with_second(other[1].clone()), "bad_group", Some(1)),
        (with_second(service.sign(&back, nonce(0))), "bad_group", Some(1)),
        (with_second(AnyRequest { nonce: 1, ..good[1].clone() }), "bad_signature", Some(1)),
        (
            with_second(service.client.sign(&second, nonce(0), &signer(&out)).unwrap()),
            "bad_signature",
            Some(1),
        ),
        (with_second(service.sign(&second, late)), "expired", Some(1)),
        (service.sign_group("g", &[(out.clone(), 3), (out.clone(), 3)]), "nonce_used", Some(1)),
        (
            vec![service.sign(&twice[0], referenced(0)), service.sign(&twice[1], referenced(1))],
            "reference_conflict",
            Some(1),
        ),
        (service.sign_group("g", &too_many), "group_too_long", None),
    ];
    for (index, (legs, code, leg)) in cases.into_iter().enumerate() {
        let problem = service.post("/groups", json!({ "requests": legs }).to_string().as_bytes()).2;
        assert_eq!(
            (&problem["code"], &problem["leg"]),
            (&json!(code), &json!(leg)),
            "{index}: {problem}"
        );
    }
    let many = json!({ "requests": vec![0; 1001] }).to_string();
    assert_eq!(service.post("/groups", many.as_bytes()).2["code"], "too_large");
    assert_eq!(code(service.client.submit(&good[0])), Code::BadGroup);
    assert_eq!(service.executed(), 4);
    assert_eq!(results(&service.client.submit_group(&good).unwrap()), ["ok", "ok"]);
}

#[test]
fn a_group_runs_once_whether_it_is_sent_or_signed_again() {
    let service = Service::bank(|options| {
        (options.service.paused, options.service.max_backlog) = (true, Some(5))
    });
    let legs = Operation::group(&name("g"), &[pay("alice", "bob", 5), pay("bob", "alice", 1)]);
    let sign = |leg: usize, number, reference: Option<&str>| {
        service.sign(&legs[leg], Terms { reference: reference.map(name), ..nonce(number) })
    };
    let submit = |legs: [AnyRequest; 2]| service.client.submit_group(&legs);
    let first = submit([sign(0, 0, Some("r")), sign(1, 0, None)]).unwrap();

    // The backlog is full from here on, which only a new group notices.
    for again in [0, 1].map(|number| submit([sign(0, number, Some("r")), sign(1, 0, None)])) {
        assert_eq!(receipts(&again.unwrap()), receipts(&first));
    }
    assert_eq!(code(submit([sign(0, 1, Some("r")), sign(1, 1, None)])), Code::ReferenceConflict);
    assert_eq!(code(submit([sign(0, 1, None), sign(1, 0, None)])), Code::NonceUsed);
    let forged =
        json!({ "requests": [sign(0, 1, None), AnyRequest { nonce: 2, ..sign(1, 1, None) }] });
    assert_eq!(service.post("/groups", forged.to_string().as_bytes()).2["code"], "backlog");
    assert_eq!((service.executed(), service.balance("bob")), (6, 4));

    let home = Element(service.client.home_of(&legs[1]).unwrap()).to_string();
    let find = |query: &[_]| service.client.api.find::<ReceiptReport>("/receipts", query);
    assert_eq!(
        find(&[("home", &*home), ("nonce", "0")]).unwrap().unwrap().receipt,
        first[1].receipt
    );
    assert!(find(&[("home", &*home), ("nonce", "1")]).unwrap().is_none());
    assert_eq!(code(find(&[("home", &*home)])), Code::Malformed);
}

/// Sends groups from several threads, half of which lock alice first and half bob, with seals between.
fn cross(service: &Service, threads: u64, each: u64) {
    let client = |thread: u64| {
        let [one, other] =
            if thread.is_multiple_of(2) { ["alice", "bob"] } else { ["bob", "alice"] };
        let send = |round: u64| {
            if (thread, round) == (0, each / 2) {
                service.client.api.seal().unwrap();
            }
            let group = name(&format!("{thread} {round}"));
            let legs = Operation::group(&group, &[pay(one, other, 60), pay(other, one, 25)]);
            let keys = [signer(&legs[0]), signer(&legs[1])];
            let drafts = [0, 1].map(|leg| (&legs[leg], Terms::default(), &keys[leg]));
            (one, service.client.run_group(&drafts).unwrap())
        };
        (0..each).map(send).collect::<Vec<_>>()
    };
    let mut groups: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> =
            (0..threads).map(|thread| scope.spawn(move || client(thread))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });

    groups.sort_by_key(|(_, reports)| reports[0].receipt.seq);
    let mut alice = 100_i128;
    for ((payer, reports), seq) in groups.iter().zip((5..).step_by(2)) {
        assert_eq!([reports[0].receipt.seq, reports[1].receipt.seq], [seq, seq + 1]);
        let (funds, change) = if *payer == "alice" { (alice, -35) } else { (100 - alice, 35) };
        let expected =
            if funds >= 60 { ["ok", "ok"] } else { ["insufficient_funds", "group_failed"] };
        assert_eq!(results(reports), expected, "request {seq}");
        alice += if funds >= 60 { change } else { 0 };
    }
    assert_eq!(service.balance("alice"), alice.unsigned_abs());
}

#[test]
fn groups_in_opposite_key_order_neither_deadlock_nor_interleave() {
    cross(&Service::paused_bank(), 8, 25);
}

#[test]
fn concurrent_groups_and_one_of_eight_legs_are_proved() {
    let service = Service::with(&LARGER_LEDGER_KEYS, |_| ());
    for operation in [create(), open("alice"), open("bob"), issue("alice", 100)] {
        service.run(&operation);
    }
    cross(&service, 2, 2);
    let eight: Vec<_> = (10..18).map(|nonce| (issue("bob", 1), nonce)).collect();
    let reports = service.client.submit_group(&service.sign_group("eight", &eight)).unwrap();
    assert_eq!(results(&reports), ["ok"; 8]);
    service.close();
    assert_eq!(verify(&service.trace()).unwrap().progress.requests, 20);
}

#[test]
fn the_command_runs_a_group_and_lets_each_party_sign_its_own_leg() {
    let service = Service::paused_bank();
    let list = |file, legs: &[Operation]| service.save(file, &json!(legs).to_string());
    list("fee.json", &[pay("alice", "bob", 60), pay("alice", "bob", 1)]);
    for words in ["alice has 0.39 EUR\nrequest 6", "alice then had 0.39 EUR (a repeat"] {
        service.sumac("group run fee.json --reference order-1", 0, words);
    }
    let refused = service.sumac("group run fee.json --json", 3, "insufficient_funds");
    assert_eq!(
        serde_json::from_str::<Value>(&refused).unwrap()[1]["outcome"]["result"],
        "group_failed"
    );

    for (file, payers) in [("swap", ["alice", "bob"]), ("own", ["bob", "bob"])] {
        list(file, &payers.map(|payer| pay(payer, "alice", 2)));
        for leg in ["0", "1"] {
            let line = format!("group sign {file} --name deal --leg {leg}");
            service.save(leg, &service.sumac(&line, 0, "signature"));
        }
        service.sumac("group send 0", 1, "it is signed as leg 0 of 2");
        service.sumac("group send 1 0", 0, "done");
    }
    assert_eq!((service.executed(), service.balance("bob")), (12, 55));

    list("short.json", &[pay("alice", "bob", 1)]);
    service.sumac("group run short.json", 1, "from 2 to 8 legs");
    service.sumac("group sign fee.json --name deal --leg 2", 1, "no leg 2");
    service.sumac("group send fee.json", 1, "fee.json");
}
