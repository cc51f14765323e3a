//! The payment network's demo: two banks on one daemon, and a relay between them.
//!
//! Accounts whose names begin with `home/` are at the bank `home`, and the rest at `others`.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::BufReader,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use sumac_apps::{
    ledger::{self, account_key, asset_key},
    payments::{Network, Operation, Payment, salt},
};
use sumac_framework::app::{Page, Registry, Terms};
use sumac_host::say;
use sumac_protocol::{encoding::Amount, name::Name, signature::SecretKey};
use sumac_prover_daemon::{Daemon, Server, Tenant};
use sumac_relay::{Access, Relay};
use sumac_sdk::{Client, Wallet};
use sumac_verdict::{follow, network};
use sumac_wire::ReceiptReport;

use super::commands::describe;
use crate::{
    apps::ledger::{
        balances,
        demo::take_input,
        import::{Row, Table},
        request::DECIMALS,
    },
    commands::demo::{Cast, Demo, Stage, TRACE, name, trust},
    output,
};

/// Each bank's name, its service's folder, and the file that its trace is left in.
const BANKS: [[&str; 3]; 2] =
    [["home", "service", TRACE], ["others", "service-others", "trace-others.jsonl"]];

/// What each bank lets the other pay in.
const LIMIT: Amount = Amount(1 << 126);

/// The one account that the story leaves unopened.
const NOBODY: &str = "others/nobody";

/// The input if the user gives none.
const STORY: &str = "\
op,from,to,asset,amount,reference
issue,,home/buyer,EUR,100.00,issue 100.00 to buyer
transfer,home/buyer,home/friend,EUR,5.00,buyer pays a friend at home 5.00
transfer,home/buyer,others/shop,EUR,42.50,buyer pays a shop elsewhere 42.50
transfer,home/buyer,others/nobody,EUR,1.00,buyer pays nobody elsewhere 1.00
transfer,home/buyer,others/shop,EUR,80.00,buyer pays the shop 80.00
";

struct Bank {
    name: String,
    client: Client,
    wallet: Wallet,
    admin: SecretKey,
    relay: SecretKey,
}

fn place(account: &Name) -> usize {
    usize::from(!account.as_str().starts_with("home/"))
}

pub fn run(mut demo: Demo, registry: &Registry) -> Result<()> {
    let input = take_input(&mut demo)?;
    let is_story = input.is_none();
    let rows: Vec<_> = input.map_or_else(|| Table::parse(STORY), Ok)?.rows().collect();

    let stage = demo.begin(registry)?;
    let (options, mut tenants) = (&stage.options, Vec::new());
    for [name, folder, _] in BANKS {
        let (name, folder) = (name.to_owned(), stage.found(folder)?);
        tenants.push(Tenant { name, folder, options: options.service.clone() });
    }
    let daemon = Daemon::host(Server::listen(options)?, &tenants, registry, options)?;
    let connected = tenants.into_iter().map(|tenant| Bank::connect(&stage, tenant, &daemon));
    let (banks, relayed): (Vec<_>, _) = connected.collect::<Result<_>>()?;
    let relay = Relay::new(relayed, Duration::ZERO)?;

    say!("\n2. Open the accounts, link the banks, and send signed requests");
    open(&banks, &rows, is_story)?;
    send(&banks, &relay, &rows, is_story)?;
    say!("\n3. Prove each bank's epoch, and relay the notes that are then final");
    clear(&banks, &relay)?;

    for (bank, [.., trace]) in banks.iter().zip(BANKS) {
        stage.save_trace(&bank.client, trace)?;
    }
    balances::save(&[&banks[0].client, &banks[1].client], &stage.dir)?;
    drop(daemon);
    audit(&stage)
}

impl Bank {
    /// Connects to a bank twice: as its users, and as the relay.
    fn connect(
        stage: &Stage<'_>,
        tenant: Tenant,
        daemon: &Daemon,
    ) -> Result<(Self, sumac_relay::Bank)> {
        let Tenant { name, folder, .. } = tenant;
        let url = format!("{}/services/{name}", daemon.url());
        say!("   the bank {name} is at {url}");
        let Cast { client, wallet, admin } = stage.cast(&folder, &url)?;
        // A long input outruns the proofs, and is then told to wait.
        let client = client.with_timeout(Duration::from_secs(3600));
        let relay = SecretKey::from_seed(folder.secret_or_new("relay.key")?.expose());
        let access = Access {
            name: name.clone(),
            url,
            token_file: folder.secret_path("app.token"),
            ca_file: None,
            plain_http: false,
            pins: folder.pins(),
            allow_dev_keys: true,
            key: Some(relay.clone()),
        };
        let state = stage.dir.join("relay");
        fs::create_dir_all(&state)?;
        Ok((Self { name, client, wallet, admin, relay }, sumac_relay::Bank::open(access, &state)?))
    }

    fn run(
        &self,
        reference: Option<Name>,
        operation: &Operation,
        key: &SecretKey,
    ) -> Result<ReceiptReport> {
        Ok(self.client.run(operation, Terms { reference, ..Terms::default() }, key)?)
    }
}

/// Makes whatever the rows need and the banks do not have yet.
fn open(banks: &[Bank], rows: &[Row], is_story: bool) -> Result<()> {
    let assets: BTreeSet<_> = rows.iter().map(|row| &row.asset).collect();
    for (bank, other) in banks.iter().zip(banks.iter().rev()) {
        let (owner, other) = (bank.relay.public(), other.client.service);
        bank.run(Some(name("demo/relay")), &Operation::AppointRelay { owner }, &bank.admin)?;
        for &asset in &assets {
            let (issuer, asset) = (bank.wallet.asset(asset), || asset.clone());
            if bank.client.home(asset_key(&asset()))?.is_none() {
                let owner = issuer.public();
                let create = Operation::CreateAsset { asset: asset(), owner, decimals: DECIMALS };
                bank.run(None, &create, &bank.admin)?;
            }
            bank.client.check_decimals(&asset(), DECIMALS)?;
            let link = Operation::Link { asset: asset(), bank: other, owner };
            bank.run(Some(name("demo/link")), &link, &issuer)?;
            let raise = Operation::RaiseLimit { asset: asset(), bank: other, amount: LIMIT };
            bank.run(Some(name("demo/limit")), &raise, &issuer)?;
        }
    }
    let accounts = rows.iter().flat_map(|row| row.accounts().map(|account| (&row.asset, account)));
    for (asset, account) in accounts.collect::<BTreeSet<_>>() {
        let bank = &banks[place(account)];
        let wanted = !is_story || account.as_str() != NOBODY;
        if wanted && bank.client.home(account_key(asset, account))?.is_none() {
            let owner = bank.wallet.account(asset, account).public();
            let open =
                Operation::OpenAccount { asset: asset.clone(), account: account.clone(), owner };
            bank.run(None, &open, &bank.wallet.asset(asset))?;
        }
    }
    Ok(())
}

/// Sends the rows. One whose payer still has funds on their way waits for them, so the balances come
/// out as they would at one bank.
fn send(banks: &[Bank], relay: &Relay, rows: &[Row], is_story: bool) -> Result<()> {
    let (mut awaiting, mut debits, mut refused) = (BTreeSet::new(), 0, 0);
    for row @ Row { line, asset, reference, .. } in rows {
        let label = if is_story { reference.to_string() } else { format!("line {line}") };
        let ((_, from, to), operation) = (row.movement.columns(), row.operation(DECIMALS)?);
        if from.is_some_and(|from| awaiting.contains(&(asset, from))) {
            clear(banks, relay)?;
            awaiting.clear();
        }
        let bank = &banks[place(from.or(to).expect("a row names an account"))];
        let key = bank.wallet.ledger_signer(&operation).expect("not the admin's");
        let operation = match operation {
            ledger::Operation::Transfer { asset, from, to, amount }
                if place(&from) != place(&to) =>
            {
                let salt = salt(&key, bank.client.service, &asset, &from, reference);
                let bank = banks[place(&to)].client.service;
                Operation::Debit { asset, from, bank, to, amount, salt }
            }
            inside => inside.try_into()?,
        };
        let report =
            bank.run(Some(reference.clone()), &operation, &key).with_context(|| label.clone())?;
        let (done, said) = describe(&bank.client, &report)?;
        if is_story || !done {
            say!("   {label}: {}", said.replace('\n', "\n      "));
        }
        refused += usize::from(!done);
        if done && matches!(operation, Operation::Debit { .. }) {
            debits += 1;
            awaiting.extend(to.map(|to| (asset, to)));
        }
    }
    say!("   {} done and {refused} refused; {debits} go to the other bank", rows.len() - refused);
    Ok(())
}

/// Closes epochs and relays, in turn, until everything is final and no note is open.
fn clear(banks: &[Bank], relay: &Relay) -> Result<()> {
    loop {
        let sealed = banks.iter().map(|bank| bank.client.api.seal()?.context("nothing ran"));
        let (sealed, mut any_open) = (sealed.collect::<Result<Vec<_>>>()?, false);
        for ((bank, other), epoch) in banks.iter().zip(banks.iter().rev()).zip(sealed) {
            output::watch_until_final(&bank.client.api, epoch.last)?;
            if !epoch.closed {
                let (name, number, first, last) =
                    (&bank.name, epoch.number, epoch.first, epoch.last);
                say!("   epoch {number} of {name} is closed, with requests {first} to {last}");
            }
            let query = [("bank", &*other.client.service.to_string()), ("limit", "1")];
            any_open |= !bank.client.api.get::<Page<Payment>>("/notes", &query)?.items.is_empty();
        }
        if !any_open {
            return Ok(());
        }
        ensure!(relay.once(), "the relay failed");
    }
}

fn audit(Stage { dir, registry, .. }: &Stage<'_>) -> Result<()> {
    say!("\n4. Verify the traces together");
    let mut banks = Network::default();
    for [name, _, trace] in BANKS {
        let trace = BufReader::new(File::open(dir.join(trace))?);
        let report = follow(trace, &trust(), registry, None, &mut |verifier, entry, _| {
            network::note(&mut banks, verifier.bookmark(), entry);
        })?;
        ensure!(report.is_complete(), "the trace of {name} is incomplete");
        say!("   {name}: {}", sumac_verdict::describe(&report));
    }
    let tally = banks.check()?;
    ensure!(tally.gaps.is_empty() && tally.in_flight == 0, "a note is unaccounted for");
    say!("   valid: {}", network::describe(&tally));
    let [home, others] = BANKS.map(|[.., trace]| dir.join(trace).display().to_string());
    say!("\nCheck it yourself: sumac verify {home} {others} --allow-dev-keys");
    Ok(())
}
