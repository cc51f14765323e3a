//! The typed client against the services that `sdk/test` starts. The Python package's tests drive
//! the same retries and nonces through many more faults.

use std::{env, thread, time::Duration};

use serde_json::Value;
use sumac_sdk::{
    AppClient, ClientError, Config, Exchange, Key, Ledger, Options, Protocol, Receipt, Result,
    Start, Status, Trust,
    apps::kv,
    exchange::{self, Side},
    ledger::{self, Filter, Movement, Operation, Outcome},
    load_token, payments,
};

const FUNDS: u128 = 1 << 70;

/// A limit that only a call that hangs can reach.
const PATIENCE: Duration = Duration::from_secs(600);

fn setting(service: &str, name: &str) -> String {
    let services: Value = serde_json::from_str(&env::var("SDK_SERVICES").unwrap()).unwrap();
    services[service][name].as_str().unwrap().to_owned()
}

/// The settings for `url`, and the admin's key.
fn config(service: &str, url: String) -> Result<(Config, Key)> {
    let secrets = setting(service, "secrets");
    let token = load_token(format!("{secrets}/app.token"))?;
    let mut config = Config::new(url, token);
    config.timeout = PATIENCE;
    Ok((config, Key::load(format!("{secrets}/admin.key"))?))
}

fn plain() -> Options {
    Options::default()
}

/// A new asset, in which Zoé has 2^70 and Bob nothing, and a client that goes by the proxy.
struct Bank {
    ledger: Ledger,
    asset: String,
    zoe: Key,
    bob: Key,
}

impl Bank {
    fn open(service: &str) -> Result<Self> {
        let [issuer, zoe, bob] = [(); 3].map(|()| Key::generate());
        let url = format!("{}/{}", setting(service, "proxy"), issuer.public());
        let (config, admin) = config(service, url)?;
        let ledger = Ledger::connect(&config.pin(setting(service, "id").parse().unwrap()))?;
        let asset = format!("€ {}", issuer.public());
        ledger.submit(&admin, &ledger::create_asset(&asset, issuer.public(), 2)?, &plain())?;
        for operation in [
            ledger::open_account(&asset, "zoé", zoe.public())?,
            ledger::open_account(&asset, "bob", bob.public())?,
            ledger::issue(&asset, "zoé", FUNDS)?,
        ] {
            ledger.submit(&issuer, &operation, &plain())?;
        }
        Ok(Self { ledger, asset, zoe, bob })
    }

    fn transfer(&self, amount: u128) -> Operation {
        ledger::transfer(&self.asset, "zoé", "bob", amount).unwrap()
    }

    fn pay(&self, amount: u128) -> Result<Receipt<Outcome>> {
        self.ledger.submit(&self.zoe, &self.transfer(amount), &plain())
    }

    fn received(&self) -> Result<u128> {
        Ok(self.ledger.account(&self.asset, "bob")?.balance.0)
    }

    fn behave(&self, behaviour: &str) -> Result<()> {
        self.ledger.client.api.get(&format!("/_become/{behaviour}"), &[])
    }
}

#[test]
#[ignore = "sdk/test runs it"]
fn a_large_payment_over_dropped_connections_runs_once_and_becomes_final() -> Result<()> {
    let (bank, amount) = (Bank::open("proving")?, (1 << 64) + 1);
    bank.behave("flaky")?;
    let words = Options::reference("loyer n°3").memo("家賃");
    let receipt = bank.ledger.submit(&bank.zoe, &bank.transfer(amount), &words)?;
    assert_eq!((receipt.outcome.balance.0, bank.received()?), (FUNDS - amount, amount));
    let filter = Filter::new(bank.asset.parse()?, "bob".parse()?);
    let lines = bank.ledger.statement(&filter).collect::<Result<Vec<_>>>()?;
    assert!(
        matches!(&lines[..], [line] if line.operation == Movement::Transfer && line.memo == "家賃")
    );

    let receipt = bank.ledger.wait_final(&receipt, PATIENCE)?;
    let events = bank.ledger.client.events(Start::Since(receipt.seq), false);
    let statuses = events.map(|event| Ok(event?.status)).collect::<Result<Vec<_>>>()?;
    assert_eq!(statuses, [Status::Executed, Status::Proven, receipt.status]);
    let trust = Trust { allow_development_keys: true, ..Trust::default() };
    let seq = receipt.seq;
    assert_eq!(bank.ledger.verify(&trust, &[receipt])?.progress.requests, seq);
    Ok(())
}

#[test]
#[ignore = "sdk/test runs it"]
fn under_protocol_2_a_wait_for_proven_ends_at_final() -> Result<()> {
    let bank = Bank::open("summing")?;
    let (client, held) = (&bank.ledger.client, bank.pay(1)?);
    let report = client.wait(&held.report, Status::Proven, PATIENCE)?;
    assert_eq!((client.protocol(), report.status), (Protocol::EpochSum, Status::Final));

    // A user who has not verified the epoch is left with a receipt that still passes the check.
    let mut stranger = client.clone();
    stranger.state = client.state.folder("stranger");
    let lowered = stranger.vouch(report);
    assert_eq!(lowered.status, Status::Executed);
    stranger.check(&lowered).map(drop)
}

#[test]
#[ignore = "sdk/test runs it"]
fn more_threads_than_the_window_has_nonces_all_pay() -> Result<()> {
    let bank = Bank::open("paused")?;
    thread::scope(|scope| (0..100).for_each(|_| _ = scope.spawn(|| bank.pay(1).unwrap())));
    assert_eq!(bank.received()?, 100);
    Ok(())
}

#[test]
#[ignore = "sdk/test runs it"]
fn a_request_that_timed_out_is_settled_by_sending_it_again() -> Result<()> {
    let bank = Bank::open("paused")?;
    let signed = bank.ledger.prepare(&bank.zoe, &bank.transfer(5), &plain())?;
    bank.behave("hangs")?;
    let result = bank.ledger.with_timeout(Duration::from_millis(500)).send(&signed);
    let Err(ClientError::OutcomeUnknown { requests, .. }) = result else { panic!("{result:?}") };
    bank.behave("honest")?;
    assert_eq!(bank.ledger.send(&requests[0])?.outcome.balance.0, FUNDS - 5);
    Ok(())
}

#[test]
#[ignore = "sdk/test runs it"]
fn a_group_is_signed_in_one_place_or_in_two_and_a_refusal_is_an_error() -> Result<()> {
    let bank @ Bank { ledger, asset, zoe, bob } = &Bank::open("paused")?;
    let back = |amount| ledger::transfer(asset, "bob", "zoé", amount);
    let refused = ledger.group(&[(zoe, bank.transfer(10)), (bob, back(11)?)], &plain());
    assert!(
        matches!(refused, Err(ClientError::Refused { leg: 1, reason, .. }) if reason == "insufficient_funds")
    );

    let legs = [bank.transfer(10), back(3)?];
    let hers = ledger.prepare_leg(zoe, ("deal", &legs), 0, &plain())?;
    let his = ledger.prepare_leg(bob, ("deal", &legs), 1, &plain())?;
    assert!(ledger.look_up(&hers)?.is_none());
    let receipts = ledger.send_all(&[hers.clone(), his])?;
    assert_eq!((ledger.look_up(&hers)?.unwrap().seq, bank.received()?), (receipts[0].seq, 7));
    Ok(())
}

#[test]
#[ignore = "sdk/test runs it"]
fn holds_are_captured_voided_and_released() -> Result<()> {
    let Bank { ledger, asset, zoe, bob } = &Bank::open("paused")?;
    let hold =
        |expiry| ledger.submit(zoe, &ledger::hold(asset, "zoé", "bob", 100, expiry)?, &plain());
    let (part, voided) = (hold(None)?.seq, hold(None)?.seq);
    let brief = hold(Some(voided + 1))?.seq;
    assert_eq!(
        (ledger.holds_from(asset, "zoé").count(), ledger.holds_to(asset, "bob").count()),
        (3, 3)
    );
    ledger.submit(bob, &ledger::capture(asset, part, "zoé", "bob", Some(30))?, &plain())?;
    ledger.submit(bob, &ledger::void(asset, voided, "zoé", "bob")?, &plain())?;
    ledger.submit(zoe, &ledger::release(asset, brief, "zoé", "bob")?, &plain())?;

    let new = Key::generate();
    ledger.submit(bob, &ledger::rotate_key(Some(asset), Some("bob"), new.public())?, &plain())?;
    ledger.submit(&new, &ledger::retire(asset, "bob", 10)?, &plain())?;
    assert_eq!(ledger.submit(&new, &ledger::read(asset, "bob")?, &plain())?.outcome.balance.0, 20);
    let balances: Result<u128> = ledger.accounts(asset).map(|each| Ok(each?.balance.0)).sum();
    assert_eq!([balances?, ledger.asset(asset)?.supply.0], [FUNDS - 10; 2]);
    assert!(ledger.assets().any(|each| each.unwrap().asset.as_str() == asset));
    Ok(())
}

#[test]
#[ignore = "sdk/test runs it"]
fn any_app_is_reached_in_its_own_types() -> Result<()> {
    let (mut config, admin) = config("store", setting("store", "url"))?;
    config.ca_file = Some(setting("store", "ca").into());
    assert!(matches!(Ledger::connect(&config), Err(ClientError::UnknownApp(_))));
    let store = AppClient::<kv::Kv4>::connect(&config)?;
    let register = kv::Operation::RegisterClient { client: "rust".parse()?, owner: admin.public() };
    assert_eq!(store.submit(&admin, &register, &plain())?.outcome.result, kv::Verdict::Ok);
    assert!(matches!(store.submit(&admin, &register, &plain()), Err(ClientError::Refused { .. })));
    Ok(())
}

#[test]
#[ignore = "sdk/test runs it"]
fn a_payment_to_another_bank_is_one_note_however_often_it_is_made() -> Result<()> {
    let (config, admin) = config("payments", setting("payments", "url"))?;
    let (bank, key) = (sumac_sdk::Bank::connect(&config)?, Key::generate());
    let (asset, other) = (&key.public().to_string(), "3e".repeat(32).parse().unwrap());
    bank.submit(&admin, &ledger::create_asset(asset, key.public(), 2)?.try_into()?, &plain())?;
    for operation in [
        ledger::open_account(asset, "zoé", key.public())?.try_into()?,
        ledger::issue(asset, "zoé", FUNDS)?.try_into()?,
        payments::link(asset, other, key.public())?,
    ] {
        bank.submit(&key, &operation, &plain())?;
    }
    let pay = || bank.pay(&key, (asset, "zoé"), (other, "bob"), 5, &Options::reference("rent"));
    let (first, again) = (pay()?, pay()?);
    assert_eq!((first.seq, bank.account(asset, "zoé")?.balance.0), (again.seq, FUNDS - 5));
    let open = bank.open_notes(other).map(|note| Ok(note?.hash)).collect::<Result<Vec<_>>>()?;
    assert_eq!(open, Vec::from_iter(first.outcome.note));
    Ok(())
}

#[test]
#[ignore = "sdk/test runs it"]
fn a_trader_places_fills_and_cancels_and_reads_only_when_it_signs() -> Result<()> {
    let (config, admin) = config("exchange", setting("exchange", "url"))?;
    let (venue, key) = (Exchange::connect(&config)?, Key::generate());
    let market @ (ore, eur) = ("rust ORE", "rust €");
    venue.submit(&admin, &exchange::register("rüst", key.public())?, &plain())?;
    for asset in [ore, eur] {
        venue.submit(&admin, &exchange::create_asset(asset, key.public())?, &plain())?;
        venue.submit(&key, &exchange::deposit("rüst", asset, FUNDS)?, &plain())?;
    }
    let opened = venue.submit(&admin, &exchange::open_market(market)?, &plain())?;
    assert!(venue.as_admin(&admin).client.receipt_by_id(opened.id)?.is_some());
    assert!(venue.markets().any(|each| each.unwrap().base.as_str() == ore));
    assert!(venue.balances().next().unwrap().is_err());

    let trader = venue.as_trader("rüst", &key)?;
    let run = |operation| trader.submit(&key, &operation, &plain());
    let ask = run(exchange::place("rüst", market, Side::Sell, 10, 7)?)?.seq;
    let bid = run(exchange::place("rüst", market, Side::Buy, 4, 9)?)?.seq;
    let fills = trader.fills(bid).map(|fill| fill.map(|f| (f.order, f.quantity.0, f.price.0)));
    assert_eq!(fills.collect::<Result<Vec<_>>>()?, [(bid, 4, 7), (ask, 4, 7)]);
    assert_eq!(trader.orders().next().unwrap()?.open.0, 6);
    run(exchange::cancel("rüst", market, Side::Sell, ask)?)?;
    run(exchange::withdraw("rüst", ore, 1)?)?;
    let free = run(exchange::read("rüst", ore)?)?.outcome.balance.unwrap();
    assert_eq!([free.0, venue.as_custodian(ore, &key)?.reserve(ore)?.deposited.0], [FUNDS - 1; 2]);
    Ok(())
}
