//! A receipt is `final` only once the client has verified its epoch's audit.

use std::{thread, time::Duration};

use sumac_protocol::{
    keys::{PINS_VERSION, Pins},
    receipt::Status,
};
use sumac_sdk::{ClientError, Start};

use super::*;
use crate::{process::Process, published};

/// What a client calls a receipt whose epoch is closed, and which it has not verified.
fn unverified() -> Status {
    by_protocol(Status::Proven, Status::Executed)
}

#[test]
fn a_withheld_or_false_audit_makes_nothing_final() {
    let service = Service::bank(|_| ());
    let (paid, before) = (service.run(&pay("alice", "bob", 1)), service.trace());
    service.close();
    let id = paid.receipt.id;
    let absent = |target: &str| target.starts_with("/v1/trace").then(|| (404, String::new()));
    for (gateway, words) in [
        (Gateway::new(&service, absent), "its trace cannot be had"),
        (Gateway::with_trace(&service, before), "its trace stops before that epoch"),
        (Gateway::with_trace(&service, with_false_proof(&service.trace())), last_check()),
    ] {
        let client = client(&service, &gateway.url, "user");
        let error = client.receipt(id, Status::Final).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");

        let lowered = client.receipt(id, Status::Executed).unwrap();
        assert_eq!(lowered.status, unverified());
        client.check(&lowered).unwrap();
        let events: Vec<_> = client.events(Start::Since(5), false).collect();
        let [Ok(executed), Ok(proven), Err(_)] = &events[..] else { panic!("{events:?}") };
        assert_eq!([executed.status, proven.status], [Status::Executed, Status::Proven]);
    }

    let gateway = Gateway::new(&service, absent);
    let ask = format!("receipt {id} --url {}", gateway.url);
    service.sumac(&format!("{ask} --wait final"), 1, "its trace cannot be had");
    service.sumac(&ask, 0, &format!("request 5 is {}", unverified()));
    service.sumac(&format!("receipt {id}"), 0, "request 5 is final");
    service.sumac(&format!("{ask} --wait final"), 0, "request 5 is final");
}

#[test]
fn each_epoch_is_verified_once_for_all_of_a_users_clients_and_an_old_one_stays_tied() {
    let mut service = Service::bank(|_| ());
    service.close();
    let twin = service.copy();
    let paid = service.run(&pay("alice", "bob", 1));
    service.close();

    let gateway = Gateway::new(&service, |_| None);
    let clients = [(); 4].map(|()| client(&service, &gateway.url, "user"));
    thread::scope(|scope| {
        for client in &clients {
            let wait = || client.receipt(paid.receipt.id, Status::Final).unwrap().status;
            scope.spawn(move || assert_eq!(wait(), Status::Final));
        }
    });
    let later = service.run(&pay("alice", "bob", 2));
    service.close();
    clients[0].receipt(later.receipt.id, Status::Final).unwrap();
    let events = clients[1].events(Start::Since(5), false).map(Result::unwrap);
    assert_eq!(events.filter(|event| event.status == Status::Final).count(), 2);
    assert_eq!(gateway.traces_asked_for(), ["compact=true&after=0", "compact=true&after=3"]);

    // To vouch for an old receipt takes no call, and another user has verified nothing.
    let (old, stranger) = (service.finalised(&paid), client(&service, &gateway.url, "stranger"));
    let calls = gateway.calls.lock().unwrap().len();
    assert_eq!(clients[2].vouch(old.clone()).status, Status::Final);
    assert_eq!(stranger.vouch(old).status, unverified());
    assert_eq!(gateway.calls.lock().unwrap().len(), calls);

    // The operator signs another epoch 2, which lies behind the bookmark.
    let other = twin.run(&pay("alice", "bob", 99));
    twin.close();
    let deceived = client(&service, &twin.url(), "user");
    let forked = deceived.receipt(other.receipt.id, Status::Final);
    assert!(matches!(forked, Err(ClientError::OtherHistory { .. })), "{forked:?}");
    assert_eq!(deceived.vouch(twin.finalised(&other)).status, unverified());
}

#[test]
fn what_was_verified_under_other_keys_is_not_final_under_ones_pins() {
    let service = Service::bank(|_| ());
    let paid = service.run(&pay("alice", "bob", 1));
    service.close();
    let (report, mut pinned) = (service.finalised(&paid), service.client.clone());
    let pins = |keys| Some(Pins { version: PINS_VERSION, service: service.client.service, keys });
    pinned.pins = pins(LEDGER_KEYS.1.pins());
    assert_eq!(pinned.vouch(report.clone()).status, Status::Final);
    pinned.pins = pins(LEDGER_KEYS.1.pins()[1..].to_vec());
    assert_eq!(pinned.vouch(report).status, unverified());
    let error = pinned.receipt(paid.receipt.id, Status::Final).unwrap_err();
    assert!(error.to_string().contains("is not pinned"), "{error}");
}

#[test]
fn a_wait_says_that_proving_is_paused() {
    let service = Service::paused_bank();
    let paid = service.run(&pay("alice", "bob", 1));
    // A wait that ends before the service has answered cannot know of the pause.
    let says_so = |seconds| {
        let waited = service.client.wait(&paid, Status::Final, Duration::from_secs(seconds));
        waited.unwrap_err().to_string().ends_with("proving is paused")
    };
    assert!([1, 10, 100].into_iter().any(says_so));

    let id = paid.receipt.id.to_string();
    for line in [&["receipt", &id, "--wait", "proven"][..], &["seal", "--wait"]] {
        let mut waiting = command(line);
        waiting.env("SUMAC_URL", service.url()).env("SUMAC_DIR", service.folder.path());
        assert!(Process::start(&mut waiting).after("proving is paused").contains("waits"));
    }
}

#[test]
fn keys_that_were_pinned_before_first_sight_leave_no_room_for_the_operators() {
    let service = Service::bank(|_| ());
    let id = service.run(&pay("alice", "bob", 1)).receipt.id;
    service.close();
    let mine = &published::KEYS.0;
    let line =
        format!("pin mine.json --service {} --keys {}", service.client.service, mine.display());
    expect(service.command(&line).env("SUMAC_STATE_DIR", service.path("careful")), 0, "pinned");
    let error = client(&service, &service.url(), "careful").receipt(id, Status::Final).unwrap_err();
    assert!(error.to_string().contains("other keys than you have pinned"), "{error}");
}

#[test]
fn final_and_verify_hold_a_service_to_what_the_other_has_seen() {
    let mut service = Service::bank(|_| ());
    let fork = service.copy();
    let [here, there] = [(&service, 1), (&fork, 2)].map(|(service, amount)| {
        let id = service.run(&pay("alice", "bob", amount)).receipt.id;
        service.close();
        id
    });
    let verify = |user: &str, of: &Service, more: &[&str], status, words| {
        let mut verify = command(&[&["verify", &of.url(), "--allow-dev-keys"], more].concat());
        expect(verify.env("SUMAC_STATE_DIR", service.path(user)), status, words);
    };

    client(&service, &service.url(), "payer").receipt(here, Status::Final).unwrap();
    verify("payer", &fork, &[], 1, "Keep both as evidence");
    verify("payer", &fork, &["--state", &service.path("new.json")], 1, "Keep both as evidence");

    verify("auditor", &service, &[], 0, "valid");
    let error = client(&service, &fork.url(), "auditor").receipt(there, Status::Final).unwrap_err();
    assert!(error.to_string().contains("checkpoints.json"), "{error}");
}

also_on_protocol_2!(a_withheld_or_false_audit_makes_nothing_final);
