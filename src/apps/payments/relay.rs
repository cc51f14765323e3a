//! `relay`, and its settings.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use sumac_host::files::create_private_folder;
use sumac_prover_daemon::check_name;
use sumac_relay::{Access, Bank, Relay};

use crate::commands::{Layered, Logging, Program, Switch, Transport, read_key};

/// The name of the tables that describe the banks.
pub const BANK_TABLE: &str = "bank";

#[derive(Default, clap::Args)]
pub struct Settings {
    /// The folder for the relay's bookmarks in the banks' traces [default: sumac-relay]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// How often to poll the banks [default: 1000]
    #[arg(long, value_name = "MS", value_parser = value_parser!(u64).range(10..=3_600_000))]
    interval_ms: Option<u64>,
    /// Accept banks with development keys, for which anyone can forge proofs
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    allow_dev_keys: Option<bool>,
    /// Carry each note as far as it can go now, and then exit. The status is 1 if a bank or a note failed
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    once: Option<bool>,
    #[command(flatten)]
    transport: Transport,
    #[command(flatten)]
    logging: Logging,
}

/// A `[[bank]]` table. docs/payments.md says what each key means.
#[derive(Default, clap::Args)]
struct BankSettings {
    #[arg(long)]
    name: Option<String>,
    #[arg(long)]
    url: Option<String>,
    #[arg(long)]
    token_file: Option<PathBuf>,
    #[arg(long)]
    ca_file: Option<PathBuf>,
    #[arg(long, switch())]
    plain_http: Option<bool>,
    #[arg(long)]
    pins: Option<PathBuf>,
    #[arg(long)]
    key: Option<PathBuf>,
}

pub fn run(arguments: &Layered<Settings>, program: &Program) -> Result<ExitCode> {
    let mut file = arguments.file()?;
    let tables = file.take_tables(BANK_TABLE)?;
    let settings = arguments.over(&file)?;
    settings.logging.run(&program.stray_variables, || {
        ensure!(!tables.is_empty(), "name the banks, as [[bank]] tables in the file of --config");
        let state = settings.state.clone().unwrap_or_else(|| "sumac-relay".into());
        create_private_folder(&state)?;
        let mut banks = Vec::new();
        for table in &tables {
            let mut bank = BankSettings::default();
            table.apply(&mut bank)?;
            let name = bank.name.clone().context("a [[bank]] needs a name")?;
            let open = || Bank::open(bank.access(&name, &settings)?, &state);
            banks.push(open().with_context(|| format!("the bank {name:?}"))?);
        }

        let relay = Relay::new(banks, Duration::from_millis(settings.interval_ms.unwrap_or(1000)))?;
        if settings.once == Some(true) {
            ensure!(relay.once(), "a bank or a note failed: see above");
        } else {
            tracing::info!("relaying between {} banks", tables.len());
            relay.run();
        }
        Ok(())
    })
}

impl BankSettings {
    fn access(self, name: &str, settings: &Settings) -> Result<Access> {
        check_name(name).map_err(anyhow::Error::msg)?;
        let url = self.url.context("it needs a url")?;
        let is_http = url.starts_with("https://") || url.starts_with("http://");
        ensure!(is_http, "its url has to start with https:// or http://");
        Ok(Access {
            name: name.to_owned(),
            url,
            token_file: self.token_file.context("it needs a token_file")?,
            ca_file: self.ca_file.or_else(|| settings.transport.ca_file.clone()),
            plain_http: self.plain_http.unwrap_or(settings.transport.allows_plain_http()),
            pins: self.pins.context("it needs pins")?,
            allow_dev_keys: settings.allow_dev_keys == Some(true),
            key: self.key.as_deref().map(read_key).transpose()?,
        })
    }
}
