//! Lists that add up, whatever runs while they are read.

use serde_json::Value;
use sumac_apps::ledger::Account;
use sumac_wire::Code;

use crate::{gateway::Gateway, harness::*};

#[test]
fn a_list_is_read_as_of_its_first_page_and_balances_as_of_one_snapshot() {
    let service = Service::bank(|options| {
        (options.service.paused, options.service.max_backlog) = (true, Some(u64::MAX))
    });
    let rows: String = (0..1000).map(|number| format!("issue,,b{number:03}x,EUR,0\n")).collect();
    service.sumac(
        &format!("import {}", service.save("in.csv", &format!("op,from,to,asset,amount\n{rows}"))),
        0,
        "",
    );
    service.run(&hold("alice", "bob", 30, None));

    // Alice is on the first page, and Bob on the second.
    let mut accounts = service.client.items::<Account>("/accounts", [("asset", "EUR")]);
    let first = accounts.next().unwrap().unwrap();
    service.run(&pay("alice", "bob", 5));
    let rest: u128 = accounts.map(|account| account.unwrap().balance.0).sum();
    assert_eq!((first.balance.0, first.held.0, rest), (70, 30, 0));

    let (as_of, client) = (service.executed(), service.client.clone());
    let gateway = Gateway::new(&service, move |call| {
        if call.target.starts_with("/v1/snapshot") {
            return (
                200,
                serde_json::json!({ "as_of": client.snapshot().unwrap().as_of }).to_string(),
            );
        }
        if call.target.starts_with("/v1/accounts") {
            let payment = pay("alice", "bob", 1);
            client.run(&payment, Default::default(), &signer(&payment)).unwrap();
        }
        call.forward()
    });
    let table = service.sumac(&format!("balances --url {}", gateway.url), 0, "");
    let lines: Vec<_> = table.lines().collect();
    let (alice, bob) =
        (format!("alice,EUR,0.65,0.30,{as_of}"), format!("bob,EUR,0.05,0.00,{as_of}"));
    assert_eq!(
        [lines[0], lines[1], lines[1002]],
        ["account,asset,balance,held,as_of", &alice, &bob]
    );
    assert_eq!(service.balance("bob"), 7);
}

#[test]
fn a_snapshot_that_is_not_kept_is_an_error_and_never_the_present() {
    let mut service = Service::paused_bank();
    let alice = |service: &Service, as_of: &str| {
        let query = [("asset", "EUR"), ("account", "alice"), ("as_of", as_of)];
        service.client.api.get::<Value>("/account", &query)
    };
    assert_eq!(alice(&service, "now").unwrap()["as_of"], 4);
    service.run(&pay("alice", "bob", 1));
    assert_eq!(alice(&service, "4").unwrap()["balance"], "100");
    assert_eq!(code(alice(&service, "3")), Code::SnapshotExpired);
    assert_eq!(code(alice(&service, "soon")), Code::Malformed);
    service.restart(|options| options.service.paused = true);
    assert_eq!(code(alice(&service, "4")), Code::SnapshotExpired);
}
