//! An account's statement: each request that moved its funds, with the balance that it left.
//!
//! A request writes one small index entry for each account that it concerns. The rest of a line,
//! such as its memo, is read from the journal.
//!
//! | Key | Value, in format 1 |
//! |---|---|
//! | `activity\0`, the account's key, the movement, the direction, the sequence number | `1`, the amount, the balance, and for a capture what was captured |
//!
//! Numbers are big-endian: a key has 32 bytes, a sequence number 8 and an amount 16.
//!
//! So an account's history lies in *lanes*, one for each movement and direction. A filter picks
//! lanes, and a page merges them: it costs one seek a lane and two reads a line, however long the
//! history is and however little of it matches.

use std::{cmp::Ordering, iter};

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};
use sumac_circuits::execute::Execution;
use sumac_framework::app::{
    IndexEntry, Order, Page, Paging, State, StateError, View, ViewError, decimal,
};
use sumac_protocol::{
    F,
    encoding::{Amount, Element},
    name::Name,
};
use utoipa::{IntoParams, ToSchema};

use super::{
    operation::Operation,
    records::{account_key, hold_key},
    views,
};
use crate::index::{amounts, change};

/// The prefix of a statement's index keys. It sorts between `account` and `asset`, whose entries are
/// never deleted, so a scan that runs off the end of a lane has no deleted keys to step over.
const PREFIX: &[u8] = b"activity\0";
const FORMAT: u8 = 1;

/// An operation that moves funds.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Movement {
    Issue = 0,
    Transfer = 1,
    Retire = 2,
    Hold = 3,
    Capture = 4,
    Void = 5,
    Release = 6,
}

/// What a line of an account's statement did to the balance.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Direction {
    /// The balance rose.
    In = 0,
    /// The balance fell.
    Out = 1,
    /// The balance did not change.
    None = 2,
}

/// Selects an account, and which lines of its statement to list.
#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Filter {
    /// The account's asset.
    pub asset: Name,
    /// The account's name.
    pub account: Name,
    /// Which lines come first. The default is the oldest.
    #[serde(default)]
    #[param(inline)]
    pub order: Order,
    /// Lists only the lines in this direction.
    #[param(inline)]
    pub direction: Option<Direction>,
    /// Lists only the lines of this operation.
    #[param(inline)]
    pub operation: Option<Movement>,
    /// Lists only the lines from this sequence number on.
    pub since: Option<u64>,
    /// Lists only the lines up to and including this sequence number.
    pub until: Option<u64>,
}

impl Filter {
    /// Returns a filter that selects every line of an account, oldest first.
    pub fn new(asset: Name, account: Name) -> Self {
        let (order, direction, operation, since, until) = Default::default();
        Self { asset, account, order, direction, operation, since, until }
    }
}

/// A line of an account's statement. Amounts are in the asset's smallest unit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Line {
    /// The request's sequence number.
    pub seq: u64,
    /// The request's id, under which its receipt is found.
    pub id: Element,
    /// The request's operation.
    pub operation: Movement,
    /// What the request did to the balance.
    pub direction: Direction,
    /// The amount by which the balance changed.
    pub amount: Amount,
    /// The amount that the account could spend after the request.
    pub balance: Amount,
    /// The other account, unless the funds were issued or retired.
    pub counterparty: Option<Name>,
    /// The number of the hold that the request made or ended.
    pub hold: Option<u64>,
    /// In a capture, the amount that the payee took. The rest went back to the payer.
    pub captured: Option<Amount>,
    /// The name of the group that the request was a leg of.
    pub group: Option<Name>,
    /// The signer's own name for the request.
    pub reference: Option<Name>,
    /// The request's memo.
    pub memo: String,
}

/// Between whom an operation moves funds.
struct Parties<'o> {
    movement: Movement,
    asset: &'o Name,
    from: Option<&'o Name>,
    to: Option<&'o Name>,
    hold: Option<u64>,
}

impl<'o> Parties<'o> {
    fn of(operation: &'o Operation, seq: u64) -> Option<Self> {
        use Operation::{Capture, Hold, Issue, Release, Retire, Transfer, Void};
        let (movement, from, to, hold) = match operation.action() {
            Issue { to, .. } => (Movement::Issue, None, Some(to), None),
            Transfer { from, to, .. } => (Movement::Transfer, Some(from), Some(to), None),
            Retire { from, .. } => (Movement::Retire, Some(from), None, None),
            Hold { from, to, .. } => (Movement::Hold, Some(from), Some(to), Some(seq)),
            Capture { from, to, hold, .. } => {
                (Movement::Capture, Some(from), Some(to), Some(*hold))
            }
            Void { from, to, hold, .. } => (Movement::Void, Some(from), Some(to), Some(*hold)),
            Release { from, to, hold, .. } => {
                (Movement::Release, Some(from), Some(to), Some(*hold))
            }
            _ => return None,
        };
        Some(Self { movement, asset: operation.asset()?, from, to, hold })
    }

    /// The accounts that get a statement line. A hold's payee gets none until the hold is captured.
    fn accounts(&self) -> impl Iterator<Item = &'o Name> {
        let paid = self.hold.is_none() || self.movement == Movement::Capture;
        self.from.into_iter().chain(self.to.filter(|_| paid && self.to != self.from))
    }
}

type Lane = (Movement, Direction);

fn lane_prefix(account: F, (movement, direction): Lane) -> Vec<u8> {
    [PREFIX, &account.to_bytes_be(), &[movement as u8, direction as u8]].concat()
}

/// The index entries for an `operation` that has taken effect.
pub(super) fn entries(operation: &Operation, execution: &Execution) -> Vec<IndexEntry> {
    let Some(parties) = Parties::of(operation, execution.seq) else { return Vec::new() };
    let amounts_of = |key| change(execution, key).map(amounts);
    let captured = match operation.action() {
        Operation::Capture { amount: Some(part), .. } => Some(part.0),
        Operation::Capture { hold, from, .. } => amounts_of(hold_key(*hold, from)).map(|a| a[0]),
        _ => None,
    };
    let entry = |account| {
        let key = account_key(parties.asset, account);
        let [before, after] = amounts_of(key)?;
        let direction = match after.cmp(&before) {
            Ordering::Greater => Direction::In,
            Ordering::Less => Direction::Out,
            Ordering::Equal => Direction::None,
        };
        let mut key = lane_prefix(key, (parties.movement, direction));
        key.extend(execution.seq.to_be_bytes());
        let amounts = [before.abs_diff(after), after].into_iter().chain(captured);
        Some((key, iter::once(FORMAT).chain(amounts.flat_map(u128::to_be_bytes)).collect()))
    };
    parties.accounts().filter_map(entry).collect()
}

pub(super) fn views() -> Vec<View> {
    vec![
        View::list("/statement", "An account's statement, with its running balance", page),
        View::csv("/statement.csv", "A whole statement, as CSV", COLUMNS, table),
    ]
}

fn page(state: &dyn State, filter: Filter, paging: &Paging) -> Result<Page<Line>, ViewError> {
    let Filter { asset, account, order, direction, operation, since, until } = filter;
    let home = views::find_account(state, asset, account.clone())?.home.0;

    // The lanes are opened one after another. Without this bound, a later one could show a request
    // that ran after one which an earlier lane missed, and the cursor would pass over that.
    let mut range = [since.unwrap_or(0), until.unwrap_or(u64::MAX).min(state.executed())];
    if let Some(after) = paging.after() {
        let after = number(after).map_err(|_| ViewError::BadQuery("a forged cursor".into()))?;
        match order {
            Order::Oldest => range[0] = range[0].max(after.saturating_add(1)),
            Order::Newest => range[1] = range[1].min(after.saturating_sub(1)),
        }
    }
    let [first, last] = range.map(u64::to_be_bytes);
    let start = if order == Order::Oldest { first } else { last };

    let lanes_of =
        |&movement| Direction::VARIANTS.iter().map(move |&direction| (movement, direction));
    let lanes = Movement::VARIANTS.iter().flat_map(lanes_of);
    let lanes = lanes.filter(|&(m, d)| operation.unwrap_or(m) == m && direction.unwrap_or(d) == d);
    let walk = |lane| (lane, state.walk(&lane_prefix(home, lane), &start, order).peekable());
    let mut walks: Vec<_> = lanes.map(walk).collect();

    let merged = iter::from_fn(|| {
        // An error ranks first, so that no line after a missing one is sent.
        let rank = |entry: &Result<IndexEntry, StateError>| {
            let seq = number(&entry.as_ref().ok()?.0).ok()?;
            Some(if order == Order::Oldest { seq } else { !seq })
        };
        let heads = walks.iter_mut().filter_map(|walk| Some((rank(walk.1.peek()?), walk)));
        let (_, (lane, walk)) = heads.min_by_key(|(rank, _)| *rank)?;
        Some(walk.next()?.map(|(key, value)| (key, (*lane, value))))
    });
    let within = |key: &[u8]| (&first[..]..=&last[..]).contains(&key);
    let rows = merged.take_while(|row| row.as_ref().map_or(true, |(key, _)| within(key)));
    paging.page(rows, |key, (lane, value)| Ok(line(state, &account, number(key)?, lane, &value)?))
}

fn line(
    state: &dyn State,
    account: &Name,
    seq: u64,
    (operation, direction): Lane,
    entry: &[u8],
) -> Result<Line, StateError> {
    let Some(([amount, balance, captured @ ..], [])) =
        entry.strip_prefix(&[FORMAT]).map(<[u8]>::as_chunks)
    else {
        return Err(damaged());
    };
    let read = |bytes: &[u8; 16]| Amount(u128::from_be_bytes(*bytes));

    let (id, request) = state.request(seq)?;
    let signed: Operation = serde_json::from_str(request.operation.get()).map_err(|_| damaged())?;
    let Parties { from, to, hold, .. } = Parties::of(&signed, seq).ok_or_else(damaged)?;
    Ok(Line {
        seq,
        id,
        operation,
        direction,
        amount: read(amount),
        balance: read(balance),
        counterparty: if from == Some(account) { to } else { from }.cloned(),
        hold,
        captured: captured.first().map(read),
        group: if let Operation::Leg { group, .. } = signed { Some(group) } else { None },
        reference: request.reference,
        memo: request.memo,
    })
}

fn number(key: &[u8]) -> Result<u64, StateError> {
    key.try_into().map(u64::from_be_bytes).map_err(|_| damaged())
}

fn damaged() -> StateError {
    StateError("the index holds a line of a statement that cannot be read".to_owned())
}

const COLUMNS: [&str; 12] = [
    "seq",
    "operation",
    "counterparty",
    "direction",
    "amount",
    "balance",
    "hold",
    "captured",
    "group",
    "reference",
    "memo",
    "id",
];

fn table(
    state: &dyn State,
    filter: Filter,
    paging: &Paging,
) -> Result<Page<[String; COLUMNS.len()]>, ViewError> {
    fn cell(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    let decimals = views::find_asset(state, filter.asset.clone())?.decimals;
    let money = |amount: Amount| decimal(amount.0, decimals);
    Ok(page(state, filter, paging)?.map(|line| {
        [
            line.seq.to_string(),
            line.operation.to_string(),
            cell(line.counterparty),
            line.direction.to_string(),
            money(line.amount),
            money(line.balance),
            cell(line.hold),
            cell(line.captured.map(money)),
            cell(line.group),
            cell(line.reference),
            line.memo,
            line.id.to_string(),
        ]
    }))
}
