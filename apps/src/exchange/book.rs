//! A market's two linked lists of orders, bids and asks, each sorted by price and then by age.
//!
//! A link holds the next order's price as well as its number, so a slot can tell where an order
//! belongs, and whether a market is crossed, without reading another record. Prices run from 1 to
//! `2^64 − 1`. The bids end in a link of price 0 and the asks in one of price `2^64`, which are worse
//! than any order's and cross none.
//!
//! See docs/protocol.md#the-exchange.

use sumac_circuits::api::{Bit, Num, Uint};
use sumac_protocol::field::power_of_two;

use super::records::{FIELDS, WORD_BITS};

#[derive(Clone, Copy)]
pub(super) struct Link<'c> {
    pub number: Num<'c>,
    pub price: Num<'c>,
}

impl<'c> Link<'c> {
    pub fn select(condition: Bit<'c>, then: Self, otherwise: Self) -> Self {
        Self {
            number: condition.select(then.number, otherwise.number),
            price: condition.select(then.price, otherwise.price),
        }
    }

    /// Returns `(a, b)` if `keep`, and otherwise `(b, a)`.
    fn pair(keep: Bit<'c>, a: Self, b: Self) -> (Self, Self) {
        let first = Self::select(keep, a, b);
        let (number, price) = (a.number + b.number - first.number, a.price + b.price - first.price);
        (first, Self { number, price })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Order<'c> {
    pub trader: Num<'c>,
    pub price: Num<'c>,
    pub quantity: Num<'c>,
    pub next: Link<'c>,
}

impl<'c> Order<'c> {
    pub fn read([trader, price, quantity, number, next]: [Num<'c>; FIELDS]) -> Self {
        Self { trader, price, quantity, next: Link { number, price: next } }
    }

    pub fn fields(self) -> [Num<'c>; FIELDS] {
        [self.trader, self.price, self.quantity, self.next.number, self.next.price]
    }
}

/// A market's record, as one of its sides sees it.
pub(super) struct Market<'c> {
    buys: Bit<'c>,
    pub is_open: Bit<'c>,
    /// The link to the best order on the request's side.
    pub own: Link<'c>,
    /// The link to the best order on the opposite side.
    pub other: Link<'c>,
    /// What the bid that is being matched has saved so far, by trading below its price.
    pub rebate: Num<'c>,
}

impl<'c> Market<'c> {
    pub fn read(
        [bid, bid_price, rebate, ask, ask_price]: [Num<'c>; FIELDS],
        buys: Bit<'c>,
    ) -> Self {
        let bid = Link { number: bid, price: bid_price };
        let (own, other) = Link::pair(buys, bid, Link { number: ask, price: ask_price });
        Self { buys, is_open: !ask_price.is_zero(), own, other, rebate }
    }

    /// Returns the market record's fields, and whether the best bid's price reaches the best ask's. A
    /// `new` market's record was all zeros, and gets the link of price `2^64` that ends the asks.
    pub fn write(self, new: Bit<'c>) -> ([Num<'c>; FIELDS], Bit<'c>) {
        let (bid, mut ask) = Link::pair(self.buys, self.own, self.other);
        ask.price += new * power_of_two(WORD_BITS);
        // A link's price is at most `2^64` (see the file's header).
        let [bid_price, ask_price] = [bid, ask].map(|link| Uint::assume(link.price, WORD_BITS + 1));
        let fields = [bid.number, bid.price, self.rebate, ask.number, ask.price];
        (fields, !bid_price.less_than(ask_price))
    }

    /// If `enabled`, enforces that a new order at `price` belongs at `link`. If `follows`, the link is
    /// in the order `ahead`. The new order goes behind all orders at its price, which are older.
    ///
    /// An absent order cannot serve as the predecessor: its fields are zero, so a bid breaks the first
    /// rule and an ask breaks the second.
    pub fn require_place(
        &self,
        (enabled, follows): (Bit<'c>, Bit<'c>),
        price: Num<'c>,
        (ahead, link): (Order<'c>, Link<'c>),
    ) {
        let worse_by = |a: Num<'c>, b: Num<'c>| self.buys.select(b - a, a - b);
        ((enabled & follows) * worse_by(price, ahead.price))
            .to_uint("no order goes behind a worse one", WORD_BITS);
        (enabled * (worse_by(link.price, price) - 1))
            .to_uint("no order goes ahead of a better or older one", WORD_BITS);
    }
}
