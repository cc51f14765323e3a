//! Signing and sending groups.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use sumac_apps::ledger::{Ledger, Operation};
use sumac_framework::app::{App, Registry, Terms, from_json};
use sumac_host::{say, text};
use sumac_protocol::name::Name;
use sumac_sdk::Client;
use sumac_wire::AnyRequest;

use super::request::{connect, describe, key_for, learn_decimals};
use crate::commands::{Answer, Connection, Sending, Showing, answer};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Sign every leg, with one key or one seed, and send them. Exit 3 if the group is refused
    Run {
        /// A JSON list of 2 to 8 operations, or `-` for standard input
        legs: PathBuf,
        /// The group's name [default: the reference, or a random one]
        #[arg(long)]
        name: Option<Name>,
        #[command(flatten)]
        sending: Sending,
    },
    /// Sign one leg, and print it for whoever sends the group
    #[command(mut_arg("wait", |arg| arg.hide(true)), mut_arg("json", |arg| arg.hide(true)))]
    Sign {
        /// The JSON list of operations that the signers have agreed on, or `-` for standard input
        legs: PathBuf,
        /// The group's name, which the signers have agreed on
        #[arg(long)]
        name: Name,
        /// The position of your leg in the list, counting from 0
        #[arg(long)]
        leg: usize,
        #[command(flatten)]
        sending: Sending,
    },
    /// Send the signed legs of a group. Exit 3 if it is refused
    Send {
        /// A file for each leg, in any order
        #[arg(required = true)]
        legs: Vec<PathBuf>,
        #[command(flatten)]
        showing: Showing,
        #[command(flatten)]
        connection: Connection,
    },
}

pub fn run(command: Command, registry: &Registry) -> Result<ExitCode> {
    match command {
        Command::Run { legs, name, sending } => {
            ensure!(sending.terms.nonce.is_none(), "to choose a leg's nonce, use `group sign`");
            let legs = read_legs(&legs)?;
            let keys = legs.iter().map(|leg| key_for(leg, &sending)).collect::<Result<Vec<_>>>()?;
            let client = connect(&sending.connection, registry)?;
            legs.iter().try_for_each(|leg| learn_decimals(&client, leg))?;
            let terms = Terms { reference: None, ..sending.terms.terms() };
            let delivered = client.run_named(sending.terms.reference.as_ref(), |reference| {
                let legs = Operation::group(name.as_ref().unwrap_or(reference), &legs);
                let legs = legs.into_iter().zip(&keys);
                Ok(legs.map(|(leg, key)| (leg, terms.clone(), key)).collect())
            });
            sending.showing.show(&client, answer(delivered)?, &describe)
        }
        Command::Sign { legs, name, leg, sending } => {
            let legs = Operation::group(&name, &read_legs(&legs)?);
            let own =
                legs.get(leg).with_context(|| format!("there is no leg {leg}: count from 0"))?;
            let (client, home) =
                (connect(&sending.connection, registry)?, Ledger::encode(own)?.home);
            // The legs of one home are signed one by one, and each needs a nonce of its own.
            let shares_home =
                |other: &&Operation| Ledger::encode(other).is_ok_and(|e| e.home == home);
            let before = legs[..leg].iter().filter(shares_home).count() as u64;
            let key = key_for(own, &sending)?;
            let next = || client.next_nonce(home, key.public()).map(|next| next + before);
            let nonce = sending.terms.nonce.map_or_else(next, Ok)?;
            let terms = Terms { nonce, ..sending.terms.terms() };
            let sign = if sending.terms.nonce.is_some() { Client::sign } else { Client::sign_once };
            say!("{}", serde_json::to_string(&sign(&client, own, terms, &key)?)?);
            Ok(ExitCode::SUCCESS)
        }
        Command::Send { legs, showing, connection } => {
            let mut legs =
                legs.iter().map(|path| read(path)).collect::<Result<Vec<AnyRequest>>>()?;
            legs.sort_by_cached_key(|leg| Some(Ledger::leg(&operation(leg).ok()?)?.index));
            let client = connect(&connection, registry)?;
            for leg in &legs {
                learn_decimals(&client, &operation(leg)?)?;
            }
            showing.show(&client, Answer::Sent(client.submit_group(&legs)?), &describe)
        }
    }
}

fn read_legs(path: &Path) -> Result<Vec<Operation>> {
    let legs: Vec<Operation> = read(path)?;
    // This checks the list, before each leg gets a copy of it.
    Ledger::encode(&Operation::Leg { group: "any".parse()?, legs: legs.clone(), index: 0 })?;
    Ok(legs)
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let parse = || -> Result<T> { Ok(from_json(&text::read(path, 1)?)?) };
    parse().with_context(|| path.display().to_string())
}

fn operation(request: &AnyRequest) -> Result<Operation> {
    Ok(from_json(request.operation.get())?)
}
