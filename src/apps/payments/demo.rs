//! The payment network's demo: two banks on one daemon, and a relay between them.
//!
//! Accounts whose names begin with `home/` are at the bank `home`, and the rest at `others`.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, BufReader},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use sumac_apps::{
    ledger::{self, account_key, asset_key},
    payments::{Network, Operation, Payment, salt},
};
use sumac_framework::app::{Page, Registry, Terms};
use sumac_host::{output::write_to, say};
use sumac_protocol::{encoding::Amount, name::Name, signature::SecretKey, verifier::Trust};
use sumac_prover_daemon::{Daemon, Options, Server, Tenant, folder::Folder};
use sumac_relay::{Access, Relay};
use sumac_sdk::{Api, Client, Wallet};
use sumac_verdict::network;
use sumac_wire::ReceiptReport;

use crate::{
    apps::ledger::{
        commands::write_balances,
        import::{Table, command::DECIMALS},
    },
    commands::{export::replace, story::state_in},
    output,
};

/// Each bank's name, and the file that its trace is left in.
const BANKS: [[&str; 2]; 2] = [["home", "trace.jsonl"], ["others", "trace-others.jsonl"]];

/// What each bank lets the other pay in.
const LIMIT: Amount = Amount(1 << 126);

/// The one account that the story leaves unopened.
const NOBODY: &str = "others/nobody";

/// An issue, a transfer or a retirement, as if there were one bank.
struct Row {
    label: String,
    reference: Name,
    operation: ledger::Operation,
}

struct Bank {
    tenant: Tenant,
    client: Client,
    wallet: Wallet,
    admin: SecretKey,
    relay: SecretKey,
}

fn name(text: &str) -> Name {
    text.parse().expect("a name")
}

fn place(account: &Name) -> usize {
    usize::from(!account.as_str().starts_with("home/"))
}

/// A row's asset, payer and recipient.
fn parties(operation: &ledger::Operation) -> (&Name, Option<&Name>, Option<&Name>) {
    match operation {
        ledger::Operation::Issue { asset, to, .. } => (asset, None, Some(to)),
        ledger::Operation::Transfer { asset, from, to, .. } => (asset, Some(from), Some(to)),
        ledger::Operation::Retire { asset, from, .. } => (asset, Some(from), None),
        _ => unreachable!("a row is one of those"),
    }
}

fn story() -> Vec<Row> {
    let row =
        |label: &str, operation| Row { label: label.to_owned(), reference: name(label), operation };
    let pay = |label, to, cents| {
        let (asset, from, to, amount) = (name("EUR"), name("home/buyer"), name(to), Amount(cents));
        row(label, ledger::Operation::Transfer { asset, from, to, amount })
    };
    let (asset, to, amount) = (name("EUR"), name("home/buyer"), Amount(10_000));
    vec![
        row("issue 100.00 to buyer", ledger::Operation::Issue { asset, to, amount }),
        pay("buyer pays a friend at home 5.00", "home/friend", 500),
        pay("buyer pays a shop elsewhere 42.50", "others/shop", 4250),
        pay("buyer pays nobody elsewhere 1.00", NOBODY, 100),
        pay("buyer pays the shop 80.00", "others/shop", 8000),
    ]
}

pub fn run(
    dir: &Path,
    folders: [Folder; 2],
    table: Option<&Table>,
    options: &Options,
    registry: &Registry,
) -> Result<()> {
    let row = |row: crate::apps::ledger::import::Row| -> Result<Row> {
        let (label, reference) = (format!("line {}", row.line), row.reference.clone());
        Ok(Row { label, reference, operation: row.operation(DECIMALS)? })
    };
    let rows = table.map_or_else(|| Ok(story()), |table| table.rows().map(row).collect())?;
    let tenants = [0, 1].map(|bank| Tenant {
        name: BANKS[bank][0].to_owned(),
        folder: folders[bank].clone(),
        options: options.service.clone(),
    });
    let daemon = Daemon::host(Server::listen(options)?, &tenants, registry, options)?;
    let state = dir.join("relay");
    fs::create_dir_all(&state)?;
    let (mut banks, mut relayed) = (Vec::new(), Vec::new());
    for tenant in tenants {
        let url = format!("{}/services/{}", daemon.url(), tenant.name);
        say!("   the bank {} is at {url}", tenant.name);
        let mut bank = Bank::connect(tenant, &url, registry)?;
        bank.client.state = state_in(dir, &bank.client);
        relayed.push(sumac_relay::Bank::open(bank.access(url), &state)?);
        banks.push(bank);
    }
    let relay = Relay::new(relayed, Duration::ZERO)?;

    say!("\n2. Open the accounts, link the banks, and send signed requests");
    open(&banks, &rows, table.is_none())?;
    send(&banks, &relay, &rows, table.is_none())?;
    say!("\n3. Prove each bank's epoch, and relay the notes that are then final");
    clear(&banks, &relay)?;

    for (bank, [_, trace]) in banks.iter().zip(BANKS) {
        replace(&dir.join(trace), |file| {
            Ok(io::copy(&mut bank.client.api.trace(false)?, file).map(drop)?)
        })?;
    }
    let clients: Vec<_> = banks.iter().map(|bank| &bank.client).collect();
    write_to(&dir.join("balances.csv"), 0o600, |file| write_balances(&clients, file))?;
    drop(daemon);
    audit(dir, registry)
}

impl Bank {
    fn connect(tenant: Tenant, url: &str, registry: &Registry) -> Result<Self> {
        let key =
            |name| tenant.folder.secret_or_new(name).map(|s| SecretKey::from_seed(s.expose()));
        let api = Api::new(url, Some(tenant.folder.secret("admin.token")?.expose_as_token()));
        // A long input outruns the proofs, and is then told to wait.
        let client = Client::connect(api.with_timeout(Duration::from_secs(3600)), registry)?;
        let (admin, relay) = (key("admin.key")?, key("relay.key")?);
        Ok(Self {
            wallet: Wallet(tenant.folder.secret("wallet.seed")?),
            tenant,
            client,
            admin,
            relay,
        })
    }

    fn access(&self, url: String) -> Access {
        let Tenant { name, folder, .. } = &self.tenant;
        let (token_file, pins, key) =
            (folder.secret_path("app.token"), folder.pins(), Some(self.relay.clone()));
        Access {
            name: name.clone(),
            url,
            token_file,
            ca_file: None,
            plain_http: false,
            pins,
            allow_dev_keys: true,
            key,
        }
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
    let named = rows.iter().map(|row| parties(&row.operation));
    let assets: BTreeSet<_> = named.clone().map(|(asset, ..)| asset).collect();
    for (bank, other) in banks.iter().zip(banks.iter().rev()) {
        let (owner, other) = (bank.relay.public(), other.client.service);
        bank.run(Some(name("demo/relay")), &Operation::AppointRelay { owner }, &bank.admin)?;
        for &asset in &assets {
            let (issuer, asset) = (bank.wallet.asset(asset), || asset.clone());
            if bank.client.home(asset_key(&asset()))?.is_none() {
                let create = Operation::CreateAsset {
                    asset: asset(),
                    owner: issuer.public(),
                    decimals: DECIMALS,
                };
                bank.run(None, &create, &bank.admin)?;
            }
            bank.client.check_decimals(&asset(), DECIMALS)?;
            bank.run(
                Some(name("demo/link")),
                &Operation::Link { asset: asset(), bank: other, owner },
                &issuer,
            )?;
            let raise = Operation::RaiseLimit { asset: asset(), bank: other, amount: LIMIT };
            bank.run(Some(name("demo/limit")), &raise, &issuer)?;
        }
    }
    let accounts =
        named.flat_map(|(asset, from, to)| from.into_iter().chain(to).map(move |a| (asset, a)));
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
    for Row { label, reference, operation } in rows {
        let (asset, from, to) = parties(operation);
        if from.is_some_and(|from| awaiting.contains(&(asset, from))) {
            clear(banks, relay)?;
            awaiting.clear();
        }
        let bank = &banks[place(from.or(to).expect("a row names an account"))];
        let key = bank.wallet.ledger_signer(operation).expect("not the admin's");
        let operation = match operation.clone() {
            ledger::Operation::Transfer { asset, from, to, amount }
                if place(&from) != place(&to) =>
            {
                let salt = salt(&key, bank.client.service, &asset, &from, reference);
                Operation::Debit {
                    bank: banks[place(&to)].client.service,
                    asset,
                    from,
                    to,
                    amount,
                    salt,
                }
            }
            inside => inside.try_into()?,
        };
        let report =
            bank.run(Some(reference.clone()), &operation, &key).with_context(|| label.clone())?;
        let (done, said) =
            crate::apps::payments::commands::describe(&bank.client, &operation, &report)?;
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
        let mut any_open = false;
        for ((bank, other), epoch) in
            banks.iter().zip(banks.iter().rev()).zip(sealed.collect::<Result<Vec<_>>>()?)
        {
            output::watch_until_final(&bank.client.api, epoch.last)?;
            if !epoch.closed {
                let (name, number, first, last) =
                    (&bank.tenant.name, epoch.number, epoch.first, epoch.last);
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

fn audit(dir: &Path, registry: &Registry) -> Result<()> {
    say!("\n4. Verify the traces together");
    let trust = Trust { allow_development_keys: true, ..Trust::default() };
    let mut banks = Network::default();
    for [name, trace] in BANKS {
        let report = network::check(
            BufReader::new(File::open(dir.join(trace))?),
            &trust,
            registry,
            &mut banks,
        )?;
        ensure!(report.is_complete(), "the trace of {name} is incomplete");
        say!("   {name}: {}", sumac_verdict::describe(&report));
    }
    let tally = banks.check()?;
    ensure!(tally.gaps.is_empty() && tally.in_flight == 0, "a note is unaccounted for");
    say!("   valid: {}", network::describe(&tally));
    let [home, others] = BANKS.map(|[_, trace]| dir.join(trace));
    say!(
        "\nCheck it yourself: sumac verify {} {} --allow-dev-keys",
        home.display(),
        others.display()
    );
    Ok(())
}
