//! The ledger's operations, and its balances.

mod group;
mod holds;

use std::{io, process::ExitCode};

use anyhow::{Context, Result, ensure};
use sumac_circuits::{
    app::{App, Registry},
    apps::{
        ledger::{Account, Asset, Ledger, MAX_DECIMALS, Operation, Outcome, Verdict},
        payments::Payments,
    },
};
use sumac_protocol::{
    encoding::{Amount, scalars},
    name::Name,
    signature::{PublicKey, SecretKey},
};
use sumac_prover_daemon::wire::ReceiptReport;

use super::{connection::Connection, request::Sending};
use crate::{
    client::{Api, Client},
    decimal::{self, Decimal},
    output,
    wallet::Wallet,
};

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
        /// Its decimal places
        #[arg(long, default_value = "2", value_parser = clap::value_parser!(u8).range(..=i64::from(MAX_DECIMALS)))]
        decimals: u8,
        /// The public key that opens its accounts and issues it [default: the seed's]
        #[arg(long, value_name = "KEY")]
        owner: Option<PublicKey>,
        #[command(flatten)]
        sending: Sending,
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
    /// Replace the key of an account, of an asset, or with neither named of the admin
    RotateKey {
        /// The asset
        #[arg(long)]
        asset: Option<Name>,
        /// The account
        #[arg(long, requires = "asset")]
        account: Option<Name>,
        /// The new public key
        #[arg(long, value_name = "KEY")]
        owner: PublicKey,
        #[command(flatten)]
        sending: Sending,
    },
    #[command(flatten)]
    Holds(holds::Command),
    /// Run several moves, all or nothing
    #[command(subcommand)]
    Group(group::Command),
    /// Print every balance as CSV, on the operator's word
    Balances(Connection),
}

pub fn run(command: Command, registry: &Registry) -> Result<ExitCode> {
    let sending = match command {
        Command::Holds(command) => return holds::run(command, registry),
        Command::Group(command) => return group::run(command, registry),
        Command::Balances(connection) => {
            write_balances(&[&connection.with_token("app.token")?], io::stdout())?;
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
    sending.send(client, operation, &key, |report| describe(&client.api, operation, report))
}

fn operation(command: &Command, client: &Client) -> Result<Operation> {
    let units = |Sum { asset, amount }: &Sum| {
        units(&client.api, asset, amount).map(|units| (asset.clone(), units))
    };
    Ok(match command {
        Command::CreateAsset { asset, decimals, owner, sending } => {
            let owner =
                owner.map_or_else(|| sending.wallet().map(|w| w.asset(asset).public()), Ok)?;
            Operation::CreateAsset { asset: asset.clone(), owner, decimals: *decimals }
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
        Command::RotateKey { asset, account, owner, .. } => {
            Operation::RotateKey { asset: asset.clone(), account: account.clone(), owner: *owner }
        }
        Command::Holds(_) | Command::Group(_) | Command::Balances(_) => unreachable!("it has run"),
    })
}

pub fn decimals(api: &Api, asset: &Name) -> Result<u8> {
    Ok(api.get::<Asset>("/asset", &[("asset", asset.as_str())])?.decimals)
}

pub fn units(api: &Api, asset: &Name, amount: &Decimal) -> Result<Amount> {
    Ok(Amount(amount.units(decimals(api, asset)?).context("the amount")?))
}

/// Whether an operation was done, and that in words. Both come from what the operator signed.
pub fn describe(
    api: &Api,
    operation: &Operation,
    report: &ReceiptReport,
) -> Result<(bool, String)> {
    let outcome = Outcome::from_response(&scalars(&report.receipt.response))
        .context("not a ledger's receipt")?;
    let mut text = verdict(outcome.result).to_owned();
    if let (Operation::Hold { .. }, Verdict::Ok) = (operation.action(), outcome.result) {
        text = format!("{text}: hold {}", report.receipt.seq);
    }
    if let Operation::Transfer { asset, from: account, .. }
    | Operation::Retire { asset, from: account, .. }
    | Operation::Hold { asset, from: account, .. }
    | Operation::Release { asset, from: account, .. }
    | Operation::Capture { asset, to: account, .. }
    | Operation::Read { asset, account } = operation.action()
    {
        let balance = decimal::format(outcome.balance.0, decimals(api, asset)?);
        text = format!("{text}; {account} has {balance} {asset}");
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

/// Writes `account,asset,balance`, in the order of the accounts' names.
pub fn write_balances(services: &[&Api], output: impl io::Write) -> Result<()> {
    let mut rows = Vec::new();
    for api in services {
        for Asset { asset, decimals, .. } in api.list("/assets", &[])? {
            for Account { account, balance, .. } in
                api.list("/accounts", &[("asset", asset.as_str())])?
            {
                rows.push([
                    account.to_string(),
                    asset.to_string(),
                    decimal::format(balance.0, decimals),
                ]);
            }
        }
    }
    rows.sort();
    output::csv(output, ["account", "asset", "balance"], rows)
}
