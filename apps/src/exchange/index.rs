//! What each step changes in the index: the rows that traders read, and the queues.
//!
//! A damaged row never blocks a step. The row is left unchanged, for a view to report.

use std::collections::BTreeMap;

use serde::{Serialize, de::DeserializeOwned};
use sumac_circuits::execute::{Change, Execution};
use sumac_framework::app::{Amendment, Lookup, State, ViewError};
use sumac_protocol::{F, encoding::Amount, field::low_u128, name::Name};

use super::{
    Balance, Fill, Market, OpenOrder, Operation, Outcome, Role, Side, Trade, Verdict,
    queue::{self, Place, Queue},
    records::{AMOUNT, Kind, asset_id, asset_key, key, order_key, trader_id, trader_key},
    views::{self, List},
};
use crate::asset_names;

/// The index, with the changes that one step has made so far.
pub(super) struct Index<'a, 'e> {
    entry: &'a mut Lookup<'e>,
    pub changed: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
}

impl<'a, 'e> Index<'a, 'e> {
    pub fn over(entry: &'a mut Lookup<'e>) -> Self {
        Self { entry, changed: BTreeMap::new() }
    }

    pub fn get(&mut self, key: &[u8]) -> Option<Vec<u8>> {
        self.changed.get(key).cloned().unwrap_or_else(|| (self.entry)(key))
    }

    pub fn set(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) {
        self.changed.insert(key, value);
    }

    fn put(&mut self, key: Vec<u8>, row: Option<&impl Serialize>) {
        self.set(key, row.map(|row| serde_json::to_vec(row).expect("a row is JSON")));
    }

    fn row<Row: DeserializeOwned>(&mut self, key: &[u8]) -> Option<serde_json::Result<Row>> {
        self.get(key).map(|bytes| serde_json::from_slice(&bytes))
    }
}

fn home(trader: u128) -> F {
    key(Kind::Trader, 0, trader)
}

fn change(execution: &Execution, key: F) -> Option<&Change> {
    execution.changes.iter().find(|change| change.key == key)
}

fn outcome(operation: &Operation, execution: &Execution) -> Option<Outcome> {
    Outcome::from_response(operation, &execution.response).filter(|o| o.result == Verdict::Ok)
}

/// The homes that may see a step's receipt, besides its signer's.
pub(super) fn parties(operation: &Operation, execution: &Execution) -> Vec<F> {
    let Some(outcome) = outcome(operation, execution) else { return Vec::new() };
    match (operation, outcome.trade) {
        (Operation::Withdraw { asset, .. }, _) => vec![asset_key(asset)],
        (
            Operation::Deposit { trader, .. }
            | Operation::Refund { trader, .. }
            | Operation::Stop { trader, .. },
            _,
        ) => vec![trader_key(trader)],
        (Operation::Match { base, quote, side }, Some(Trade { taker, maker, .. })) => {
            let orders = [(*side, taker), (side.opposite(), maker)].into_iter();
            let orders = orders.filter_map(|(side, number)| {
                change(execution, order_key(base, quote, side, number))
            });
            orders.map(|order| home(low_u128(order.before[0]))).collect()
        }
        _ => Vec::new(),
    }
}

/// Fails if an asset name in `operation` differs from an existing asset's name but has the same id.
pub(super) fn refuse_aliases(operation: &Operation, state: &dyn State) -> Result<(), ViewError> {
    use Operation::{Cancel, CreateAsset, Deposit, OpenMarket, Place, Read, RotateKey, Withdraw};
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

pub(super) fn amend(
    operation: &Operation,
    execution: &Execution,
    entry: &mut Lookup<'_>,
) -> Vec<Amendment> {
    let Some(outcome) = outcome(operation, execution) else { return Vec::new() };
    let mut step = Step { index: Index::over(entry), execution };
    // An asset from a store of format 1, or from before a takeover, is named by its custodian.
    if let Operation::CreateAsset { asset, .. } | Operation::Deposit { asset, .. } = operation {
        let (key, name) = asset_names::entry(asset_id(asset), asset);
        if step.index.get(&key).is_none() {
            step.index.set(key, Some(name));
        }
    }
    match operation {
        Operation::OpenMarket { base, quote } => {
            let market = Market { base: base.clone(), quote: quote.clone() };
            step.index.put(views::market_row(base, quote), Some(&market));
        }
        Operation::Deposit { asset, trader, .. }
        | Operation::Withdraw { asset, trader, .. }
        | Operation::Refund { quote: asset, trader, .. } => {
            step.balance(trader_id(trader), asset, [0, 0]);
        }
        Operation::Place { base, quote, side, .. } => {
            let ahead = queue::predecessor(operation, &mut |key| step.index.get(key));
            step.order((base, quote, *side), execution.seq, ahead);
        }
        Operation::Cancel { base, quote, side, order, .. }
        | Operation::Stop { base, quote, side, order, .. } => {
            let ahead = queue::ahead_of(&mut step.index, *order);
            step.order((base, quote, *side), *order, ahead);
        }
        Operation::Match { base, quote, side } => {
            for role in [Role::Taker, Role::Maker] {
                outcome.trade.and_then(|trade| step.fill((base, quote, *side), role, trade));
            }
        }
        _ => {}
    }
    step.index.changed.into_iter().collect()
}

/// A market's base and quote, and one of its sides.
type Book<'a> = (&'a Name, &'a Name, Side);

struct Step<'a, 'e> {
    index: Index<'a, 'e>,
    execution: &'a Execution,
}

impl Step<'_, '_> {
    /// Brings a trader's row for `asset` up to date, where an order's escrow went from `was` to `is`.
    fn balance(&mut self, trader: u128, asset: &Name, [was, is]: [u128; 2]) -> Option<()> {
        let row_key = List::Balances.row(home(trader), asset.as_str().as_bytes());
        let empty = || Balance { asset: asset.clone(), free: Amount(0), escrowed: Amount(0) };
        let mut row = self.index.row(&row_key).unwrap_or_else(|| Ok(empty())).ok()?;
        if let Some(record) = change(self.execution, key(Kind::Balance, asset_id(asset), trader)) {
            row.free = Amount(low_u128(record.after[AMOUNT]));
        }
        row.escrowed = Amount(row.escrowed.0.checked_sub(was)?.checked_add(is)?);
        self.index.put(row_key, Some(&row).filter(|row| **row != empty()));
        Some(())
    }

    /// Notes what became of an order, which follows the order `ahead`. Returns its trader.
    fn order(
        &mut self,
        (base, quote, side): Book<'_>,
        number: u64,
        ahead: Option<u64>,
    ) -> Option<u128> {
        let record = |number| change(self.execution, order_key(base, quote, side, number));
        let word = |field: F| low_u128(field) as u64;
        let Change { before, after, .. } = record(number)?;
        let [was, is] = [before, after].map(|value| low_u128(value[AMOUNT]));
        let &[trader, price, _, next, next_price] = &(if was == 0 { after } else { before })[..]
        else {
            return None;
        };
        let (trader, price) = (low_u128(trader), low_u128(price));

        let ahead = ahead.and_then(|ahead| Some((ahead, word(record(ahead)?.before[1]))));
        let places: [Place; 3] =
            [ahead.unwrap_or_default(), (number, price as u64), (word(next), word(next_price))];
        let (queue, index) = (Queue::of(base, quote, side), &mut self.index);
        let row_key = List::Orders.row(home(trader), &number.to_be_bytes());
        // An order from before a takeover has no row, and is in no total of escrow.
        let counted = was == 0 || index.get(&row_key).is_some();
        if was == 0 {
            queue.insert(index, places);
            let (base, quote, price, all) =
                (base.clone(), quote.clone(), Amount(price), Amount(is));
            let row =
                OpenOrder { order: number, base, quote, side, price, quantity: all, open: all };
            index.put(row_key, Some(&row));
        } else if is == 0 {
            queue.remove(index, places);
            index.set(row_key, None);
        } else if let Some(Ok(row)) = index.row(&row_key) {
            index.put(row_key, Some(&OpenOrder { open: Amount(is), ..row }));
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
            List::Fills.row(home(trader), &[&seq.to_be_bytes()[..], &[role as u8]].concat());
        self.index
            .put(row_key, Some(&Fill { seq, order, base, quote, side, role, price, quantity }));
        Some(())
    }
}
