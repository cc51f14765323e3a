//! Decodes an exchange operation in the circuit, and derives the keys of the records that it accesses.
//!
//! See docs/protocol.md#the-exchange.

use sumac_circuits::{
    api::{Bit, Num, OneHot, Uint},
    slot::Slot,
};
use sumac_protocol::field::power_of_two;

use super::{
    operation::{BASE_AT, Code, Code::*, HEAD_BITS, QUOTE_AT, SIDE_AT},
    records::{KIND_BITS, Kind, TRADER_BITS, WORD_BITS},
};
use crate::layout::{AMOUNT_BITS, ASSET_BITS};

/// The operations that concern one side of a market.
pub(super) const TRADE: [Code; 5] = [Place, Cancel, Match, Refund, Stop];
pub(super) const ROTATE: [Code; 3] = [RotateAdmin, RotateAsset, RotateTrader];

/// An operation whose fields are in range.
pub(super) struct Request<'c> {
    pub op: OneHot<'c, 14>,
    /// Whether the order is a bid. In a match, whether the newer order is a bid.
    pub buys: Bit<'c>,
    pub base: Uint<'c>,
    pub quote: Uint<'c>,
    pub trader: Uint<'c>,
    pub amount: Uint<'c>,
    pub price: Uint<'c>,
    /// The quantity of a new order, or the number of an existing order.
    pub word: Uint<'c>,
    pub owner: Num<'c>,
}

impl<'c> Request<'c> {
    pub fn of(slot: &Slot<'c, '_>) -> Self {
        let [head, trader, amount, owner] = slot.fields();
        let head = head.to_bits("an exchange's head has 133 bits", HEAD_BITS);
        let op = head.slice(0..SIDE_AT).num().to_case("the exchange's operation is a known one");
        op.is([Match, Refund, Stop]).enforce_implies("nobody asks for a match", slot.forced());
        slot.require_public_key(op.is(ROTATE.into_iter().chain([CreateAsset, Register])), owner);
        let amount = amount.to_bits("a price and a quantity have 64 bits each", AMOUNT_BITS);
        Self {
            op,
            buys: head.bit(SIDE_AT) & op.is(TRADE),
            base: head.slice(BASE_AT..QUOTE_AT),
            quote: head.slice(QUOTE_AT..HEAD_BITS),
            trader: trader.to_uint("a trader's id has 128 bits", TRADER_BITS),
            amount: amount.slice(0..AMOUNT_BITS),
            price: amount.slice(WORD_BITS..AMOUNT_BITS),
            word: amount.slice(0..WORD_BITS),
            owner,
        }
    }

    /// The head of an operation that has `code`, and this request's market and side.
    pub fn head(&self, code: Num<'c>) -> Num<'c> {
        let market = self.quote.followed_by(self.base).followed_by(self.buys.into());
        market.num() * power_of_two(SIDE_AT) + code
    }

    /// The key of the record whose owner may ask for the operation.
    pub fn signer(&self) -> Uint<'c> {
        let by_admin = self.op.is([CreateAsset, Register, OpenMarket, RotateAdmin]);
        let by_custodian = self.op.is([Deposit, RotateAsset]);
        let other = Uint::select(by_custodian, self.asset(self.base), self.trader_home());
        Uint::select(by_admin, self.zero(1), other)
    }

    pub fn asset(&self, asset: Uint<'c>) -> Uint<'c> {
        self.kind(Kind::Asset).followed_by(asset).followed_by(self.zero(TRADER_BITS))
    }

    pub fn trader_home(&self) -> Uint<'c> {
        self.kind(Kind::Trader).followed_by(self.zero(ASSET_BITS)).followed_by(self.trader)
    }

    /// The key of `trader`'s balance in the quote asset if `in_quote`, and otherwise in the base asset.
    pub fn balance(&self, in_quote: Bit<'c>, trader: Uint<'c>) -> Uint<'c> {
        let asset = Uint::select(in_quote, self.quote, self.base);
        self.kind(Kind::Balance).followed_by(asset).followed_by(trader)
    }

    pub fn market(&self) -> Uint<'c> {
        self.in_market(self.kind(Kind::Market), self.zero(WORD_BITS))
    }

    /// The key of the bid (if `is_bid`) or ask `number`. The number is assumed to fit in 64 bits: it
    /// must be a range-checked word, a 48-bit hint, a sequence number, or a stored copy of one of those.
    #[track_caller]
    pub fn order(&self, is_bid: Bit<'c>, number: Num<'c>) -> Uint<'c> {
        let kind = Uint::select(is_bid, self.kind(Kind::Bid), self.kind(Kind::Ask));
        self.in_market(kind, Uint::assume(number, WORD_BITS))
    }

    fn in_market(&self, kind: Uint<'c>, number: Uint<'c>) -> Uint<'c> {
        kind.followed_by(self.base).followed_by(self.quote).followed_by(number)
    }

    fn kind(&self, kind: Kind) -> Uint<'c> {
        Uint::constant(self.owner.cs(), kind as u128, KIND_BITS)
    }

    fn zero(&self, width: usize) -> Uint<'c> {
        Uint::constant(self.owner.cs(), 0, width)
    }
}
