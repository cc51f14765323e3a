//! `sign` and `send`: one request to a service of any app.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use sumac_auditor::setup::find_app;
use sumac_framework::app::Registry;
use sumac_host::{say, text};
use sumac_sdk::Client;
use sumac_verdict::tame;

use super::{Connection, Sending, TermsArguments, read_key};

/// An operation's JSON: `argument` itself, or standard input if that is `-`.
fn operation_json(argument: &str) -> Result<String> {
    if argument != "-" {
        return Ok(argument.to_owned());
    }
    text::read("-".as_ref(), 1).context("standard input")
}

#[derive(clap::Args)]
pub struct Sign {
    /// The operation as JSON, or `-` for standard input
    operation: String,
    /// The signing key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The service's app. If you give this, --service and --nonce, the request is signed offline
    #[arg(long, requires_all = ["service", "nonce"])]
    app: Option<String>,
    #[command(flatten)]
    terms: TermsArguments,
    #[command(flatten)]
    connection: Connection,
}

pub fn sign(arguments: &Sign, registry: &Registry) -> Result<()> {
    let Sign { operation, key, app, terms, connection } = arguments;
    let (json, key) = (operation_json(operation)?, read_key(key)?);
    let request = if let (Some(app), Some(service)) = (app, connection.service) {
        sumac_sdk::sign(find_app(registry, app)?, service, &json, terms.terms(), &key)?
    } else {
        let client = connection.client(registry)?;
        let sign = match terms {
            TermsArguments { nonce: Some(_), .. } => Client::sign,
            // The outbox gives a reference the same nonce each time.
            TermsArguments { reference: Some(_), .. } => Client::prepare,
            _ => Client::sign_next,
        };
        sign(&client, &client.app.parse(&json)?.to_json(), terms.terms(), &key)?
    };
    say!("{}", serde_json::to_string(&request)?);
    Ok(())
}

#[derive(clap::Args)]
#[command(mut_arg("key", |key| key.help("The signing key [default: the admin's key]")))]
#[command(mut_arg("seed", |seed| seed.hide(true)))]
pub struct Arguments {
    /// The operation as JSON, or `-` for standard input
    operation: String,
    #[command(flatten)]
    sending: Sending,
}

/// Prints the outcome. The app says which outcomes are refusals.
pub fn run(Arguments { operation, sending }: &Arguments, registry: &Registry) -> Result<ExitCode> {
    let json = operation_json(operation)?;
    let client = sending.connection.client(registry)?;
    let operation = client.app.parse(&json)?.to_json();
    sending.send(&client, &operation, &sending.admin_key()?, &|client, report| {
        Ok((client.app.refusal(&report.outcome).is_none(), tame(&report.outcome.to_string())))
    })
}
