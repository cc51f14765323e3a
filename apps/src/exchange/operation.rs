//! The exchange's operations, and their encoding as field elements.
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

use super::{
    records::{WORD_BITS, asset_id, asset_key, trader_id, trader_key},
    request::{BASE_AT, Code, QUOTE_AT, SIDE_AT},
};

/// A side of a market.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    /// Pays with the quote asset, for the base.
    Buy,
    /// Pays with the base asset, for the quote.
    Sell,
}

impl Side {
    /// The other side of the market.
    #[must_use]
    pub fn opposite(self) -> Self {
        if self == Self::Buy { Self::Sell } else { Self::Buy }
    }
}

/// What the exchange runs. Amounts are whole units. A price is in units of the quote asset for one of
/// the base, and like a quantity is below 2^64.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Operation {
    /// Signed by the admin. `owner` is the asset's custodian.
    CreateAsset { asset: Name, owner: PublicKey },
    /// Signed by the admin.
    Register { trader: Name, owner: PublicKey },
    /// Signed by the admin.
    OpenMarket { base: Name, quote: Name },
    /// Signed by the asset's custodian.
    Deposit { asset: Name, trader: Name, amount: Amount },
    /// Signed by the trader. The custodian sees the receipt, and pays out.
    Withdraw { asset: Name, trader: Name, amount: Amount },
    /// Signed by the trader, who gets a proved balance.
    Read { asset: Name, trader: Name },
    /// A limit order, signed by the trader. Its number is the sequence number on its receipt.
    Place { trader: Name, base: Name, quote: Name, side: Side, price: Amount, quantity: Amount },
    /// Signed by the trader.
    Cancel {
        trader: Name,
        base: Name,
        quote: Name,
        side: Side,
        #[schema(maximum = 281_474_976_710_655_u64)]
        order: u64,
    },
    /// Signed by the present owner: of the asset, or of the trader, or without either by the admin.
    RotateKey { asset: Option<Name>, trader: Option<Name>, owner: PublicKey },
    /// Forced, and never sent. The best bid trades with the best ask. `side` is the newer order's.
    Match { base: Name, quote: Name, side: Side },
    /// Forced, and never sent. A bid gets back what it saved by trading below its price.
    Refund { trader: Name, base: Name, quote: Name, order: u64 },
    /// Forced, and never sent. An order that has had all the fills it may take, and would take more,
    /// is cancelled and gets its refund.
    Stop { trader: Name, base: Name, quote: Name, side: Side, order: u64 },
}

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
        let asset =
            |name: Option<&Name>, at| from_u128(name.map_or(0, asset_id)) * power_of_two(at);
        let low = code as u64 | u64::from(self.side == Some(Side::Buy)) << SIDE_AT;
        let head = F::from(low) + asset(self.base, BASE_AT) + asset(self.quote, QUOTE_AT);
        let (trader, amount) =
            (from_u128(self.trader.map_or(0, trader_id)), from_u128(self.amount));
        let fields =
            vec![head, trader, amount, self.owner.map(PublicKey::to_field).unwrap_or_default()];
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
