//! What every app's `rotate-key` shares: the new key, and saying whose key changed.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use serde::Serialize;
use sumac_auditor::remark;
use sumac_protocol::signature::{PublicKey, SecretKey};
use sumac_wire::secret::Secret;

use super::{
    connection::read_key,
    request::{Sending, tense},
};
use crate::client::Client;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct NewKey {
    /// The new public key
    #[arg(long, value_name = "KEY")]
    owner: Option<PublicKey>,
    /// A file with the new signing key, which is made if it does not exist
    #[arg(long, value_name = "FILE")]
    new_key: Option<PathBuf>,
}

impl NewKey {
    /// The new public key. A key that has to be made is on the disk before anything is signed.
    pub fn public(&self) -> Result<PublicKey> {
        let Some(file) = &self.new_key else {
            return self.owner.context("pass --owner or --new-key");
        };
        if !file.exists() {
            Secret::random().write(file).with_context(|| file.display().to_string())?;
            remark!("made a new key in {}", file.display());
        }
        Ok(read_key(file)?.public())
    }
}

/// Sends `operation`, which gives the key `owner` to `whom`, and says so.
pub fn send(
    sending: &Sending,
    client: &Client,
    (operation, key): (&impl Serialize, &SecretKey),
    (whom, owner): (&str, PublicKey),
) -> Result<ExitCode> {
    sending.send(client, operation, key, |report| {
        Ok(match client.app.refusal(&report.outcome) {
            Some(reason) => (false, format!("refused: {reason}; {whom} keeps its key")),
            None => {
                (true, format!("done; {whom} {} the key {owner}", tense(report, "now has", "got")))
            }
        })
    })
}
