//! The token on an EVM, with real proofs. `ethereum/tests` has the contract's own cases.

mod nodes;

use std::{
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use serde_json::Value;
use sumac::apps::token::settler::SettlerOptions;
use sumac_apps::{
    built_in,
    token::{self, Account, Operation, Queue},
};
use sumac_ethereum::{
    Anchor, Bridge, Wallet,
    abi::{self, SolEvent},
    testing::{CHAIN_ID, TestChain},
};
use sumac_framework::app::Terms;
use sumac_host::secret::Secret;
use sumac_protocol::{
    encoding::{Amount, Element},
    receipt::Status,
};
use sumac_prover_daemon::{Daemon, folder::Folder};
use sumac_sdk::{Api, Client, Start};
use sumac_wire::Code;
use tempfile::TempDir;

use crate::{
    harness::{code, command, eventually, expect, mock, options, sumac, verify},
    process::Process,
};

pub const SETTLER_METRICS: [&str; 6] = [
    "sumac_settler_failing",
    "sumac_settler_unsettled_epochs",
    "sumac_settler_waiting_entries",
    "sumac_settler_timeout_used_ratio",
    "sumac_settler_balance_ether",
    "sumac_settler_block_timestamp_seconds",
];

const TIMEOUT: u64 = 100_000;

/// The first to need the development keys makes them, and the others find them in the cache.
static KEYS: Mutex<()> = Mutex::new(());

/// A chain, and a token service in `sumac-data` whose bridge is deployed there.
struct Site {
    chain: TestChain,
    bridge: Bridge,
    scratch: TempDir,
}

impl Site {
    fn new() -> Self {
        Self::with_timeout(TIMEOUT)
    }

    fn with_timeout(timeout: u64) -> Self {
        let (chain, scratch) = (TestChain::start(0).unwrap(), tempfile::tempdir().unwrap());
        let run = |line: &str, status, words| {
            let mut command = command(&line.split(' ').collect::<Vec<_>>());
            expect(
                command.current_dir(&scratch).env("SUMAC_ETHEREUM_RPC", chain.url()),
                status,
                words,
            )
        };
        let token = chain.create_token().unwrap();
        let terms = format!("--chain-id {CHAIN_ID} --erc20 {token} --timeout-seconds {timeout}");
        let making = KEYS.lock();
        run(
            &format!("bridge init {terms} --dev-keys --sizes smallest"),
            0,
            "Its contract will be at",
        );
        drop(making);
        run("bridge deploy", 0, "Deployed");
        run("bridge deploy", 0, "is deployed already");
        let genesis = Folder::new(scratch.path().join("sumac-data")).genesis().unwrap();
        let contract = Anchor::of(&genesis.charter).unwrap().contract;
        Self { bridge: Bridge::open(&chain.node(), contract).unwrap(), chain, scratch }
    }

    #[track_caller]
    fn sumac(&self, daemon: Option<&Daemon>, line: &str, status: i32, words: &str) -> String {
        let url = daemon.map(|daemon| ("SUMAC_URL", daemon.url()));
        expect(self.command(line).envs(url), status, words)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = command(&line.split(' ').collect::<Vec<_>>());
        command.env("SUMAC_CONTRACT", self.bridge.anchor.contract.to_string());
        command.env("SUMAC_ETHEREUM_RPC", self.chain.url()).current_dir(&self.scratch);
        command
    }

    /// The URL of a node that answers as the chain does, but for what `edit` does to each answer.
    /// `edit` gets the request too, and returns the HTTP status.
    fn node(&self, edit: impl Fn(&Value, &mut Value) -> u16 + Send + 'static) -> String {
        let chain = self.chain.url().to_owned();
        mock(move |_, body| {
            let request = sumac_host::http::agent().post(&chain);
            let mut response = request.content_type("application/json").send(body).unwrap();
            let mut answer: Value = response.body_mut().read_to_string().unwrap().parse().unwrap();
            (edit(&body.parse().unwrap(), &mut answer), answer.to_string())
        })
    }

    /// A wallet in the file `name`, with this much of the token.
    fn holder(&self, name: &str, funds: u128) -> Wallet {
        let secret = Secret::random();
        secret.write(&self.scratch.path().join(name)).unwrap();
        let wallet = Wallet::new(secret.expose()).unwrap();
        self.chain.mint(self.bridge.anchor.token, wallet.address(), funds).unwrap();
        wallet
    }

    fn serve(&self, name: &str, paused: bool) -> (Daemon, Api) {
        self.serve_at(self.chain.url(), name, paused)
    }

    fn serve_at(&self, node: &str, name: &str, paused: bool) -> (Daemon, Api) {
        let (folder, mut settler) =
            (Folder::new(self.scratch.path().join(name)), SettlerOptions::new(node));
        settler.pause = Duration::from_millis(50);
        let options = options(|options| {
            (options.service.companion, options.service.paused) =
                (Some(Arc::new(settler) as _), paused)
        });
        let daemon = Daemon::start(&folder, &built_in(), &options).unwrap();
        let api =
            Api::new(&daemon.url(), Some(folder.secret("admin.token").unwrap().expose_as_token()));
        (daemon, api)
    }

    fn settled(&self, api: &Api, epochs: u64) {
        eventually(|| {
            assert_eq!(api.health().unwrap().halted, None);
            (self.bridge.position().unwrap().epochs == epochs).then_some(())
        });
    }

    fn on_chain(&self, wallet: &Wallet) -> u128 {
        self.bridge.balance(wallet.address()).unwrap().to()
    }
}

fn entries_have_run(api: &Api, count: u64) {
    eventually(|| (api.get::<Queue>("/queue", &[]).unwrap().executed == count).then_some(()));
}

fn account(wallet: &Wallet) -> token::Address {
    token::Address(wallet.address().into())
}

#[test]
fn tokens_go_in_and_out_and_a_stranger_pays_a_holder_whom_the_operator_has_left() {
    let site = Site::new();
    let (alice, bob) = (site.holder("alice", 1000), site.holder("bob", 0));
    let (to_bob, pinned) = (bob.address(), "--pins sumac-data/pins.json --allow-dev-keys");
    site.sumac(None, "bridge address --wallet bob", 0, &to_bob.to_string());
    site.sumac(None, "bridge deposit 600 --wallet alice", 1, "not trusted");
    site.sumac(None, &format!("bridge deposit 1001 --wallet alice {pinned}"), 1, "has only 1000");
    site.sumac(None, &format!("bridge deposit 600 --wallet alice {pinned}"), 0, "Queued 600");
    site.sumac(None, &format!("bridge check {pinned}"), 0, "1 entries wait");

    let (daemon, api) = site.serve("sumac-data", false);
    entries_have_run(&api, 1);
    let run = |line: &str, status, words| site.sumac(Some(&daemon), line, status, words);
    run(&format!("bridge transfer 250 --to {to_bob} --wallet alice"), 0, "the balance is 350");
    run("bridge withdraw 351 --wallet alice", 3, "refused");
    run("bridge withdraw 50 --wallet alice", 0, "50 is paid out");
    run("bridge withdraw 1 --wallet bob", 1, "unknown sender");
    run(&format!("bridge balance {to_bob}"), 0, "250");
    run("bridge claim --wallet alice", 0, "Nothing");

    // The daemon stops with its first proofs still to be mined, and goes on from there.
    let operator = site.bridge.anchor.operator;
    site.chain.hold_mining(true);
    api.seal().unwrap();
    for _ in 0..2 {
        site.chain.mine(1);
        eventually(|| (site.chain.waiting() > 0).then_some(()));
    }
    let trace = std::io::read_to_string(api.trace(false).unwrap()).unwrap();
    drop(daemon);
    let (daemon, api) = site.serve("sumac-data", false);
    site.chain.hold_mining(false);
    site.chain.mine(1);
    site.settled(&api, 1);
    let (mined, report) = (site.chain.mined(operator), verify(&trace).unwrap());
    assert!(mined.iter().all(|mined| mined.succeeded));
    assert_eq!(mined.len() as u64, 4 + report.proofs.values().sum::<u64>());
    assert_eq!(
        (api.health().unwrap().executed, report.progress.state),
        (4, site.bridge.position().unwrap().state)
    );
    site.sumac(None, &format!("verify {} --allow-dev-keys", daemon.url()), 0, "valid: 4 requests");
    site.sumac(None, "bridge claim --wallet alice", 0, "Payout 0 of 50");
    site.sumac(None, "bridge claim --wallet alice", 0, "Nothing");
    drop(daemon);
    site.sumac(None, "upgrade --dev-keys", 1, "takes no other proving keys");

    // Only the proving keys come from outside the chain. Alice signs a withdrawal, and Bob cannot.
    site.sumac(None, "bridge exit --wallet bob", 0, "Queued the exit");
    let said = site.sumac(
        None,
        "bridge take-over --dir stranger --keys sumac-data/keys",
        0,
        "after epoch 1",
    );
    let takeover = said.split_whitespace().next_back().unwrap();
    let (stranger, api) = site.serve("stranger", false);

    let line =
        format!("bridge withdraw 300 --wallet alice --dir stranger --accept-takeover {takeover}");
    let said = site.sumac(Some(&stranger), &line, 0, "300 is paid out");
    assert_eq!(api.get::<Queue>("/queue", &[]).unwrap().executed, 1);
    site.chain.mine(TIMEOUT + 1);
    site.settled(&api, 2);
    let id = said.split_whitespace().next_back().unwrap();
    let line = format!("receipt {id} --wait final --dir stranger --accept-takeover {takeover}");
    site.sumac(Some(&stranger), &line, 1, "only that contract can verify");
    let line = format!("events --no-follow --dir stranger --accept-takeover {takeover}");
    assert!(!site.sumac(Some(&stranger), &line, 0, "is proven").contains("is final"));
    site.sumac(None, "bridge claim --wallet alice", 0, "of 300");
    site.sumac(None, &format!("bridge claim --wallet alice --to {to_bob}"), 0, "of 250");
    assert_eq!([site.on_chain(&alice), site.on_chain(&bob)], [750, 250]);
    assert!(site.bridge.balance(site.bridge.anchor.contract).unwrap().is_zero());

    let (_daemon, api) = site.serve("sumac-data", true);
    assert!(eventually(|| api.health().unwrap().halted).contains("has settled another epoch 2"));
}

#[test]
fn a_tokens_trace_is_valid_only_once_its_deposits_are_found_in_the_chains_queue() {
    let site = Site::new();
    let (created, heard) = (site.chain.head(), site.bridge.view(&abi::heardCall {}).unwrap());
    let alice = site.holder("alice", 100);
    site.bridge.deposit(&mut site.bridge.sender(&alice), 70, None).unwrap();
    let (daemon, api) = site.serve("sumac-data", false);
    entries_have_run(&api, 1);
    api.seal().unwrap();
    site.settled(&api, 1);
    let events = Client::connect(api.clone(), &built_in()).unwrap().events(Start::Since(1), false);
    let id = events.map(Result::unwrap).find(|event| event.status == Status::Final).unwrap().id;
    site.sumac(Some(&daemon), &format!("receipt {id} --export receipt"), 0, "is final");

    let with_state = format!("verify {} --allow-dev-keys --state state.json", daemon.url());
    let lines = [&with_state, &with_state, "verify-receipt receipt --allow-dev-keys"];
    let run = |line: &str, node: Option<&str>, status, words| {
        let mut command = command(&line.split(' ').collect::<Vec<_>>());
        command.envs(node.map(|url| ("SUMAC_ETHEREUM_RPC", url)));
        expect(command.current_dir(&site.scratch), status, words);
    };
    // A node that shows the bridge as it is, but for what `edit` does to each list of queued entries.
    let node = |edit: fn(&mut Vec<Value>)| {
        site.node(move |request, answer| {
            if request.to_string().contains(&abi::Queued::SIGNATURE_HASH.to_string()) {
                answer["result"].as_array_mut().map(edit);
            }
            200
        })
    };
    let pruned = node(Vec::clear);
    // Its last finalised block is the one that created the bridge.
    let not_final = site.node(move |request, answer| {
        if request["params"][0] == "finalized" {
            answer["result"]["number"] = format!("{created:#x}").into();
            answer["result"]["timestamp"] = format!("{heard:#x}").into();
        }
        200
    });
    let smaller = node(|logs| {
        for log in logs {
            log["data"] = log["data"].as_str().unwrap().replace("0046", "0045").into();
        }
    });
    for line in lines {
        run(line, None, 3, "were not matched against the chain");
        run(line, Some(site.chain.url()), 0, "valid");
        run(line, Some(&pruned), 2, "lacks the log of entry 0");
        run(line, Some(&not_final), 3, "the chain has finalised 0");
        run(line, Some(&smaller), 1, "not in its place in the chain's queue");
    }
}

#[test]
fn a_deposit_comes_back_from_an_operator_who_never_settled_anything() {
    let site = Site::new();
    let alice = site.holder("alice", 70);
    site.sumac(None, "bridge deposit 70 --wallet alice --allow-dev-keys", 0, "Queued");
    site.sumac(None, "bridge exit --wallet alice", 0, "Queued");
    site.chain.mine(TIMEOUT + 1);
    site.sumac(None, "bridge check --allow-dev-keys", 0, "Anyone may settle");
    site.sumac(
        None,
        "bridge take-over --dir own --keys sumac-data/keys --settler-key alice",
        0,
        "after epoch 0",
    );
    let (_daemon, api) = site.serve("own", false);
    site.settled(&api, 1);
    site.sumac(None, "bridge claim --wallet alice", 0, "of 70");
    assert_eq!(site.on_chain(&alice), 70);
}

#[test]
fn deposits_race_with_transfers_and_no_client_can_post_one() {
    let site = Site::new();
    let (alice, bob) = (site.holder("alice", 1020), site.holder("bob", 0));
    let (_daemon, api) = site.serve("sumac-data", true);
    let client = Client::connect(api.clone(), &built_in()).unwrap();
    let (key, from, to) = (alice.signing_key(client.service), account(&alice), account(&bob));
    site.bridge.deposit(&mut site.bridge.sender(&alice), 1000, Some(key.public())).unwrap();
    entries_have_run(&api, 1);

    let minted = Operation::Deposit {
        index: 1,
        account: from,
        amount: Amount(5),
        owner: Element::default(),
    };
    for entry in [minted, Operation::Exit { index: 1, account: from }] {
        assert_eq!(code(client.run(&entry, Terms::default(), &key)), Code::Unprovable);
    }

    let mut sent = 0;
    thread::scope(|scope| {
        let deposits = scope.spawn(|| {
            (0..20).for_each(|_| {
                _ = site.bridge.deposit(&mut site.bridge.sender(&alice), 1, None).unwrap()
            });
            entries_have_run(&api, 21);
        });
        while !deposits.is_finished() && sent < 900 {
            client
                .run(&Operation::Transfer { from, to, amount: Amount(1) }, Terms::default(), &key)
                .unwrap();
            sent += 1;
        }
    });
    let balance = |account: token::Address| {
        api.get::<Account>("/account", &[("account", &account.to_string())]).unwrap().balance.0
    };
    assert_eq!([balance(from), balance(to)], [1020 - sent, sent]);
}

#[test]
fn serve_seals_at_a_quarter_of_the_timeout_and_settles_through_the_node_in_its_settings() {
    let site = Site::with_timeout(20);
    let alice = site.holder("alice", 5);
    site.bridge.deposit(&mut site.bridge.sender(&alice), 5, None).unwrap();
    let mut serve = command(&[
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--backend",
        "cpu",
        "--ethereum-rpc",
        site.chain.url(),
    ]);
    let _daemon = Process::start(serve.current_dir(&site.scratch));
    // The chain's clock stands still, so only the daemon's own can end the epoch.
    eventually(|| site.bridge.position().ok().filter(|position| position.entries == 1));
}

#[test]
fn the_commands_refuse_what_cannot_work() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().to_str().unwrap();
    let init = |erc20: &str, more: &[&str], status, words| {
        let terms =
            ["bridge", "init", "--dir", dir, "--chain-id", "31337", "--dev-keys", "--erc20", erc20];
        sumac(&[&terms, more].concat(), status, words);
    };
    let token = sumac_ethereum::testing::test_wallet("token").address().to_string();
    let at = token.rfind(|c: char| c.is_ascii_uppercase()).unwrap();
    let mistyped = [&token[..at], &token[at..].to_lowercase()].concat();
    init(&mistyped, &[], 2, "its checksum is wrong");
    init("0x1234", &[], 2, "expected 40 hex digits");
    init(&token, &["--app", "ledger"], 1, "is for the app token");
    init(&token, &["--mode", "private"], 1, "published");
    init(&token, &["--timeout-seconds", "0"], 2, "timeout-seconds");
    let hasty = [
        "bridge",
        "init",
        "--dir",
        dir,
        "--chain-id",
        "1",
        "--erc20",
        &token,
        "--timeout-seconds",
        "86399",
    ];
    sumac(&hasty, 1, "at least a day");
    sumac(&["init", "--dir", dir, "--app", "token", "--dev-keys"], 1, "use `sumac bridge init`");
    sumac(&["bridge", "check", "--contract", &token], 2, "--ethereum-rpc");
    assert!(!Path::new(dir).join("genesis.json").exists());

    let abi: serde_json::Value = serde_json::from_str(&sumac(&["bridge", "abi"], 0, "")).unwrap();
    assert!(abi.as_array().unwrap().iter().any(|entry| entry["name"] == "deposit"));
}

#[test]
fn the_demo_shows_the_round_trip() {
    drop(Site::new());
    let scratch = tempfile::tempdir().unwrap();
    let arguments = ["demo", "--app", "token", "--sizes", "smallest", "--backend", "cpu", "--dir"];
    let arguments = [&arguments[..], &[scratch.path().to_str().unwrap()]].concat();
    let said = sumac(&arguments, 0, "carol claims 150, and has 150 on the chain");
    assert!(said.contains("bob claims 200, and has 200 on the chain"), "{said}");
    assert!(scratch.path().join("state").exists(), "the demo's client keeps its state there");
    sumac(&arguments, 1, "name another folder");
}
