//! Holds: their rules as tables, and the cheats against them. The first row of a table is request 5.

use std::{cell::Cell, collections::BTreeMap};

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use sumac_apps::ledger::{Hold, Ledger, Operation, Verdict::*, asset_key, hold_key};
use sumac_circuits::slot::OWNER;
use sumac_framework::app::{Answer, App, Order, Page, State, StateError, Walk};
use sumac_protocol::{F, field::power_of_two};
use sumac_testkit::{Cheat, Rehearsal, test_key};

use crate::{cheats::Stopped, fixtures::*, ledger::play};

#[test]
fn held_funds_cannot_be_spent() {
    let thousand = |result, left| (hold("alice", "bob", 1000, None), "alice", result, left);
    let balances = play(&[
        (issue("alice", 4900), "bank", Ok, u128::MAX - 5000),
        thousand(Ok, 4000),
        thousand(Ok, 3000),
        thousand(Ok, 2000),
        thousand(Ok, 1000),
        thousand(Ok, 0),
        thousand(InsufficientFunds, 0),
        (pay("alice", "bob", 1), "alice", InsufficientFunds, 0),
        (pay("bob", "alice", 1), "bob", InsufficientFunds, 0),
        (hold("alice", "nobody", 0, None), "alice", UnknownRecipient, 0),
    ]);
    assert_eq!(balances, [0, 0]);
}

#[test]
fn a_capture_finishes_its_hold_and_returns_the_rest() {
    let balances = play(&[
        (hold("alice", "bob", 60, None), "alice", Ok, 40),
        (hold("alice", "bob", 30, None), "alice", Ok, 10),
        (capture(5, "alice", "bob", Some(61)), "bob", ExceedsHold, 0),
        (capture(5, "alice", "bob", Some(25)), "bob", Ok, 25),
        (capture(5, "alice", "bob", Some(1)), "bob", UnknownHold, 25),
        (capture(6, "alice", "bob", None), "bob", Ok, 55),
        (void(6, "alice", "bob"), "bob", UnknownHold, 55),
    ]);
    assert_eq!(balances, [45, 55]);
}

#[test]
fn a_hold_is_captured_up_to_its_expiry_released_after_it_and_voided_at_any_time() {
    let balances = play(&[
        (hold("alice", "bob", 1, Some(4)), "alice", HoldExpired, 100),
        (hold("alice", "bob", 10, Some(7)), "alice", Ok, 90),
        (capture(6, "alice", "bob", None), "bob", Ok, 10),
        (hold("alice", "bob", 20, Some(9)), "alice", Ok, 70),
        (release(8, "alice", "bob"), "alice", HoldNotExpired, 70),
        (capture(8, "alice", "bob", None), "bob", HoldExpired, 10),
        (hold("alice", "bob", 30, Some(11)), "alice", Ok, 40),
        (release(11, "alice", "bob"), "alice", Ok, 70),
        (void(8, "alice", "bob"), "bob", Ok, 10),
        (hold("alice", "bob", 40, None), "alice", Ok, 50),
        (release(14, "alice", "bob"), "alice", HoldNotExpired, 50),
        (void(14, "alice", "bob"), "bob", Ok, 10),
    ]);
    assert_eq!(balances, [90, 10]);
}

#[test]
fn a_hold_is_unknown_to_all_but_its_payee_its_payer_and_its_asset() {
    let balances = play(&[
        (hold("alice", "bob", 60, Some(99)), "alice", Ok, 40),
        (open("carol"), "bank", Ok, u128::MAX - 100),
        (capture(5, "alice", "carol", None), "carol", UnknownHold, 0),
        (capture(5, "carol", "bob", None), "bob", UnknownHold, 0),
        (void(5, "alice", "alice"), "alice", UnknownHold, 40),
        (void(5, "bob", "alice"), "alice", UnknownHold, 40),
        (release(5, "bob", "bob"), "bob", UnknownHold, 0),
        (create("USD"), "admin", Ok, 0),
        (in_asset("USD", &open("bob")), "bank", Ok, u128::MAX),
        (in_asset("USD", &capture(5, "alice", "bob", None)), "bob", UnknownHold, 0),
    ]);
    assert_eq!(balances, [40, 0]);
}

#[test]
fn a_hold_for_oneself_and_a_hold_of_everything_lose_nothing() {
    let balances = play(&[
        (issue("alice", u128::MAX - 100), "bank", Ok, 0),
        (hold("alice", "alice", u128::MAX, None), "alice", Ok, 0),
        (capture(6, "alice", "alice", Some(7)), "alice", Ok, u128::MAX),
        (hold("alice", "bob", u128::MAX, None), "alice", Ok, 0),
        (capture(8, "alice", "bob", Some(u128::MAX - 1)), "bob", Ok, u128::MAX - 1),
    ]);
    assert_eq!(balances, [1, u128::MAX - 1]);
}

/// [`bank`], after alice has put 60 on hold for bob as request 5.
fn holding(expires_after: u64) -> Rehearsal<Ledger> {
    let mut service = bank();
    service.submit(&hold("alice", "bob", 60, Some(expires_after)), &test_key("alice")).unwrap();
    service
}

#[test]
fn a_finished_hold_leaves_the_state_and_its_number_is_never_used_again() {
    let (mut service, bob) = (holding(99), test_key("bob"));
    let late = service.call_altered(&capture(5, "alice", "bob", None), &bob, |m| m.nonce = 9);
    service.submit(&void(5, "alice", "bob"), &bob).unwrap();
    assert!(service.records.contains_key(&hold_key(5, &name("alice"))));
    service.next_epoch();
    assert!(service.records.keys().eq(bank().records.keys()));

    service.submit(&hold("alice", "bob", 60, Some(99)), &test_key("alice")).unwrap();
    assert_eq!(verdict(&service.force(late)), UnknownHold);
}

#[test]
fn an_amount_in_a_void_or_a_release_is_ignored() {
    for operation in [void(5, "alice", "bob"), release(5, "alice", "bob")] {
        let mut service = holding(5);
        let key = signer(&operation);
        service.force(service.call_altered(&operation, &key, |m| m.operation[2] = 999.into()));
        assert_eq!(["alice", "bob"].map(|who| balance(&service, "EUR", who)), [100, 0]);
    }
}

/// A ledger whose index, like RocksDB, keeps a mark for each entry that is removed. It counts every
/// entry or mark that a view touches.
struct Marked {
    service: Rehearsal<Ledger>,
    index: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    touched: Cell<usize>,
}

impl State for Marked {
    fn record(&self, key: F) -> Result<Option<Vec<F>>, StateError> {
        Result::Ok(Some(self.service.value(key)))
    }

    fn entry(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError> {
        self.touched.update(|count| count + 1);
        Result::Ok(self.index.get(key).cloned().flatten())
    }

    fn walk(&self, prefix: &[u8], start: &[u8], _: Order) -> Walk<'_> {
        let (entries, prefix) = (self.index.range([prefix, start].concat()..), prefix.to_vec());
        let entries = entries.inspect(|_| self.touched.update(|count| count + 1));
        let rest =
            entries.map_while(move |(key, value)| Some((key.strip_prefix(&prefix[..])?, value)));
        Box::new(rest.filter_map(|(key, value)| Some(Result::Ok((key.to_vec(), value.clone()?)))))
    }

    fn executed(&self) -> u64 {
        self.service.steps.len() as u64
    }
}

impl Marked {
    fn run(&mut self, operation: &Operation) -> u64 {
        let call = self.service.call(operation, &signer(operation));
        let execution = self.service.execute(&call);
        let changes = Ledger::amend(operation, &execution, &mut |key| self.entry(key).unwrap());
        self.index.extend(changes);
        assert_eq!(verdict(&self.service.force(call)), Ok);
        execution.seq
    }

    /// The numbers on a page of alice's holds, the next cursor, and the cost.
    fn page(&self, rest: &str) -> (Vec<u64>, Option<String>, usize) {
        let view = Ledger::views().into_iter().find(|view| view.path == "/holds").unwrap();
        self.touched.set(0);
        let answer = view.answer(self, &format!("asset=EUR&account=alice{rest}")).unwrap();
        let Answer::Json(json) = answer else { panic!("not JSON") };
        let Page::<Hold> { items, next } = serde_json::from_value(json).unwrap();
        (items.iter().map(|hold| hold.hold).collect(), next, self.touched.get())
    }
}

#[test]
fn a_page_of_open_holds_costs_the_same_however_many_are_finished() {
    let mut ledger = Marked { service: bank(), index: BTreeMap::new(), touched: Cell::new(0) };
    let (mut random, mut open) = (SmallRng::seed_from_u64(1), Vec::new());
    for _ in 0..400 {
        if open.len() < random.random_range(1..6) {
            open.push(ledger.run(&hold("alice", "bob", 1, None)));
        } else {
            ledger.run(&void(open.remove(random.random_range(0..open.len())), "alice", "bob"));
        }
        assert_eq!(ledger.page(""), (open.clone(), None, 2 * open.len() + 2));
    }

    // A cursor outlives its hold.
    open.extend([(); 3].map(|()| ledger.run(&hold("alice", "bob", 1, None))));
    let cursor = ledger.page("&limit=2").1.unwrap();
    ledger.run(&void(open[1], "alice", "bob"));
    assert_eq!(ledger.page(&format!("&cursor={cursor}")).0, open[2..]);
}

pub fn cheats(stopped: &mut Stopped) {
    let (taking, freeing) = (capture(5, "alice", "bob", None), release(5, "alice", "bob"));
    stopped.signed("the signature holds", holding(9), (taking.clone(), "alice"), |_| {});
    stopped.signed("the signature holds", holding(9), (void(5, "alice", "bob"), "alice"), |_| {});

    // An asset's owner, who would so issue without an issue.
    let (rule, asset) = ("only an account's owner is party to a hold", asset_key(&name("EUR")));
    for operation in [hold("alice", "bob", 1, None), taking.clone(), freeing.clone()] {
        stopped.signed(rule, holding(9), (operation, "bank"), |m| (m.home, m.nonce) = (asset, 9));
    }

    // A payee's key, in the place of an owner's, that someone can sign for.
    let (mut service, key) = (holding(9), hold_key(5, &name("alice")));
    service.records.get_mut(&key).unwrap().value[OWNER] = test_key("thief").public().into();
    let rotation = (rotate(Some("EUR"), Some("alice"), "x"), "thief");
    stopped.signed("a hold is nobody's home", service, rotation, |m| (m.home, m.nonce) = (key, 9));

    // The top bit of a comparison is flipped: too late, too early, and more than is held.
    let rule = "a comparison's bits add up";
    let too_much = capture(5, "alice", "bob", Some(61));
    for (expiry, operation, comparison, top) in [
        (5, taking, 1, power_of_two(49)),
        (9, freeing, 1, -power_of_two(49)),
        (9, too_much, 0, power_of_two(128)),
    ] {
        let mut service = holding(expiry);
        assert_ne!(verdict(&service.submit(&operation, &signer(&operation)).unwrap()), Ok);
        stopped.by(rule, &service.latest(), &[Cheat::new(rule, comparison, |x| x + top)]);
    }
}
