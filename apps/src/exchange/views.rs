//! Views of a trader's own balances, orders and fills. No view shows a book.
//!
//! | Index key | Value, as JSON |
//! |---|---|
//! | `m`, base, a zero byte, quote | [`Market`] |
//! | `b`, a trader's home, an asset's name | [`Balance`], unless it is all zero |
//! | `o`, a trader's home, an order's number | [`OpenOrder`] |
//! | `f`, a trader's home, a match's sequence number, the role | [`Fill`] |

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sumac_framework::app::{Order, Page, Paging, State, StateError, View, ViewError};
use sumac_protocol::{F, encoding::Amount, field::low_u128, name::Name};
use utoipa::{IntoParams, ToSchema};

use super::records::{Side, asset_key};
use crate::{
    layout::AMOUNT,
    views::{AssetQuery, EmptyQuery},
};

/// A market that is open.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Market {
    /// The asset that is bought and sold.
    pub base: Name,
    /// The asset in which prices are given.
    pub quote: Name,
}

/// A trader's funds in one asset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Balance {
    /// The asset's name.
    pub asset: Name,
    /// The amount that the trader can withdraw, or spend on new orders.
    pub free: Amount,
    /// The amount that the trader's open orders hold in escrow. It is not part of `free`.
    pub escrowed: Amount,
}

/// An order that is in a book.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct OpenOrder {
    /// The order's number, which is the sequence number of the request that placed the order.
    pub order: u64,
    /// The base asset of the order's market.
    pub base: Name,
    /// The quote asset of the order's market.
    pub quote: Name,
    /// The order's side.
    pub side: Side,
    /// The order's limit price.
    pub price: Amount,
    /// The quantity that the order was placed for.
    pub quantity: Amount,
    /// The quantity that has not been traded yet.
    pub open: Amount,
}

/// An order's part in a trade.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The order was the newer of the two.
    Taker = 0,
    /// The order was the older of the two, and set the price.
    Maker = 1,
}

/// One order's side of a trade. A trader who trades with itself has two fills.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Fill {
    /// The match's sequence number.
    pub seq: u64,
    /// The order's number.
    pub order: u64,
    /// The market's base asset.
    pub base: Name,
    /// The market's quote asset.
    pub quote: Name,
    /// The order's side.
    pub side: Side,
    /// Whether the order was the taker or the maker.
    pub role: Role,
    /// The price of the trade.
    pub price: Amount,
    /// The number of units of the base asset that were traded.
    pub quantity: Amount,
}

/// What an asset's custodian owes to all traders together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Reserve {
    /// The asset's name.
    pub asset: Name,
    /// The amount that has been deposited and not withdrawn.
    pub deposited: Amount,
}

/// One of a trader's lists.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum List {
    Balances = b'b',
    Orders = b'o',
    Fills = b'f',
}

impl List {
    pub fn row(self, home: F, rest: &[u8]) -> Vec<u8> {
        [&[self as u8][..], &home.to_bytes_be(), rest].concat()
    }

    /// A page of the reader's rows, from the key `start` on.
    fn page<Row: DeserializeOwned>(
        self,
        state: &dyn State,
        start: &[u8],
        paging: &Paging,
    ) -> Result<Page<Row>, ViewError> {
        let start = paging.after().map_or_else(|| start.to_vec(), |key| [key, &[0]].concat());
        let rows = state.walk(&self.row(state.reader()?, &[]), &start, Order::Oldest);
        paging.page(rows, |_, row| decode(&row))
    }
}

const MARKETS: &str = "m";

pub(super) fn market_row(base: &Name, quote: &Name) -> Vec<u8> {
    format!("{MARKETS}{base}\0{quote}").into()
}

fn decode<Row: DeserializeOwned>(row: &[u8]) -> Result<Row, ViewError> {
    Ok(serde_json::from_slice(row).map_err(|_| StateError("the index is damaged".to_owned()))?)
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct Since {
    /// The first sequence number to list. An order's own number gives the fills that it took at once.
    since: Option<u64>,
}

fn reserve(state: &dyn State, AssetQuery { asset }: AssetQuery) -> Result<Reserve, ViewError> {
    let (home, reader) = (asset_key(&asset), state.reader()?);
    let record = state.record(reader)?.filter(|_| reader == home);
    let missing = || ViewError::NotFound(format!("the reader is not the custodian of \"{asset}\""));
    let deposited = Amount(u128::MAX - low_u128(record.ok_or_else(missing)?[AMOUNT]));
    Ok(Reserve { asset, deposited })
}

pub(super) fn all() -> Vec<View> {
    let markets = View::list("/markets", "The markets, by name", |state, EmptyQuery {}, paging| {
        paging.index(state, MARKETS.as_bytes(), |_, row| decode::<Market>(row))
    });
    vec![
        markets.unsigned(),
        View::list("/balances", "The reader's balances", |state, EmptyQuery {}, paging| {
            List::Balances.page::<Balance>(state, &[], paging)
        }),
        View::list("/orders", "The reader's open orders, oldest first", |state, query, paging| {
            let EmptyQuery {} = query;
            List::Orders.page::<OpenOrder>(state, &[], paging)
        }),
        View::list("/fills", "The reader's fills, oldest first", |state, query: Since, paging| {
            List::Fills.page::<Fill>(state, &query.since.unwrap_or(0).to_be_bytes(), paging)
        }),
        View::new("/reserve", "What the reader's asset has on deposit", reserve),
    ]
}
