//! Turning rows into signed requests, and sending them.
//!
//! Everything is checked against the service first, so an error there means that nothing was sent.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rayon::prelude::*;
use sumac_circuits::{
    app::{App, Terms},
    apps::{
        ledger::{Asset, Ledger, Operation, Outcome, Verdict, account_key, asset_key},
        payments::Payments,
    },
    slot::ADMIN_KEY,
};
use sumac_protocol::{F, encoding::scalars, name::Name, signature::SecretKey};
use sumac_prover_daemon::{
    MAX_BULK_ITEMS,
    wire::{Home, ReceiptReport},
};

use super::{Row, Table, rows::likeness};
use crate::{client::Client, output::bar, wallet::Wallet};

/// The keys that an import signs with.
pub struct Keys {
    /// For assets and accounts.
    pub wallet: Wallet,
    /// Needed only if an asset has to be created.
    pub admin: Option<SecretKey>,
}

/// What an import did.
#[derive(Debug, Default)]
pub struct Summary {
    /// The assets and accounts that it opened.
    pub opened: usize,
    /// The rows that had run before.
    pub repeated: usize,
    /// The rows that were refused, now or before, by line.
    pub refused: BTreeMap<u64, Verdict>,
}

/// A request to send.
struct Item<'a> {
    /// `None` if it opens something.
    row: Option<&'a Row>,
    operation: Operation,
    nonce: u64,
}

/// Opens what `table` needs, and runs those of its rows that have not run. New assets get `decimals`.
pub fn send(client: &Client, table: &Table, keys: &Keys, decimals: u8) -> Result<Summary> {
    ensure!(
        [Ledger::NAME, Payments::NAME].contains(&client.app.name()),
        "the service is not a ledger or a bank"
    );
    let mut summary = Summary::default();
    let items = plan(client, &table.rows, keys, decimals, &mut summary)?;

    let bar = bar("importing", items.len() as u64);
    for items in items.chunks(MAX_BULK_ITEMS) {
        let sign = |Item { row, operation, nonce }: &Item<'_>| {
            let terms = Terms {
                nonce: *nonce,
                reference: row.map(|r| r.reference.clone()),
                ..Terms::default()
            };
            Ok(client.sign(operation, terms, &signer(operation, keys)?)?)
        };
        let requests = items.par_iter().map(sign).collect::<Result<Vec<_>>>()?;
        let results =
            client.submit_all(&requests, |problem| bar.set_message(problem.title.clone()))?;
        for (item, result) in items.iter().zip(results) {
            let place = || {
                item.row.map_or("opening an account".to_owned(), |row| format!("line {}", row.line))
            };
            let report =
                result.with_context(|| format!("{} (it is safe to import again)", place()))?;
            match item.row {
                Some(row) => summary.record(row, &report)?,
                None => summary.opened += 1,
            }
        }
        bar.set_message("");
        bar.inc(items.len() as u64);
    }
    Ok(summary)
}

fn plan<'a>(
    client: &Client,
    rows: &'a [Row],
    keys: &Keys,
    decimals: u8,
    summary: &mut Summary,
) -> Result<Vec<Item<'a>>> {
    let assets: Vec<Asset> = client.api.list("/assets", &[])?;
    let (mut wanted, mut places) = (Vec::new(), BTreeMap::new());
    for asset in rows.iter().map(|row| &row.asset).collect::<BTreeSet<_>>() {
        let found = assets.iter().find(|found| found.asset == *asset);
        if let (None, Some(near)) =
            (found, assets.iter().find(|near| likeness(&near.asset) == likeness(asset)))
        {
            bail!(
                "the service has the asset \"{}\": spell \"{asset}\" that way, or create it first",
                near.asset
            );
        }
        places.insert(asset, found.map_or(decimals, |found| found.decimals));
        let owner = keys.wallet.asset(asset).public();
        wanted.extend(
            found
                .is_none()
                .then(|| (None, Operation::CreateAsset { asset: asset.clone(), owner, decimals })),
        );
    }
    let operations =
        rows.iter().map(|row| row.operation(places[&row.asset])).collect::<Result<Vec<_>, _>>()?;

    let accounts = rows.iter().flat_map(|row| {
        let (_, from, to) = row.movement.columns();
        from.into_iter().chain(to).map(|account| (&row.asset, account))
    });
    let accounts: BTreeSet<(&Name, &Name)> = accounts.collect();
    let records = accounts.iter().map(|(asset, account)| account_key(asset, account));
    let records: Vec<F> =
        records.chain(places.keys().map(|asset| asset_key(asset))).chain([ADMIN_KEY]).collect();
    let bar = bar("checking", (records.len() + rows.len()) as u64);
    let look_up = |key: F| client.home(key).map(|home| (key, home)).inspect(|_| bar.inc(1));
    let mut homes: BTreeMap<F, Option<Home>> =
        records.into_par_iter().map(look_up).collect::<Result<_, _>>()?;

    let missing = accounts
        .par_iter()
        .filter(|(asset, account)| homes[&account_key(asset, account)].is_none());
    wanted.par_extend(missing.map(|&(asset, account)| {
        let owner = keys.wallet.account(asset, account).public();
        (None, Operation::OpenAccount { asset: asset.clone(), account: account.clone(), owner })
    }));

    let earlier = rows.par_iter().zip(&operations).map(|(row, operation)| {
        let home = Ledger::encode(operation)?.home;
        let has_signed = homes[&home].as_ref().is_some_and(|home| home.next_nonce > 0);
        bar.inc(1);
        Ok(has_signed
            .then(|| client.receipt_by_reference(home, &row.reference))
            .transpose()?
            .flatten())
    });
    let earlier = earlier.collect::<Result<Vec<_>>>()?;
    for ((row, operation), earlier) in rows.iter().zip(operations).zip(earlier) {
        let Some(report) = earlier else {
            wanted.push((Some(row), operation));
            continue;
        };
        let (seq, ran) = (
            report.receipt.seq,
            serde_json::from_str::<Operation>(report.request.operation.get())?,
        );
        ensure!(
            ran == operation,
            row.error(format!("request {seq} has this reference and another operation"))
        );
        summary.record(row, &report)?;
        summary.repeated += 1;
    }

    let item = |(row, operation): (Option<&'a Row>, Operation)| {
        let key = signer(&operation, keys)?.public().into();
        let home = homes.entry(Ledger::encode(&operation)?.home).or_default();
        let home = home.get_or_insert(Home { owner: key, next_nonce: 0 });
        let reason = "its signer's key is not the one that this seed or admin key gives";
        ensure!(
            home.owner == key,
            row.map_or(anyhow!("an opening: {reason}"), |r| r.error(reason).into())
        );
        home.next_nonce += 1;
        Ok(Item { row, operation, nonce: home.next_nonce - 1 })
    };
    wanted.into_iter().map(item).collect()
}

fn signer(operation: &Operation, keys: &Keys) -> Result<SecretKey> {
    let admin =
        || keys.admin.clone().context("a new asset needs the admin's key: pass --admin-key");
    keys.wallet.ledger_signer(operation).map_or_else(admin, Ok)
}

impl Summary {
    fn record(&mut self, row: &Row, report: &ReceiptReport) -> Result<()> {
        let outcome = Outcome::from_response(&scalars(&report.receipt.response));
        let verdict = outcome.context("the receipt is not a ledger's")?.result;
        self.refused.extend((verdict != Verdict::Ok).then_some((row.line, verdict)));
        Ok(())
    }
}
