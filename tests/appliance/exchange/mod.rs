//! The exchange through a daemon: sweeps, races, crashes, a lying store and the commands.

mod secrecy;
mod takeover;

use std::{sync::Arc, thread, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use sumac_apps::{
    built_in,
    exchange::{
        Balance, Exchange, Fill, OpenOrder, Operation,
        Side::{self, Buy, Sell},
        market_key, trader_key,
    },
};
use sumac_framework::app::{State, Terms};
use sumac_protocol::{encoding::Amount, receipt::Status, signature::SecretKey};
use sumac_prover_daemon::{Options, RecordFilter};
use sumac_sdk::{Api, Client, Start};
use sumac_storage::{Key, Record};
use sumac_testkit::{Kit, test_key};
use sumac_wire::ReceiptReport;

use crate::{
    harness::{Keys, Service, command, expect, name, nonce, protocol, verify, wallet},
    process::Process,
};

pub static KEYS: Keys = Keys::new("exchange", &[14]);

fn key(trader: &str) -> SecretKey {
    wallet().client(&name(trader))
}

fn signer(operation: &Operation) -> SecretKey {
    match operation {
        Operation::Deposit { asset, .. } => wallet().asset(asset),
        Operation::Place { trader, .. }
        | Operation::Cancel { trader, .. }
        | Operation::Withdraw { trader, .. } => key(trader.as_str()),
        _ => test_key("admin"),
    }
}

fn run(client: &Client, operation: &Operation) -> ReceiptReport {
    client.run(operation, Terms::default(), &signer(operation)).unwrap()
}

fn reading_as(client: &Client, trader: &str) -> Client {
    client.reading_as(trader_key(&name(trader)), &key(trader))
}

fn list<Row: serde::de::DeserializeOwned + Send + 'static>(
    client: &Client,
    trader: &str,
    path: &str,
) -> Vec<Row> {
    reading_as(client, trader).api.list(path, &[]).unwrap()
}

fn place(trader: &str, base: &str, side: Side, quantity: u128, price: u128) -> Operation {
    let [trader, base, quote] = [trader, base, "EUR"].map(name);
    Operation::Place { trader, base, quote, side, price: Amount(price), quantity: Amount(quantity) }
}

/// A market in EUR for each of `bases`, and for each trader `funds` of every asset.
fn founding(bases: &[&str], traders: &[&str], funds: u128) -> Vec<Operation> {
    let assets: Vec<_> = bases.iter().chain(&["EUR"]).map(|asset| name(asset)).collect();
    let create = |asset: &_| Operation::CreateAsset {
        owner: wallet().asset(asset).public(),
        asset: asset.clone(),
    };
    let mut operations: Vec<_> = assets.iter().map(create).collect();
    operations.extend(
        bases.iter().map(|base| Operation::OpenMarket { base: name(base), quote: name("EUR") }),
    );
    for trader in traders {
        operations.push(Operation::Register { trader: name(trader), owner: key(trader).public() });
        let deposit =
            |asset| Operation::Deposit { asset, trader: name(trader), amount: Amount(funds) };
        operations.extend(assets.iter().cloned().map(deposit));
    }
    operations
}

fn paused(options: &mut Options) {
    (options.service.paused, options.service.max_backlog) = (true, Some(1_000_000));
}

/// A market of ORE, and the traders Ann and Bo, after 9 requests.
fn pool(change: impl FnOnce(&mut Options)) -> Service {
    let service = Service::with(&KEYS, change);
    for operation in founding(&["ORE"], &["ann", "bo"], 1 << 40) {
        run(&service.client, &operation);
    }
    service
}

/// Has Bo's bid take two of Ann's asks and get a refund, and closes the epoch. Each batch has one slot.
pub fn prove_a_sweep(service: &Service) {
    let orders = [
        place("ann", "ORE", Sell, 2, 10),
        place("ann", "ORE", Sell, 2, 11),
        place("bo", "ORE", Buy, 3, 12),
    ];
    for operation in founding(&["ORE"], &["ann", "bo"], 100).iter().chain(&orders) {
        run(&service.client, operation);
    }
    service.close();
    assert_eq!(verify(&service.trace()).unwrap().progress.requests, 15);

    let ann = reading_as(&service.client, "ann");
    let last = ann.events(Start::Since(14), false).next().unwrap().unwrap();
    let matched = ann.receipt(last.id, Status::Final).unwrap();
    let trade = json!({"price": "11", "quantity": "1", "taker": 12, "maker": 11});
    assert_eq!((matched.request.signer, &matched.outcome["trade"]), (None, &trade));
}

#[test]
fn a_sweep_of_thousands_is_whole_or_absent_after_a_crash_and_each_fill_has_a_receipt() {
    const ASKS: u64 = 2000;
    let mut service = pool(paused);
    let ask = |n: u64| {
        service.client.sign(
            &place("ann", "ORE", Sell, 1, (100 + n % 50).into()),
            nonce(n),
            &key("ann"),
        )
    };
    for asks in (0..ASKS).map(|n| ask(n).unwrap()).collect::<Vec<_>>().chunks(1000) {
        assert!(service.client.submit_all(asks, |_| ()).unwrap().iter().all(Result::is_ok));
    }
    let bid =
        service.client.sign(&place("bo", "ORE", Buy, 5000, 200), nonce(0), &key("bo")).unwrap();
    let (before, after) = (service.executed(), service.executed() + 1 + ASKS + 1);
    service.stop();

    let token = service.folder.secret("app.token").unwrap().expose_as_token();
    let folder = service.folder.path().to_str().unwrap().to_owned();
    for delay in [20, 150, 400] {
        let (daemon, url) =
            Process::serve(&["--dir", &folder, "--pause-proving", "--max-backlog=100000"], &[]);
        let client = Client::connect(Api::new(&url, Some(token.clone())), &built_in()).unwrap();
        let found = (
            client.api.health().unwrap().executed,
            list::<OpenOrder>(&client, "bo", "/orders").len(),
        );
        assert!([(before, 0), (after, 1)].contains(&found), "{found:?}");
        thread::scope(|scope| {
            scope.spawn(|| client.submit(&bid));
            thread::sleep(Duration::from_millis(delay));
            drop(daemon);
        });
    }

    service.restart(paused);
    assert_eq!(
        (service.client.submit(&bid).unwrap().receipt.seq, service.executed()),
        (before + 1, after)
    );
    let fills = list::<Fill>(&service.client, "ann", "/fills");
    assert!(
        fills.len() == ASKS as usize && fills.is_sorted_by_key(|fill| (fill.price.0, fill.order))
    );
    assert!(list::<OpenOrder>(&service.client, "ann", "/orders").is_empty());
    let events = reading_as(&service.client, "ann").events(Start::Since(before + 1), false);
    assert!(events.map(|event| event.unwrap().seq).eq(fills.iter().map(|fill| fill.seq)));
}

#[test]
fn orders_that_race_in_one_market_and_in_several_end_as_if_they_had_run_in_turn() {
    let (bases, traders) = (["ORE", "TIN"], ["ann", "bo", "cy", "di", "ed", "flo"]);
    let (service, mut serial) = (Service::with(&KEYS, paused), Kit::<Exchange>::default());
    for operation in founding(&bases, &traders, 4000) {
        run(&service.client, &operation);
        serial.run(&operation, &signer(&operation)).unwrap();
    }
    let client = &service.client;
    let trade = |(seed, trader): (u64, &str)| {
        let (mut rng, mut ran) =
            (StdRng::seed_from_u64(seed), Vec::<(Operation, ReceiptReport)>::new());
        for _ in 0..60 {
            let (base, side) = (bases[rng.random_range(0..2)], [Buy, Sell][rng.random_range(0..2)]);
            let operation = match (rng.random_range(0..8), ran.last().cloned()) {
                (0, _) => Operation::Withdraw {
                    asset: name("EUR"),
                    trader: name(trader),
                    amount: Amount(300),
                },
                (1, Some((Operation::Place { trader, base, quote, side, .. }, report))) => {
                    Operation::Cancel { trader, base, quote, side, order: report.receipt.seq }
                }
                _ => place(trader, base, side, rng.random_range(1..20), rng.random_range(20..30)),
            };
            ran.push((operation.clone(), run(client, &operation)));
        }
        ran
    };
    let mut ran: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> =
            (0..).zip(traders).map(|trader| scope.spawn(move || trade(trader))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });

    ran.sort_by_key(|(_, report)| report.receipt.seq);
    for (operation, report) in ran {
        assert_eq!(report.receipt.seq, serial.executed() + 1);
        assert_eq!(report.outcome, json!(serial.run(&operation, &signer(&operation)).unwrap()));
    }
    for (trader, path) in traders
        .iter()
        .flat_map(|trader| ["/balances", "/orders", "/fills"].map(|path| (trader, path)))
    {
        let expected = serial.view_as(Some(trader_key(&name(trader))), path, "limit=1000").unwrap();
        assert_eq!(
            json!(list::<Value>(client, trader, path)),
            expected["items"],
            "{trader} {path}"
        );
    }
    assert!(list::<Fill>(client, "ann", "/fills").len() > 10);
}

/// Shows every request the market with no asks in it.
struct HidesAsks;

impl RecordFilter for HidesAsks {
    fn read(&self, key: &Key, mut record: Option<Record>) -> Option<Record> {
        let is_market = *key == market_key(&name("ORE"), &name("EUR")).to_bytes_be();
        if let Some(market) = record.as_mut().filter(|_| is_market) {
            market.value[3 * 32..].fill(0);
            market.value[5 * 32 - 9] = 1;
        }
        record
    }

    fn audit(&self, _: &Key, record: Record) -> Vec<Record> {
        vec![record]
    }
}

#[test]
fn an_operator_who_hides_the_best_ask_from_a_bid_cannot_close_the_epoch() {
    let service =
        Service::with(&KEYS, |options| options.service.filter = Some(Arc::new(HidesAsks)));
    for operation in
        founding(&["ORE"], &["ann"], 100).into_iter().chain([place("ann", "ORE", Sell, 1, 10)])
    {
        run(&service.client, &operation);
    }
    assert_eq!(run(&service.client, &place("ann", "ORE", Buy, 1, 12)).outcome["crossed"], false);
    assert!(service.try_close().is_some());
    assert_eq!(verify(&service.trace()).unwrap().progress.epochs, 0);
}

#[test]
fn the_commands_trade_and_read() {
    let service = Service::with(&KEYS, paused);
    let admin = service.path("admin.key");
    let seed =
        sumac_protocol::encoding::Transcript::new("sumac/test key").bytes("admin").finish().0;
    sumac_host::secret::Secret::from(seed).write(admin.as_ref()).unwrap();
    let sumac =
        |line: &str, status, words| service.sumac(&format!("exchange {line}"), status, words);
    for line in [
        "create-asset ORE",
        "create-asset EUR",
        "open-market ORE EUR",
        "register ann",
        "register bo",
    ] {
        sumac(&format!("{line} --key {admin}"), 0, "done");
    }
    sumac("deposit ann ORE 10", 0, "done");
    sumac("deposit bo EUR 100", 0, "done");
    sumac("sell ann ORE EUR 10 7", 0, "order 8 is in the book; 0 is free");
    sumac("buy bo ORE EUR 4 9", 0, "order 9 trades at once");
    sumac("buy bo ORE EUR 40 9", 3, "refused: insufficient funds");
    sumac("buy bo ORE EUR 18446744073709551616 9", 2, "too large");
    sumac("orders --trader ann", 0, r#""quantity":"10","open":"6""#);
    sumac("cancel bo ORE EUR sell 8", 3, "refused: unknown order");
    sumac("cancel ann ORE EUR sell 8", 0, "cancelled 6; 6 is free");
    sumac("fills --trader bo", 0, r#""role":"taker","price":"7","quantity":"4""#);
    sumac("read bo EUR", 0, "72 is free");
    sumac("withdraw ann EUR 28", 0, "done");
    sumac("reserve --custodian EUR", 0, r#""deposited":"72""#);
    sumac("markets", 0, r#"{"base":"ORE","quote":"EUR"}"#);
    sumac("balances", 1, "--trader");
    sumac(&format!("balances --trader ann --key {admin}"), 1, "Bad signature");
    service.sumac("events --no-follow --trader ann --since 9", 0, r#""type":"match""#);
    let held: Vec<_> = list::<Balance>(&service.client, "ann", "/balances")
        .into_iter()
        .map(|row| row.free.0)
        .collect();
    assert_eq!(held, [6]);
}

#[test]
fn the_demo_proves_and_verifies_a_trading_day() {
    KEYS.of(protocol());
    let dir = tempfile::tempdir().unwrap();
    let mut demo =
        command(&["demo", "--app", "exchange", "--sizes", "smallest", "--backend", "cpu", "--dir"]);
    let told = expect(demo.arg(dir.path()), 0, "valid: 20 requests");
    assert!(told.contains("mill has 1890 EUR free, and 330 in escrow"), "{told}");
}
