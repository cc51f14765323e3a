//! The auditor's commands, against services that behave and services that do not.

use std::fs;

use serde_json::{Value, json};
use sumac_wire::ReceiptReport;

use crate::{cheating::honest_trace, harness::*};

const DEV: &str = "--allow-dev-keys";

#[test]
fn verify_has_an_exit_status_for_each_kind_of_trace() {
    let (scratch, trace) = (tempfile::tempdir().unwrap(), honest_trace());
    let path = scratch.path().join("trace.jsonl").to_str().unwrap().to_owned();
    let lines: Vec<_> = trace.split_inclusive('\n').collect();
    let proof = trace.find("\"groth16\":\"").unwrap() + 30;
    let flipped = [
        &trace[..proof],
        if &trace[proof..=proof] == "0" { "1" } else { "0" },
        &trace[proof + 1..],
    ]
    .concat();
    let cases = [
        (trace.clone(), 0, "GMT: 6 requests in 2 epochs"),
        (trace.replace('\n', "\r\n\r\n"), 0, "valid"),
        (flipped, 1, "epoch 1 fails check 2 (requests): the proof of batch 0 does not hold"),
        ([lines[0], lines[2]].concat(), 1, "epoch 1 fails check 1"),
        (String::new(), 2, "starts with a genesis"),
        ("account,asset\n".to_owned(), 2, "line 1"),
        (trace.replacen("\"version\":1", "\"version\":2", 1), 2, "unknown trace version 2"),
        (lines[0].to_owned(), 3, "0 requests"),
        (lines[..3].concat(), 3, "cut short"),
        (trace[..trace.len() - lines[3].len() - 500].to_owned(), 3, "5 requests in 1 epoch"),
    ];
    for (text, status, words) in cases {
        fs::write(&path, text).unwrap();
        sumac(&["verify", &path, DEV], status, words);
    }
    fs::write(&path, &trace).unwrap();
    sumac(
        &["verify", &path],
        1,
        "anyone can forge its proofs. To check it anyway, pass --allow-dev-keys",
    );
    sumac(&["verify", &path, DEV, "--max-age", "3600"], 3, "seconds ago");
    sumac(&["verify", "missing.jsonl"], 2, "missing.jsonl");
    let verdict: Value = sumac(&["verify", &path, "--json"], 1, "").parse().unwrap();
    assert_eq!(
        [&verdict["result"], &verdict["epoch"], &verdict["check"]],
        [&json!("invalid"), &json!(0), &json!(1)]
    );
}

#[test]
fn a_service_with_no_epoch_is_not_complete() {
    sumac(&["verify", &Service::paused_bank().url(), DEV], 3, "no epoch");
}

#[test]
fn an_auditor_resumes_and_catches_a_rollback_and_a_fork_which_others_can_check() {
    let mut service = Service::bank(|_| ());
    service.close();
    let twin = service.copy();
    let state = service.path("state.json");
    let audit = |source: &str, status, words| {
        sumac(&["verify", source, DEV, "--state", &state], status, words)
    };
    audit(&service.url(), 0, "4 requests in 1 epoch; checked");
    let paid = service.run(&pay("alice", "bob", 10));
    service.close();
    let checked = by_protocol("2 epochs; checked 4 proofs", "2 epochs; checked 3 proofs");
    audit(&service.url(), 0, checked);
    audit(&service.url(), 0, "5 requests in 2 epochs; ledger");
    let trace = service.save("trace.jsonl", &service.trace());
    audit(&trace, 0, "up to the bookmark were not checked");
    let unsigned_end = format!("{{\"end\":{{\"at\":0,\"signature\":\"{:0128}\"}}}}", 0);
    let forged = [service.trace().lines().next().unwrap(), &unsigned_end].join("\n");
    audit(&service.save("forged.jsonl", &forged), 1, "the end mark is not the operator's");

    audit(&twin.url(), 1, "rollback");
    audit(&twin.save("short.jsonl", &twin.trace()), 1, "rollback");
    let other = twin.run(&pay("alice", "bob", 99));
    twin.close();
    audit(&twin.url(), 1, "fork");
    let forked = twin.save("forked.jsonl", &twin.trace());
    audit(&forked, 1, "fork");
    twin.run(&pay("alice", "bob", 1));
    twin.close();
    audit(&twin.url(), 1, "fork");
    audit(&service.url(), 0, "valid");

    let receipt = |name, report: &ReceiptReport| {
        service.save(name, &serde_json::to_string_pretty(report).unwrap())
    };
    let (paid, other) = (receipt("paid.json", &paid), receipt("other.json", &other));
    let note = |name, trace: &str| {
        service.save(name, &verify(&fs::read_to_string(trace).unwrap()).unwrap().checkpoint)
    };
    let (ours, theirs) = (note("ours.note", &trace), note("theirs.note", &forked));
    let genesis = service.save("genesis.jsonl", service.trace().lines().next().unwrap());
    let evidence = |arguments: &[&str], status, words| {
        sumac(&[&["evidence"], arguments].concat(), status, words)
    };
    evidence(&[&trace, "--receipt", &paid, "--checkpoint", &ours], 0, "consistent");
    evidence(&[&trace, "--receipt", &other], 1, "another request 5");
    evidence(&[&genesis, "--receipt", &paid, "--receipt", &other], 1, "two receipts for request 5");
    evidence(
        &[&genesis, "--checkpoint", &ours, "--checkpoint", &theirs],
        1,
        "two checkpoints of size 3",
    );
    evidence(&[&twin.url(), "--checkpoint", &ours], 1, "another history");
    evidence(&[&genesis, "--receipt", &other], 3, "undecided");

    // Nobody else can make the operator look guilty.
    let framed = fs::read_to_string(&paid).unwrap().replace("\"seq\": 5", "\"seq\": 4");
    evidence(&[&trace, "--receipt", &service.save("framed.json", &framed)], 2, "request 4");
    let framed = fs::read_to_string(&ours).unwrap().replace("\n3\n", "\n2\n");
    evidence(&[&trace, "--checkpoint", &service.save("framed.note", &framed)], 2, "not signed");
}

#[test]
fn rotating_the_signing_key_does_not_disown_a_receipt() {
    let mut service = Service::bank(|_| ());
    service.close();
    let mut twin = service.copy();
    let paid = service.run(&pay("alice", "bob", 10));
    service.close();
    let receipt =
        service.save("paid.json", &serde_json::to_string(&service.finalised(&paid)).unwrap());

    twin.stop();
    sumac(
        &["upgrade", "--dir", &twin.path("service"), "--rotate-operator-key"],
        0,
        "now signs with",
    );
    twin.restart(|_| ());
    let verdict =
        sumac(&["evidence", &twin.url(), "--receipt", &receipt, "--json"], 1, "contradiction");
    assert_eq!(verdict.matches("is signed by a former key").count(), 4, "{verdict}");
}

#[test]
fn a_service_that_shows_one_history_as_its_checkpoint_and_another_as_its_trace_is_caught() {
    let mut service = Service::bank(|_| ());
    let (twin, state) = (service.copy(), service.path("state.json"));
    sumac(&["verify", &service.url(), DEV, "--state", &state], 3, "no epoch");
    twin.run(&pay("alice", "bob", 1));
    [&service, &twin].iter().for_each(|service| service.close());

    let (trace, note) = (twin.trace(), verify(&service.trace()).unwrap().checkpoint);
    let url = mock(move |request, _| match request.split(['/', '?', ' ']).nth(3) {
        Some("upgrades") => (200, "[]".to_owned()),
        Some("checkpoint") => (200, note.clone()),
        Some("trace") => (200, trace.clone()),
        _ => (404, String::new()),
    });
    for _ in 0..2 {
        sumac(&["verify", &url, DEV, "--state", &state], 1, "fork");
    }
}

#[test]
fn a_follower_reports_each_new_epoch() {
    use std::io::{BufRead, BufReader};
    let service = Service::bank(|_| ());
    let mut follow = command(&["verify", &service.url(), DEV, "--follow=1", "--json"]);
    let mut follower = follow.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut next = || lines.next().unwrap().unwrap().parse::<Value>().unwrap();
    let before = next();
    service.close();
    let after = next();
    follower.kill().unwrap();
    follower.wait().unwrap();
    assert_eq!(
        [&before["result"], &after["result"], &after["requests"]],
        [&json!("incomplete"), &json!("valid"), &json!(4)]
    );
}

fn export(service: &Service, report: &ReceiptReport, name: &str) -> String {
    let (id, dir, file) =
        (report.receipt.id.to_string(), service.path("service"), service.path(name));
    sumac(
        &["receipt", &id, "--url", &service.url(), "--dir", &dir, "--export", &file],
        0,
        "request",
    );
    file
}

#[test]
fn an_exported_receipt_verifies_offline_and_not_once_it_is_altered() {
    let mut service = Service::bank(|_| ());
    let refused = service.run(&pay("alice", "bob", 101));
    let early = export(&service, &refused, "early");
    service.close();
    let file = export(&service, &refused, "final");
    service.stop();

    sumac(&["verify-receipt", &early, DEV], 3, "request 5 is");
    sumac(&["verify-receipt", &file, DEV], 0, "request 5 is final");
    sumac(&["verify-receipt", &file], 1, "development keys");
    let text = fs::read_to_string(file).unwrap();
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let last_proof = text.rfind("\"groth16\":\"").unwrap() + 11;
    let alterations = [
        (text.replace("insufficient_funds", "ok"), 1, "says otherwise than the outcome"),
        (text.replace("\"amount\":\"101\"", "\"amount\":\"1\""), 1, "another request"),
        (text.replacen("\"index\":", "\"index\":1", 1), 1, "not in the epoch"),
        ([&text[..last_proof], "00", &text[last_proof + 2..]].concat(), 1, last_check()),
        (lines[..2].concat(), 3, "stops before the epoch"),
        (lines[1..].concat(), 2, "not an exported receipt"),
    ];
    for (altered, status, words) in alterations {
        sumac(&["verify-receipt", &service.save("altered", &altered), DEV], status, words);
    }
}

#[test]
fn after_an_upgrade_the_state_is_intact_old_receipts_check_and_the_auditor_must_pin() {
    let mut service = Service::bank(|_| ());
    let (dir, pins, keys) =
        (service.path("service"), service.path("pins.json"), service.path("new keys"));
    let id = service.client.service.to_string();
    sumac(&["pin", &pins, "--keys", LEDGER_KEYS.0.to_str().unwrap()], 2, "needs --service");
    sumac(
        &["pin", &pins, "--service", &id, "--keys", LEDGER_KEYS.0.to_str().unwrap()],
        0,
        "pinned",
    );
    service.close();
    let old = service.run(&pay("alice", "bob", 10));
    let proven = service.proved(&old);
    let old_file = service.save("old.json", &serde_json::to_string(&proven).unwrap());

    sumac(&["setup", &keys, "--sizes", "smallest", "--request-sizes", "13"], 0, "request 2^13");
    let upgrade = ["upgrade", "--dir", &dir, "--keys", &keys, "--rotate-operator-key"];
    sumac(&upgrade, 1, "another process");
    service.stop();
    sumac(&upgrade[..3], 1, "say what changes");
    sumac(
        &["upgrade", "--dir", &dir, "--dev-keys", "--app", "kv1", "--sizes", "smallest"],
        1,
        "its app never changes",
    );
    sumac(&upgrade, 0, "now signs with");
    assert!(!service.folder.secret_path("operator.key").exists());
    service.restart(|_| ());
    assert_eq!(service.run(&pay("bob", "alice", 10)).outcome["result"], "ok");
    service.close();

    let audit = |status, words: &str| {
        sumac(
            &["verify", &service.url(), DEV, "--pins", &pins, "--state", &service.path("state")],
            status,
            words,
        )
    };
    let last = by_protocol(1, 2);
    audit(3, &format!("valid up to epoch {last}, after which the service changes its keys"));
    sumac(&["pin", &pins, "--keys", &keys], 0, "pinned");
    let whole = by_protocol("6 requests in 2 epochs", "6 requests in 3 epochs");
    audit(0, whole);
    audit(0, &format!("{whole}; ledger"));
    sumac(&["evidence", &service.url(), "--receipt", &old_file], 0, "consistent");
    assert_eq!(service.finalised(&old).receipt.leaf, old.receipt.leaf);
    sumac(
        &["verify-receipt", &export(&service, &old, "old"), DEV, "--pins", &pins],
        0,
        "request 5 is final",
    );
}

also_on_protocol_2!(
    verify_has_an_exit_status_for_each_kind_of_trace,
    rotating_the_signing_key_does_not_disown_a_receipt,
    an_exported_receipt_verifies_offline_and_not_once_it_is_altered,
    after_an_upgrade_the_state_is_intact_old_receipts_check_and_the_auditor_must_pin,
);
