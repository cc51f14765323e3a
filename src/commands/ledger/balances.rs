//! Every balance of a ledger or a bank, from one snapshot, so that they add up to the supply.

use std::io::Write;

use anyhow::Result;
use sumac_auditor::output::Stdout;
use sumac_circuits::apps::ledger::{Account, Asset};

use crate::{client::Client, decimal, output};

const HEADER: [&str; 5] = ["account", "asset", "balance", "held", "as_of"];

/// Prints every column, in the order of the accounts' names.
pub fn print(client: &Client) -> Result<()> {
    output::csv(Stdout, &HEADER, rows(&[client])?)
}

/// Writes `account,asset,balance` for all of `services`, in the order of the accounts' names.
pub fn write_balances(services: &[&Client], output: impl Write) -> Result<()> {
    output::csv(
        output,
        &HEADER[..3],
        rows(services)?.into_iter().map(|row| row.into_iter().take(3)),
    )
}

fn rows(services: &[&Client]) -> Result<Vec<[String; 5]>> {
    let mut rows = Vec::new();
    for client in services {
        let snapshot = client.snapshot()?;
        let as_of = snapshot.as_of.unwrap_or_default().to_string();
        for asset in snapshot.assets() {
            let Asset { asset, decimals, .. } = asset?;
            for account in snapshot.items("/accounts", [("asset", &asset)]) {
                let Account { account, balance, held, .. } = account?;
                let [balance, held] =
                    [balance, held].map(|units| decimal::format(units.0, decimals));
                rows.push([account.to_string(), asset.to_string(), balance, held, as_of.clone()]);
            }
        }
    }
    rows.sort();
    Ok(rows)
}
