//! The exchange's operations and views. Amounts are whole units, and a market is `(base, quote)`.
//!
//! The app is confidential: a client reads receipts, events and views only [as](Exchange::as_trader) the
//! party that they belong to. Sending a request needs only the key that signs that request.

pub use app::{
    Balance, Fill, Market, OpenOrder, Operation, Outcome, Reserve, Role, Side, Trade, Verdict,
};
use sumac_apps::exchange as app;
use sumac_circuits::slot::ADMIN_KEY;
use sumac_protocol::{
    encoding::Amount,
    signature::{PublicKey, SecretKey},
};

use crate::{AppClient, Items, Result};

/// A client of an exchange.
pub type Exchange = AppClient<app::Exchange>;

/// Creates an asset, whose deposits `custodian` signs. Signed by the admin.
pub fn create_asset(asset: &str, custodian: PublicKey) -> Result<Operation> {
    Ok(Operation::CreateAsset { asset: asset.parse()?, owner: custodian })
}

/// Registers a trader. Signed by the admin.
pub fn register(trader: &str, owner: PublicKey) -> Result<Operation> {
    Ok(Operation::Register { trader: trader.parse()?, owner })
}

/// Opens a market. Signed by the admin.
pub fn open_market((base, quote): (&str, &str)) -> Result<Operation> {
    Ok(Operation::OpenMarket { base: base.parse()?, quote: quote.parse()? })
}

/// Adds to a trader's balance. Signed by the asset's custodian.
pub fn deposit(trader: &str, asset: &str, amount: u128) -> Result<Operation> {
    Ok(Operation::Deposit {
        trader: trader.parse()?,
        asset: asset.parse()?,
        amount: Amount(amount),
    })
}

/// Withdraws from a trader's balance. Signed by the trader.
pub fn withdraw(trader: &str, asset: &str, amount: u128) -> Result<Operation> {
    Ok(Operation::Withdraw {
        trader: trader.parse()?,
        asset: asset.parse()?,
        amount: Amount(amount),
    })
}

/// Reads a trader's free balance, with a receipt. Signed by the trader.
pub fn read(trader: &str, asset: &str) -> Result<Operation> {
    Ok(Operation::Read { trader: trader.parse()?, asset: asset.parse()? })
}

/// Places a limit order, whose number is its receipt's `seq`. Signed by the trader.
pub fn place(
    trader: &str,
    (base, quote): (&str, &str),
    side: Side,
    quantity: u64,
    price: u64,
) -> Result<Operation> {
    let (trader, base, quote) = (trader.parse()?, base.parse()?, quote.parse()?);
    let (quantity, price) = (Amount(quantity.into()), Amount(price.into()));
    Ok(Operation::Place { trader, base, quote, side, price, quantity })
}

/// Takes what is left of an order out of the book. Signed by the trader.
pub fn cancel(
    trader: &str,
    (base, quote): (&str, &str),
    side: Side,
    order: u64,
) -> Result<Operation> {
    let (trader, base, quote) = (trader.parse()?, base.parse()?, quote.parse()?);
    Ok(Operation::Cancel { trader, base, quote, side, order })
}

impl Exchange {
    /// Returns a clone that signs its reads as this trader.
    pub fn as_trader(&self, trader: &str, key: &SecretKey) -> Result<Self> {
        Ok(self.reading_as(app::trader_key(&trader.parse()?), key))
    }

    /// Returns a clone that signs its reads as this asset's custodian.
    pub fn as_custodian(&self, asset: &str, key: &SecretKey) -> Result<Self> {
        Ok(self.reading_as(app::asset_key(&asset.parse()?), key))
    }

    /// Returns a clone that signs its reads as the admin, who sees only the admin's own requests.
    #[must_use]
    pub fn as_admin(&self, key: &SecretKey) -> Self {
        self.reading_as(ADMIN_KEY, key)
    }

    /// Lists every market. As with every view, no proof covers the answer.
    pub fn markets(&self) -> Items<Market> {
        self.client.items("/markets", ())
    }

    /// Lists the trader's balance of each asset.
    pub fn balances(&self) -> Items<Balance> {
        self.client.items("/balances", ())
    }

    /// Lists the trader's open orders, oldest first.
    pub fn orders(&self) -> Items<OpenOrder> {
        self.client.items("/orders", ())
    }

    /// Lists the trader's fills from the sequence number `since` onwards, oldest first.
    pub fn fills(&self, since: u64) -> Items<Fill> {
        self.client.history("/fills", [("since", since)])
    }

    /// Fetches how much of an asset is on deposit. Only the asset's custodian can read this.
    pub fn reserve(&self, asset: &str) -> Result<Reserve> {
        self.client.view("/reserve", &[("asset", asset)])
    }
}
