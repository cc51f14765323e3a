//! An exchange of one market, and the orders that it is sent. Most of them trade.

use sumac_apps::exchange::{Operation, Side, asset_key, balance_key, market_key, trader_key};
use sumac_protocol::{
    F,
    encoding::{Amount, Transcript},
    field::{from_u128, power_of_two},
};

use super::accounts::{BALANCE, name};

/// A trader's home, and its balance in each of the two assets.
pub const RECORDS_PER_TRADER: u64 = 3;

/// The two assets and their market.
pub const OTHER_RECORDS: u64 = 3;

/// A record of an exchange that has this many `traders`, and an empty book.
pub fn record(index: u64, traders: u64, owner: impl Fn(u64) -> F) -> (F, Vec<F>) {
    let (asset, none) = (|number| name("asset", number), F::from(0));
    match (index / RECORDS_PER_TRADER, index % RECORDS_PER_TRADER) {
        (trader, 2) if trader < traders => {
            (trader_key(&name("trader", trader)), vec![owner(trader)])
        }
        (trader, held) if trader < traders => (
            balance_key(&asset(held), &name("trader", trader)),
            vec![none, none, from_u128(BALANCE)],
        ),
        (_, 2) => {
            (market_key(&asset(0), &asset(1)), vec![none, none, none, none, power_of_two(64)])
        }
        (_, held) => {
            let rest = u128::MAX - BALANCE * u128::from(traders);
            (asset_key(&asset(held)), vec![owner(0), none, from_u128(rest)])
        }
    }
}

/// A bid at 98 to 105 or an ask at 95 to 102, for 1 to 4 units.
pub fn order(trader: u64, nonce: u64) -> Operation {
    let dice = Transcript::new("order").number(trader).number(nonce).finish().0;
    let (side, lowest) = if dice[0] < 128 { (Side::Buy, 98) } else { (Side::Sell, 95) };
    let [price, quantity] = [lowest + dice[1] % 8, 1 + dice[2] % 4].map(|n| Amount(n.into()));
    let (trader, base, quote) = (name("trader", trader), name("asset", 0), name("asset", 1));
    Operation::Place { trader, base, quote, side, price, quantity }
}
