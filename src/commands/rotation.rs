//! What every app's `rotate-key` shares: the new key, and saying whose key changed.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use sumac_host::remark;
use sumac_protocol::signature::{PublicKey, SecretKey};
use sumac_sdk::Client;

use super::{
    connection::read_key,
    request::{Sending, make_key, require_key_file, tense},
};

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
        require_key_file(file)?;
        if let Ok(existing) = file.canonicalize() {
            // Every secret has the same form, and others hold a token or can derive from a seed.
            let kind = existing.extension().filter(|kind| *kind == "token" || *kind == "seed");
            ensure!(kind.is_none(), "{} is a token or a seed, and no signing key", file.display());
            remark!("took the key that is in {}", file.display());
        } else {
            make_key(file)?;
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
