//! All traders share one token, and none of the routes that it opens shows one of them another's affairs.

use std::time::{SystemTime, UNIX_EPOCH};

use sumac_apps::exchange::asset_key;
use sumac_circuits::slot::ADMIN_KEY;
use sumac_protocol::encoding::Element;
use sumac_wire::{
    Code,
    events::EventId,
    read::{READ_HEADER, SignedRead, Target},
};

use super::*;
use crate::harness::{code, eventually};

/// Ann's ask is request 10, and Bo's bid 11. Then come their match, Bo's refund, and Bo's withdrawal.
fn traded() -> (Service, ReceiptReport) {
    let service = pool(paused);
    let terms = Terms { reference: Some(name("secret")), ..Terms::default() };
    let ask = service.client.run(&place("ann", "ORE", Sell, 5, 10), terms, &key("ann")).unwrap();
    run(&service.client, &place("bo", "ORE", Buy, 2, 11));
    run(
        &service.client,
        &Operation::Withdraw { asset: name("EUR"), trader: name("bo"), amount: Amount(1) },
    );
    (service, ask)
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

/// The status and the body of a `GET` with a read that Ann's home has signed for `signed`.
fn get(
    service: &Service,
    target: &str,
    (signed, expires, key): (&str, u64, &SecretKey),
) -> (u16, String) {
    let (path, query) = signed.split_once('?').unwrap_or((signed, ""));
    let signed = Target { service: service.client.service.into(), path, query };
    let read = SignedRead::until(expires, signed, trader_key(&name("ann")), key);
    let token = service.folder.secret("app.token").unwrap().expose_as_token();
    let call = sumac_host::http::agent().get(format!("{}/v1{target}", service.url()));
    let call = call
        .header("Authorization", format!("Bearer {token}"))
        .header(READ_HEADER, read.to_header());
    let mut response = call.call().unwrap();
    (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
}

#[test]
fn no_token_alone_opens_any_read_but_the_list_of_markets() {
    let (service, _) = traded();
    let document: Value = service.client.api.get("/openapi.json", &[]).unwrap();
    let (mut open, mut signed) = (Vec::new(), 0);
    for (path, item) in document["paths"].as_object().unwrap() {
        let needs = &item["get"]["security"][0];
        if needs.get("signed_read").is_some() {
            // This client has the admin's token.
            assert_eq!(
                code(service.client.api.get::<Value>(&path[3..].replace(['{', '}'], ""), &[])),
                Code::UnsignedRead
            );
            signed += 1;
        } else if needs.get("token").is_some() {
            open.push(path.as_str());
        }
    }
    assert_eq!((open, signed), (vec!["/v1/markets", "/v1/snapshot"], 9));
}

#[test]
fn a_signed_read_shows_only_what_its_home_is_a_party_to() {
    let (service, ask) = traded();
    let [ann, bo] = ["ann", "bo"].map(|trader| reading_as(&service.client, trader));
    let custodian =
        service.client.reading_as(asset_key(&name("EUR")), &wallet().asset(&name("EUR")));
    let admin = service.client.reading_as(ADMIN_KEY, &test_key("admin"));
    let events = |client: &Client| {
        client.events(Start::Since(1), false).map(Result::unwrap).collect::<Vec<_>>()
    };
    let seen = [&ann, &bo, &custodian, &admin]
        .map(|client| events(client).iter().map(|e| e.seq).collect::<Vec<_>>());
    assert_eq!(seen, [&[5, 6, 10, 12][..], &[8, 9, 11, 12, 13, 14], &[6, 9, 14], &[1, 2, 3, 4, 7]]);

    let home = trader_key(&name("ann"));
    for (client, is_shown) in [(&ann, true), (&bo, false), (&custodian, false), (&admin, false)] {
        let found = [
            client.receipt_by_id(ask.receipt.id).unwrap().is_some(),
            client.receipt_by_reference(home, &name("secret")).unwrap().is_some(),
            client.receipt_by_nonce(home, 0).unwrap().is_some(),
            client.home(home).unwrap().is_some(),
            !client.api.list::<OpenOrder>("/orders", &[]).unwrap().is_empty(),
        ];
        assert_eq!(found, [is_shown; 5]);
    }
    let fills = |client: &Client| {
        client.api.list::<Fill>("/fills", &[]).unwrap().iter().map(|f| f.order).collect::<Vec<_>>()
    };
    assert_eq!([&ann, &bo, &admin].map(fills), [vec![10], vec![11], vec![]]);

    // A cursor is no way to test a guess at another's request.
    let cursor = EventId { sent: [10, 0, 0], tag: EventId::tag(ask.receipt.id) };
    assert_eq!(
        ann.events(Start::After(cursor), false).map(|e| e.unwrap().seq).collect::<Vec<_>>(),
        [12]
    );
    assert_eq!(code(bo.events(Start::After(cursor), false).next().unwrap()), Code::NotFound);

    // What the two parties to a match share names neither, nor the limit of the newer order.
    let matched = events(&ann).pop().unwrap().report.unwrap();
    let operation: Value = serde_json::from_str(matched.request.operation.get()).unwrap();
    assert_eq!(operation, json!({"type": "match", "base": "ORE", "quote": "EUR", "side": "buy"}));
    let trade = json!({"price": "10", "quantity": "2", "taker": 11, "maker": 10});
    assert_eq!(
        (&matched.outcome, matched.receipt.response[1]),
        (&json!({"result": "ok", "trade": trade}), Element::default())
    );

    // Nor does it help to send the step, whose id is easy to work out.
    let forged = admin.sign(&operation, nonce(12), &test_key("admin")).unwrap();
    assert_eq!(admin.id_of(&forged).unwrap(), matched.receipt.id);
    assert_eq!(code(admin.submit(&forged)), Code::Unprovable);
}

#[test]
fn a_full_backlog_does_not_say_which_references_another_has_used() {
    let (mut service, _) = traded();
    service
        .restart(|options| (options.service.paused, options.service.max_backlog) = (true, Some(1)));
    for guess in ["secret", "other"] {
        let terms = Terms { reference: Some(name(guess)), nonce: 9, ..Terms::default() };
        let probe =
            service.client.sign(&place("ann", "ORE", Sell, 5, 10), terms, &key("bo")).unwrap();
        assert_eq!(code(service.client.submit(&probe)), Code::BadSignature);
    }
}

/// The archive is gone, so an answer that had read the journal would differ from one that had not.
#[test]
fn a_guess_at_anothers_reference_is_turned_away_without_a_read_of_the_journal() {
    let (mut service, _) = traded();
    service.stop();
    service.folder.archive_to(service.path("archive").as_ref()).unwrap();
    service.restart(|options| options.service.retention = Some(Duration::ZERO));
    service.close();
    eventually(|| (service.daemon.as_ref()?.status().services[0].pruned > 0).then_some(()));
    std::fs::remove_dir_all(service.path("archive")).unwrap();
    for (trader, expected) in [("bo", Code::BadSignature), ("ann", Code::Pruned)] {
        let terms = Terms { reference: Some(name("secret")), nonce: 9, ..Terms::default() };
        let probe = service.client.sign(&place("ann", "ORE", Sell, 5, 10), terms, &key(trader));
        assert_eq!(code(service.client.submit(&probe.unwrap())), expected);
    }
}

#[test]
fn a_read_holds_for_one_call_and_a_short_time_and_only_while_its_key_owns_the_home() {
    let (service, _) = traded();
    let (ann, soon) = (&key("ann"), now() + 200);
    let refusal = |target, read| {
        serde_json::from_str::<Value>(&get(&service, target, read).1).unwrap()["code"].clone()
    };
    assert_eq!(get(&service, "/fills?since=1", ("/fills?since=1", soon, ann)).0, 200);
    assert_eq!(refusal("/orders", ("/balances", soon, ann)), "bad_signature");
    assert_eq!(refusal("/fills?since=1", ("/fills?since=99", soon, ann)), "bad_signature");
    let bo = key("bo");
    assert_eq!(refusal("/orders", ("/orders", soon, &bo)), "bad_signature");
    for expires in [0, now() - 1, now() + 3600, u64::MAX] {
        assert_eq!(refusal("/orders", ("/orders", expires, ann)), "unsigned_read");
    }

    // A stream that follows the service ends with its signature.
    let stream = crate::harness::eventually(|| {
        Some(get(&service, "/events", ("/events", now() + 1, ann)))
            .filter(|answer| answer.1.contains("executed"))
    });
    assert_eq!(stream.0, 200);

    let rotation =
        Operation::RotateKey { asset: None, trader: Some(name("ann")), owner: bo.public() };
    service.client.run(&rotation, Terms::default(), ann).unwrap();
    assert_eq!(refusal("/orders", ("/orders", now() + 200, ann)), "bad_signature");
    assert_eq!(get(&service, "/orders", ("/orders", now() + 200, &bo)).0, 200);
}
