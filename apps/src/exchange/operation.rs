//! The exchange's operations, and their encoding as field elements.
//!
//! | Field | From the lowest bit up |
//! |---|---|
//! | head | the operation's code; 1 for the side that buys; the asset, or the base; the quote |
//! | trader | a trader's id |
//! | amount | an amount; or a quantity and a price; or an order's number |
//! | owner | a public key |
//!
//! See docs/protocol.md#the-exchange.

use serde::{Deserialize, Serialize};
use sumac_circuits::slot::ADMIN_KEY;
use sumac_framework::app::{Encoded, Invalid};
use sumac_protocol::{
    F,
    encoding::Amount,
    field::{from_u128, low_u128, power_of_two},
    name::Name,
    request::MAX_COUNTER,
    signature::PublicKey,
};
use utoipa::ToSchema;

use super::records::{Side, WORD_BITS, asset_id, asset_key, trader_id, trader_key};
use crate::{layout::ASSET_BITS, numbering::into_number};

/// An operation of the exchange. Amounts are whole units. A price is in units of the quote asset for one
/// unit of the base asset. Prices and quantities are below 2^64.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Operation {
    /// Creates an asset, whose custodian has the key `owner`. The admin signs it.
    CreateAsset { asset: Name, owner: PublicKey },
    /// Registers a trader, whose key is `owner`. The admin signs it.
    Register { trader: Name, owner: PublicKey },
    /// Opens the market in which `base` is traded for `quote`. The admin signs it.
    OpenMarket { base: Name, quote: Name },
    /// Adds to a trader's balance. The asset's custodian signs it.
    Deposit { asset: Name, trader: Name, amount: Amount },
    /// Takes from a trader's balance. The trader signs it. The custodian sees the receipt and pays out.
    Withdraw { asset: Name, trader: Name, amount: Amount },
    /// Returns a trader's balance, with a proof. The trader signs it.
    Read { asset: Name, trader: Name },
    /// Places a limit order. The trader signs it, and its number is the receipt's sequence number.
    Place { trader: Name, base: Name, quote: Name, side: Side, price: Amount, quantity: Amount },
    /// Cancels an open order. The trader signs it.
    Cancel {
        trader: Name,
        base: Name,
        quote: Name,
        side: Side,
        #[schema(maximum = 281_474_976_710_655_u64)]
        order: u64,
    },
    /// Replaces the asset's key, the trader's, or with neither the admin's. The present key signs it.
    RotateKey { asset: Option<Name>, trader: Option<Name>, owner: PublicKey },
    /// Trades the best bid with the best ask. `side` is the side of the newer order. This step is forced,
    /// never sent.
    Match { base: Name, quote: Name, side: Side },
    /// Gives a bid back what it saved by trading below its price. This step is forced, never sent.
    Refund { trader: Name, base: Name, quote: Name, order: u64 },
    /// Cancels and refunds an order that has had the maximum number of fills and would take more. This
    /// step is forced, never sent.
    Stop { trader: Name, base: Name, quote: Name, side: Side, order: u64 },
}

/// The kind of an operation. Padding has code 0 and home 0, so code 0 is an operation of the admin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Code {
    CreateAsset = 0,
    Register = 1,
    OpenMarket = 2,
    Read = 3,
    Deposit = 4,
    Withdraw = 5,
    Place = 6,
    Cancel = 7,
    RotateAdmin = 8,
    RotateAsset = 9,
    RotateTrader = 10,
    Match = 11,
    Refund = 12,
    Stop = 13,
}

into_number!(Code => usize);

/// The bit offset of the side in an operation's head. The base and the quote follow the side.
pub(super) const SIDE_AT: usize = 4;
pub(super) const BASE_AT: usize = SIDE_AT + 1;
pub(super) const QUOTE_AT: usize = BASE_AT + ASSET_BITS;
pub(super) const HEAD_BITS: usize = QUOTE_AT + ASSET_BITS;

/// The parts of an operation. A part that the operation lacks is encoded as 0.
#[derive(Default)]
struct Parts<'a> {
    side: Option<Side>,
    base: Option<&'a Name>,
    quote: Option<&'a Name>,
    trader: Option<&'a Name>,
    amount: u128,
    owner: Option<&'a PublicKey>,
}

impl<'a> Parts<'a> {
    fn funds(asset: &'a Name, trader: &'a Name, amount: u128) -> Self {
        Self { base: Some(asset), trader: Some(trader), amount, ..Self::default() }
    }

    fn market(base: &'a Name, quote: &'a Name, side: Side) -> Self {
        Self { side: Some(side), base: Some(base), quote: Some(quote), ..Self::default() }
    }

    fn of(self, trader: &'a Name, amount: u128) -> Self {
        Self { trader: Some(trader), amount, ..self }
    }

    fn owned(asset: Option<&'a Name>, trader: Option<&'a Name>, owner: &'a PublicKey) -> Self {
        Self { base: asset, trader, owner: Some(owner), ..Self::default() }
    }

    fn encode(self, code: Code, home: F) -> Encoded {
        let asset = |name: Option<&Name>| F::from(name.map_or(0, |name| asset_id(name).0));
        let head = F::from(code as u64 | u64::from(self.side == Some(Side::Buy)) << SIDE_AT)
            + asset(self.base) * power_of_two(BASE_AT)
            + asset(self.quote) * power_of_two(QUOTE_AT);
        let trader = from_u128(self.trader.map_or(0, |name| trader_id(name).0));
        let owner = self.owner.map(PublicKey::to_field).unwrap_or_default();
        let fields = vec![head, trader, from_u128(self.amount), owner];
        let text = [self.base, self.quote, self.trader].into_iter().flatten();
        Encoded { home, fields, text: text.map(Name::to_string).collect() }
    }
}

fn word(what: &str, amount: Amount) -> Result<u128, Invalid> {
    let word = u64::try_from(amount.0).map_err(|_| Invalid(format!("{what} must be below 2^64")));
    word.map(u128::from)
}

fn number(order: u64) -> Result<u128, Invalid> {
    let number = (order <= MAX_COUNTER).then_some(order.into());
    number.ok_or_else(|| Invalid("an order's number must be below 2^48".to_owned()))
}

impl Operation {
    pub(super) fn encode(&self) -> Result<Encoded, Invalid> {
        // A forced step has no home.
        let nobody = F::default();
        Ok(match self {
            Self::CreateAsset { asset, owner } => {
                Parts::owned(Some(asset), None, owner).encode(Code::CreateAsset, ADMIN_KEY)
            }
            Self::Register { trader, owner } => {
                Parts::owned(None, Some(trader), owner).encode(Code::Register, ADMIN_KEY)
            }
            Self::OpenMarket { base, quote } => {
                Parts::market(base, quote, Side::Sell).encode(Code::OpenMarket, ADMIN_KEY)
            }
            Self::Deposit { asset, trader, amount } => {
                Parts::funds(asset, trader, amount.0).encode(Code::Deposit, asset_key(asset))
            }
            Self::Withdraw { asset, trader, amount } => {
                Parts::funds(asset, trader, amount.0).encode(Code::Withdraw, trader_key(trader))
            }
            Self::Read { asset, trader } => {
                Parts::funds(asset, trader, 0).encode(Code::Read, trader_key(trader))
            }
            Self::Place { trader, base, quote, side, price, quantity } => {
                let terms = word("a price", *price)? << WORD_BITS | word("a quantity", *quantity)?;
                let parts = Parts::market(base, quote, *side).of(trader, terms);
                parts.encode(Code::Place, trader_key(trader))
            }
            Self::Cancel { trader, base, quote, side, order } => {
                let parts = Parts::market(base, quote, *side).of(trader, number(*order)?);
                parts.encode(Code::Cancel, trader_key(trader))
            }
            Self::RotateKey { asset, trader, owner } => {
                let (code, home) = match (asset, trader) {
                    (None, None) => (Code::RotateAdmin, ADMIN_KEY),
                    (Some(asset), None) => (Code::RotateAsset, asset_key(asset)),
                    (None, Some(trader)) => (Code::RotateTrader, trader_key(trader)),
                    _ => return Err(Invalid("name an asset or a trader, and not both".to_owned())),
                };
                Parts::owned(asset.as_ref(), trader.as_ref(), owner).encode(code, home)
            }
            Self::Match { base, quote, side } => {
                Parts::market(base, quote, *side).encode(Code::Match, nobody)
            }
            Self::Refund { trader, base, quote, order } => {
                let parts = Parts::market(base, quote, Side::Buy).of(trader, number(*order)?);
                parts.encode(Code::Refund, nobody)
            }
            Self::Stop { trader, base, quote, side, order } => {
                let parts = Parts::market(base, quote, *side).of(trader, number(*order)?);
                parts.encode(Code::Stop, nobody)
            }
        })
    }

    /// Decodes the `fields` of a step that this operation forced. Returns `None` unless it is a `Place`.
    pub(super) fn forced(&self, fields: &[F]) -> Option<Self> {
        let (Self::Place { trader, base, quote, side, .. }, &[head, _, order, _]) =
            (self.clone(), fields)
        else {
            return None;
        };
        let order = low_u128(order) as u64;
        let is = |code: Code| low_u128(head) % (1 << SIDE_AT) == code as u128;
        Some(if is(Code::Refund) {
            Self::Refund { trader, base, quote, order }
        } else if is(Code::Stop) {
            Self::Stop { trader, base, quote, side, order }
        } else {
            Self::Match { base, quote, side }
        })
    }
}
