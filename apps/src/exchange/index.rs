//! What each step changes in the index: the rows that traders read, and the queues.
//!
//! A damaged row never blocks a step. The row is left unchanged, for a view to report.

use sumac_circuits::execute::{Change, Execution};
use sumac_framework::app::{State, ViewError};
use sumac_protocol::{F, encoding::Amount, field::low_u128, name::Name};

use super::{
    operation::Operation::{self, *},
    outcome::{Outcome, Trade, Verdict},
    queue::{self, Link, Queue},
    records::{Side, TraderId, asset_id, asset_key, order_key, trader_id, trader_key},
    views::{self, Balance, Fill, List, Market, OpenOrder, Role},
};
use crate::{
    asset_names,
    index::{Index, amounts, change},
};

fn outcome(operation: &Operation, execution: &Execution) -> Option<Outcome> {
    Outcome::from_response(operation, &execution.response).filter(|o| o.result == Verdict::Ok)
}

/// The homes that may see a step's receipt, besides its signer's.
pub(super) fn parties(operation: &Operation, execution: &Execution) -> Vec<F> {
    let Some(outcome) = outcome(operation, execution) else { return Vec::new() };
    match (operation, outcome.trade) {
        (Withdraw { asset, .. }, _) => vec![asset_key(asset)],
        (Deposit { trader, .. } | Refund { trader, .. } | Stop { trader, .. }, _) => {
            vec![trader_key(trader)]
        }
        (Match { base, quote, side }, Some(Trade { taker, maker, .. })) => {
            let order = |(side, number)| change(execution, order_key(base, quote, side, number));
            let orders = [(*side, taker), (side.opposite(), maker)].into_iter().filter_map(order);
            orders.map(|order| TraderId(low_u128(order.before[0])).home_key()).collect()
        }
        _ => Vec::new(),
    }
}

/// Fails if an asset name in `operation` differs from an existing asset's name but has the same id.
pub(super) fn refuse_aliases(operation: &Operation, state: &dyn State) -> Result<(), ViewError> {
    let check = |asset| asset_names::check(state, asset_id(asset), asset).map(drop);
    match operation {
        CreateAsset { asset, .. }
        | Deposit { asset, .. }
        | Withdraw { asset, .. }
        | Read { asset, .. }
        | RotateKey { asset: Some(asset), .. } => check(asset),
        OpenMarket { base, quote } | Place { base, quote, .. } | Cancel { base, quote, .. } => {
            check(base).and_then(|()| check(quote))
        }
        _ => Ok(()),
    }
}

pub(super) fn amend(index: &mut Index<'_>, operation: &Operation, execution: &Execution) {
    let Some(outcome) = outcome(operation, execution) else { return };
    let mut step = Step { index, execution };
    // An asset from a store of format 1, or from before a takeover, is named by its custodian.
    if let CreateAsset { asset, .. } | Deposit { asset, .. } = operation {
        let (key, name) = asset_names::entry(asset_id(asset), asset);
        if step.index.get(&key).is_none() {
            step.index.set(key, Some(name));
        }
    }
    match operation {
        OpenMarket { base, quote } => {
            let market = Market { base: base.clone(), quote: quote.clone() };
            step.index.set_json(views::market_row(base, quote), Some(&market));
        }
        Deposit { asset, trader, .. }
        | Withdraw { asset, trader, .. }
        | Refund { quote: asset, trader, .. } => {
            step.balance(trader_id(trader), asset, [0, 0]);
        }
        Place { base, quote, side, .. } => {
            let ahead = queue::predecessor(step.index, operation);
            step.order((base, quote, *side), execution.seq, ahead);
        }
        Cancel { base, quote, side, order, .. } | Stop { base, quote, side, order, .. } => {
            let ahead = queue::ahead_of(step.index, *order);
            step.order((base, quote, *side), *order, ahead);
        }
        Match { base, quote, side } => {
            for role in [Role::Taker, Role::Maker] {
                outcome.trade.and_then(|trade| step.fill((base, quote, *side), role, trade));
            }
        }
        _ => {}
    }
}

/// A market's base and quote, and one of its sides.
type Book<'a> = (&'a Name, &'a Name, Side);

struct Step<'a, 'i> {
    index: &'a mut Index<'i>,
    execution: &'a Execution,
}

impl Step<'_, '_> {
    /// Brings a trader's row for `asset` up to date, where an order's escrow went from `was` to `is`.
    fn balance(&mut self, trader: TraderId, asset: &Name, [was, is]: [u128; 2]) -> Option<()> {
        let row_key = List::Balances.row(trader.home_key(), asset.as_str().as_bytes());
        let empty = || Balance { asset: asset.clone(), free: Amount(0), escrowed: Amount(0) };
        let mut row = self.index.get_json(&row_key).unwrap_or_else(|| Ok(empty())).ok()?;
        if let Some(record) = change(self.execution, trader.balance_key(asset_id(asset))) {
            row.free = Amount(amounts(record)[1]);
        }
        row.escrowed = Amount(row.escrowed.0.checked_sub(was)?.checked_add(is)?);
        self.index.set_json(row_key, Some(&row).filter(|row| **row != empty()));
        Some(())
    }

    /// Notes what became of an order, which follows the order `ahead`. Returns its trader.
    fn order(
        &mut self,
        (base, quote, side): Book<'_>,
        number: u64,
        ahead: Option<u64>,
    ) -> Option<TraderId> {
        let record = |number| change(self.execution, order_key(base, quote, side, number));
        let word = |field: F| low_u128(field) as u64;
        let order @ Change { before, after, .. } = record(number)?;
        let [was, is] = amounts(order);
        let &[trader, price, _, next, next_price] = &(if was == 0 { after } else { before })[..]
        else {
            return None;
        };
        let link = |number, price| Link { number, price: word(price) };
        let ahead = ahead.and_then(|ahead| Some(link(ahead, record(ahead)?.before[1])));
        let links = [ahead.unwrap_or_default(), link(number, price), link(word(next), next_price)];

        let (trader, price) = (TraderId(low_u128(trader)), low_u128(price));
        let (queue, index) = (Queue::of(asset_id(base), asset_id(quote), side), &mut *self.index);
        let row_key = List::Orders.row(trader.home_key(), &number.to_be_bytes());
        // An order from before a takeover has no row, and is in no total of escrow.
        let counted = was == 0 || index.get(&row_key).is_some();
        if was == 0 {
            queue.insert(index, links);
            let (base, quote, price, all) =
                (base.clone(), quote.clone(), Amount(price), Amount(is));
            let row =
                OpenOrder { order: number, base, quote, side, price, quantity: all, open: all };
            index.set_json(row_key, Some(&row));
        } else if is == 0 {
            queue.remove(index, links);
            index.set(row_key, None);
        } else if let Some(Ok(row)) = index.get_json(&row_key) {
            index.set_json(row_key, Some(&OpenOrder { open: Amount(is), ..row }));
        }

        let (pays, each) = if side == Side::Buy { (quote, price) } else { (base, 1) };
        let escrow = |quantity: u128| if counted { quantity.saturating_mul(each) } else { 0 };
        self.balance(trader, pays, [was, is].map(escrow));
        Some(trader)
    }

    /// Notes one order's part in a trade. The side given is the taker's.
    fn fill(&mut self, (base, quote, side): Book<'_>, role: Role, trade: Trade) -> Option<()> {
        let Trade { price, quantity, taker, maker } = trade;
        let (side, order) =
            if role == Role::Taker { (side, taker) } else { (side.opposite(), maker) };
        let trader = self.order((base, quote, side), order, None)?;
        self.balance(trader, if side == Side::Buy { base } else { quote }, [0, 0]);

        let (seq, base, quote) = (self.execution.seq, base.clone(), quote.clone());
        let row_key =
            List::Fills.row(trader.home_key(), &[&seq.to_be_bytes()[..], &[role as u8]].concat());
        let fill = Fill { seq, order, base, quote, side, role, price, quantity };
        self.index.set_json(row_key, Some(&fill));
        Some(())
    }
}
