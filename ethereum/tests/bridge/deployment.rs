//! Creating a bridge, and recognising one.

use std::{env, fs, path::Path};

use alloy_primitives::{B256, keccak256};
use serde::{Deserialize, Serialize};
use sumac_apps::token::Kind::Withdrawal;
use sumac_ethereum::{
    Anchor, Bridge, Node, abi, deployment, steps,
    testing::{CHAIN_ID, Fork, TestChain, test_wallet},
};
use sumac_protocol::{
    commitment::ZERO,
    keys::CircuitKey,
    operator::Operator,
    service::Charter,
    trace::{Epoch, Genesis},
};

use crate::world::*;

#[track_caller]
fn fails<T>(result: sumac_ethereum::Result<T>, words: &str) {
    let error = result.err().expect("an error").to_string();
    assert!(error.contains(words), "{error}");
}

fn planned(chain: &TestChain, id: u64, capacities: [usize; 3]) -> (Anchor, Genesis) {
    let anchor = Anchor::new(id, chain.create_token().unwrap(), address("operator"), TIMEOUT);
    (anchor, simulator(&anchor, capacities).genesis)
}

#[test]
fn a_contract_with_other_code_or_other_keys_is_not_taken_for_the_bridge() {
    // A byte of a message in the code, and the last of a key, which is just before the genesis entry.
    let places: [fn(&[u8], &Genesis) -> usize; 2] = [
        |data, _| data.windows(8).position(|text| text == b"too long").unwrap(),
        |data, genesis| {
            data.len() - serde_json::to_vec(genesis).unwrap().len().next_multiple_of(32) - 33
        },
    ];
    for place in places {
        let chain = TestChain::start(0).unwrap();
        let (anchor, genesis) = planned(&chain, CHAIN_ID, [8, 4, 2]);
        let mut data = deployment::data(&genesis).unwrap().to_vec();
        let at = place(&data, &genesis);
        data[at] ^= 1;
        test_wallet("operator").transact(&chain.node(), None, data.into()).unwrap();
        fails(Bridge::open(&chain.node(), anchor.contract), "its code or its keys are not");
    }
}

#[test]
fn only_the_contract_that_a_service_names_is_its_bridge() {
    let World { chain, bridge, service } = World::new();
    let (node, operator) = (chain.node(), test_wallet("operator"));
    assert!(deployment::deploy(&node, &operator, &service.genesis).unwrap().is_none());

    let copy = operator.transact(&node, None, deployment::data(&service.genesis).unwrap()).unwrap();
    fails(Bridge::open(&node, copy.contract_address.unwrap()), "the service names another");
    fails(Bridge::open(&node, bridge.anchor.token), "another kind of contract");
    fails(Bridge::open(&node, address("alice")), "nothing is deployed");
    let second = simulator(&bridge.anchor, [8, 4, 2]).genesis;
    fails(deployment::deploy(&node, &operator, &second), "it is another's");
    fails(Bridge::of(&node, second), "it is another's");

    let url = chain.url().to_owned();
    drop(chain);
    fails(Node::new(&url).chain(), "cannot be reached");
    let error = Node::new("a secret, and no URL").chain().unwrap_err().to_string();
    assert!(!error.contains("secret"), "{error}");
}

#[test]
fn a_deployment_that_cannot_work_sends_nothing() {
    let (chain, operator) = (TestChain::start(0).unwrap(), test_wallet("operator"));
    let deploy = |genesis: &Genesis| deployment::deploy(&chain.node(), &operator, genesis);
    fails(deploy(&planned(&chain, 5, [8, 4, 2]).1), "is for chain 5");
    for capacities in [[1025, 4, 2], [8, 1025, 2], [8, 4, 65]] {
        fails(deploy(&planned(&chain, CHAIN_ID, capacities).1), "the contract takes");
    }
    let no_token = Anchor::new(CHAIN_ID, address("alice"), operator.address(), TIMEOUT);
    fails(deploy(&simulator(&no_token, [8, 4, 2]).genesis), "the token is not a contract");
    assert!(chain.mined(operator.address()).is_empty());

    let (anchor, genesis) = planned(&chain, CHAIN_ID, [8, 4, 2]);
    operator
        .call(&chain.node(), anchor.token, &abi::balanceOfCall { holder: anchor.token })
        .unwrap();
    fails(deploy(&genesis), "only the first transaction");
}

#[test]
fn the_most_and_widest_keys_fit_a_deployment() {
    Fork::ALL.into_iter().for_each(deploy_the_most_and_widest_keys);
}

fn deploy_the_most_and_widest_keys(fork: Fork) {
    let chain = TestChain::start(0).unwrap();
    chain.set_fork(fork);
    let (anchor, Genesis { charter, mut keys, .. }) = planned(&chain, CHAIN_ID, [1024, 1024, 64]);
    for (size, capacity) in [(21, 512), (20, 256)] {
        keys.circuits.insert(0, CircuitKey { size, capacity, ..keys.circuits[0].clone() });
    }
    let operator = Operator::from_seed(&[1; 32]);
    let genesis =
        Genesis::sign(Charter { operator: operator.public(), ..charter }, keys, None, &operator);
    deployment::deploy(&chain.node(), &test_wallet("operator"), &genesis).unwrap();
    assert_eq!(Bridge::open(&chain.node(), anchor.contract).unwrap().genesis, genesis);
}

#[test]
fn only_development_keys_may_have_a_timeout_under_a_day() {
    let mut keys = planned(&TestChain::start(0).unwrap(), CHAIN_ID, [8, 4, 2]).1.keys;
    deployment::require_time(&keys, 1).unwrap();
    keys.circuits[0].key.delta = keys.circuits[0].key.beta;
    fails(deployment::require_time(&keys, 86_399), "at least a day");
    deployment::require_time(&keys, 86_400).unwrap();
}

/// A service, an epoch of it, and the hashes of its deployment and of each of the epoch's calls.
#[derive(Serialize, Deserialize)]
struct Fixture {
    genesis: Genesis,
    epoch: Epoch,
    hashes: Vec<B256>,
}

/// A contract cannot be changed, so this build has to go on making these very bytes.
#[test]
fn a_bridge_of_version_1_is_recognised_and_settled() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/bridge/version-1.json");
    let steps = |genesis: &Genesis, epoch| steps::of(&genesis.keys, epoch, 0, *ZERO).unwrap();
    let hashes = |genesis: &Genesis, epoch: &Epoch| {
        let calls =
            steps::of(&genesis.keys, epoch, 0, *ZERO).unwrap().into_iter().map(|step| step.data);
        [deployment::data(genesis).unwrap()]
            .into_iter()
            .chain(calls)
            .map(keccak256)
            .collect::<Vec<_>>()
    };
    if env::var_os("SUMAC_WRITE_VECTORS").is_some() {
        let mut world = World::new();
        let list = vec![world.deposit("alice", 100), crossing(Withdrawal, "bob", 30)];
        let (epoch, genesis) =
            (world.service.token_epoch(&[(2, list)], &[vec![record(1)]]), world.service.genesis);
        let fixture = Fixture { hashes: hashes(&genesis, &epoch), genesis, epoch };
        fs::write(&path, serde_json::to_string(&fixture).unwrap() + "\n").unwrap();
    }
    let Fixture { genesis, epoch, hashes: pinned } =
        serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    assert_eq!(hashes(&genesis, &epoch), pinned);

    let chain = TestChain::start(0).unwrap();
    let (anchor, token) = (Anchor::of(&genesis.charter).unwrap(), chain.create_token().unwrap());
    assert_eq!(anchor, Anchor::new(CHAIN_ID, token, address("operator"), TIMEOUT));
    deployment::deploy(&chain.node(), &test_wallet("operator"), &genesis).unwrap();
    let bridge = Bridge::open(&chain.node(), anchor.contract).unwrap();
    let world = World { chain, bridge, service: simulator(&anchor, [8, 4, 2]) };
    world.deposit("alice", 100);
    world.call("operator", &abi::beginCall {}).unwrap();
    world.send("operator", &steps(&genesis, &epoch)).unwrap();
    world.settle_draft("operator").unwrap();
    assert_eq!(world.owed("bob")[0].amount, 30);
}
