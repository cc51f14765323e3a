//! A token's round trip on a chain in memory, and a holder's way out once the operator is gone.

use std::{
    fs::File,
    io,
    path::Path,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use sumac_apps::token::{Address, Operation, Queue};
use sumac_auditor::progress::circuit_bars;
use sumac_ethereum::{
    Bridge, Wallet, abi, deployment,
    testing::{CHAIN_ID, TestChain, test_wallet},
};
use sumac_framework::app::{AnyApp, Registry};
use sumac_host::say;
use sumac_keys::Sizes;
use sumac_protocol::{encoding::Amount, verifier::Trust};
use sumac_prover_daemon::{Daemon, Options, folder::Folder};
use sumac_sdk::{Api, Client};

use crate::{
    apps::token::{
        commands as bridge,
        settler::{SETTLER_KEY, SettlerOptions},
    },
    commands::{
        export::replace,
        setup,
        story::{TIMEOUT, tell},
    },
    output,
};

const WEEK: u64 = 7 * 86_400;

struct Demo<'a> {
    chain: TestChain,
    bridge: Bridge,
    options: Options,
    registry: &'a Registry,
}

pub fn run(
    dir: &Path,
    (app, sizes): (&dyn AnyApp, &Sizes),
    mut options: Options,
    registry: &Registry,
) -> Result<()> {
    let folder = Folder::new(dir.join("service"));
    ensure!(
        !folder.exists(),
        "{} holds a demo whose chain is gone: name another folder",
        dir.display()
    );
    let _exclusive = folder.claim()?;
    let secrets = setup::development_secrets();
    let keys = sumac_keys::generate(app, sizes, &secrets, &folder.keys(), &circuit_bars())?;
    let chain = TestChain::start(0)?;
    let (node, token) = (chain.node(), chain.create_token()?);
    say!("   an EVM in memory, at {}, has the ERC-20 token {token}", chain.url());

    let genesis = bridge::found(&folder, keys, CHAIN_ID, token, WEEK)?;
    let operator = Wallet::new(folder.secret(SETTLER_KEY)?.expose())?;
    let created = deployment::deploy(&node, &operator, &genesis)?;
    let contract = created.and_then(|receipt| receipt.contract_address).context("no contract")?;
    say!("   the bridge {contract} has the service's verifying keys");
    let mut settler = SettlerOptions::new(chain.url());
    settler.pause = Duration::from_millis(50);
    options.service.companion = Some(Arc::new(settler));

    let demo = Demo { bridge: Bridge::open(&node, contract)?, chain, options, registry };
    let trace = dir.join("trace.jsonl");
    demo.round_trip(&folder, &operator, &trace)?;
    demo.escape(&Folder::new(dir.join("stranger")), &folder.keys())?;

    let trust = Trust { allow_development_keys: true, ..Trust::default() };
    let mut grounds = sumac_sdk::Grounds::default();
    grounds.chain = Some((demo.chain.url().to_owned(), sumac_ethereum::read_queue));
    let report = sumac_sdk::verify_with(File::open(&trace)?, &trust, &grounds, registry, &[])?;
    say!(
        "\n7. The operator's trace is valid, and matches the chain: {}",
        sumac_verdict::describe(&report)
    );
    say!("\nCheck its proofs yourself: sumac verify {} --allow-dev-keys", trace.display());
    say!("That says `incomplete`, because the chain with its deposits ends with this demo.");
    Ok(())
}

impl Demo<'_> {
    fn round_trip(&self, folder: &Folder, operator: &Wallet, trace: &Path) -> Result<()> {
        let Self { chain, bridge, options, registry } = self;
        let daemon = Daemon::start(folder, registry, options)?;
        let api = Api::new(&daemon.url(), Some(folder.secret("admin.token")?.expose_as_token()));
        let client = Client::connect(api.with_timeout(TIMEOUT), registry)?;
        let key = |name| test_wallet(name).signing_key(client.service);

        say!("\n2. Deposit on the chain; the daemon credits what is final there");
        for (name, amount) in [("alice", 1000), ("bob", 0)] {
            chain.mint(bridge.anchor.token, test_wallet(name).address(), amount)?;
            let mut holder = bridge.sender(&test_wallet(name));
            let receipt = bridge.deposit(&mut holder, amount, Some(key(name).public()))?.receipt;
            say!("   {name} deposits {amount} and names a key, for {} gas", receipt.gas_used);
        }
        wait(&client.api, || Ok(client.api.get::<Queue>("/queue", &[])?.executed == 2))?;

        say!("\n3. Send signed requests, which cost no gas; each gets a signed receipt at once");
        let account = |name| Address(test_wallet(name).address().into());
        for (from, to, amount) in
            [("alice", "bob", 400), ("bob", "carol", 150), ("bob", "carol", 999)]
        {
            let what = format!("{from} pays {to} {amount}");
            let transfer = Operation::Transfer {
                from: account(from),
                to: account(to),
                amount: Amount(amount),
            };
            tell(&client, (&what, &transfer), &key(from), bridge::describe)?;
        }
        let withdrawal =
            Operation::Withdraw { from: account("bob"), to: account("bob"), amount: Amount(200) };
        tell(&client, ("bob withdraws 200", &withdrawal), &key("bob"), bridge::describe)?;

        say!("\n4. Seal the epoch and prove it; the contract checks every proof");
        output::watch_until_final(&client.api, client.api.seal()?.context("nothing ran")?.last)?;
        self.settled(&client.api, operator, 1)?;
        self.claim("bob")?;
        replace(trace, |file| Ok(io::copy(&mut client.api.trace(false)?, file).map(drop)?))
    }

    fn escape(&self, folder: &Folder, proving_keys: &Path) -> Result<()> {
        let Self { chain, bridge, options, registry } = self;
        say!("\n5. The operator is gone. Carol, who has never had a signing key, wants out");
        let receipt = bridge.call(&test_wallet("carol"), &abi::exitCall {})?;
        say!("   she queues an exit, for {} gas, and a week passes", receipt.gas_used);
        chain.mine(WEEK + 1);

        say!("\n6. A stranger rebuilds the service from the chain, and proves her exit");
        let (position, _) = bridge::take_over(folder, registry, bridge, proving_keys, None)?;
        say!("   the records after request {} hash to the contract's state", position.requests);
        let daemon = Daemon::start(folder, registry, options)?;
        let stranger = Wallet::new(folder.secret(SETTLER_KEY)?.expose())?;
        self.settled(&Api::new(&daemon.url(), None), &stranger, 2)?;
        self.claim("carol")
    }

    fn settled(&self, api: &Api, prover: &Wallet, epoch: u64) -> Result<()> {
        wait(api, || Ok(self.bridge.position()?.epochs >= epoch))?;
        let mut calls = self.chain.mined(prover.address());
        calls.retain(|mined| mined.to.is_some());
        let gas: u64 = calls.iter().map(|mined| mined.gas).sum();
        say!("   epoch {epoch} is settled, in {} transactions and {gas} gas", calls.len());
        Ok(())
    }

    fn claim(&self, name: &str) -> Result<()> {
        let wallet = test_wallet(name);
        let payout =
            self.bridge.unclaimed(wallet.address())?.payouts.pop().context("nothing is owed")?;
        self.bridge.call(&wallet, &payout.claim())?;
        let balance = self.bridge.balance(wallet.address())?;
        say!("   {name} claims {}, and has {balance} on the chain", payout.amount);
        let again =
            self.bridge.call(&wallet, &payout.claim()).err().context("it was paid twice")?;
        say!("   {name} claims it again, and {again}");
        Ok(())
    }
}

fn wait(api: &Api, ready: impl Fn() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !ready()? {
        let halted = api.health()?.halted;
        ensure!(halted.is_none(), "the service is halted: {}", halted.unwrap_or_default());
        ensure!(started.elapsed() < 12 * TIMEOUT, "the settler has made no progress");
        thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}
