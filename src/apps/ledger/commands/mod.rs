//! The ledger's operations, and its balances.

mod balances;
mod group;
mod holds;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use sumac_apps::{
    ledger::{Ledger, MAX_DECIMALS, Operation, Outcome, Verdict, asset_key},
    payments::Payments,
};
use sumac_framework::app::{App, Registry};
use sumac_host::say;
use sumac_protocol::{
    encoding::{Amount, scalars},
    name::Name,
    signature::{PublicKey, SecretKey},
};
use sumac_sdk::{AssetError, Client, ClientError, Wallet};
use sumac_wire::ReceiptReport;

use super::import::command::DECIMALS;
use crate::{
    commands::{
        connection::Connection,
        request::{Sending, tense},
        rotation::{self, NewKey},
    },
    decimal::{self, Decimal},
};

pub use balances::write_balances;

#[derive(clap::Args)]
pub struct Sum {
    /// The asset
    #[arg(long)]
    asset: Name,
    /// The amount, such as 12.50
    #[arg(long, allow_negative_numbers = true)]
    amount: Decimal,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create an asset, as the admin
    CreateAsset {
        /// Its name
        #[arg(long)]
        asset: Name,
        /// Its decimal places [default: 2]
        #[arg(long, value_parser = places())]
        decimals: Option<u8>,
        /// The public key that opens its accounts and issues it [default: the seed's]
        #[arg(long, value_name = "KEY")]
        owner: Option<PublicKey>,
        #[command(flatten)]
        sending: Sending,
    },
    /// Print an asset's decimals, as its admin signed them
    Asset {
        /// Its name
        #[arg(long)]
        asset: Name,
        /// State its decimal places yourself, if a takeover has lost the admin's request
        #[arg(long, value_parser = places())]
        decimals: Option<u8>,
        #[command(flatten)]
        connection: Connection,
    },
    /// Open an account, as its asset's owner
    OpenAccount {
        /// Its asset
        #[arg(long)]
        asset: Name,
        /// Its name
        #[arg(long)]
        account: Name,
        /// The public key that spends from it [default: the seed's]
        #[arg(long, value_name = "KEY")]
        owner: Option<PublicKey>,
        #[command(flatten)]
        sending: Sending,
    },
    /// Issue an asset to an account, as the asset's owner
    Issue {
        /// The recipient
        #[arg(long)]
        to: Name,
        #[command(flatten)]
        sum: Sum,
        #[command(flatten)]
        sending: Sending,
    },
    /// Pay from one account to another. Exit 3 if it is refused
    Transfer {
        /// The payer
        #[arg(long)]
        from: Name,
        /// The recipient
        #[arg(long)]
        to: Name,
        #[command(flatten)]
        sum: Sum,
        #[command(flatten)]
        sending: Sending,
    },
    /// Take funds out of circulation, as their account's owner
    Retire {
        /// The account
        #[arg(long)]
        from: Name,
        #[command(flatten)]
        sum: Sum,
        #[command(flatten)]
        sending: Sending,
    },
    /// Read a balance with a request of its own, which is proved
    Read {
        /// The asset
        #[arg(long)]
        asset: Name,
        /// The account
        #[arg(long)]
        account: Name,
        #[command(flatten)]
        sending: Sending,
    },
    /// Replace the key of an account, of an asset's issuer, or of the admin
    #[command(group = clap::ArgGroup::new("whose").required(true))]
    RotateKey {
        /// The asset of the account or of the issuer
        #[arg(long)]
        asset: Option<Name>,
        /// Change the key of this account
        #[arg(long, group = "whose", requires = "asset")]
        account: Option<Name>,
        /// Change the key that issues the asset and opens its accounts
        #[arg(long, group = "whose", requires = "asset")]
        issuer: bool,
        /// Change the admin's key
        #[arg(long, group = "whose", conflicts_with = "asset")]
        admin: bool,
        #[command(flatten)]
        new: NewKey,
        #[command(flatten)]
        sending: Sending,
    },
    #[command(flatten)]
    Holds(holds::Command),
    /// Run several moves, all or nothing
    #[command(subcommand)]
    Group(group::Command),
    /// Print every balance as CSV, from one snapshot, on the operator's word
    Balances(Connection),
}

pub fn run(command: Command, registry: &Registry) -> Result<ExitCode> {
    let sending = match command {
        Command::Holds(command) => return holds::run(command, registry),
        Command::Group(command) => return group::run(command, registry),
        Command::Balances(connection) => {
            balances::print(&connect(&connection, registry)?)?;
            return Ok(ExitCode::SUCCESS);
        }
        Command::Asset { asset, decimals, connection } => {
            let client = connect(&connection, registry)?;
            decimals.map_or(Ok(()), |decimals| client.state_decimals(&asset, decimals))?;
            say!("{asset} has {} decimals", client.decimals(&asset)?);
            return Ok(ExitCode::SUCCESS);
        }
        Command::CreateAsset { ref sending, .. }
        | Command::OpenAccount { ref sending, .. }
        | Command::Issue { ref sending, .. }
        | Command::Transfer { ref sending, .. }
        | Command::Retire { ref sending, .. }
        | Command::Read { ref sending, .. }
        | Command::RotateKey { ref sending, .. } => sending,
    };
    let client = connect(&sending.connection, registry)?;
    send(&client, &operation(&command, &client)?, sending)
}

fn places() -> impl clap::builder::TypedValueParser<Value = u8> {
    clap::value_parser!(u8).range(..=i64::from(MAX_DECIMALS))
}

fn connect(connection: &Connection, registry: &Registry) -> Result<Client> {
    let client = connection.client(registry)?;
    ensure!(
        [Ledger::NAME, Payments::NAME].contains(&client.app.name()),
        "the service is not a ledger or a bank"
    );
    Ok(client)
}

fn key_for(operation: &Operation, sending: &Sending) -> Result<SecretKey> {
    let by_admin = matches!(
        operation,
        Operation::CreateAsset { .. } | Operation::RotateKey { asset: None, .. }
    );
    let derive = |wallet: &Wallet| wallet.ledger_signer(operation).expect("not the admin's");
    sending.key((!by_admin).then_some(derive))
}

fn send(client: &Client, operation: &Operation, sending: &Sending) -> Result<ExitCode> {
    let key = key_for(operation, sending)?;
    if let Operation::RotateKey { asset, account, owner } = operation {
        let whom = match (asset, account) {
            (Some(asset), Some(account)) => format!("the account {account} in {asset}"),
            (Some(asset), None) => format!("the issuer of {asset}"),
            (None, _) => "the admin".to_owned(),
        };
        return rotation::send(sending, client, (operation, &key), (&whom, *owner));
    }
    learn_decimals(client, operation)?;
    sending.send(client, operation, &key, |report| describe(client, operation, report))
}

/// Learns the decimals that the receipt of `operation` will be shown in, before it is sent. An asset
/// that has none yet is no error here, because the operation has no amount that depends on them.
fn learn_decimals(client: &Client, operation: &Operation) -> Result<()> {
    let Some((asset, _)) = shown_balance(operation) else { return Ok(()) };
    if client.known_decimals(asset).is_some() {
        return Ok(());
    }
    match client.decimals(asset) {
        Ok(_) | Err(ClientError::Asset(AssetError::Unproved(_)) | ClientError::Problem(_)) => {
            Ok(())
        }
        Err(error) => Err(error.into()),
    }
}

fn operation(command: &Command, client: &Client) -> Result<Operation> {
    let units = |Sum { asset, amount }: &Sum| {
        units(client, asset, amount).map(|units| (asset.clone(), units))
    };
    Ok(match command {
        Command::CreateAsset { asset, decimals, owner, sending } => {
            let owner =
                owner.map_or_else(|| sending.wallet().map(|w| w.asset(asset).public()), Ok)?;
            // After a takeover this request tells every client the decimals of the old asset.
            let may_be_old = decimals.is_none() && client.was_taken_over();
            let is_old = may_be_old && client.home(asset_key(asset))?.is_some();
            ensure!(!is_old, "\"{asset}\" exists already: pass its --decimals");
            let decimals = decimals.unwrap_or(DECIMALS);
            Operation::CreateAsset { asset: asset.clone(), owner, decimals }
        }
        Command::OpenAccount { asset, account, owner, sending } => {
            let derived = || sending.wallet().map(|wallet| wallet.account(asset, account).public());
            let owner = owner.map_or_else(derived, Ok)?;
            Operation::OpenAccount { asset: asset.clone(), account: account.clone(), owner }
        }
        Command::Issue { to, sum, .. } => {
            let (asset, amount) = units(sum)?;
            Operation::Issue { asset, to: to.clone(), amount }
        }
        Command::Transfer { from, to, sum, .. } => {
            let (asset, amount) = units(sum)?;
            Operation::Transfer { asset, from: from.clone(), to: to.clone(), amount }
        }
        Command::Retire { from, sum, .. } => {
            let (asset, amount) = units(sum)?;
            Operation::Retire { asset, from: from.clone(), amount }
        }
        Command::Read { asset, account, .. } => {
            Operation::Read { asset: asset.clone(), account: account.clone() }
        }
        Command::RotateKey { asset, account, new, .. } => Operation::RotateKey {
            asset: asset.clone(),
            account: account.clone(),
            owner: new.public()?,
        },
        Command::Holds(_) | Command::Group(_) | Command::Balances(_) | Command::Asset { .. } => {
            unreachable!("it has run")
        }
    })
}

/// `amount` in the asset's smallest unit, by the decimals that its admin signed.
pub fn units(client: &Client, asset: &Name, amount: &Decimal) -> Result<Amount> {
    Ok(Amount(amount.units(client.decimals(asset)?).context("the amount")?))
}

/// What an account had after a request, in words. This makes no call.
pub fn balance(
    client: &Client,
    report: &ReceiptReport,
    (asset, account): (&Name, &Name),
    units: Amount,
) -> String {
    let amount = match client.known_decimals(asset) {
        Some(decimals) => decimal::format(units.0, decimals),
        None => format!("{} of the smallest unit of", units.0),
    };
    format!("{account} {} {amount} {asset}", tense(report, "has", "then had"))
}

/// The asset and the account whose balance the receipt of `operation` has.
fn shown_balance(operation: &Operation) -> Option<(&Name, &Name)> {
    match operation.action() {
        Operation::Transfer { asset, from: account, .. }
        | Operation::Retire { asset, from: account, .. }
        | Operation::Hold { asset, from: account, .. }
        | Operation::Release { asset, from: account, .. }
        | Operation::Capture { asset, to: account, .. }
        | Operation::Read { asset, account } => Some((asset, account)),
        _ => None,
    }
}

/// Whether an operation was done, and that in words. Both come from what the operator signed.
pub fn describe(
    client: &Client,
    operation: &Operation,
    report: &ReceiptReport,
) -> Result<(bool, String)> {
    let outcome = Outcome::from_response(&scalars(&report.receipt.response))
        .context("not a ledger's receipt")?;
    let mut text = verdict(outcome.result).to_owned();
    if let (Operation::Hold { .. }, Verdict::Ok) = (operation.action(), outcome.result) {
        text = format!("{text}: hold {}", report.receipt.seq);
    }
    if let Some(whose) = shown_balance(operation) {
        text = format!("{text}; {}", balance(client, report, whose, outcome.balance));
    }
    Ok((outcome.result == Verdict::Ok, text))
}

pub fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Ok => "done",
        Verdict::InsufficientFunds => "refused: insufficient funds",
        Verdict::UnknownRecipient => "refused: unknown recipient",
        Verdict::AlreadyExists => "refused: it exists already",
        Verdict::UnknownHold => "refused: no such hold is open",
        Verdict::HoldExpired => "refused: the hold's expiry has passed",
        Verdict::HoldNotExpired => "refused: the hold has not expired",
        Verdict::ExceedsHold => "refused: more than is held",
        Verdict::GroupFailed => "refused: another leg failed",
        _ => "refused",
    }
}
