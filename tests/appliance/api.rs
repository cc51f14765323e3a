//! What the API admits, what it turns away, and that turning away changes nothing.

use std::thread;

use serde::Deserialize;
use serde_json::{Value, json};
use sumac_apps::{
    built_in,
    ledger::{Account, Operation},
};
use sumac_framework::app::Terms;
use sumac_protocol::{encoding::Element, receipt::Status, signature::SecretKey};
use sumac_prover_daemon::MAX_REQUEST_BYTES;
use sumac_sdk::Wallet;
use sumac_testkit::test_key;
use sumac_wire::{BulkResult, BulkResults, Code, MAX_BULK_ITEMS, Proving, ReceiptReport};

use crate::harness::*;

impl Service {
    /// Posts bytes as they are. Returns the status, the content type and the body.
    pub fn post(&self, path: &str, body: &[u8]) -> (u16, String, Value) {
        let token = self.folder.secret("app.token").unwrap().expose_as_token();
        let call = sumac_host::http::agent().post(format!("{}/v1{path}", self.url()));
        let call = call
            .header("Authorization", format!("Bearer {token}"))
            .header("Expect", "100-continue");
        let mut response = call.send(body).unwrap();
        let kind = response.headers()["content-type"].to_str().unwrap().to_owned();
        let body = serde_json::from_slice(&response.body_mut().read_to_vec().unwrap()).unwrap();
        (response.status().as_u16(), kind, body)
    }
}

#[test]
fn a_bad_request_gets_its_cause_and_changes_nothing() {
    let service = Service::paused_bank();
    let good = serde_json::to_value(service.sign(&pay("alice", "bob", 1), nonce(0))).unwrap();
    let with = |pointer: &str, value: Value| {
        let mut body = good.clone();
        *body.pointer_mut(pointer).unwrap() = value;
        body.to_string().into_bytes()
    };
    let signed = |operation, terms, key| {
        serde_json::to_vec(&service.client.sign(&operation, terms, &key).unwrap()).unwrap()
    };
    let (alice, bank) = (|| signer(&pay("alice", "bob", 0)), || signer(&open("bob")));
    let elsewhere = sumac_sdk::sign(
        service.client.app,
        Element::default(),
        &good["operation"].to_string(),
        nonce(0),
        &alice(),
    );
    let amount = |value: Value| with("/operation/amount", value);
    let cases = [
        (b"".to_vec(), 400, "malformed", "EOF"),
        (b"\xff".to_vec(), 400, "malformed", "utf-8"),
        ("[".repeat(4000).into(), 400, "malformed", ""),
        ("[".repeat(100_000).into(), 413, "too_large", "JSON values"),
        (
            good.to_string().replacen('{', "{\"nonce\":1,", 1).into(),
            400,
            "malformed",
            "duplicate field",
        ),
        (
            good.to_string().replacen('{', "{\"extra\":1,", 1).into(),
            400,
            "malformed",
            "unknown field",
        ),
        (with("/operation/type", json!("mint")), 400, "malformed", "unknown variant"),
        (with("/operation/to", json!("")), 400, "malformed", "empty"),
        (with("/operation/to", json!("x".repeat(256))), 400, "malformed", "255 bytes"),
        (amount(json!("-1")), 400, "malformed", "whole number"),
        (amount(json!("1.5")), 400, "malformed", "whole number"),
        (amount(json!("340282366920938463463374607431768211456")), 400, "malformed", "2^128"),
        (amount(json!(1)), 400, "malformed", "expected a string"),
        (with("/nonce", json!(1u64 << 48)), 400, "malformed", "2^48"),
        (with("/signer", json!("00".repeat(32))), 400, "malformed", "public key"),
        (with("/signature", json!("ff".repeat(48))), 400, "malformed", "order"),
        (vec![b' '; MAX_REQUEST_BYTES + 1], 413, "too_large", "bytes"),
        (amount(json!("2")), 403, "bad_signature", "is not the signer's"),
        (
            signed(pay("alice", "bob", 1), nonce(0), test_key("thief")),
            403,
            "bad_signature",
            "has another key",
        ),
        (signed(pay("nobody", "bob", 1), nonce(0), alice()), 403, "bad_signature", "is unknown"),
        (serde_json::to_vec(&elsewhere.unwrap()).unwrap(), 403, "bad_signature", "this service"),
        (signed(issue("bob", 1), nonce(1), bank()), 409, "nonce_used", "used"),
        (
            signed(pay("alice", "bob", 1), Terms { valid_until: Some(4), ..nonce(0) }, alice()),
            410,
            "expired",
            "5",
        ),
    ];
    for (body, status, code, words) in cases {
        let (found, kind, problem) = service.post("/requests", &body);
        assert_eq!(
            (found, &*kind, problem["code"].as_str()),
            (status, "application/problem+json", Some(code))
        );
        assert!(problem["detail"].as_str().unwrap().contains(words), "{problem}");
        assert_eq!(problem["retryable"], false);
    }
    assert_eq!((service.executed(), service.balance("alice")), (4, 100));
    assert_eq!(service.post("/requests", good.to_string().as_bytes()).2["receipt"]["seq"], 5);
}

#[test]
fn nonces_may_come_out_of_order_within_the_window() {
    let service = Service::paused_bank();
    let send = |n| service.client.submit(&service.sign(&pay("alice", "bob", 1), nonce(n)));
    for fresh in [70, 7, 69] {
        send(fresh).unwrap();
    }
    assert_eq!(code(send(6)), Code::NonceTooOld);
    assert_eq!(service.balance("bob"), 3);
}

#[test]
fn amounts_are_exact_up_to_128_bits() {
    let service = Service::paused_bank();
    let result = |operation| service.run(&operation).outcome["result"].as_str().unwrap().to_owned();
    assert_eq!(result(issue("bob", u128::MAX)), "insufficient_funds");
    assert_eq!(result(issue("bob", u128::MAX - 100)), "ok");
    assert_eq!(result(pay("bob", "alice", (1 << 53) + 1)), "ok");
    assert_eq!(service.balance("alice"), (1 << 53) + 101);
    assert_eq!(result(pay("alice", "bob", (1 << 53) + 101)), "ok");
    for (to, amount) in [("bob", u128::MAX), ("alice", 0), ("alice", u128::MAX)] {
        assert_eq!(result(pay("bob", to, amount)), "ok");
    }
    assert_eq!([service.balance("alice"), service.balance("bob")], [u128::MAX, 0]);
}

#[test]
fn the_same_request_twenty_times_at_once_runs_once() {
    let service = Service::paused_bank();
    let request = service.sign(&pay("alice", "bob", 10), nonce(0));
    let receipts = thread::scope(|scope| {
        let calls: Vec<_> =
            (0..20).map(|_| scope.spawn(|| service.client.submit(&request))).collect();
        calls.into_iter().map(|call| call.join().unwrap().unwrap().receipt).collect::<Vec<_>>()
    });
    assert!(receipts.iter().all(|receipt| *receipt == receipts[0]));
    assert_eq!((service.executed(), service.balance("bob")), (5, 10));
}

#[test]
fn eight_callers_who_make_the_same_payment_at_once_make_eight() {
    let service = Service::paused_bank();
    thread::scope(|scope| {
        (0..8).for_each(|_| drop(scope.spawn(|| service.run(&pay("alice", "bob", 1)))))
    });
    assert_eq!(service.balance("bob"), 8);
}

#[test]
fn a_repeat_gets_its_first_receipt_after_expiry_rotation_and_restart_but_a_forged_one_does_not() {
    let mut service = Service::paused_bank();
    let mut request =
        service.sign(&pay("alice", "bob", 10), Terms { valid_until: Some(5), ..nonce(0) });
    let first = service.client.submit(&request).unwrap().receipt;
    let (asset, account) = (Some(name("EUR")), Some(name("alice")));
    service.run(&Operation::RotateKey { asset, account, owner: test_key("new").public() });
    service.restart(|options| options.service.paused = true);
    assert_eq!(service.client.submit(&request).unwrap().receipt, first);

    (request.signer, request.signature) =
        (test_key("thief").public(), test_key("thief").sign(first.id.0));
    assert_eq!(code(service.client.submit(&request)), Code::BadSignature);
    assert_eq!(
        code(service.client.submit(&service.sign(&pay("alice", "bob", 1), nonce(2)))),
        Code::BadSignature
    );
}

#[test]
fn a_reference_is_used_once_by_each_home_even_for_a_refusal() {
    let service = Service::paused_bank();
    let send = |operation, n| {
        service
            .client
            .submit(&service.sign(&operation, Terms { reference: Some(name("r")), ..nonce(n) }))
    };
    let refused = send(pay("alice", "bob", 101), 0).unwrap();
    assert_eq!(refused.outcome["result"], "insufficient_funds");
    assert_eq!(send(issue("alice", 1), 3).unwrap().receipt.seq, 6);
    assert_eq!(send(pay("alice", "bob", 101), 1).unwrap().receipt, refused.receipt);
    assert_eq!(code(send(pay("alice", "bob", 1), 1)), Code::ReferenceConflict);

    let home = service.client.home_of(&pay("alice", "bob", 0)).unwrap();
    let find = |reference| service.client.receipt_by_reference(home, &name(reference)).unwrap();
    assert_eq!((find("r").unwrap().receipt, find("rr").is_none()), (refused.receipt, true));
    assert_eq!(service.executed(), 6);
}

#[test]
fn a_bulk_call_runs_in_order_with_a_result_for_each() {
    let service = Service::paused_bank();
    let signed = |operation, n| serde_json::to_value(service.sign(&operation, nonce(n))).unwrap();
    let payment = signed(pay("carol", "bob", 5), 0);
    let requests = [
        &payment,
        &signed(open("carol"), 3),
        &json!(7),
        &signed(issue("carol", 5), 4),
        &payment,
        &payment,
    ];
    let answer: BulkResults = service
        .client
        .api
        .send("POST", "/requests/bulk", &json!({ "requests": requests }))
        .unwrap();
    let results = answer.results.iter().map(|result| match result {
        BulkResult::Ok(report) => Ok(report.receipt.seq),
        BulkResult::Error(problem) => Err(problem.code),
    });
    let expected = [Err(Code::BadSignature), Ok(5), Err(Code::Malformed), Ok(6), Ok(7), Ok(7)];
    assert_eq!((results.collect::<Vec<_>>(), service.balance("bob")), (expected.to_vec(), 5));

    let requests = [signed(issue("carol", 1), 4), signed(pay("carol", "bob", 1), 1)];
    let stopping = json!({ "requests": requests, "stop_on_error": true });
    let results = &service.post("/requests/bulk", stopping.to_string().as_bytes()).2["results"];
    assert_eq!(
        [0, 1].map(|i| results[i]["error"]["code"].as_str()),
        [Some("nonce_used"), Some("skipped")]
    );

    let too_many =
        json!({ "requests": vec![signed(pay("alice", "bob", 1), 0); MAX_BULK_ITEMS + 1] });
    assert_eq!(service.post("/requests/bulk", too_many.to_string().as_bytes()).0, 413);
    assert_eq!(service.executed(), 7);
}

#[test]
fn names_are_whole_and_compared_in_normal_form() {
    let service = Service::paused_bank();
    for account in ["a", "ab", "caf\u{e9}", "a/b?c=d&e #<b>"] {
        assert_eq!(service.run(&open(account)).outcome["result"], "ok");
    }
    service.run(&pay("alice", "a", 1));
    let request =
        serde_json::to_string(&service.sign(&pay("alice", "caf\u{e9}", 2), nonce(1))).unwrap();
    assert_eq!(service.post("/requests", request.replace('\u{e9}', "e\u{301}").as_bytes()).0, 200);
    let balances =
        ["a", "ab", "caf\u{e9}", "cafe\u{301}", "a/b?c=d&e #<b>"].map(|name| service.balance(name));
    assert_eq!(balances, [1, 0, 2, 2, 0]);

    let (mut names, mut cursor) = (Vec::new(), None::<String>);
    while names.is_empty() || cursor.is_some() {
        let mut query = vec![("asset", "EUR"), ("limit", "2")];
        query.extend(cursor.as_deref().map(|cursor| ("cursor", cursor)));
        let page: sumac_framework::app::Page<Account> =
            service.client.api.get("/accounts", &query).unwrap();
        names.extend(page.items.iter().map(|account| account.account.to_string()));
        cursor = page.next;
    }
    assert_eq!(names, ["a", "a/b?c=d&e #<b>", "ab", "alice", "bob", "caf\u{e9}"]);
}

#[test]
fn a_key_with_leading_zero_bytes_works_in_any_spelling_of_hex() {
    let service = Service::bank(|_| ());
    let mut keys = (0..).map(|i| test_key(&format!("{i}")));
    let key: SecretKey = keys.find(|key| key.public().to_string().starts_with("00")).unwrap();
    service.run(&Operation::OpenAccount {
        asset: name("EUR"),
        account: name("zed"),
        owner: key.public(),
    });

    let mut request =
        serde_json::to_value(service.client.sign(&pay("zed", "zed", 0), nonce(0), &key).unwrap())
            .unwrap();
    request["signer"] = format!("0x{}", key.public().to_string().to_uppercase()).into();
    assert_eq!(
        service.post("/requests", request.to_string().as_bytes()).2["outcome"]["result"],
        "ok"
    );
    service.close();
}

#[test]
fn past_the_backlog_requests_are_told_to_come_back_and_keep_their_order() {
    let service = Service::bank(|options| {
        (options.service.paused, options.service.max_backlog) = (true, Some(5))
    });
    let requests: Vec<_> =
        (0..3).map(|n| service.sign(&pay("alice", "bob", 1), nonce(n))).collect();
    let first = service.client.submit(&requests[0]).unwrap();
    let (status, _, problem) =
        service.post("/requests", &serde_json::to_vec(&requests[1]).unwrap());
    assert_eq!(
        (status, &problem["code"], &problem["retryable"]),
        (429, &json!("backlog"), &json!(true))
    );
    assert_eq!(service.client.submit(&requests[0]).unwrap().receipt, first.receipt);

    let resume = |_: &_| {
        _ = service
            .client
            .api
            .send::<Proving>("PUT", "/proving", &Proving { paused: false })
            .unwrap()
    };
    let results = service.client.submit_all(&requests, resume).unwrap();
    assert_eq!(
        results.into_iter().map(|result| result.unwrap().receipt.seq).collect::<Vec<_>>(),
        [5, 6, 7]
    );
}

#[test]
fn a_wait_that_times_out_says_how_far_the_request_has_come() {
    let service = Service::paused_bank();
    let path = format!("/receipts/{}", service.run(&pay("alice", "bob", 1)).receipt.id);
    let get = |timeout| {
        service.client.api.get::<ReceiptReport>(&path, &[("wait", "final"), ("timeout", timeout)])
    };
    assert_eq!(get("0").unwrap().status, Status::Executed);
    assert_eq!(code(get("301")), Code::Malformed);
}

#[test]
fn an_id_with_only_the_indexed_half_of_anothers_is_not_found_and_not_waited_for() {
    let service = Service::paused_bank();
    let mut bytes = service.run(&pay("alice", "bob", 1)).receipt.id.0.to_bytes_be();
    bytes[15] ^= 1;
    let id = Element::try_from(sumac_protocol::encoding::Bytes(bytes)).unwrap();
    let (started, wait) = (std::time::Instant::now(), [("wait", "final"), ("timeout", "300")]);
    let answer = service.client.api.get::<ReceiptReport>(&format!("/receipts/{id}"), &wait);
    assert_eq!(code(answer), Code::NotFound);
    assert!(started.elapsed().as_secs() < 300);
}

#[test]
fn the_reference_has_one_true_row_for_every_error_and_every_refusal() {
    let rows = include_str!("../../docs/errors.md").lines().filter_map(|l| l.strip_prefix("| `"));
    let mut rows: Vec<_> = rows.map(|row| row.split_once("` | ").unwrap()).collect();
    let names = |app, schema: &str| {
        let document = sumac_prover_daemon::openapi(built_in().find(app).unwrap());
        Vec::<String>::deserialize(&document["components"]["schemas"][schema]["enum"]).unwrap()
    };
    let mut take = |name: &str, start: &str| {
        let found = rows.iter().position(|row| row.0 == name && row.1.starts_with(start));
        rows.remove(found.unwrap_or_else(|| panic!("no row begins: | `{name}` | {start}")));
    };
    for name in names("ledger", "Code") {
        let problem = Code::deserialize(json!(name)).unwrap().because("");
        take(
            &name,
            &format!("{} | {} |", problem.status, if problem.retryable { "yes" } else { "no" }),
        );
    }
    let apps = ["ledger", "payments", "exchange", "kv", "token"];
    for name in apps.into_iter().flat_map(|app| names(app, "Verdict")) {
        if name != "ok" {
            take(&name, "");
        }
    }
    assert_eq!(rows, []);
}

#[test]
fn an_apps_type_does_not_replace_one_of_the_daemons_that_has_its_name() {
    let document = sumac_prover_daemon::openapi(built_in().find("exchange").unwrap());
    let schemas = &document["components"]["schemas"];
    assert_eq!(schemas["Role"]["enum"], json!(["request", "audit", "combine", "node", "leaf"]));
    assert_eq!(schemas["AppRole"]["enum"], json!(["taker", "maker"]));
    assert!(schemas["Fill"].to_string().contains("/schemas/AppRole"));
}

#[test]
fn the_wallet_derives_the_published_keys() {
    let vectors: Value =
        serde_json::from_str(include_str!("../../docs/test-vectors.json")).unwrap();
    let wallet = Wallet([9; 32].into());
    let keys = [
        wallet.asset(&name("EUR")),
        wallet.account(&name("円"), &name("zoé")),
        wallet.client(&name("carol")),
    ];
    for (index, key) in keys.iter().enumerate() {
        assert_eq!(vectors["wallet"][index]["out"]["public_key"], json!(key.public()));
    }
}
