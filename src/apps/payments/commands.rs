//! What a bank does with other banks. Inside one, the ledger's commands serve.

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::{Context, Result, ensure};
use sumac_apps::payments::{Link, Operation, Outcome, Payment, Payments, Verdict, salt};
use sumac_framework::app::{App, Registry};
use sumac_host::output::Stdout;
use sumac_protocol::{
    encoding::{Element, scalars},
    name::Name,
    signature::PublicKey,
};
use sumac_sdk::Client;
use sumac_wire::ReceiptReport;

use crate::{
    apps::ledger::request::{balance, units},
    commands::{Connection, Sending, answer},
    decimal::{self, Decimal},
    output,
};

#[derive(clap::Args)]
pub struct Pair {
    /// The asset, which has this name at both banks
    #[arg(long)]
    asset: Name,
    /// The other bank's service id
    #[arg(long, value_name = "ID")]
    bank: Element,
}

#[derive(clap::Args)]
pub struct Sum {
    #[command(flatten)]
    pair: Pair,
    /// The amount, such as 12.50
    #[arg(long, allow_negative_numbers = true)]
    amount: Decimal,
    #[command(flatten)]
    sending: Sending,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// As the admin, appoint the relay that returns notes for which this bank has no link
    AppointRelay {
        /// The relay's public key
        #[arg(long, value_name = "KEY")]
        owner: PublicKey,
        #[command(flatten)]
        sending: Sending,
    },
    /// Link an asset to another bank, or change the link's key, as the asset's owner
    Link {
        #[command(flatten)]
        pair: Pair,
        /// The relay's public key
        #[arg(long, value_name = "KEY")]
        owner: PublicKey,
        #[command(flatten)]
        sending: Sending,
    },
    /// Raise the amount that another bank may pay in, as the asset's owner
    RaiseLimit(Sum),
    /// Lower the amount that another bank may pay in, as the asset's owner
    LowerLimit(Sum),
    /// Pay an account at another bank. Exit 3 if the debit is refused
    Pay {
        /// The payer
        #[arg(long)]
        from: Name,
        /// The recipient, at the other bank
        #[arg(long)]
        to: Name,
        #[command(flatten)]
        sum: Sum,
    },
    /// Print what this bank has done with a note, as JSON. It is the operator's word, and is not proved
    Note {
        /// The note's hash
        note: Element,
        #[command(flatten)]
        connection: Connection,
    },
    /// Print the notes to a bank that are not yet settled or refunded, as CSV
    Notes {
        /// The other bank's service id
        #[arg(long, value_name = "ID")]
        bank: Element,
        #[command(flatten)]
        connection: Connection,
    },
    /// Print an asset's links as CSV
    Links {
        /// The asset
        #[arg(long)]
        asset: Name,
        #[command(flatten)]
        connection: Connection,
    },
}

pub fn run(command: Command, registry: &Registry) -> Result<ExitCode> {
    let connect = |connection: &Connection| -> Result<Client> {
        let client = connection.client(registry)?;
        ensure!(client.app.name() == Payments::NAME, "the service is not a bank");
        Ok(client)
    };
    let as_issuer = |client: &Client, sending: &Sending, asset: &Name, operation| {
        sending.send(client, &operation, &sending.key(|wallet| wallet.asset(asset))?, &describe)
    };
    let raises = matches!(command, Command::RaiseLimit(_));
    match command {
        Command::AppointRelay { owner, sending } => {
            let (client, key) = (connect(&sending.connection)?, sending.admin_key()?);
            return sending.send(&client, &Operation::AppointRelay { owner }, &key, &describe);
        }
        Command::Link { pair: Pair { asset, bank }, owner, sending } => {
            let operation = Operation::Link { asset: asset.clone(), bank, owner };
            return as_issuer(&connect(&sending.connection)?, &sending, &asset, operation);
        }
        Command::RaiseLimit(sum) | Command::LowerLimit(sum) => {
            let (client, Pair { asset, bank }) = (connect(&sum.sending.connection)?, sum.pair);
            let amount = units(&client, &asset, &sum.amount)?;
            let operation = match raises {
                true => Operation::RaiseLimit { asset: asset.clone(), bank, amount },
                false => Operation::LowerLimit { asset: asset.clone(), bank, amount },
            };
            return as_issuer(&client, &sum.sending, &asset, operation);
        }
        Command::Pay { from, to, sum } => {
            return pay(&connect(&sum.sending.connection)?, from, to, sum);
        }
        Command::Note { note, connection } => {
            let query = [("note", &*note.to_string())];
            output::json(&connect(&connection)?.api.get::<Payment>("/note", &query)?);
        }
        Command::Notes { bank, connection } => write_notes(&connect(&connection)?, bank)?,
        Command::Links { asset, connection } => write_links(&connect(&connection)?, &asset)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn pay(client: &Client, from: Name, to: Name, sum: Sum) -> Result<ExitCode> {
    let Sum { pair: Pair { asset, bank }, amount, sending } = sum;
    let key = sending.key(|wallet| wallet.account(&asset, &from))?;
    let amount = units(client, &asset, &amount)?;
    // The same command has to make the same operation, so the salt comes from what names it.
    if let Some(nonce) = sending.terms.nonce {
        let by_nonce = || format!("nonce/{nonce}").parse();
        let name = sending.terms.reference.clone().map_or_else(by_nonce, Ok)?;
        let salt = salt(&key, client.service, &asset, &from, &name);
        let debit = Operation::Debit { asset, from, bank, to, amount, salt };
        return sending.send(client, &debit, &key, &describe);
    }
    let (payer, payee) = ((asset.as_str(), from.as_str()), (bank, to.as_str()));
    let delivered = client.pay(&key, payer, payee, amount.0, &sending.terms.options());
    sending.showing.show(client, answer(delivered)?, &describe)
}

/// Whether an operation was done, and that in words. Both come from what the operator signed.
pub fn describe(client: &Client, report: &ReceiptReport) -> Result<(bool, String)> {
    let outcome = Outcome::from_response(&scalars(&report.receipt.response));
    let Outcome { result, balance: left, note, .. } = outcome.context("not a bank's receipt")?;
    let mut text = match result {
        Verdict::Ok => "done",
        Verdict::InsufficientFunds => "refused: insufficient funds",
        Verdict::UnknownRecipient => "refused: unknown recipient",
        Verdict::AlreadyExists => "refused: it exists already",
        Verdict::UnknownBank => "refused: the asset has no link to that bank",
        _ => "refused",
    }
    .to_owned();
    if let Operation::Debit { asset, from, .. } =
        serde_json::from_str(report.request.operation.get())?
    {
        text += &format!("; {}", balance(client, report, (&asset, &from), left));
    }
    text.extend(note.map(|note| format!("\nnote {note}")));
    Ok((result == Verdict::Ok, text))
}

fn write_notes(client: &Client, bank: Element) -> Result<()> {
    let (mut rows, mut places) = (Vec::new(), BTreeMap::new());
    for payment in client.items("/notes", [("bank", bank)]) {
        let Payment { hash, from, note, .. } = payment?;
        if !places.contains_key(&note.asset) {
            places.insert(note.asset.clone(), client.decimals(&note.asset)?);
        }
        let amount = decimal::format(note.amount.0, places[&note.asset]);
        let from = from.as_ref().map(Name::to_string).unwrap_or_default();
        let (to, asset) = (note.to.to_string(), note.asset.to_string());
        rows.push([note.seq.to_string(), from, to, asset, amount, hash.to_string()]);
    }
    output::csv(Stdout, &["seq", "from", "to", "asset", "amount", "note"], rows)
}

fn write_links(client: &Client, asset: &Name) -> Result<()> {
    let places = client.decimals(asset)?;
    let row = |Link { bank, headroom, credited, settled, .. }| {
        let [headroom, credited, settled] =
            [headroom, credited, settled].map(|amount| decimal::format(amount.0, places));
        [bank.to_string(), headroom, credited, settled]
    };
    let links = client.items("/links", [("asset", asset)]).collect::<Result<Vec<_>, _>>()?;
    output::csv(Stdout, &["bank", "headroom", "credited", "settled"], links.into_iter().map(row))
}
