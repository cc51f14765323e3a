//! A token's round trip on a chain in memory, and a holder's way out once the operator is gone.

use std::{
    fs::File,
    path::Path,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use sumac_apps::token::{Address, Operation, Queue};
use sumac_ethereum::{
    Bridge, abi, deployment,
    testing::{CHAIN_ID, TestChain, test_wallet},
};
use sumac_host::say;
use sumac_protocol::encoding::Amount;
use sumac_prover_daemon::{Daemon, folder::Folder};
use sumac_sdk::Api;

use super::{
    commands::{holder::describe, service},
    settler::SettlerOptions,
};
use crate::{
    commands::demo::{Stage, TIMEOUT, TRACE, tell, trust},
    output,
};

const WEEK: u64 = 7 * 86_400;

struct Story<'a> {
    chain: TestChain,
    bridge: Bridge,
    stage: &'a Stage<'a>,
}

pub fn run(mut stage: Stage<'_>) -> Result<()> {
    let (folder, dir) = (Folder::new(stage.dir.join("service")), stage.dir.display());
    ensure!(!folder.exists(), "{dir} holds a demo whose chain is gone: name another folder");
    let _exclusive = folder.claim()?;
    let keys = stage.make_keys(&folder)?;
    let chain = TestChain::start(0)?;
    let (node, token) = (chain.node(), chain.create_token()?);
    say!("   an EVM in memory, at {}, has the ERC-20 token {token}", chain.url());

    let genesis = service::found(&folder, keys, CHAIN_ID, token, WEEK)?;
    let created = deployment::deploy(&node, &service::settler(&folder)?, &genesis)?;
    let contract = created.and_then(|receipt| receipt.contract_address).context("no contract")?;
    say!("   the bridge {contract} has the service's verifying keys");
    let pause = Duration::from_millis(50);
    let settler = SettlerOptions { pause, ..SettlerOptions::new(chain.url()) };
    stage.options.service.companion = Some(Arc::new(settler));

    let story = Story { bridge: Bridge::open(&node, contract)?, chain, stage: &stage };
    story.round_trip(&folder)?;
    story.escape(&Folder::new(stage.dir.join("stranger")), &folder.keys())?;

    let (trace, mut grounds) = (stage.dir.join(TRACE), sumac_sdk::Grounds::default());
    grounds.chain = Some((story.chain.url().to_owned(), sumac_ethereum::read_queue));
    let file = File::open(&trace)?;
    let report = sumac_sdk::verify_with(file, &trust(), &grounds, stage.registry, &[])?;
    let summary = sumac_verdict::describe(&report);
    say!("\n7. The operator's trace is valid, and matches the chain: {summary}");
    say!("\nCheck its proofs yourself: sumac verify {} --allow-dev-keys", trace.display());
    say!("That says `incomplete`, because the chain with its deposits ends with this demo.");
    Ok(())
}

impl Story<'_> {
    fn round_trip(&self, folder: &Folder) -> Result<()> {
        let Self { chain, bridge, stage } = self;
        let daemon = Daemon::start(folder, stage.registry, &stage.options)?;
        let client = stage.connect(folder, &daemon.url())?;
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
        let payments = [("alice", "bob", 400), ("bob", "carol", 150), ("bob", "carol", 999)];
        for (payer, payee, amount) in payments {
            let what = format!("{payer} pays {payee} {amount}");
            let (from, to, amount) = (account(payer), account(payee), Amount(amount));
            let transfer = Operation::Transfer { from, to, amount };
            tell(&client, (&what, &transfer), &key(payer), &describe)?;
        }
        let withdrawal =
            Operation::Withdraw { from: account("bob"), to: account("bob"), amount: Amount(200) };
        tell(&client, ("bob withdraws 200", &withdrawal), &key("bob"), &describe)?;

        say!("\n4. Seal the epoch and prove it; the contract checks every proof");
        output::watch_until_final(&client.api, client.api.seal()?.context("nothing ran")?.last)?;
        self.settled(&client.api, folder, 1)?;
        self.claim("bob")?;
        stage.save_trace(&client, TRACE)
    }

    fn escape(&self, folder: &Folder, proving_keys: &Path) -> Result<()> {
        let Self { chain, bridge, stage: Stage { options, registry, .. } } = self;
        say!("\n5. The operator is gone. Carol, who has never had a signing key, wants out");
        let receipt = bridge.call(&test_wallet("carol"), &abi::exitCall {})?;
        say!("   she queues an exit, for {} gas, and a week passes", receipt.gas_used);
        chain.mine(WEEK + 1);

        say!("\n6. A stranger rebuilds the service from the chain, and proves her exit");
        let (position, _) = service::take_over(folder, registry, bridge, proving_keys, None)?;
        say!("   the records after request {} hash to the contract's state", position.requests);
        let daemon = Daemon::start(folder, registry, options)?;
        self.settled(&Api::new(&daemon.url(), None), folder, 2)?;
        self.claim("carol")
    }

    fn settled(&self, api: &Api, prover: &Folder, epoch: u64) -> Result<()> {
        wait(api, || Ok(self.bridge.position()?.epochs >= epoch))?;
        let mut calls = self.chain.mined(service::settler(prover)?.address());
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
