//! `receipt`, `seal` and `status`: following requests to `final`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use sumac_auditor::say;
use sumac_circuits::{
    app::Registry,
    apps::{kv, ledger},
};
use sumac_protocol::{F, encoding::Element, name::Name};

use super::{
    connection::Connection,
    exchange::Reader,
    export::replace,
    request::{Wait, summary},
};
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// The request's id
    #[arg(required_unless_present = "reference", conflicts_with = "reference")]
    id: Option<Element>,
    /// The request's reference instead, with its signer's --asset and --account, --client or --home
    #[arg(long)]
    reference: Option<Name>,
    /// The signer's asset
    #[arg(long, requires = "reference", conflicts_with_all = ["client", "home"])]
    asset: Option<Name>,
    /// The signer's account
    #[arg(long, requires = "asset")]
    account: Option<Name>,
    /// The signer, in a key-value store
    #[arg(long, requires = "reference", conflicts_with = "home")]
    client: Option<Name>,
    /// The key of the signer's home record. The admin's is all zeros
    #[arg(long, requires = "reference", value_name = "KEY")]
    home: Option<Element>,
    /// Wait until the receipt has this status
    #[arg(long, default_value = "executed")]
    wait: Wait,
    /// Write it, with the compact trace, to a file that `verify-receipt` checks offline
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    /// Print the receipt and its evidence as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reader: Reader,
    #[command(flatten)]
    connection: Connection,
}

impl Arguments {
    fn home(&self) -> Result<F> {
        Ok(match self {
            Self { home: Some(home), .. } => home.0,
            Self { client: Some(client), .. } => kv::client_key(client),
            Self { asset: Some(asset), account: Some(account), .. } => {
                ledger::account_key(asset, account)
            }
            Self { asset: Some(asset), .. } => ledger::asset_key(asset),
            _ => self.reader.home().context(
                "a reference needs its signer: --asset and --account, --client, --trader or --home",
            )?,
        })
    }
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let client = arguments.reader.client(&arguments.connection, registry)?;
    let id = match &arguments.reference {
        None => arguments.id.unwrap_or_default(),
        Some(reference) => {
            let found = client.receipt_by_reference(arguments.home()?, reference)?;
            found.context("that signer has no request with this reference")?.receipt.id
        }
    };
    let report = client.receipt(id, arguments.wait.into())?;
    if let Some(path) = &arguments.export {
        replace(path, |file| {
            Ok(sumac_auditor::receipt::write(&report, client.api.trace(true)?, file)?)
        })?;
    }
    if arguments.json {
        output::json(&report);
    } else {
        say!("{}\n{}\n{}", summary(&report), report.request.operation, report.outcome);
    }
    Ok(())
}

#[derive(clap::Args)]
pub struct Seal {
    /// Wait until the epoch is closed, and its requests final
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    connection: Connection,
}

pub fn seal(Seal { wait, connection }: &Seal) -> Result<()> {
    let api = connection.with_token("admin.token")?;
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
