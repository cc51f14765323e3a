//! The exchange's transition function. Every operation fits these five accesses:
//!
//! | | `market` | `subject` | `neighbour` | `balance` | `home` |
//! |---|---|---|---|---|---|
//! | create asset, register | | the new record | | | admin |
//! | open market | ✓ | base asset | quote asset | | admin |
//! | deposit | | trader | | the trader's | asset |
//! | withdraw, read | | asset | | the trader's | trader |
//! | place, cancel, stop | ✓ | order | predecessor | what it pays with | trader |
//! | match | ✓ | newer order | older order | the older's proceeds | the newer's proceeds |
//! | refund | ✓ | | | what it pays with | trader |
//!
//! Two invariants hold after every slot.
//!
//! - An asset's record, its balances, what its open orders have in escrow and its markets' rebates add
//!   up to `2^128 − 1`. So each of these amounts fits in 128 bits, and no credit can overflow.
//! - A market is crossed only if a match or a stop is due in it. So the crossing order is the best
//!   of its side, and newer than any order that it trades with.
//!
//! See docs/protocol.md#the-exchange.

use sumac_circuits::{
    api::{Bit, Num, Uint, first_of},
    slot::{OWNER, Slot},
};
use sumac_protocol::{
    field::{from_u128, power_of_two},
    request::COUNTER_BITS,
};

use super::{
    book::{Link, Market, Order},
    operation::Code::*,
    outcome::Verdict,
    records::{TRADER_BITS, WORD_BITS},
    request::{ROTATE, Request, TRADE},
};
use crate::layout::{AMOUNT, AMOUNT_BITS};

/// The most orders that one new order trades with. If the order would trade with more, its remainder is
/// cancelled. No other request runs during the fills, so this limit bounds their time and memory.
pub const MAX_FILLS: u64 = 10_000;

/// Runs one step. Returns the status, the trader's balance, and a detail: see [`super::Outcome`].
pub(super) fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
    let request = Request::of(slot);
    let Request { op, buys, trader, amount, price, word: quantity, owner, .. } = request;
    let [opens, deposits, withdraws, places, matches] =
        [OpenMarket, Deposit, Withdraw, Place, Match].map(|code| op.is([code]));
    let (creates, closes) = (op.is([CreateAsset, Register]), op.is([Cancel, Stop]));
    let (seq, none) = (slot.seq().num(), slot.cs().constant(0));

    let on_market = op.is(TRADE.into_iter().chain([OpenMarket]));
    let mut market_lock = slot.lock_if(on_market, request.market());
    let mut market = Market::read(market_lock.fields(), buys);

    let number = places * seq + closes * request.word + matches * market.own.number;
    let names_trader = op.is([Register, Deposit]);
    let named = Uint::select(names_trader, request.trader_home(), request.asset(request.base));
    let key = Uint::select(op.is(TRADE), request.order(buys, number), named);
    let mut subject = slot.lock_if(!op.is(ROTATE.into_iter().chain([Refund])), key);
    let order = Order::read(subject.fields());
    // Every asset and trader has a nonzero owner, and every open order has a nonzero quantity.
    let exists = !subject.value[OWNER].is_zero();
    let is_own = order.trader.equals(trader) & !order.quantity.is_zero();

    // The link to the order is in its predecessor, or in the market if there is none. Only one value of
    // the hint satisfies the rules, and whether the request is refused does not depend on it.
    let is_empty = (price * quantity).num().is_zero();
    let (inserts, removes) = (places & market.is_open & !is_empty, closes & is_own);
    let previous = slot.hint("predecessor").to_uint("a predecessor has 48 bits", COUNTER_BITS);
    let follows = (inserts | removes) & !previous.num().is_zero();
    let same_asset = request.base.num().equals(request.quote);
    let is_bid = (buys & !matches) | (!buys & matches);
    let beside = matches.select(market.other.number, previous);
    let key = Uint::select(opens, request.asset(request.quote), request.order(is_bid, beside));
    let mut neighbour = slot.lock_if(follows | matches | (opens & !same_asset), key);
    let older = Order::read(neighbour.fields());
    let link = Link::select(follows, older.next, market.own);
    market.require_place((inserts, follows), price.num(), (older, link));
    removes.enforce_implies_zero("a predecessor links to its order", link.number - number);

    // An order's trader fits in `TRADER_BITS`, because only a range-checked id is ever stored.
    let party = |order: Order<'c>| Uint::assume(matches.select(order.trader, trader), TRADER_BITS);
    let has_balance = op.is(TRADE.into_iter().chain([Read, Deposit, Withdraw]));
    let mut balance = slot.lock_if(has_balance, request.balance(buys, party(older)));
    let proceeds = request.balance(!buys, party(order));
    let mut home = slot.authenticate(Uint::select(matches, proceeds, request.signer()));

    // For each unit, a bid pays its price in the quote asset, and an ask pays one unit of the base.
    let paid = |price: Num<'c>, quantity: Num<'c>| buys.select(price, 1) * quantity;
    let escrow = paid(price.num(), quantity.num());
    let funds = deposits.select(home.value[AMOUNT], balance.value[AMOUNT]);
    // Funds have 128 bits (see the file's header). An escrow is at most a product of two 64-bit words.
    let needed = Uint::assume(places.select(escrow, amount), AMOUNT_BITS);
    let short = Uint::assume(funds, AMOUNT_BITS).less_than(needed);
    let (status, done) = first_of([
        (opens & same_asset, Verdict::SameAsset),
        (op.is([OpenMarket, Withdraw, Read]) & !exists, Verdict::UnknownAsset),
        (opens & neighbour.value[OWNER].is_zero(), Verdict::UnknownAsset),
        ((creates & exists) | (opens & market.is_open), Verdict::AlreadyExists),
        (deposits & !exists, Verdict::UnknownTrader),
        (places & !market.is_open, Verdict::UnknownMarket),
        (places & is_empty, Verdict::ZeroOrder),
        (closes & !is_own, Verdict::UnknownOrder),
        (op.is([Deposit, Withdraw, Place]) & short, Verdict::InsufficientFunds),
    ]);
    let placed = places & done;

    // A match trades as much as both orders allow, at the older one's price.
    let Fill { traded, fills_newer, fills_older } = Fill::of(matches, order, older);
    let to_older = paid(older.price, traded);
    let to_newer = buys.select(1, older.price) * traded;
    let refunded = op.is([Refund, Stop]) * market.rebate;
    market.rebate += paid(order.price, traded) - to_older - refunded;

    let (deposited, withdrawn) = ((deposits & done) * amount, (withdraws & done) * amount);
    let cancelled = removes * order.quantity;
    let returned = paid(order.price, cancelled) + refunded;
    balance.value[AMOUNT] += deposited - withdrawn - placed * escrow + returned + to_older;
    home.value[AMOUNT] += to_newer - deposited;
    home.value[OWNER] = op.is(ROTATE).select(owner, home.value[OWNER]);

    // A new order takes over the link. A finished order passes its own link back and is deleted.
    let finished = removes | fills_newer;
    let to_new = Link::select(placed, Link { number: seq, price: price.num() }, link);
    let relinked = Link::select(finished, order.next, to_new);
    market.own = Link::select(follows, market.own, relinked);
    market.other = Link::select(fills_older, older.next, market.other);
    let next = Link::select(follows, relinked, older.next);
    let left = Order { quantity: older.quantity - traded, next, ..older };
    neighbour.value = left.fields().map(|field| !fills_older * field).into();

    let new =
        Order { trader: trader.num(), price: price.num(), quantity: quantity.num(), next: link };
    let left = Order { quantity: order.quantity - traded, ..order };
    let fields = new.fields().into_iter().zip(left.fields());
    subject.value = fields.map(|(new, left)| placed.select(new, !finished * left)).collect();
    subject.value[OWNER] += (creates & done) * owner;
    subject.value[AMOUNT] += withdrawn + (op.is([CreateAsset]) & done) * from_u128(u128::MAX);

    // Force the next step, if any. An order's fills run right after it, so `seq - number` counts them.
    let has_rebate = !market.rebate.is_zero();
    let (fields, reaches) = market.write(opens & done);
    market_lock.value = fields.into();
    let crossed = (placed | matches) & reaches;
    let stops = crossed & (seq - number).equals(MAX_FILLS);
    let refunds = matches & !crossed & has_rebate;
    let code = stops.select(Stop as u64, refunds.select(Refund as u64, Match as u64));
    let ends = stops | refunds;
    let due = [request.head(code), ends * order.trader, ends * number, none];
    slot.force_next(crossed | refunds, &due);

    let words = [beside, number, traded, older.price];
    let fill = words.into_iter().fold(none, |high, low| high * power_of_two(WORD_BITS) + low);
    let shown = op.is([Read, Place, Cancel, Refund, Stop]) * balance.value[AMOUNT];
    let detail = matches.select(fill, cancelled + crossed);
    [market_lock, subject, neighbour, balance, home].into_iter().for_each(|lock| slot.unlock(lock));
    vec![status, shown, detail]
}

/// The quantity that two orders trade, and which orders it fills. Outside a match, all fields are 0.
struct Fill<'c> {
    traded: Num<'c>,
    fills_newer: Bit<'c>,
    fills_older: Bit<'c>,
}

impl<'c> Fill<'c> {
    fn of(matches: Bit<'c>, newer: Order<'c>, older: Order<'c>) -> Self {
        // A quantity fits in `WORD_BITS`, because it is range-checked when stored and only decreases.
        let [newer, older] = [newer, older].map(|o| Uint::assume(matches * o.quantity, WORD_BITS));
        let traded = newer.less_than(older).select(newer, older);
        let fills = |quantity| matches & traded.equals(quantity);
        Self { traded, fills_newer: fills(newer), fills_older: fills(older) }
    }
}
