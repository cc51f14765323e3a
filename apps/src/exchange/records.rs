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

use sumac_protocol::{
    F,
    encoding::Transcript,
    field::{from_u128, power_of_two},
    name::Name,
};

use super::Side;

pub(super) const KIND_BITS: usize = 3;
pub(super) const ASSET_BITS: usize = 64;
pub(super) const TRADER_BITS: usize = 128;
pub(super) const KEY_BITS: usize = KIND_BITS + ASSET_BITS + TRADER_BITS;

/// The bits of a price, of a quantity, and of an order's number within a key.
pub(super) const WORD_BITS: usize = 64;

/// The width of an amount in bits, which is enough for any price times any quantity.
pub(super) const AMOUNT_BITS: usize = 2 * WORD_BITS;

/// The number of fields in a record.
pub(super) const FIELDS: usize = 5;

/// The field that holds an asset's or a balance's amount, an order's quantity, or a market's rebate.
pub const AMOUNT: usize = 2;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Asset = 1,
    Trader = 2,
    Balance = 3,
    Market = 4,
    Ask = 5,
    Bid = 6,
}

/// The first `bits` bits of the hash of a name.
fn id(label: &str, name: &Name, bits: usize) -> u128 {
    let digest = Transcript::new(label).bytes(name.as_str()).finish().0;
    u128::from_be_bytes(std::array::from_fn(|i| digest[i])) >> (128 - bits)
}

pub(super) fn asset_id(asset: &Name) -> u128 {
    id("sumac/exchange/asset", asset, ASSET_BITS)
}

pub(super) fn trader_id(trader: &Name) -> u128 {
    id("sumac/exchange/trader", trader, TRADER_BITS)
}

pub(super) fn key(kind: Kind, asset: u128, rest: u128) -> F {
    from_u128((kind as u128) << ASSET_BITS | asset) * power_of_two(TRADER_BITS) + from_u128(rest)
}

/// The key of an asset's record, which is its custodian's home.
pub fn asset_key(asset: &Name) -> F {
    key(Kind::Asset, asset_id(asset), 0)
}

/// The key of a trader's home record.
pub fn trader_key(trader: &Name) -> F {
    key(Kind::Trader, 0, trader_id(trader))
}

/// The key of a trader's balance in an asset. The balance excludes what open orders hold in escrow.
pub fn balance_key(asset: &Name, trader: &Name) -> F {
    key(Kind::Balance, asset_id(asset), trader_id(trader))
}

/// The key of a market's record.
pub fn market_key(base: &Name, quote: &Name) -> F {
    key(Kind::Market, asset_id(base), asset_id(quote) << WORD_BITS)
}

/// The key of an order's record.
pub fn order_key(base: &Name, quote: &Name, side: Side, number: u64) -> F {
    let kind = if side == Side::Buy { Kind::Bid } else { Kind::Ask };
    key(kind, asset_id(base), asset_id(quote) << WORD_BITS | u128::from(number))
}
