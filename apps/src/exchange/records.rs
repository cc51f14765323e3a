//! The exchange's records. A key is a 3-bit kind followed by 192 more bits.
//!
//! | Record | Key | Value |
//! |---|---|---|
//! | The admin | `0` | owner, nonces |
//! | An asset | `1, asset, 0` | owner, nonces, what has not been deposited |
//! | A trader | `2, 0, trader` | owner, nonces |
//! | A balance | `3, asset, trader` | 0, 0, amount |
//! | A market | `4, base, quote, 0` | the best bid, rebate, the best ask |
//! | An ask or a bid | `5` or `6`, `base, quote, number` | trader, price, quantity, the next order |
//!
//! An order's number is the sequence number of the request that placed it. The order's key includes its
//! market and side, so a link can lead only to an order in the same list.
//!
//! See docs/protocol.md#the-exchange.

use serde::{Deserialize, Serialize};
use sumac_protocol::{F, name::Name};
use utoipa::ToSchema;

use crate::layout::{ACCOUNT_BITS, AssetId, KIND_AT, hash_name, key};

pub(super) const KIND_BITS: usize = 3;
pub(super) const TRADER_BITS: usize = ACCOUNT_BITS;
pub(super) const KEY_BITS: usize = KIND_BITS + KIND_AT;

/// The bits of a price, of a quantity, and of an order's number within a key. An amount has twice as many,
/// which is enough for any price times any quantity.
pub(super) const WORD_BITS: usize = 64;

/// The number of fields in a record.
pub(super) const FIELDS: usize = 5;

/// The kind of a record.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Asset = 1,
    Trader = 2,
    Balance = 3,
    Market = 4,
    Ask = 5,
    Bid = 6,
}

/// A side of a market.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    /// Buys the base asset, and pays with the quote asset.
    Buy,
    /// Sells the base asset, and receives the quote asset.
    Sell,
}

impl Side {
    pub(super) fn opposite(self) -> Self {
        if self == Self::Buy { Self::Sell } else { Self::Buy }
    }
}

/// The first 128 bits of the hash of a trader's name.
#[derive(Clone, Copy)]
pub(super) struct TraderId(pub u128);

impl TraderId {
    pub fn home_key(self) -> F {
        key(Kind::Trader as u8, 0, self.0)
    }

    pub fn balance_key(self, asset: AssetId) -> F {
        key(Kind::Balance as u8, asset.0, self.0)
    }
}

pub(super) fn asset_id(asset: &Name) -> AssetId {
    AssetId(u64::from_be_bytes(hash_name("sumac/exchange/asset", asset)))
}

pub(super) fn trader_id(trader: &Name) -> TraderId {
    TraderId(u128::from_be_bytes(hash_name("sumac/exchange/trader", trader)))
}

/// The key of a market's record, whose `number` is 0, or of an order in the market.
pub(super) fn key_in_market(kind: Kind, base: AssetId, quote: AssetId, number: u64) -> F {
    key(kind as u8, base.0, u128::from(quote.0) << WORD_BITS | u128::from(number))
}

/// The key of an asset's record, which is its custodian's home.
pub fn asset_key(asset: &Name) -> F {
    key(Kind::Asset as u8, asset_id(asset).0, 0)
}

/// The key of a trader's home record.
pub fn trader_key(trader: &Name) -> F {
    trader_id(trader).home_key()
}

/// The key of a trader's balance in an asset. The balance excludes what open orders hold in escrow.
pub fn balance_key(asset: &Name, trader: &Name) -> F {
    trader_id(trader).balance_key(asset_id(asset))
}

/// The key of a market's record.
pub fn market_key(base: &Name, quote: &Name) -> F {
    key_in_market(Kind::Market, asset_id(base), asset_id(quote), 0)
}

/// The key of an order's record.
pub fn order_key(base: &Name, quote: &Name, side: Side, number: u64) -> F {
    let kind = if side == Side::Buy { Kind::Bid } else { Kind::Ask };
    key_in_market(kind, asset_id(base), asset_id(quote), number)
}
