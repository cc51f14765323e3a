//! `keygen` and `sign`, and what every command that sends a request shares.

use std::{io, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use serde::Serialize;
use sumac_auditor::say;
use sumac_circuits::app::{Registry, Terms};
use sumac_protocol::{name::Name, receipt::Status, signature::SecretKey};
use sumac_prover_daemon::{secret::Secret, wire::ReceiptReport};

use super::{
    connection::{Connection, read_key},
    setup::find_app,
};
use crate::{
    client::{self, Client},
    output,
    wallet::Wallet,
};

/// The exit status of a request that ran and was refused.
const REFUSED: u8 = 3;

#[derive(clap::Args)]
pub struct Keygen {
    /// The file to write. It must not exist
    file: PathBuf,
    /// Write nothing, and print the public key of the file that is there
    #[arg(long)]
    show: bool,
}

pub fn keygen(Keygen { file, show }: &Keygen) -> Result<()> {
    if !show {
        Secret::random().write(file).with_context(|| file.display().to_string())?;
    }
    say!("{}", read_key(file)?.public());
    Ok(())
}

#[derive(clap::Args)]
#[command(next_help_heading = "Request")]
pub struct TermsArguments {
    /// Your own name for the request. Sent again with it, the request runs only once
    #[arg(long)]
    reference: Option<Name>,
    /// Free text, which is signed too
    #[arg(long, default_value = "", hide_default_value = true)]
    memo: String,
    /// The nonce [default: the next one, which the service is asked for]
    #[arg(long)]
    pub nonce: Option<u64>,
    /// The last sequence number at which the request may run
    #[arg(long, value_name = "SEQ")]
    valid_until: Option<u64>,
}

impl TermsArguments {
    pub fn terms(&self) -> Terms {
        let (reference, memo) = (self.reference.clone(), self.memo.clone());
        Terms { nonce: self.nonce.unwrap_or(0), valid_until: self.valid_until, reference, memo }
    }
}

#[derive(clap::Args)]
pub struct Sign {
    /// The operation as JSON, or `-` for standard input
    operation: String,
    /// The signing key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The service's app. With this, --service and --nonce, the service is not called
    #[arg(long, requires_all = ["service", "nonce"])]
    app: Option<String>,
    #[command(flatten)]
    terms: TermsArguments,
    #[command(flatten)]
    connection: Connection,
}

pub fn sign(
    Sign { operation, key, app, terms, connection }: &Sign,
    registry: &Registry,
) -> Result<()> {
    let json = if operation == "-" { io::read_to_string(io::stdin())? } else { operation.clone() };
    let key = read_key(key)?;
    let request = if let (Some(app), Some(service)) = (app, connection.service) {
        client::sign(find_app(registry, app)?, service, &json, terms.terms(), &key)?
    } else {
        let client = connection.client(registry)?;
        let sign = if terms.nonce.is_some() { Client::sign } else { Client::sign_next };
        sign(&client, &client.app.parse(&json)?.to_json(), terms.terms(), &key)?
    };
    say!("{}", serde_json::to_string(&request)?);
    Ok(())
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Wait {
    Executed,
    Proven,
    Final,
}

impl From<Wait> for Status {
    fn from(wait: Wait) -> Self {
        match wait {
            Wait::Executed => Self::Executed,
            Wait::Proven => Self::Proven,
            Wait::Final => Self::Final,
        }
    }
}

/// How to sign and send one request.
#[derive(clap::Args)]
pub struct Sending {
    /// The signing key [default: the seed's key for the signer, or the admin's key]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// The seed from which keys are derived [default: the one in the service's folder]
    #[arg(long, env = "SUMAC_SEED", value_name = "FILE")]
    seed: Option<PathBuf>,
    #[command(flatten)]
    pub showing: Showing,
    #[command(flatten)]
    pub terms: TermsArguments,
    #[command(flatten)]
    pub connection: Connection,
}

impl Sending {
    pub fn wallet(&self) -> Result<Wallet> {
        self.connection.wallet(self.seed.as_deref())
    }

    pub fn reference(&self) -> Option<&Name> {
        self.terms.reference.as_ref()
    }

    /// The key given; or else what `derive` makes of the seed; or else the admin's.
    pub fn key(&self, derive: Option<impl FnOnce(&Wallet) -> SecretKey>) -> Result<SecretKey> {
        match (&self.key, derive) {
            (None, Some(derive)) => Ok(derive(&self.wallet()?)),
            (key, _) => self.connection.admin_key(key.as_deref(), "--key"),
        }
    }

    /// Sends `operation`. `describe` says whether it was done, and what came of it.
    pub fn send(
        &self,
        client: &Client,
        operation: &impl Serialize,
        key: &SecretKey,
        describe: impl Fn(&ReceiptReport) -> Result<(bool, String)>,
    ) -> Result<ExitCode> {
        let client = &client.reading_as(client.home_of(operation)?, key);
        let report = match self.terms.nonce {
            Some(_) => client.submit(&client.sign(operation, self.terms.terms(), key)?)?,
            None => client.run(operation, self.terms.terms(), key)?,
        };
        self.showing.show(client, vec![report], describe)
    }
}

/// When and how to show receipts.
#[derive(clap::Args)]
pub struct Showing {
    /// Wait until the receipt has this status
    #[arg(long, default_value = "executed")]
    wait: Wait,
    /// Print the receipt and its evidence as JSON, or for a group a list of them
    #[arg(long)]
    json: bool,
}

impl Showing {
    /// Shows the receipt of a request, or those of a group.
    pub fn show(
        &self,
        client: &Client,
        mut reports: Vec<ReceiptReport>,
        describe: impl Fn(&ReceiptReport) -> Result<(bool, String)>,
    ) -> Result<ExitCode> {
        let mut all_done = true;
        for report in &mut reports {
            *report = super::receipt::wait(client, report, self.wait.into())?;
            let (done, description) = describe(report)?;
            all_done &= done;
            if !self.json {
                say!("{description}\n{}", summary(report));
            }
        }
        match &reports[..] {
            _ if !self.json => {}
            [report] => output::json(report),
            legs => output::json(&legs),
        }
        Ok(ExitCode::from(if all_done { 0 } else { REFUSED }))
    }
}

/// A receipt in one line.
pub fn summary(ReceiptReport { receipt, status, .. }: &ReceiptReport) -> String {
    format!("request {} is {status}: {}", receipt.seq, receipt.id)
}
