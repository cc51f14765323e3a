//! Signing and sending groups.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use sumac_auditor::say;
use sumac_circuits::{
    app::{App, Registry, Terms},
    apps::ledger::{Ledger, Operation},
};
use sumac_protocol::{encoding::Bytes, name::Name};
use sumac_prover_daemon::{
    MAX_REQUEST_BYTES,
    wire::{AnyRequest, ReceiptReport},
};

use super::{connect, describe, key_for};
use crate::{
    client::Client,
    commands::{
        connection::Connection,
        request::{Sending, Showing},
    },
};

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
        /// The agreed JSON list of operations, or `-` for standard input
        legs: PathBuf,
        /// The agreed name
        #[arg(long)]
        name: Name,
        /// Your leg, from 0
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
            let terms = sending.terms.terms();
            let name = name.or_else(|| terms.reference.clone());
            let name = name.map_or_else(|| Bytes::<16>::random().to_string().parse(), Ok)?;
            let legs = legs_of(&name, &legs)?;
            let keys = legs.iter().map(|leg| key_for(leg, &sending)).collect::<Result<Vec<_>>>()?;
            let mut drafts = Vec::new();
            for (index, (leg, key)) in legs.iter().zip(&keys).enumerate() {
                let reference = terms.reference.as_ref().map(|r| format!("{r}/{index}").parse());
                let reference = reference.transpose().context("a leg's reference")?;
                drafts.push((leg, Terms { reference, ..terms.clone() }, key));
            }
            let client = connect(&sending.connection, registry)?;
            show(&client, client.run_group(&drafts)?, &sending.showing)
        }
        Command::Sign { legs, name, leg, sending } => {
            let legs = legs_of(&name, &legs)?;
            let own =
                legs.get(leg).with_context(|| format!("there is no leg {leg}: count from 0"))?;
            let (client, home) =
                (connect(&sending.connection, registry)?, Ledger::encode(own)?.home);
            // The legs of one home are signed one by one, and each needs a nonce of its own.
            let shares_home =
                |other: &&Operation| Ledger::encode(other).is_ok_and(|e| e.home == home);
            let before = legs[..leg].iter().filter(shares_home).count() as u64;
            let next = || client.home(home).map(|home| home.map_or(0, |h| h.next_nonce) + before);
            let terms = Terms {
                nonce: sending.terms.nonce.map_or_else(next, Ok)?,
                ..sending.terms.terms()
            };
            say!("{}", serde_json::to_string(&client.sign(own, terms, &key_for(own, &sending)?)?)?);
            Ok(ExitCode::SUCCESS)
        }
        Command::Send { legs, showing, connection } => {
            let mut legs =
                legs.iter().map(|path| read(path)).collect::<Result<Vec<AnyRequest>>>()?;
            legs.sort_by_cached_key(|leg| {
                Some(Ledger::leg(&operation(&leg.operation).ok()?)?.index)
            });
            let client = connect(&connection, registry)?;
            show(&client, client.submit_group(&legs)?, &showing)
        }
    }
}

fn legs_of(name: &Name, path: &Path) -> Result<Vec<Operation>> {
    let legs: Vec<Operation> = read(path)?;
    // This checks the list, before each leg gets a copy of it.
    Ledger::encode(&Operation::Leg { group: name.clone(), legs: legs.clone(), index: 0 })?;
    Ok(Operation::group(name, &legs))
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let parse = || -> Result<T> {
        let input: Box<dyn Read> = if path == Path::new("-") {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(path)?)
        };
        let text = io::read_to_string(input.take(MAX_REQUEST_BYTES as u64 + 1))?;
        ensure!(text.len() <= MAX_REQUEST_BYTES, "it is longer than 1 MiB");
        Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
    };
    parse().with_context(|| path.display().to_string())
}

fn operation(json: &RawValue) -> Result<Operation> {
    Ok(serde_json::from_str(json.get())?)
}

fn show(client: &Client, reports: Vec<ReceiptReport>, showing: &Showing) -> Result<ExitCode> {
    showing.show(client, reports, |report| {
        describe(&client.api, &operation(&report.request.operation)?, report)
    })
}
