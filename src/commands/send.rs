//! `send`: one request to a service of any app.

use std::process::ExitCode;

use anyhow::Result;
use sumac_framework::app::Registry;
use sumac_protocol::signature::SecretKey;
use sumac_sdk::Wallet;
use sumac_verdict::tame;

use super::request::{Sending, operation_json};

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
    let key = sending.key(None::<fn(&Wallet) -> SecretKey>)?;
    sending.send(&client, &operation, &key, |report| {
        Ok((client.app.refusal(&report.outcome).is_none(), tame(&report.outcome.to_string())))
    })
}
