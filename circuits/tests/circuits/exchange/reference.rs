//! The exchange against a plain matcher, which keeps one list of orders and searches all of it.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use sumac_apps::exchange::{AMOUNT, balance_key};
use sumac_protocol::{F, field::low_u128};

use super::*;

const ASSETS: [&str; 3] = ["ORE", "EUR", "USD"];
const MARKETS: [(&str, &str); 3] = [("ORE", "EUR"), ("ORE", "USD"), ("USD", "EUR")];
const TRADERS: [&str; 5] = ["ann", "bo", "cy", "di", "ed"];

#[derive(Clone, Copy)]
struct Order {
    number: u64,
    trader: &'static str,
    market: (&'static str, &'static str),
    side: Side,
    price: u128,
    quantity: u128,
}

impl Order {
    /// The asset that it pays with, and how much of that `quantity` costs at `price`.
    fn cost(&self, quantity: u128, price: u128) -> (&'static str, u128) {
        if self.side == Buy { (self.market.1, quantity * price) } else { (self.market.0, quantity) }
    }

    fn escrow(&self) -> (&'static str, u128) {
        self.cost(self.quantity, self.price)
    }
}

#[derive(Default)]
struct Matcher {
    free: BTreeMap<(&'static str, &'static str), u128>,
    book: Vec<Order>,
    fills: BTreeMap<&'static str, Vec<(u64, u128, u128)>>,
    self_trades: usize,
    longest_sweep: usize,
}

impl Matcher {
    fn credit(&mut self, trader: &'static str, (asset, amount): (&'static str, u128)) {
        *self.free.entry((trader, asset)).or_default() += amount;
    }

    fn debit(&mut self, trader: &'static str, (asset, amount): (&'static str, u128)) -> Verdict {
        let free = self.free.entry((trader, asset)).or_default();
        let Some(left) = free.checked_sub(amount) else { return Verdict::InsufficientFunds };
        *free = left;
        Verdict::Ok
    }

    fn place(&mut self, mut new: Order) -> Verdict {
        if new.price == 0 || new.quantity == 0 {
            return Verdict::ZeroOrder;
        }
        if self.debit(new.trader, new.escrow()) != Verdict::Ok {
            return Verdict::InsufficientFunds;
        }
        let (market, side, limit) = (new.market, new.side, new.price);
        let crosses = |old: &&mut Order| {
            let reaches = if side == Buy { old.price <= limit } else { old.price >= limit };
            old.market == market && old.side != side && reaches
        };
        let rank =
            |old: &&mut Order| (if side == Buy { old.price } else { TOP - old.price }, old.number);
        for sweep in 1.. {
            let Some(best) = self.book.iter_mut().filter(crosses).min_by_key(rank) else { break };
            let (quantity, old) = (new.quantity.min(best.quantity), *best);
            best.quantity -= quantity;
            new.quantity -= quantity;
            self.book.retain(|order| order.quantity > 0);
            for (order, other) in [(new, old), (old, new)] {
                let (asset, paid) = order.cost(quantity, old.price);
                self.credit(other.trader, (asset, paid));
                self.credit(order.trader, (asset, order.cost(quantity, order.price).1 - paid));
                self.fills.entry(order.trader).or_default().push((
                    order.number,
                    quantity,
                    old.price,
                ));
            }
            self.self_trades += usize::from(old.trader == new.trader);
            self.longest_sweep = self.longest_sweep.max(sweep);
            if new.quantity == 0 {
                return Verdict::Ok;
            }
        }
        self.book.push(new);
        Verdict::Ok
    }

    fn cancel(&mut self, trader: &'static str, number: u64) -> Verdict {
        let found =
            self.book.iter().position(|order| (order.trader, order.number) == (trader, number));
        let Some(order) = found.map(|index| self.book.remove(index)) else {
            return Verdict::UnknownOrder;
        };
        self.credit(trader, order.escrow());
        Verdict::Ok
    }
}

/// Mostly `usual`. Now and then zero, an end of the range, or a number of any width.
fn word(rng: &mut StdRng, usual: std::ops::Range<u128>) -> u128 {
    match rng.random_range(0..100) {
        0 => 0,
        1 => 1,
        2 => TOP - rng.random_range(0..2),
        3..=5 => u128::from(rng.random::<u64>() >> rng.random_range(0..64)),
        _ => rng.random_range(usual),
    }
}

#[test]
fn ten_thousand_orders_and_cancels_fill_as_in_a_plain_matcher_and_conserve_every_asset() {
    let (mut pool, mut plain, mut rng) =
        (Pool::default(), Matcher::default(), StdRng::seed_from_u64(7));
    let founding = ASSETS.map(create).into_iter().chain(TRADERS.map(register));
    for operation in founding.chain(MARKETS.map(|(base, quote)| open(base, quote))) {
        pool.ok(&operation);
    }
    let mut supply = BTreeMap::new();
    for (trader, amount) in TRADERS.into_iter().zip([1 << 127, 1 << 126, 1 << 70, 1 << 20, 5000]) {
        for asset in ASSETS {
            pool.ok(&deposit(asset, trader, amount));
            plain.credit(trader, (asset, amount));
            *supply.entry(asset).or_insert(0) += amount;
        }
    }

    let (mut placed, mut verdicts) = (Vec::<Order>::new(), BTreeMap::<u64, usize>::new());
    for step in 0..10_000 {
        let (trader, number) = (TRADERS[rng.random_range(0..5)], pool.0.executed() + 1);
        let (operation, expected) = if step < 10 || rng.random_range(0..10) < 7 {
            let (market, side) =
                (MARKETS[rng.random_range(0..3)], [Buy, Sell][rng.random_range(0..2)]);
            let price = word(&mut rng, if side == Buy { 230..262 } else { 250..282 });
            // One market trades only at the ends of the range.
            let price =
                if market == MARKETS[2] { [1, 2, TOP - 1, TOP][price as usize % 4] } else { price };
            let order =
                Order { number, trader, market, side, price, quantity: word(&mut rng, 1..40) };
            placed.push(order);
            (place_in(market, trader, side, [order.quantity, price]), plain.place(order))
        } else {
            // Any order that there has been, or an open one, or the largest, which would stop all trade.
            let largest =
                plain.book.iter().max_by_key(|order| order.quantity).filter(|o| o.quantity > 999);
            let among = if plain.book.is_empty() || rng.random_range(0..4) == 0 {
                &placed
            } else {
                &plain.book
            };
            let order = *largest.unwrap_or(&among[rng.random_range(0..among.len())]);
            let by = if rng.random_range(0..8) == 0 { trader } else { order.trader };
            let [trader, base, quote] = [by, order.market.0, order.market.1].map(name);
            let operation =
                Operation::Cancel { trader, base, quote, side: order.side, order: order.number };
            (operation, plain.cancel(by, order.number))
        };
        assert_eq!(pool.run(&operation).result, expected, "{step}: {operation:?}");
        *verdicts.entry(expected.into()).or_default() += 1;
        if step % 100 == 0 {
            let (asset, amount) = (ASSETS[step % 3], rng.random_range(0..3000));
            let expected = plain.debit(trader, (asset, amount));
            assert_eq!(pool.run(&withdraw(asset, trader, amount)).result, expected);
            supply
                .entry(asset)
                .and_modify(|all| *all -= amount * u128::from(expected == Verdict::Ok));
        }
    }
    let extreme = plain.fills.values().flatten().filter(|fill| [1, TOP].contains(&fill.2)).count();
    let seen = (plain.self_trades, plain.longest_sweep, extreme, &verdicts);
    assert!(seen.0 > 200 && seen.1 > 20 && seen.2 > 100 && verdicts.len() == 4, "{seen:?}");

    let mut service = pool.0.rehearsal();
    service.next_epoch();
    let amount = |key: F| low_u128(service.value(key)[AMOUNT]);
    let mut held: BTreeMap<_, u128> = BTreeMap::new();
    for trader in TRADERS {
        let own: Vec<_> = plain.book.iter().filter(|order| order.trader == trader).collect();
        assert_eq!(pool.fills(trader), plain.fills[trader]);
        assert_eq!(
            pool.orders(trader),
            own.iter().map(|o| (o.number, o.quantity)).collect::<Vec<_>>()
        );
        for asset in ASSETS {
            let stored = own.iter().map(|order| {
                let key = order_key(
                    &name(order.market.0),
                    &name(order.market.1),
                    order.side,
                    order.number,
                );
                order.cost(amount(key), order.price)
            });
            let escrowed = stored.filter(|escrow| escrow.0 == asset).map(|escrow| escrow.1).sum();
            let free = amount(balance_key(&name(asset), &name(trader)));
            assert_eq!(
                (free, pool.has(trader, asset)),
                (plain.free[&(trader, asset)], [free, escrowed])
            );
            *held.entry(asset).or_default() += free + escrowed;
        }
    }
    assert_eq!(held, supply);
    assert!(supply.iter().all(|(asset, all)| amount(asset_key(&name(asset))) == u128::MAX - all));

    // Nothing is left but the admin, the assets, the traders, the markets, balances and open orders.
    let balances = plain.free.values().filter(|&&free| free > 0).count();
    assert_eq!(service.records.len(), 1 + 3 + 5 + 3 + balances + plain.book.len());

    let matrices = slots::<Exchange>(3);
    for first in (1..service.steps.len() as u64).step_by(400) {
        assert_eq!(matrices.attempt(&service.batch(first, 3), &[]).broken, [].into(), "{first}");
    }
}
