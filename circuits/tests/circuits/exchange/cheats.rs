//! An operator who cheats at the exchange, with every client's key at hand.

use ff::Field;
use sumac_apps::exchange::{AMOUNT, balance_key, market_key};
use sumac_circuits::execute::Call;
use sumac_framework::app::Terms;
use sumac_protocol::{F, curve::Point, encoding::Element, field::power_of_two, request::Message};
use sumac_testkit::{Cheat, Rehearsal, examine};

use super::*;
use crate::{cheats::Stopped, memory::close};

type Service = Rehearsal<Exchange>;

/// Ann's orders. Asks of 5 ORE: two at 10 EUR, one at 12 EUR, and one at 10 USD. Bids at 8 and 7 EUR.
const OLDER: u64 = 12;
const NEWER: u64 = 13;
const DEARER: u64 = 14;
const IN_USD: u64 = 15;
const HIGH_BID: u64 = 16;
const LOW_BID: u64 = 17;

fn pool() -> Pool {
    let mut pool = Pool::new();
    let asks = [("EUR", 10), ("EUR", 10), ("EUR", 12), ("USD", 10)];
    let asks = asks.map(|(quote, price)| place_in(("ORE", quote), "ann", Sell, [5, price]));
    let orders = asks.into_iter().chain([8, 7].map(|price| place("ann", Buy, 5, price)));
    let numbers: Vec<_> = orders.map(|order| pool.ok(&order)).collect();
    assert_eq!(numbers, [OLDER, NEWER, DEARER, IN_USD, HIGH_BID, LOW_BID]);
    pool
}

fn book() -> Service {
    pool().0.rehearsal()
}

/// The book after `operation`, with this predecessor, and before anything that it forces.
fn after(operation: &Operation, predecessor: impl Into<F>) -> Service {
    let mut service = book();
    let hints = vec![Element(predecessor.into())];
    service.force(Call { hints, ..service.call(operation, &signer(operation)) });
    service
}

/// The book, crossed by Bo's bid for 3 at 11.
fn crossed() -> Service {
    after(&place("bo", Buy, 3, 11), 0)
}

fn matching(side: Side) -> Operation {
    Operation::Match { base: name("ORE"), quote: name("EUR"), side }
}

fn refund(trader: &str) -> Operation {
    Operation::Refund {
        trader: name(trader),
        base: name("ORE"),
        quote: name("EUR"),
        order: LOW_BID + 1,
    }
}

/// Runs `operation` with no signature, as if it were due.
fn unsigned(
    mut service: Service,
    operation: &Operation,
    alter: impl FnOnce(&mut Message),
) -> Service {
    let terms = Terms { nonce: service.steps.len() as u64 + 1, ..Terms::default() };
    let mut message =
        Message { home: F::ZERO, ..terms.message(Exchange::encode(operation).unwrap()).unwrap() };
    alter(&mut message);
    service.force(Call { message, signature: None, hints: Vec::new() });
    service
}

fn then(service: Service, operation: &Operation) -> Service {
    unsigned(service, operation, |_| {})
}

/// Whether the service's whole history closes as an epoch.
fn balances(mut service: Service) -> bool {
    close(&mut service, 1, Point::IDENTITY).is_some()
}

/// The book, the book once it is crossed, and the book after the match that this forces.
pub fn crossed_and_matched() -> [Service; 3] {
    [book(), crossed(), then(crossed(), &matching(Buy))]
}

pub fn priority(stopped: &mut Stopped) {
    const AHEAD: &str = "no order goes ahead of a better or older one";
    const BEHIND: &str = "no order goes behind a worse one";
    const LINKS: &str = "a predecessor links to its order";
    let wrong = [
        (AHEAD, place("bo", Sell, 1, 11), 0),
        (AHEAD, place("bo", Sell, 1, 10), 0),
        (AHEAD, place("bo", Sell, 1, 10), OLDER),
        (AHEAD, place("bo", Sell, 1, 13), NEWER),
        (AHEAD, place("bo", Buy, 1, 8), 0),
        (AHEAD, place("bo", Buy, 1, 7), HIGH_BID),
        (BEHIND, place("bo", Sell, 1, 11), DEARER),
        (BEHIND, place("bo", Buy, 1, 8), LOW_BID),
        // A crossing order that is hidden deep in its list would never be matched.
        (BEHIND, place("bo", Buy, 1, 11), HIGH_BID),
        // These name no order of the list.
        (AHEAD, place("bo", Sell, 1, 11), IN_USD),
        (BEHIND, place("bo", Buy, 1, 6), DEARER),
        // These would cut other orders out of it.
        (LINKS, cancel("ann", Sell, NEWER), 0),
        (LINKS, cancel("ann", Sell, DEARER), OLDER),
        (LINKS, cancel("ann", Sell, OLDER), IN_USD),
    ];
    for (rule, operation, predecessor) in wrong {
        stopped.by(rule, &after(&operation, predecessor).latest(), &[]);
    }
    let [eur, usd] = ["EUR", "USD"].map(|quote| market_key(&name("ORE"), &name(quote)));
    let elsewhere = after(&place("bo", Sell, 1, 11), usd - eur + F::from(IN_USD));
    stopped.by("a predecessor has 48 bits", &elsewhere.latest(), &[]);
}

pub fn matches(stopped: &mut Stopped) {
    const DUE: &str = "what is due runs next";
    let with_its_cause = |service: Service| service.batch(LOW_BID + 1, 2);
    let others = [
        // This one would trade at the newer order's price.
        matching(Sell),
        Operation::Match { base: name("ORE"), quote: name("USD"), side: Buy },
        refund("bo"),
        cancel("ann", Sell, OLDER),
        withdraw("EUR", "ann", 1),
    ];
    for operation in others {
        stopped.by(DUE, &with_its_cause(then(crossed(), &operation)), &[]);
    }
    stopped.by(DUE, &with_its_cause(unsigned(crossed(), &matching(Buy), |m| m.nonce = 0)), &[]);
    stopped.by(
        DUE,
        &with_its_cause(unsigned(crossed(), &matching(Buy), |m| m.valid_until = 0)),
        &[],
    );
    let to_another = then(then(crossed(), &matching(Buy)), &refund("ann"));
    stopped.by(DUE, &to_another.batch(LOW_BID + 2, 2), &[]);
    stopped.signed("nobody asks for a match", book(), (refund("bo"), "bo"), |m| {
        m.home = trader_key(&name("bo"))
    });
    let neither = Cheat::new("a batch starts with a forced step or not", 0, |_| F::from(2));
    stopped.by(
        "a batch starts with a forced step or not",
        &book().batch(LOW_BID + 1, 1),
        &[neither],
    );

    // The slot compares the funds, the two quantities, and the best bid with the best ask.
    const COMPARISON: &str = "a comparison's bits add up";
    let flip = |occurrence, bit: usize| {
        let flipped = move |x: F| {
            let is_set = sumac_protocol::field::to_limbs(x)[bit / 64] >> (bit % 64) & 1 == 1;
            if is_set { x - power_of_two(bit) } else { x + power_of_two(bit) }
        };
        [Cheat::new(COMPARISON, occurrence, flipped)]
    };
    stopped.by(COMPARISON, &after(&place("bo", Buy, 1 << 20, 9), 0).latest(), &flip(0, 128));
    stopped.by(COMPARISON, &then(crossed(), &matching(Buy)).latest(), &flip(1, 64));
    stopped.by(COMPARISON, &crossed().latest(), &flip(2, 65));
    stopped.by(COMPARISON, &after(&place("bo", Buy, 3, 9), 0).latest(), &flip(2, 65));
}

pub fn fields(stopped: &mut Stopped) {
    const AMOUNTS: &str = "a price and a quantity have 64 bits each";
    stopped.signed(AMOUNTS, book(), (withdraw("EUR", "bo", 0), "bo"), |m| {
        m.operation[2] = -F::from(5)
    });
    // An ask whose quantity, and so whose escrow, is −5.
    let (mut negative, ask) = (Pool::new().0.rehearsal(), place("bo", Sell, 1, 7));
    let price = negative.call(&ask, &test_key("bo")).message.operation[2] - F::ONE;
    negative.force(
        negative.call_altered(&ask, &test_key("bo"), |m| m.operation[2] = price - F::from(5)),
    );
    stopped.by(AMOUNTS, &negative.latest(), &[Cheat::new(AMOUNTS, 0, |_| price)]);

    let (bo, balance) = (trader_key(&name("bo")), balance_key(&name("USD"), &name("bo")));
    let reaches_a_balance = |m: &mut Message| m.operation[1] += balance - bo;
    stopped.signed(
        "a trader's id has 128 bits",
        book(),
        (register("bo"), "admin"),
        reaches_a_balance,
    );

    const HEAD: &str = "an exchange's head has 133 bits";
    let read = after(&withdraw("EUR", "bo", 1), 0).latest();
    stopped.by(HEAD, &read, &[Cheat::new(HEAD, 0, |head| head + F::from(2))]);
    // Operation 14, passed off as five and a half withdrawals, less four and a half reads.
    let (rule, honest) = ("the exchange's operation is a known one", withdraw("EUR", "bo", 2));
    let mut unknown = after(&honest, 0).latest();
    unknown.steps[0].call =
        book().call_altered(&honest, &test_key("bo"), |m| m.operation[0] += F::from(9));
    let halves = |count: u64| F::from(count) * F::from(2).invert().unwrap();
    stopped.by(
        rule,
        &unknown,
        &[Cheat::new(rule, 1, |_| -halves(9)), Cheat::new(rule, 3, |_| halves(11))],
    );

    const HOME: &str = "the home record is the one signed for";
    let as_bo = |m: &mut Message| m.home = bo;
    for operation in [
        cancel("ann", Sell, OLDER),
        withdraw("EUR", "ann", 1),
        deposit("EUR", "bo", 1),
        register("cy"),
    ] {
        let mut service = book();
        service.force(service.call_altered(&operation, &signer(&operation), as_bo));
        stopped.by(HOME, &service.latest(), &[]);
        stopped.signed("the signature holds", book(), (operation, "bo"), |_| {});
    }
    // An order of Ann's is Bo's only if the difference of their ids is zero.
    let theft = after(&cancel("bo", Sell, OLDER), 0).latest();
    let is_bos = Cheat::new("inverse, unless zero", 2, |_| F::ZERO);
    stopped.by("what is said to be zero is zero", &theft, &[is_bos]);
}

#[test]
fn an_epoch_balances_only_if_every_step_that_is_due_runs_at_once_and_no_other() {
    // The batches are of two slots, and one of them ends with the crossing order.
    let settle = |service| then(then(service, &matching(Buy)), &refund("bo"));
    assert!(balances(settle(crossed())));
    assert!(!balances(crossed()), "an epoch ends with a market crossed");
    assert!(!balances(then(crossed(), &matching(Buy))), "or with a refund owed");

    let mut delayed = crossed();
    for operation in [withdraw("EUR", "ann", 1), place_in(("ORE", "USD"), "bo", Sell, [1, 9])] {
        delayed.submit(&operation, &signer(&operation)).unwrap();
    }
    assert!(!balances(settle(delayed)), "other requests run before the match");
    assert!(!balances(then(crossed(), &matching(Sell))), "the trade is at the newer order's price");
    let uncrossed = after(&place("bo", Sell, 1, 20), DEARER);
    assert!(!balances(then(uncrossed.clone(), &matching(Sell))), "a match runs that is not due");
    assert!(!balances(then(uncrossed, &withdraw("EUR", "ann", 1))), "a withdrawal runs unsigned");
}

#[test]
fn a_match_on_a_false_reading_of_the_book_does_not_balance() {
    let (ore, eur) = (name("ORE"), name("EUR"));
    let older = order_key(&ore, &eur, Sell, OLDER);
    // The best ask's number; the older order's price; and its quantity.
    for (key, field, lie) in [(market_key(&ore, &eur), 3, NEWER), (older, 1, 9), (older, AMOUNT, 4)]
    {
        let mut service = crossed();
        service.records.get_mut(&key).unwrap().value[field] = Element(lie.into());
        assert!(!balances(then(then(service, &matching(Buy)), &refund("bo"))));
    }
}

#[test]
fn only_hints_that_the_epochs_sum_vouches_for_can_change_a_batch_with_a_match() {
    let service = then(then(crossed(), &matching(Buy)), &refund("bo"));
    let examined = examine(&service.batch(LOW_BID + 1, 2));
    // Nobody signs a forced step's text, which like a salt only hides its leaf. Its nonce fixes
    // the first sequence number.
    let free = ["a record is stored or not", "blinding", "salt", "text", "time read", "value read"];
    assert_eq!(examined.findings.free, free.into());
    assert!(
        examined.unconstrained.is_subset(&["inverse, unless zero"].into()),
        "{:?}",
        examined.unconstrained
    );
}
