//! Decodes the responses in the exchange's receipts.

use serde::{Deserialize, Serialize};
use sumac_protocol::{
    F,
    encoding::Amount,
    field::{low_u128, to_limbs},
};
use utoipa::ToSchema;

use super::Operation;

/// How a request ended. All but `ok` are refusals, which use the nonce and change nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It was done.
    Ok = 0,
    /// The trader has less than the amount or the escrow, or the asset's deposits would pass 2^128 − 1.
    InsufficientFunds = 1,
    /// The asset, the trader or the market was there already.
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

impl Verdict {
    const ALL: [Self; 9] = [
        Self::Ok,
        Self::InsufficientFunds,
        Self::AlreadyExists,
        Self::UnknownAsset,
        Self::UnknownTrader,
        Self::UnknownMarket,
        Self::UnknownOrder,
        Self::SameAsset,
        Self::ZeroOrder,
    ];
}

impl From<Verdict> for u64 {
    fn from(verdict: Verdict) -> Self {
        verdict as Self
    }
}

/// What a match traded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Trade {
    /// The older order's price.
    pub price: Amount,
    /// The units of the base asset.
    pub quantity: Amount,
    /// The newer order's number.
    pub taker: u64,
    /// The older order's number.
    pub maker: u64,
}

/// The exchange's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Outcome {
    /// How the request ended.
    pub result: Verdict,
    /// What the trader has free after this step, of the asset that it reads or that its order pays with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub balance: Option<Amount>,
    /// For a new order, whether matches follow it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crossed: Option<bool>,
    /// For a cancel or a stop, the quantity that was still open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancelled: Option<Amount>,
    /// For a match, what it traded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trade: Option<Trade>,
}

impl Outcome {
    /// Reads the response to `operation`.
    pub fn from_response(operation: &Operation, response: &[F]) -> Option<Self> {
        use Operation::{Cancel, Match, Place, Read, Refund, Stop};
        let &[status, balance, detail] = response else { return None };
        let result = Verdict::ALL.into_iter().find(|&verdict| F::from(verdict as u64) == status)?;
        let [first, quantity, taker, maker] = to_limbs(detail);
        let (amount, quantity) = (Amount(first.into()), Amount(quantity.into()));
        let (places, closes) =
            (matches!(operation, Place { .. }), matches!(operation, Cancel { .. } | Stop { .. }));
        let has_balance = places || closes || matches!(operation, Read { .. } | Refund { .. });
        let trade = Trade { price: amount, quantity, taker, maker };
        Some(Self {
            result,
            balance: has_balance.then(|| Amount(low_u128(balance))),
            crossed: places.then_some(first == 1),
            cancelled: closes.then_some(amount),
            trade: matches!(operation, Match { .. }).then_some(trade),
        })
    }
}
