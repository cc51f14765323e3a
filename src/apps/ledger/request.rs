//! Sending one of the ledger's operations, and putting its receipt into words.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use sumac_apps::{
    ledger::{Ledger, MAX_DECIMALS, Operation, Outcome, Verdict},
    payments::Payments,
};
use sumac_framework::app::{App, Registry};
use sumac_protocol::{
    encoding::{Amount, scalars},
    name::Name,
    signature::SecretKey,
};
use sumac_sdk::{AssetError, Client, ClientError};
use sumac_wire::ReceiptReport;

use crate::{
    commands::{Connection, Sending, tense},
    decimal::{self, Decimal},
};

/// The decimal places of a new asset, unless the command is told otherwise.
pub const DECIMALS: u8 = 2;

#[derive(clap::Args)]
pub struct Sum {
    /// The asset
    #[arg(long)]
    pub asset: Name,
    /// The amount, such as 12.50
    #[arg(long, allow_negative_numbers = true)]
    amount: Decimal,
}

impl Sum {
    pub fn units(&self, client: &Client) -> Result<Amount> {
        units(client, &self.asset, &self.amount)
    }
}

/// Reads a number of decimal places.
pub fn places() -> impl clap::builder::TypedValueParser<Value = u8> {
    clap::value_parser!(u8).range(..=i64::from(MAX_DECIMALS))
}

pub fn connect(connection: &Connection, registry: &Registry) -> Result<Client> {
    let client = connection.client(registry)?;
    require_ledger(&client).map(|()| client)
}

pub fn require_ledger(client: &Client) -> Result<()> {
    let is_ledger = [Ledger::NAME, Payments::NAME].contains(&client.app.name());
    ensure!(is_ledger, "the service is not a ledger or a bank");
    Ok(())
}

pub fn key_for(operation: &Operation, sending: &Sending) -> Result<SecretKey> {
    match operation {
        Operation::CreateAsset { .. } | Operation::RotateKey { asset: None, .. } => {
            sending.admin_key()
        }
        _ => sending.key(|wallet| wallet.ledger_signer(operation).expect("not the admin's")),
    }
}

/// Connects, sends the operation that `make` returns, and shows its receipt.
pub fn send(
    sending: &Sending,
    registry: &Registry,
    make: impl FnOnce(&Client) -> Result<Operation>,
) -> Result<ExitCode> {
    let client = &connect(&sending.connection, registry)?;
    let operation = &make(client)?;
    let key = key_for(operation, sending)?;
    if let Operation::RotateKey { asset, account, owner } = operation {
        let whom = match (asset, account) {
            (Some(asset), Some(account)) => format!("the account {account} in {asset}"),
            (Some(asset), None) => format!("the issuer of {asset}"),
            (None, _) => "the admin".to_owned(),
        };
        return sending.rotate(client, (operation, &key), (&whom, *owner));
    }
    learn_decimals(client, operation)?;
    sending.send(client, operation, &key, &describe)
}

/// Learns the decimals that the receipt of `operation` will be shown in, before it is sent. An asset
/// that has none yet is no error here, because the operation has no amount that depends on them.
pub fn learn_decimals(client: &Client, operation: &Operation) -> Result<()> {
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
pub fn describe(client: &Client, report: &ReceiptReport) -> Result<(bool, String)> {
    let operation: Operation = serde_json::from_str(report.request.operation.get())?;
    let outcome = outcome(report)?;
    let mut text = verdict(outcome.result).to_owned();
    if let (Operation::Hold { .. }, Verdict::Ok) = (operation.action(), outcome.result) {
        text = format!("{text}: hold {}", report.receipt.seq);
    }
    if let Some(whose) = shown_balance(&operation) {
        text = format!("{text}; {}", balance(client, report, whose, outcome.balance));
    }
    Ok((outcome.result == Verdict::Ok, text))
}

/// The outcome that the operator has signed.
pub fn outcome(report: &ReceiptReport) -> Result<Outcome> {
    Outcome::from_response(&scalars(&report.receipt.response)).context("not a ledger's receipt")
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
