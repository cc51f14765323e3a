//! Decodes the responses in the exchange's receipts. See docs/protocol.md#the-exchange.

use serde::{Deserialize, Serialize};
use strum::VariantArray;
use sumac_protocol::{
    F,
    encoding::Amount,
    field::{low_u128, to_limbs},
};
use utoipa::ToSchema;

use super::operation::Operation;
use crate::numbering::{into_number, verdict};

/// How a request ended. Every verdict except `ok` is a refusal, which only uses up the nonce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, VariantArray)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The request took effect.
    Ok = 0,
    /// The trader has less than the amount or the escrow, or the asset's deposits would exceed 2^128 − 1.
    InsufficientFunds = 1,
    /// The asset, the trader or the market already exists.
    AlreadyExists = 2,
    /// There is no such asset.
    UnknownAsset = 3,
    /// There is no such trader.
    UnknownTrader = 4,
    /// There is no such market.
    UnknownMarket = 5,
    /// The trader has no open order of this number on this side of this market.
    UnknownOrder = 6,
    /// A market needs two different assets.
    SameAsset = 7,
    /// The price or the quantity is 0.
    ZeroOrder = 8,
}

into_number!(Verdict => u64);

/// The trade that a match made between two orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Trade {
    /// The price of the trade, which is the older order's price.
    pub price: Amount,
    /// The number of units of the base asset that were traded.
    pub quantity: Amount,
    /// The newer order's number.
    pub taker: u64,
    /// The older order's number.
    pub maker: u64,
}

/// The result of a step of the exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Outcome {
    /// How the request ended.
    pub result: Verdict,
    /// The trader's free balance after this step, in the asset that is read or that the order pays with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub balance: Option<Amount>,
    /// For a new order, whether matches follow it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crossed: Option<bool>,
    /// For a cancel or a stop, the quantity that was still open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancelled: Option<Amount>,
    /// For a match, the trade that it made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trade: Option<Trade>,
}

impl Outcome {
    /// Decodes the response to `operation`. Returns `None` if the response is malformed.
    pub fn from_response(operation: &Operation, response: &[F]) -> Option<Self> {
        use Operation::{Cancel, Match, Place, Read, Refund, Stop};
        let &[status, balance, detail] = response else { return None };
        let [first, quantity, taker, maker] = to_limbs(detail);
        let (amount, quantity) = (Amount(first.into()), Amount(quantity.into()));
        let (places, closes) =
            (matches!(operation, Place { .. }), matches!(operation, Cancel { .. } | Stop { .. }));
        let has_balance = places || closes || matches!(operation, Read { .. } | Refund { .. });
        let trade = Trade { price: amount, quantity, taker, maker };
        Some(Self {
            result: verdict(status)?,
            balance: has_balance.then(|| Amount(low_u128(balance))),
            crossed: places.then_some(first == 1),
            cancelled: closes.then_some(amount),
            trade: matches!(operation, Match { .. }).then_some(trade),
        })
    }
}
