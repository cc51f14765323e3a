//! Statements: as pages, as CSV, and from the command line.

use std::{io, thread};

use serde_json::{Value, json};
use sumac_apps::{
    built_in,
    ledger::{
        Operation,
        account_statement::{Direction, Line},
    },
};
use sumac_framework::app::{Page, Terms};
use sumac_protocol::encoding::Amount;
use sumac_prover_daemon::openapi;
use sumac_wire::Code;

use crate::{events::get, harness::*};

fn page(service: &Service, query: &str) -> Page<Line> {
    serde_json::from_reader(get(service, &format!("/statement?asset=EUR&{query}"), None).unwrap())
        .unwrap()
}

/// Every line, read `limit` at a time.
fn lines(service: &Service, query: &str, limit: usize) -> Vec<Line> {
    let (mut lines, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(resume) = cursor {
        let Page { items, next } = page(service, &format!("{query}&limit={limit}{resume}"));
        lines.extend(items);
        cursor = next.map(|next| format!("&cursor={next}"));
    }
    lines
}

/// A statement in words, with the members that are not null.
fn brief(service: &Service, query: &str) -> Vec<String> {
    let brief = |line: Line| {
        let line = json!(line);
        let members = "seq operation direction amount balance counterparty hold captured group";
        let words = members.split(' ').map(|member| &line[member]).filter(|v| !v.is_null());
        words.map(Value::to_string).collect::<Vec<_>>().join(" ").replace('"', "")
    };
    lines(service, query, 2).into_iter().map(brief).collect()
}

/// Checks that each balance follows from the one before, and returns the last.
#[track_caller]
fn add_up(lines: &[Line]) -> u128 {
    lines.iter().fold(0, |before, line| {
        let after = match line.direction {
            Direction::Out => before - line.amount.0,
            _ => before + line.amount.0,
        };
        assert_eq!(line.balance.0, after, "{line:?}");
        after
    })
}

fn operation(mut json: Value) -> Operation {
    json["asset"] = "EUR".into();
    serde_json::from_value(json).unwrap()
}

#[test]
fn a_statement_has_what_moved_and_no_refusal_in_either_order_and_under_each_filter() {
    let mut service = Service::paused_bank();
    let terms = Terms { reference: Some(name("März")), memo: "rent 🏠".into(), ..nonce(0) };
    let rent = service.client.submit(&service.sign(&pay("alice", "bob", 30), terms)).unwrap();
    for operation in [
        pay("alice", "bob", 71),
        pay("alice", "nobody", 1),
        pay("bob", "alice", 5),
        pay("alice", "alice", 9),
        Operation::Read { asset: name("EUR"), account: name("alice") },
        Operation::Retire { asset: name("EUR"), from: name("alice"), amount: Amount(25) },
    ] {
        service.run(&operation);
    }
    service.restart(|options| options.service.paused = true);

    let mut all = [
        "4 issue in 100 100",
        "5 transfer out 30 70 bob",
        "8 transfer in 5 75 bob",
        "9 transfer none 0 75 alice",
        "11 retire out 25 50",
    ];
    let alice = |filter: &str| brief(&service, &format!("account=alice&{filter}"));
    assert_eq!(alice(""), all);
    assert_eq!(alice("direction=in"), [all[0], all[2]]);
    assert_eq!(alice("direction=out&order=newest"), [all[4], all[1]]);
    assert_eq!(alice("operation=transfer&since=6"), all[2..4]);
    assert_eq!(alice("since=5&until=8&order=newest"), [all[2], all[1]]);
    assert_eq!(alice("since=9&until=8"), [""; 0]);
    all.reverse();
    assert_eq!(alice("order=newest"), all);

    let received = &page(&service, "account=bob").items[0];
    assert_eq!((received.id, &received.counterparty), (rent.receipt.id, &Some(name("alice"))));
    assert_eq!((&received.reference, &*received.memo), (&Some(name("März")), "rent 🏠"));
    for route in ["/statement", "/statement.csv"] {
        let code = |query| get(&service, &format!("{route}?{query}"), None).err().unwrap().code;
        assert_eq!(code("asset=EUR&account=nobody"), Code::NotFound);
        assert_eq!(code("asset=USD&account=alice"), Code::NotFound);
        assert_eq!(code("asset=EUR&account=alice&cursor=garbage"), Code::Malformed);
    }
}

#[test]
fn a_hold_leaves_the_balance_when_it_is_made_and_what_is_not_captured_comes_back() {
    let service = Service::paused_bank();
    let run = |mut json: Value| {
        (json["from"], json["to"]) = ("alice".into(), "bob".into());
        service.run(&operation(json));
    };
    (0..3).for_each(|_| run(json!({"type": "hold", "amount": "20"})));
    run(json!({"type": "hold", "amount": "20", "expires_after": 9}));
    run(json!({"type": "capture", "hold": 5, "amount": "21"}));
    run(json!({"type": "capture", "hold": 5, "amount": "15"}));
    run(json!({"type": "capture", "hold": 6}));
    run(json!({"type": "void", "hold": 7}));
    run(json!({"type": "release", "hold": 8}));
    run(json!({"type": "void", "hold": 7}));

    let payer = [
        "5 hold out 20 80 bob 5",
        "6 hold out 20 60 bob 6",
        "7 hold out 20 40 bob 7",
        "8 hold out 20 20 bob 8",
        "10 capture in 5 25 bob 5 15",
        "11 capture none 0 25 bob 6 20",
        "12 void in 20 45 bob 7",
        "13 release in 20 65 bob 8",
    ];
    assert_eq!(brief(&service, "account=alice&since=5"), payer);
    let payee = ["10 capture in 15 15 alice 5 15", "11 capture in 20 35 alice 6 20"];
    assert_eq!(brief(&service, "account=bob"), payee);
}

#[test]
fn each_leg_of_a_group_has_its_line_and_a_refused_group_has_none() {
    let service = Service::paused_bank();
    for (nonce_of_both, back) in [(0, 31), (1, 10)] {
        let legs = [pay("alice", "bob", 30), pay("bob", "alice", back)];
        let sign = |leg| service.sign(leg, nonce(nonce_of_both));
        let group = Operation::group(&name("order-17"), &legs);
        let body = json!({"requests": group.iter().map(sign).collect::<Vec<_>>()});
        service.client.api.send::<Value>("POST", "/groups", &body).unwrap();
    }
    let alice = ["7 transfer out 30 70 bob order-17", "8 transfer in 10 80 bob order-17"];
    assert_eq!(brief(&service, "account=alice&since=5"), alice);
    assert_eq!(add_up(&lines(&service, "account=bob", 1)), 20);
}

#[test]
fn pages_hold_each_line_once_while_payments_go_on() {
    let service = Service::paused_bank();
    service.run(&issue("bob", 100));
    thread::scope(|scope| {
        let service = &service;
        let writers = [("alice", "bob"), ("bob", "alice")].map(|(from, to)| {
            scope.spawn(move || (0..40).for_each(|_| drop(service.run(&pay(from, to, 2)))))
        });
        // A line that was lost or repeated would break the running balance.
        while !writers.iter().all(|writer| writer.is_finished()) {
            add_up(&lines(service, "account=alice", 7));
            let mut newest = lines(service, "account=bob&order=newest", 7);
            newest.reverse();
            add_up(&newest);
        }
    });
    let all = lines(&service, "account=alice", 7);
    assert_eq!((all.len(), add_up(&all)), (81, service.balance("alice")));
}

#[test]
fn csv_has_exact_amounts_and_keeps_users_text_as_text() {
    let service = Service::paused_bank();
    let (payee, huge) = ("=cmd|' /C calc'!A0", u128::MAX - 100);
    service.run(&open(payee));
    service.run(&issue("alice", huge));
    let memos = ["+1", " \t@SUM(A1)", "＝1", "a, \"b\"\n=c", "Zoë"];
    for (nonce, memo) in (0..).zip(memos) {
        let reference = Some(name(&format!("-{nonce}")));
        let terms = Terms { nonce, reference, memo: memo.into(), ..Terms::default() };
        service.client.submit(&service.sign(&pay("alice", payee, 1), terms)).unwrap();
    }

    let body = get(&service, "/statement.csv?asset=EUR&account=alice&since=6", None).unwrap();
    let text = io::read_to_string(body).unwrap();
    let header =
        "seq,operation,counterparty,direction,amount,balance,hold,captured,group,reference";
    assert!(text.starts_with(&format!("{header},memo,id\n")));
    let rows = csv::Reader::from_reader(text.as_bytes()).into_records().map(Result::unwrap);
    let rows: Vec<_> = rows.collect();
    let balance = "3402823669209384634633746074317682114.55";
    assert_eq!([&rows[0][4], &rows[0][5]], ["3402823669209384634633746074317682113.55", balance]);
    let payment: Vec<_> = rows[1].iter().collect();
    assert_eq!(payment[..5], ["7", "transfer", &format!("'{payee}"), "out", "0.01"]);
    assert_eq!(payment[6..10], ["", "", "", "'-0"]);
    let shown: Vec<_> = rows[1..].iter().map(|row| &row[10]).collect();
    assert_eq!(shown, ["'+1", "' \t@SUM(A1)", "'＝1", memos[3], memos[4]]);

    let (url, folder) = (service.url(), service.folder.path().to_str().unwrap());
    let statement = |more: &str, status, words| {
        let fixed = ["statement", "--url", &url, "--dir", folder, "--asset", "EUR", "--account"];
        sumac(&fixed.into_iter().chain(more.split(' ')).collect::<Vec<_>>(), status, words)
    };
    assert_eq!(statement("alice --since 6", 0, ""), text);
    let newest =
        statement("alice --order newest --direction in --operation issue --until 6", 0, "");
    assert_eq!(newest.lines().map(|row| &row[..2]).collect::<Vec<_>>(), ["se", "6,", "4,"]);
    let json = statement("alice --json --since 11", 0, "");
    assert_eq!(serde_json::from_str::<Line>(&json).unwrap().memo, "Zoë");
    statement("carol", 1, "has no account \"carol\"");
    statement("alice --order up", 2, "`oldest` or `newest`");
}

#[test]
fn the_openapi_document_offers_no_null_that_a_query_cannot_say() {
    let document = openapi(built_in().find("ledger").unwrap());
    for route in ["statement", "statement.csv", "events", "assets", "accounts", "holds"] {
        let parameters = &document["paths"][format!("/v1/{route}")]["get"]["parameters"];
        assert!(parameters.is_array() && !parameters.to_string().contains("\"null\""), "{route}");
    }
}

#[test]
#[ignore = "slow: it needs a table that is larger than a socket's buffers"]
fn downloads_past_the_limit_are_refused_and_a_long_one_comes_whole() {
    let service = Service::bank(|options| {
        (options.service.paused, options.service.max_backlog) = (true, Some(9999))
    });
    for thousand in 0..6u64 {
        let terms = |n: u64| Terms { memo: "\"".repeat(1024), ..nonce(1000 * thousand + n) };
        let requests = (0..1000).map(|n| service.sign(&pay("alice", "bob", 0), terms(n)));
        service.client.submit_all(&requests.collect::<Vec<_>>(), |_| ()).unwrap();
    }
    let download = || get(&service, "/statement.csv?asset=EUR&account=alice", None);
    let mut stalled: Vec<_> = (0..8).map(|_| download().unwrap()).collect();
    assert_eq!(download().err().unwrap().code, Code::Busy);
    assert_eq!(io::read_to_string(stalled.remove(0)).unwrap().lines().count(), 6002);
    eventually(|| download().ok());
}
