//! The commands and the daemon, before nodes that lose answers and drop history.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use serde_json::{Value, json};
use sumac_ethereum::{U256, abi};

use super::{SETTLER_METRICS, Site, TIMEOUT, entries_have_run};
use crate::harness::{eventually, expect};

const DEPOSIT: &str = "bridge deposit 100 --wallet alice --allow-dev-keys";

fn queued(site: &Site) -> u64 {
    site.bridge.view(&abi::queuedCall {}).unwrap().to()
}

#[test]
fn a_deposit_is_made_once_though_a_gateway_fails_or_the_command_is_killed_and_run_again() {
    let site = Site::new();
    let alice = site.holder("alice", 300);
    let gateway = site.node(|request, answer| {
        if request["method"] != "eth_sendRawTransaction" {
            return 200;
        }
        *answer = Value::Null;
        502
    });
    expect(site.command(DEPOSIT).env("SUMAC_ETHEREUM_RPC", &gateway), 0, "Queued 100");
    assert_eq!(queued(&site), 1);

    let anchor = site.bridge.anchor;
    let approve = abi::approveCall { spender: anchor.contract, amount: U256::from(200) };
    alice.call(&site.bridge.node, anchor.token, &approve).unwrap();
    site.chain.hold_mining(true);
    let mut child = site.command(DEPOSIT).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let has_sent = lines.any(|line| line.starts_with("Waiting for transaction"));
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(has_sent);
    site.chain.hold_mining(false);
    site.chain.mine(1);
    site.sumac(None, DEPOSIT, 0, "no second one is made");
    assert_eq!((queued(&site), site.on_chain(&alice)), (2, 100));

    // Once it has been reported, the same command is a new deposit.
    site.sumac(None, DEPOSIT, 0, "Queued 100");
    assert_eq!((queued(&site), site.on_chain(&alice)), (3, 0));
}

#[test]
fn exit_needs_only_the_nodes_newest_state() {
    let site = Site::new();
    site.holder("alice", 0);
    let node = site.node(|request, answer| {
        if request["method"] == "eth_getLogs" || request["params"][1] == true {
            *answer = json!({"error": {"code": 4444, "message": "pruned history unavailable"}});
        }
        200
    });
    let run = |line: &str, status, words| {
        expect(site.command(line).env("SUMAC_ETHEREUM_RPC", &node), status, words);
    };
    run(DEPOSIT, 1, "the Ethereum node lacks");
    run("bridge exit --wallet alice", 0, "Queued the exit");
    let token = site.bridge.anchor.token;
    run(&format!("bridge exit --wallet alice --contract {token}"), 1, "another kind of contract");
    assert_eq!(queued(&site), 1);
}

#[test]
fn the_metrics_show_a_deposit_that_cannot_be_credited() {
    let site = Site::new();
    let alice = site.holder("alice", 5);
    site.bridge.deposit(&mut site.bridge.sender(&alice), 5, None).unwrap();
    site.chain.set_balance(site.bridge.anchor.operator, 3 * 10_u128.pow(18));
    site.chain.mine(TIMEOUT / 4);
    let has_logs = Arc::new(AtomicBool::new(false));
    let shared = has_logs.clone();
    let node = site.node(move |request, answer| {
        if request["method"] == "eth_getLogs" && !shared.load(Ordering::SeqCst) {
            answer["result"] = json!([]);
        }
        200
    });
    let (daemon, api) = site.serve_at(&node, "sumac-data", true);
    let metrics = || {
        let response = sumac_host::http::agent().get(format!("{}/metrics", daemon.url())).call();
        let text = response.unwrap().body_mut().read_to_string().unwrap();
        let value = |name: &&str| -> Option<f64> {
            text.lines().find(|line| line.starts_with(name))?.rsplit(' ').next()?.parse().ok()
        };
        SETTLER_METRICS.iter().map(value).collect::<Option<Vec<_>>>()
    };
    let [failing, epochs, entries, used, ether, _] = eventually(metrics).try_into().unwrap();
    assert_eq!(
        [failing, epochs, entries, (100.0 * used).round(), ether],
        [1.0, 0.0, 1.0, 25.0, 3.0]
    );

    has_logs.store(true, Ordering::SeqCst);
    entries_have_run(&api, 1);
    eventually(|| metrics().filter(|values| values[..3] == [0.0; 3]));
}
