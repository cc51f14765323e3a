//! `exchange`: the dark pool's operations, and what a trader reads of its own.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use sumac_apps::exchange::{
    Balance, Exchange, Fill, Market, OpenOrder, Operation, Outcome, Reserve, Side, Trade, Verdict,
    asset_key, trader_key,
};
use sumac_circuits::slot::ADMIN_KEY;
use sumac_framework::app::{App, Registry};
use sumac_host::say;
use sumac_protocol::{
    F,
    encoding::Amount,
    name::Name,
    signature::{PublicKey, SecretKey},
};
use sumac_sdk::{Client, Item, Wallet};
use sumac_wire::ReceiptReport;

use crate::{
    commands::{Connection, NewKey, Sending, read_key, tense, variant},
    output,
};

#[derive(clap::Args)]
pub struct Pair {
    /// The asset that is bought and sold
    base: Name,
    /// The asset that prices are in
    quote: Name,
}

#[derive(clap::Args)]
pub struct Order {
    /// The trader, who signs
    trader: Name,
    #[command(flatten)]
    pair: Pair,
    /// The quantity, in units of the base asset
    #[arg(value_parser = whole::<u64>)]
    quantity: u64,
    /// The limit price, in units of the quote asset for one unit of the base asset
    #[arg(value_parser = whole::<u64>)]
    price: u64,
    #[command(flatten)]
    sending: Sending,
}

#[derive(clap::Args)]
pub struct Funds {
    /// The trader
    trader: Name,
    /// The asset
    asset: Name,
    /// The amount, in whole units
    #[arg(value_parser = whole::<u128>)]
    amount: u128,
    #[command(flatten)]
    sending: Sending,
}

#[derive(clap::Args)]
pub struct New {
    /// The name of the new asset or trader
    name: Name,
    /// The owner's public key [default: a key derived from the seed]
    #[arg(long, value_name = "KEY")]
    owner: Option<PublicKey>,
    #[command(flatten)]
    sending: Sending,
}

/// The flags that say which service to read, and who signs the reads if its app is confidential.
#[derive(clap::Args)]
#[command(next_help_heading = "Reader, on an exchange")]
pub struct Reader {
    /// Sign the read as this trader
    #[arg(long, env = "SUMAC_TRADER")]
    trader: Option<Name>,
    /// Sign the read as this asset's custodian instead
    #[arg(long, value_name = "ASSET")]
    custodian: Option<Name>,
    /// The signing key [default: a key derived from the seed, or the admin's key if no reader is named]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// The seed from which keys are derived [default: the one in the service's folder]
    #[arg(long, env = "SUMAC_SEED", value_name = "FILE")]
    seed: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

impl Reader {
    /// The key of the reader's home record, if the flags name a reader.
    pub fn home(&self) -> Option<F> {
        self.custodian.as_ref().map(asset_key).or(self.trader.as_ref().map(trader_key))
    }

    pub fn client(&self, registry: &Registry) -> Result<Client> {
        let client = self.connection.client(registry)?;
        if !client.app.confidential() {
            return Ok(client);
        }
        let key = |derive: &dyn Fn(Wallet) -> SecretKey| match &self.key {
            Some(file) => read_key(file),
            None => self.connection.wallet(self.seed.as_deref()).map(derive),
        };
        let key = match (&self.custodian, &self.trader) {
            (Some(asset), _) => key(&|wallet| wallet.asset(asset)),
            (_, Some(trader)) => key(&|wallet| wallet.client(trader)),
            _ => self.connection.admin_key(self.key.as_deref(), "--key"),
        };
        Ok(client.reading_as(self.home().unwrap_or(ADMIN_KEY), &key?))
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create an asset, as the admin. The asset's owner acts as its custodian
    CreateAsset(New),
    /// Register a trader, as the admin
    Register(New),
    /// Open a market, as the admin
    OpenMarket {
        #[command(flatten)]
        pair: Pair,
        #[command(flatten)]
        sending: Sending,
    },
    /// Credit a trader, as the asset's custodian
    Deposit(Funds),
    /// Take funds out, as the trader
    Withdraw(Funds),
    /// Place a bid
    Buy(Order),
    /// Place an ask
    Sell(Order),
    /// Cancel an order
    Cancel {
        /// The trader, who signs
        trader: Name,
        #[command(flatten)]
        pair: Pair,
        /// The order's side
        #[arg(value_parser = PossibleValuesParser::new(["buy", "sell"]).try_map(|s| variant::<Side>(&s)))]
        side: Side,
        /// The order's number
        order: u64,
        #[command(flatten)]
        sending: Sending,
    },
    /// Read a balance, with a receipt that is proved
    Read {
        /// The trader, who signs
        trader: Name,
        /// The asset
        asset: Name,
        #[command(flatten)]
        sending: Sending,
    },
    /// Replace the key of a trader, of an asset's custodian, or of the admin
    RotateKey {
        /// The trader whose key changes
        #[arg(long, env = "SUMAC_TRADER", required_unless_present_any = ["asset", "admin"])]
        trader: Option<Name>,
        /// Change the key of this asset's custodian instead
        #[arg(long, visible_alias = "custodian", conflicts_with = "trader")]
        asset: Option<Name>,
        /// Change the admin's key instead
        #[arg(long, conflicts_with_all = ["trader", "asset"])]
        admin: bool,
        #[command(flatten)]
        new: NewKey,
        #[command(flatten)]
        sending: Sending,
    },
    /// List the markets, as lines of JSON
    Markets(Connection),
    /// List a --trader's balances
    Balances(Reader),
    /// List a --trader's open orders
    Orders(Reader),
    /// List a --trader's fills
    Fills {
        /// The first sequence number to list
        #[arg(long, value_name = "SEQ", default_value = "1")]
        since: u64,
        #[command(flatten)]
        reader: Reader,
    },
    /// Show how much of the asset named by --custodian is on deposit
    Reserve(Reader),
}

pub fn run(command: Command, registry: &Registry) -> Result<ExitCode> {
    let place = |Order { trader, pair: Pair { base, quote }, quantity, price, sending }, side| {
        let [price, quantity] = [price, quantity].map(|word: u64| Amount(word.into()));
        (Operation::Place { trader, base, quote, side, price, quantity }, sending)
    };
    let as_trader = |reader: Reader| {
        ensure!(reader.trader.is_some() && reader.custodian.is_none(), "name a --trader");
        reader.client(registry)
    };
    let (operation, sending) = match command {
        Command::Markets(connection) => {
            return list::<Market>(connection.client(registry)?, "/markets", ());
        }
        Command::Balances(reader) => return list::<Balance>(as_trader(reader)?, "/balances", ()),
        Command::Orders(reader) => return list::<OpenOrder>(as_trader(reader)?, "/orders", ()),
        Command::Fills { since, reader } => {
            return list::<Fill>(as_trader(reader)?, "/fills", [("since", since)]);
        }
        Command::Reserve(reader) => {
            let asset = reader.custodian.as_ref().context("name a --custodian's asset")?;
            let client = exchange(reader.client(registry)?)?;
            let reserve: Reserve = client.api.get("/reserve", &[("asset", asset.as_str())])?;
            say!("{}", serde_json::to_string(&reserve)?);
            return Ok(ExitCode::SUCCESS);
        }
        Command::CreateAsset(New { name: asset, owner, sending }) => {
            let owner = sending.owner(owner, |wallet| wallet.asset(&asset))?;
            (Operation::CreateAsset { asset, owner }, sending)
        }
        Command::Register(New { name: trader, owner, sending }) => {
            let owner = sending.owner(owner, |wallet| wallet.client(&trader))?;
            (Operation::Register { trader, owner }, sending)
        }
        Command::OpenMarket { pair: Pair { base, quote }, sending } => {
            (Operation::OpenMarket { base, quote }, sending)
        }
        Command::Deposit(Funds { trader, asset, amount, sending }) => {
            (Operation::Deposit { asset, trader, amount: Amount(amount) }, sending)
        }
        Command::Withdraw(Funds { trader, asset, amount, sending }) => {
            (Operation::Withdraw { asset, trader, amount: Amount(amount) }, sending)
        }
        Command::Buy(order) => place(order, Side::Buy),
        Command::Sell(order) => place(order, Side::Sell),
        Command::Cancel { trader, pair: Pair { base, quote }, side, order, sending } => {
            (Operation::Cancel { trader, base, quote, side, order }, sending)
        }
        Command::Read { trader, asset, sending } => (Operation::Read { asset, trader }, sending),
        Command::RotateKey { trader, asset, admin, new, sending } => {
            let trader = trader.filter(|_| !admin && asset.is_none());
            (Operation::RotateKey { asset, trader, owner: new.public()? }, sending)
        }
    };
    let client = exchange(sending.connection.client(registry)?)?;
    let key =
        signer(&operation).map_or_else(|| sending.admin_key(), |derive| sending.key(derive))?;
    if let Operation::RotateKey { asset, trader, owner } = &operation {
        let whom = match (asset, trader) {
            (Some(asset), _) => format!("the custodian of {asset}"),
            (_, Some(trader)) => format!("the trader {trader}"),
            _ => "the admin".to_owned(),
        };
        return sending.rotate(&client, (&operation, &key), (&whom, *owner));
    }
    sending.send(&client, &operation, &key, &describe)
}

fn exchange(client: Client) -> Result<Client> {
    ensure!(client.app.name() == Exchange::NAME, "the service is not an exchange");
    Ok(client)
}

fn list<T: Item + Serialize>(
    client: Client,
    path: &str,
    query: impl Serialize,
) -> Result<ExitCode> {
    output::json_lines(exchange(client)?.items::<T>(path, query))?;
    Ok(ExitCode::SUCCESS)
}

/// How a seed gives the key that signs `operation`, unless that is the admin's.
pub fn signer(operation: &Operation) -> Option<impl FnOnce(&Wallet) -> SecretKey> {
    use Operation::{Cancel, Deposit, Place, Read, RotateKey, Withdraw};
    let (derive, name): (fn(&Wallet, &Name) -> SecretKey, _) = match operation {
        Deposit { asset, .. } | RotateKey { asset: Some(asset), .. } => (Wallet::asset, asset),
        Withdraw { trader, .. }
        | Read { trader, .. }
        | Place { trader, .. }
        | Cancel { trader, .. }
        | RotateKey { trader: Some(trader), .. } => (Wallet::client, trader),
        _ => return None,
    };
    Some(move |wallet: &Wallet| derive(wallet, name))
}

/// Whether a step was done, and what came of it.
pub fn describe(_: &Client, report: &ReceiptReport) -> Result<(bool, String)> {
    let outcome: Outcome = serde_json::from_value(report.outcome.clone())?;
    if outcome.result != Verdict::Ok {
        let reason = report.outcome["result"].as_str().unwrap_or_default().replace('_', " ");
        return Ok((false, format!("refused: {reason}")));
    }
    let (seq, is) = (report.receipt.seq, tense(report, "is", "was"));
    let mut text = match outcome {
        Outcome { crossed: Some(true), .. } => {
            format!("order {seq} {} at once", tense(report, "trades", "traded"))
        }
        Outcome { crossed: Some(false), .. } => format!("order {seq} {is} in the book"),
        Outcome { cancelled: Some(left), .. } => format!("cancelled {}", left.0),
        Outcome { trade: Some(Trade { price, quantity, taker, maker }), .. } => {
            format!("order {taker} takes {} at {} from order {maker}", quantity.0, price.0)
        }
        _ => "done".to_owned(),
    };
    text.extend(outcome.balance.map(|balance| format!("; {} {is} free", balance.0)));
    Ok((true, text))
}

fn whole<T: std::str::FromStr<Err = std::num::ParseIntError>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error| format!("an exchange counts in whole units: {error}"))
}
