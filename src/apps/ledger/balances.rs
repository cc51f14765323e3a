//! Every balance of a ledger or a bank, from one snapshot, so that they add up to the supply.

use std::path::Path;

use anyhow::{Result, ensure};
use sumac_apps::ledger::{Account, Asset, Ledger};
use sumac_framework::app::App;
use sumac_host::{
    files::PRIVATE,
    output::{Stdout, write_to},
    remark,
};
use sumac_sdk::Client;

use crate::{decimal, output};

const HEADER: [&str; 5] = ["account", "asset", "balance", "held", "as_of"];

/// The rows, in the order of the accounts' names, and what they leave unaccounted for.
#[derive(Default)]
struct Balances {
    rows: Vec<[String; 5]>,
    gaps: Vec<String>,
}

/// Prints every column. Fails after that if the rows do not add up.
pub fn print(client: &Client) -> Result<()> {
    let Balances { rows, gaps } = read(&[client])?;
    let is_empty = rows.is_empty();
    output::csv(Stdout, &HEADER, rows)?;
    if client.was_taken_over() {
        remark!(
            "a takeover has lost the older names: run `create-asset` and `open-account` again to list them"
        );
        ensure!(!is_empty, "no account is listed, though there may be funds");
    }
    ensure!(gaps.is_empty(), "the rows do not add up: {}", gaps.join("; "));
    Ok(())
}

/// Writes `account,asset,balance` for all of `services` to the file `balances.csv` in `dir`.
pub fn save(services: &[&Client], dir: &Path) -> Result<()> {
    let rows = read(services)?.rows.into_iter().map(|row| row.into_iter().take(3));
    write_to(&dir.join("balances.csv"), PRIVATE, |file| output::csv(file, &HEADER[..3], rows))
}

fn read(services: &[&Client]) -> Result<Balances> {
    let mut balances = Balances::default();
    for client in services {
        let snapshot = client.snapshot()?;
        let as_of = snapshot.as_of.unwrap_or_default().to_string();
        for asset in snapshot.assets() {
            let Asset { asset, decimals, supply, .. } = asset?;
            let (shown, mut listed) = (|units| decimal::format(units, decimals), 0u128);
            for account in snapshot.items("/accounts", [("asset", &asset)]) {
                let Account { account, balance, held, .. } = account?;
                listed = listed.saturating_add(balance.0).saturating_add(held.0);
                let (balance, held, as_of) = (shown(balance.0), shown(held.0), as_of.clone());
                balances.rows.push([account.to_string(), asset.to_string(), balance, held, as_of]);
            }
            // A bank also has funds in its links and its notes.
            if client.app.name() == Ledger::NAME && listed != supply.0 {
                let (listed, supply) = (shown(listed), shown(supply.0));
                balances.gaps.push(format!("they show {listed} {asset} of a supply of {supply}"));
            }
        }
    }
    balances.rows.sort();
    Ok(balances)
}
