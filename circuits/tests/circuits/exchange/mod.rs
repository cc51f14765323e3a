//! The exchange's rules, case by case, and what its tests share.

pub mod cheats;
mod reference;

use serde::de::DeserializeOwned;
use sumac_apps::exchange::{
    Balance, Exchange, Fill, MAX_FILLS, OpenOrder, Operation, Outcome, Role,
    Side::{self, Buy, Sell},
    Verdict, asset_key, order_key, trader_key,
};
use sumac_framework::app::{App, Page, State};
use sumac_protocol::{encoding::Amount, signature::SecretKey};
use sumac_testkit::{Costs, Kit, test_key};

use crate::fixtures::{name, slots};

const TOP: u128 = u64::MAX as u128;

fn signer(operation: &Operation) -> SecretKey {
    use Operation::{Cancel, Deposit, Place, Read, RotateKey, Withdraw};
    match operation {
        Deposit { asset: owner, .. }
        | RotateKey { asset: Some(owner), .. }
        | RotateKey { trader: Some(owner), .. }
        | Withdraw { trader: owner, .. }
        | Read { trader: owner, .. }
        | Place { trader: owner, .. }
        | Cancel { trader: owner, .. } => test_key(owner.as_str()),
        _ => test_key("admin"),
    }
}

fn create(asset: &str) -> Operation {
    Operation::CreateAsset { asset: name(asset), owner: test_key(asset).public() }
}

fn register(trader: &str) -> Operation {
    Operation::Register { trader: name(trader), owner: test_key(trader).public() }
}

fn open(base: &str, quote: &str) -> Operation {
    Operation::OpenMarket { base: name(base), quote: name(quote) }
}

fn deposit(asset: &str, trader: &str, amount: u128) -> Operation {
    Operation::Deposit { asset: name(asset), trader: name(trader), amount: Amount(amount) }
}

fn withdraw(asset: &str, trader: &str, amount: u128) -> Operation {
    Operation::Withdraw { asset: name(asset), trader: name(trader), amount: Amount(amount) }
}

fn place_in((base, quote): (&str, &str), trader: &str, side: Side, terms: [u128; 2]) -> Operation {
    let ([trader, base, quote], [quantity, price]) =
        ([trader, base, quote].map(name), terms.map(Amount));
    Operation::Place { trader, base, quote, side, price, quantity }
}

fn place(trader: &str, side: Side, quantity: u128, price: u128) -> Operation {
    place_in(("ORE", "EUR"), trader, side, [quantity, price])
}

fn cancel(trader: &str, side: Side, order: u64) -> Operation {
    Operation::Cancel { trader: name(trader), base: name("ORE"), quote: name("EUR"), side, order }
}

#[derive(Default)]
struct Pool(Kit<Exchange>);

impl Pool {
    /// Ann and Bo have 1,000 ORE and 1,000,000 EUR each. ORE trades for EUR and for USD.
    fn new() -> Self {
        let mut pool = Self::default();
        let founding =
            [create("ORE"), create("EUR"), create("USD"), open("ORE", "EUR"), open("ORE", "USD")];
        for operation in founding {
            pool.ok(&operation);
        }
        for trader in ["ann", "bo"] {
            for operation in
                [register(trader), deposit("ORE", trader, 1000), deposit("EUR", trader, 1_000_000)]
            {
                pool.ok(&operation);
            }
        }
        pool
    }

    fn run(&mut self, operation: &Operation) -> Outcome {
        self.0.run(operation, &signer(operation)).unwrap()
    }

    /// Returns its sequence number.
    #[track_caller]
    fn ok(&mut self, operation: &Operation) -> u64 {
        let seq = self.0.executed() + 1;
        assert_eq!(self.run(operation).result, Verdict::Ok);
        seq
    }

    fn list<Row: DeserializeOwned>(&self, path: &str, trader: &str) -> Vec<Row> {
        let (mut rows, mut query) = (Vec::new(), "limit=1000".to_owned());
        loop {
            let page = self.0.view_as(Some(trader_key(&name(trader))), path, &query).unwrap();
            let page: Page<Row> = serde_json::from_value(page).unwrap();
            rows.extend(page.items);
            let Some(cursor) = page.next else { return rows };
            query = format!("limit=1000&cursor={cursor}");
        }
    }

    /// What is free, and what is in escrow.
    fn has(&self, trader: &str, asset: &str) -> [u128; 2] {
        let row = self
            .list::<Balance>("/balances", trader)
            .into_iter()
            .find(|row| row.asset == name(asset));
        row.map_or([0, 0], |row| [row.free.0, row.escrowed.0])
    }

    /// Each fill's order, quantity and price.
    fn fills(&self, trader: &str) -> Vec<(u64, u128, u128)> {
        let fills = self.list::<Fill>("/fills", trader).into_iter();
        fills.map(|fill| (fill.order, fill.quantity.0, fill.price.0)).collect()
    }

    fn orders(&self, trader: &str) -> Vec<(u64, u128)> {
        self.list::<OpenOrder>("/orders", trader)
            .iter()
            .map(|row| (row.order, row.open.0))
            .collect()
    }
}

#[test]
fn a_slot_is_within_its_budget() {
    let costs = Costs::of(sumac_framework::app::Erased::<Exchange>::APP);
    assert!(costs.slot <= 9000 && costs.accesses == 5, "{costs:?}");
}

#[test]
fn a_bid_takes_the_best_price_first_and_the_oldest_order_at_a_price_and_gets_back_what_it_saves() {
    let mut pool = Pool::new();
    let [worse, older, newer, beyond] =
        [12, 10, 10, 14].map(|price| pool.ok(&place("ann", Sell, 5, price)));
    let bid = pool.ok(&place("bo", Buy, 12, 13));
    assert_eq!(pool.fills("ann"), [(older, 5, 10), (newer, 5, 10), (worse, 2, 12)]);
    assert_eq!(pool.fills("bo"), [(bid, 5, 10), (bid, 5, 10), (bid, 2, 12)]);
    assert_eq!((pool.orders("ann"), pool.orders("bo")), (vec![(worse, 3), (beyond, 5)], vec![]));
    assert_eq!([pool.has("bo", "EUR"), pool.has("bo", "ORE")], [[999_876, 0], [1012, 0]]);
    assert_eq!([pool.has("ann", "EUR"), pool.has("ann", "ORE")], [[1_000_124, 0], [980, 8]]);

    let mut service = pool.0.rehearsal();
    service.next_epoch();
    let stored = |side, order| {
        service.records.contains_key(&order_key(&name("ORE"), &name("EUR"), side, order))
    };
    assert_eq!([stored(Sell, older), stored(Buy, bid), stored(Sell, worse)], [false, false, true]);
}

#[test]
fn every_operation_and_refusal_satisfies_the_circuit_and_no_hint_or_field_is_loose() {
    let mut pool = Pool::new();
    let [first, second] = [10, 11].map(|price| pool.ok(&place("ann", Sell, 5, price)));
    let read = |asset| Operation::Read { asset: name(asset), trader: name("ann") };
    let refusals = [
        (create("ORE"), Verdict::AlreadyExists),
        (register("ann"), Verdict::AlreadyExists),
        (open("ORE", "EUR"), Verdict::AlreadyExists),
        (open("ORE", "ORE"), Verdict::SameAsset),
        (open("TIN", "EUR"), Verdict::UnknownAsset),
        (open("ORE", "TIN"), Verdict::UnknownAsset),
        (deposit("EUR", "nobody", 1), Verdict::UnknownTrader),
        (deposit("EUR", "ann", u128::MAX - 1_999_999), Verdict::InsufficientFunds),
        (withdraw("ORE", "ann", 991), Verdict::InsufficientFunds),
        (withdraw("TIN", "ann", 0), Verdict::UnknownAsset),
        (read("TIN"), Verdict::UnknownAsset),
        (place_in(("EUR", "ORE"), "ann", Buy, [1, 1]), Verdict::UnknownMarket),
        (place_in(("ORE", "ORE"), "ann", Buy, [1, 1]), Verdict::UnknownMarket),
        (place("ann", Sell, 0, 10), Verdict::ZeroOrder),
        (place("ann", Sell, 10, 0), Verdict::ZeroOrder),
        (place("ann", Sell, 991, 10), Verdict::InsufficientFunds),
        (place("bo", Buy, TOP, TOP), Verdict::InsufficientFunds),
        (cancel("bo", Sell, second), Verdict::UnknownOrder),
        (cancel("ann", Buy, first), Verdict::UnknownOrder),
        (cancel("ann", Sell, 1), Verdict::UnknownOrder),
    ];
    let state = |pool: &Pool| {
        (pool.orders("ann"), ["ann", "bo"].map(|t| [pool.has(t, "ORE"), pool.has(t, "EUR")]))
    };
    let before = state(&pool);
    for (operation, verdict) in refusals {
        assert_eq!(pool.run(&operation).result, verdict, "{operation:?}");
    }
    assert_eq!(state(&pool), before);

    assert_eq!(pool.run(&read("ORE")).balance, Some(Amount(990)));
    assert_eq!(pool.run(&cancel("ann", Sell, second)).cancelled, Some(Amount(5)));
    assert_eq!(pool.run(&place("bo", Buy, 7, 12)).crossed, Some(true));
    assert_eq!(pool.run(&place("ann", Sell, 1, 1)).crossed, Some(true));
    pool.ok(&withdraw("EUR", "ann", 1_000_062));
    let reserve = |reader| pool.0.view_as(Some(reader), "/reserve", "asset=EUR").ok();
    assert_eq!(reserve(asset_key(&name("EUR"))).unwrap()["deposited"], "999938");
    assert_eq!([asset_key(&name("USD")), trader_key(&name("ann"))].map(reserve), [None, None]);

    for (asset, trader) in [(None, None), (Some("EUR"), None), (None, Some("bo"))] {
        let (asset, trader, owner) = (asset.map(name), trader.map(name), test_key("new").public());
        let rotation = Operation::RotateKey { asset, trader, owner };
        pool.ok(&rotation);
        assert!(pool.0.run(&rotation, &signer(&rotation)).is_err());
        assert!(pool.0.run(&rotation, &test_key("new")).is_ok());
    }
    pool.0.check().unwrap();
}

#[test]
fn a_trader_who_meets_its_own_order_trades_with_itself() {
    let mut pool = Pool::new();
    let (ask, bid) = (pool.ok(&place("ann", Sell, 5, 10)), pool.ok(&place("ann", Buy, 5, 11)));
    let fills: Vec<_> =
        pool.list::<Fill>("/fills", "ann").iter().map(|fill| (fill.order, fill.role)).collect();
    assert_eq!(fills, [(bid, Role::Taker), (ask, Role::Maker)]);
    assert_eq!([pool.has("ann", "ORE"), pool.has("ann", "EUR")], [[1000, 0], [1_000_000, 0]]);
}

#[test]
fn the_largest_price_and_quantity_trade_without_wrapping_and_larger_ones_are_malformed() {
    let mut pool = Pool::new();
    pool.ok(&deposit("USD", "bo", u128::MAX));
    pool.ok(&deposit("ORE", "ann", TOP));
    pool.ok(&place_in(("ORE", "USD"), "ann", Sell, [TOP, TOP]));
    pool.ok(&place_in(("ORE", "USD"), "bo", Buy, [TOP, TOP]));
    assert_eq!(
        [pool.has("ann", "USD")[0], pool.has("bo", "USD")[0]],
        [TOP * TOP, u128::MAX - TOP * TOP]
    );
    assert_eq!(slots::<Exchange>(1).attempt(&pool.0.rehearsal().latest(), &[]).broken, [].into());
    for operation in
        [place("bo", Buy, 1, TOP + 1), place("bo", Buy, TOP + 1, 1), cancel("bo", Buy, 1 << 48)]
    {
        assert!(Exchange::encode(&operation).is_err());
    }
}

#[test]
fn an_order_that_would_pass_the_most_fills_is_stopped_and_gets_the_rest_of_its_escrow_back() {
    let (mut pool, most) = (Pool::new(), u128::from(MAX_FILLS));
    pool.ok(&deposit("ORE", "ann", most));
    let asks: Vec<_> = (0..=most).map(|_| pool.ok(&place("ann", Sell, 1, 2))).collect();
    let bid = pool.ok(&place("bo", Buy, most + 5, 3));
    assert_eq!(pool.0.executed(), bid + MAX_FILLS + 1);
    assert_eq!((pool.orders("ann"), pool.orders("bo")), (vec![(asks[asks.len() - 1], 1)], vec![]));
    assert_eq!(
        [pool.has("bo", "EUR"), pool.has("bo", "ORE")],
        [[1_000_000 - 2 * most, 0], [1000 + most, 0]]
    );
    let last_two = pool.0.rehearsal().batch(bid + MAX_FILLS, 2);
    assert_eq!(slots::<Exchange>(2).attempt(&last_two, &[]).broken, [].into());
}

/// The records and index entries that an operation reads, in a book of `depth` asks at as many prices.
fn reads(depth: u64) -> Vec<usize> {
    let mut pool = Pool::new();
    pool.ok(&deposit("ORE", "ann", depth.into()));
    let price = |rank: u64| u128::from(1000 + 2 * rank);
    let asks: Vec<_> =
        (0..depth).map(|rank| pool.ok(&place("ann", Sell, 1, price(rank)))).collect();
    let probes = [
        place("bo", Sell, 1, 1),
        place("bo", Sell, 1, price(depth / 2)),
        place("bo", Sell, 1, price(depth / 2) + 1),
        place("bo", Sell, 1, price(depth - 1) + 1),
        place("bo", Sell, 1, TOP),
        cancel("ann", Sell, asks[asks.len() / 2]),
        cancel("ann", Sell, asks[asks.len() - 1]),
    ];
    let service = pool.0.rehearsal();
    let count = |probe: Operation| {
        let mut entries = 0;
        let mut entry = |key: &[u8]| (entries += 1, pool.0.entry(key).unwrap()).1;
        let runs =
            service.execute_all(&[service.call(&probe, &signer(&probe))], |_| &probe, &mut entry);
        let execution = &runs[0].1;
        assert!(
            execution.flaw.is_none() && !Exchange::amend(&probe, execution, &mut entry).is_empty()
        );
        entries + execution.changes.len()
    };
    probes.map(count).into()
}

#[test]
fn an_order_reads_no_more_in_a_book_ten_times_as_deep() {
    let (shallow, deep) = (reads(200), reads(2000));
    assert!(deep == shallow && deep.iter().all(|&reads| reads <= 50), "{shallow:?} {deep:?}");
}
