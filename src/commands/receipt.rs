//! `receipt`, `seal` and `status`: following requests to `final`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use sumac_framework::app::ReceiptReport;
use sumac_host::{
    output::{is_stdout, write_to},
    remark, say,
};
use sumac_protocol::{encoding::Element, receipt::Status, trace::upgrade::Upgrade};
use sumac_sdk::{AssetError, Client, ClientError};
use sumac_verdict::tame;

use super::{
    Connection, flags,
    request::{summary, watch},
};
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// Wait until the receipt has this status. `final` means that its epoch's audit was verified here
    #[arg(long, default_value = "executed", value_parser = flags::status())]
    wait: Status,
    /// Write the receipt, with the compact trace up to its epoch, to a file that `verify-receipt` checks offline
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    /// Print the receipt and its evidence as JSON
    #[arg(long)]
    json: bool,
}

/// Shows the receipt of the request `id`.
pub fn run(arguments: &Arguments, client: &Client, id: Element) -> Result<()> {
    let mut report = watch(client, id, arguments.wait)?;
    // Under protocol 2 a receipt whose epoch is closed stays `executed` until that epoch is verified here.
    if report.status == Status::best_unverified(client.protocol()) {
        match client.settle(&report) {
            Ok(settled) => report = settled,
            Err(ClientError::NotCovered(reason)) => remark!("it is not shown as final: {reason}"),
            Err(error) => return Err(error.into()),
        }
    }
    if let Some(path) = &arguments.export {
        export(client, &report, path)?;
        if is_stdout(path) {
            return Ok(());
        }
    }
    if arguments.json {
        output::json(&report);
    } else {
        let operation = client.app.parse(report.request.operation.get())?.to_json();
        let [operation, outcome] = [operation.get(), &report.outcome.to_string()].map(tame);
        say!("{}\n{operation}\n{outcome}", summary(&report));
        if report.archived {
            remark!("it has been pruned from the service's store, and was read from its archive");
        }
    }
    Ok(())
}

/// Writes the file that `verify-receipt` checks, with any evidence for the decimals of its asset.
fn export(client: &Client, report: &ReceiptReport, path: &Path) -> Result<()> {
    let asset = sumac_auditor::receipt::asset_of(client.app, report);
    let origin = match asset.map(|asset| client.asset_origin(&asset)) {
        None | Some(Err(ClientError::Asset(AssetError::Unproved(_)))) => Vec::new(),
        Some(origin) => origin?,
    };
    // The asset was created first, so its receipts are final if the report is.
    let with_evidence = |earlier: &ReceiptReport| match report.status {
        Status::Final => client.receipt(earlier.receipt.id, Status::Final),
        _ => Ok(earlier.clone()),
    };
    // A request that came before its asset was refused, and no decimals apply to it.
    let precedes = origin.iter().all(|earlier| earlier.receipt.seq <= report.receipt.seq);
    let origin: Vec<_> =
        origin.iter().filter(|_| precedes).map(with_evidence).collect::<Result<_, _>>()?;
    let upgrades: Vec<Upgrade> = client.api.get("/upgrades", &[])?;
    write_to(path, 0o600, |file| {
        sumac_auditor::receipt::write(report, &origin, &upgrades, client.api.trace(true)?, file)
    })
}

#[derive(clap::Args)]
pub struct Seal {
    /// Wait until the operator has closed the epoch. This checks no proof: `receipt` and `verify` do
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    connection: Connection,
}

pub fn seal(Seal { wait, connection }: &Seal) -> Result<()> {
    let api = connection.with_bearer("admin.token")?;
    let Some(epoch) = api.seal()? else {
        say!("there is no request to seal");
        return Ok(());
    };
    if *wait {
        output::watch_until_final(&api, epoch.last)?;
    }
    let state = if *wait || epoch.closed { "closed" } else { "sealed" };
    say!("epoch {} is {state}, with requests {} to {}", epoch.number, epoch.first, epoch.last);
    Ok(())
}

pub fn status(connection: &Connection) -> Result<ExitCode> {
    let health = connection.public()?.health()?;
    output::json(&health);
    Ok(ExitCode::from(u8::from(health.halted.is_some())))
}
