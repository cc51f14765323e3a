//! `kv`: the key-value store's operations.

use std::{fs, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use sumac_apps::kv::{Access, Item, Kv, Operation, Outcome, Value, Verdict};
use sumac_framework::app::{App, Registry, from_json};
use sumac_protocol::{name::Name, signature::PublicKey};
use sumac_sdk::Client;
use sumac_wire::ReceiptReport;

use crate::commands::{NewKey, Sending, tense};

#[derive(clap::Args)]
pub struct Target {
    /// The item's key
    #[arg(id = "item", value_name = "KEY")]
    key: Name,
    #[command(flatten)]
    signer: Signer,
}

#[derive(clap::Args)]
pub struct Signer {
    /// The client that signs
    #[arg(long, env = "SUMAC_CLIENT")]
    client: Name,
    #[command(flatten)]
    sending: Sending,
}

#[derive(clap::Args)]
pub struct Condition {
    /// Refuse unless the item has this version. An absent item has version 0
    #[arg(long, value_name = "VERSION")]
    if_version: Option<u64>,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Content {
    /// The value
    #[arg(allow_hyphen_values = true)]
    value: Option<String>,
    /// A file whose bytes are the value
    #[arg(long, value_name = "FILE")]
    value_file: Option<PathBuf>,
}

impl Content {
    fn read(self) -> Result<Value> {
        let Some(path) = self.value_file else {
            return Ok(Value::Text(self.value.unwrap_or_default()));
        };
        Ok(fs::read(&path).with_context(|| path.display().to_string())?.into())
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Register a client, as the admin
    Register {
        /// The client's name
        client: Name,
        /// The client's public key [default: a key derived from the seed]
        #[arg(long, value_name = "KEY")]
        owner: Option<PublicKey>,
        #[command(flatten)]
        sending: Sending,
    },
    /// Read an item
    Get {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        condition: Condition,
    },
    /// Write an item
    #[command(
        override_usage = "sumac kv put [OPTIONS] --client <CLIENT> <KEY> <VALUE|--value-file <FILE>>"
    )]
    Put {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        content: Content,
        #[command(flatten)]
        condition: Condition,
    },
    /// Write an item that does not exist. Exit 3 if it does
    #[command(
        override_usage = "sumac kv insert [OPTIONS] --client <CLIENT> <KEY> <VALUE|--value-file <FILE>>"
    )]
    Insert {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        content: Content,
    },
    /// Remove an item
    Delete {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        condition: Condition,
    },
    /// Run several accesses atomically
    Transact {
        /// The accesses as JSON, such as [{"op":"get","key":"a","if_version":7},{"op":"put","key":"b","value":"text"}]
        accesses: String,
        #[command(flatten)]
        signer: Signer,
    },
    /// Replace the key of a client, or of the admin
    RotateKey {
        /// The client whose key changes
        #[arg(long, env = "SUMAC_CLIENT", required_unless_present = "admin")]
        client: Option<Name>,
        /// Change the admin's key instead
        #[arg(long, conflicts_with = "client")]
        admin: bool,
        #[command(flatten)]
        new: NewKey,
        #[command(flatten)]
        sending: Sending,
    },
}

pub fn run(command: Command, registry: &Registry) -> Result<ExitCode> {
    let transact = |Signer { client, sending }, accesses| {
        (Some(Name::clone(&client)), Operation::Transact { client, accesses }, sending)
    };
    let (signer, operation, sending) = match command {
        Command::Register { client, owner, sending } => {
            let owner = sending.owner(owner, |wallet| wallet.client(&client))?;
            (None, Operation::RegisterClient { client, owner }, sending)
        }
        Command::RotateKey { client, admin, new, sending } => {
            let client = client.filter(|_| !admin);
            (client.clone(), Operation::RotateKey { client, owner: new.public()? }, sending)
        }
        Command::Get { target: Target { key, signer }, condition } => {
            transact(signer, vec![Access::Get { key, if_version: condition.if_version }])
        }
        Command::Put { target: Target { key, signer }, content, condition } => {
            let (value, if_version) = (content.read()?, condition.if_version);
            transact(signer, vec![Access::Put { key, value, if_version }])
        }
        Command::Insert { target: Target { key, signer }, content } => {
            transact(signer, vec![Access::Insert { key, value: content.read()? }])
        }
        Command::Delete { target: Target { key, signer }, condition } => {
            transact(signer, vec![Access::Delete { key, if_version: condition.if_version }])
        }
        Command::Transact { accesses, signer } => {
            transact(signer, from_json(&accesses).context("the accesses")?)
        }
    };
    let client = sending.connection.client(registry)?;
    ensure!(client.app.name().starts_with(Kv::NAME), "the service is not a key-value store");
    let (key, whom) = match signer {
        Some(name) => (sending.key(|wallet| wallet.client(&name))?, format!("the client {name}")),
        None => (sending.admin_key()?, "the admin".to_owned()),
    };
    if let Operation::RotateKey { owner, .. } = &operation {
        return sending.rotate(&client, (&operation, &key), (&whom, *owner));
    }
    sending.send(&client, &operation, &key, &describe)
}

/// Whether a request was done, and what it found.
pub fn describe(_: &Client, report: &ReceiptReport) -> Result<(bool, String)> {
    let stated: Outcome = serde_json::from_value(report.outcome.clone())?;
    let mut text = match stated.result {
        Verdict::Ok => "done",
        Verdict::VersionConflict => "refused: an item has another version",
        _ => "refused: it exists already",
    }
    .to_owned();
    for Item { key, version, value } in &stated.items {
        text += &match (version, value) {
            (0, _) => format!("; {key} was absent"),
            (_, None) => format!("; {key} was at version {version}"),
            (_, Some(value)) => {
                let (is, value) = (tense(report, "is", "was"), serde_json::to_string(value)?);
                format!("; {key} {is} {value} at version {version}")
            }
        };
    }
    Ok((stated.result == Verdict::Ok, text))
}
