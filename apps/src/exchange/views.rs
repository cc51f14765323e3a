//! What a trader can read of its own affairs. No view shows a book.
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

use super::{AMOUNT, Side, asset_key};

/// A market that is open.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Market {
    /// What is bought and sold.
    pub base: Name,
    /// What prices are in.
    pub quote: Name,
}

/// What a trader has of an asset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Balance {
    /// The asset.
    pub asset: Name,
    /// What it can withdraw, or pay for new orders with.
    pub free: Amount,
    /// What its open orders hold besides.
    pub escrowed: Amount,
}

/// An order that is in a book.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct OpenOrder {
    /// Its number: the sequence number of the request that placed it.
    pub order: u64,
    /// Its market's base asset.
    pub base: Name,
    /// Its market's quote asset.
    pub quote: Name,
    /// Its side.
    pub side: Side,
    /// Its limit.
    pub price: Amount,
    /// The quantity that it was placed for.
    pub quantity: Amount,
    /// What is left of that.
    pub open: Amount,
}

/// An order's part in a trade.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// It was the newer order.
    Taker = 0,
    /// It was the older one, and set the price.
    Maker = 1,
}

/// One order's side of a trade. A trader who trades with itself has two.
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
    /// Its part.
    pub role: Role,
    /// The price of the trade.
    pub price: Amount,
    /// The units of the base asset.
    pub quantity: Amount,
}

/// What an asset's custodian owes to all traders together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Reserve {
    /// The asset.
    pub asset: Name,
    /// What has been deposited and not withdrawn.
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
struct Everything {}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct Since {
    /// The first sequence number to list. An order's own number gives the fills that it took at once.
    since: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct AssetQuery {
    asset: Name,
}

fn reserve(state: &dyn State, AssetQuery { asset }: AssetQuery) -> Result<Reserve, ViewError> {
    let (home, reader) = (asset_key(&asset), state.reader()?);
    let record = state.record(reader)?.filter(|_| reader == home);
    let missing = || ViewError::NotFound(format!("the reader is not the custodian of \"{asset}\""));
    let deposited = Amount(u128::MAX - low_u128(record.ok_or_else(missing)?[AMOUNT]));
    Ok(Reserve { asset, deposited })
}

pub(super) fn all() -> Vec<View> {
    let markets = View::list("/markets", "The markets, by name", |state, Everything {}, paging| {
        paging.index(state, MARKETS.as_bytes(), |_, row| decode::<Market>(row))
    });
    vec![
        markets.unsigned(),
        View::list("/balances", "The reader's balances", |state, Everything {}, paging| {
            List::Balances.page::<Balance>(state, &[], paging)
        }),
        View::list(
            "/orders",
            "The reader's open orders, oldest first",
            |state, Everything {}, paging| List::Orders.page::<OpenOrder>(state, &[], paging),
        ),
        View::list(
            "/fills",
            "The reader's fills, oldest first",
            |state, Since { since }, paging| {
                List::Fills.page::<Fill>(state, &since.unwrap_or(0).to_be_bytes(), paging)
            },
        ),
        View::new("/reserve", "What the reader's asset has on deposit", reserve),
    ]
}
