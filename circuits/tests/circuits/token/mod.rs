//! The token app.

pub mod cheats;

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use sumac_apps::token::{
    AMOUNT, Address, Crossing, Kind, Operation, Token,
    Verdict::{self, InsufficientFunds, TooLarge},
    crossings,
};
use sumac_circuits::{circuit::witness, slot::OWNER};
use sumac_framework::app::App;
use sumac_protocol::{
    F,
    encoding::{Amount, Element},
    field::low_u128,
};
use sumac_testkit::{Kit, Rehearsal, examine, test_key};

const MOST: u128 = u128::MAX;

fn address(name: &str) -> Address {
    Address([name.as_bytes()[0]; 20])
}

fn key(name: &str) -> Element {
    test_key(name).public().into()
}

fn deposit(index: u64, name: &str, amount: u128, owner: Element) -> Operation {
    Operation::Deposit { index, account: address(name), amount: Amount(amount), owner }
}

fn pay(from: &str, to: &str, amount: u128) -> Operation {
    Operation::Transfer { from: address(from), to: address(to), amount: Amount(amount) }
}

fn withdraw(from: &str, to: &str, amount: u128) -> Operation {
    Operation::Withdraw { from: address(from), to: address(to), amount: Amount(amount) }
}

fn exit(index: u64, name: &str) -> Operation {
    Operation::Exit { index, account: address(name) }
}

fn rotate(name: &str, to: &str) -> Operation {
    Operation::RotateKey { account: address(name), owner: test_key(to).public() }
}

/// A service in which alice has deposited 100, and then signed `operations`.
fn service(operations: &[Operation]) -> Rehearsal<Token> {
    let mut service = Rehearsal::default();
    for operation in [&[deposit(0, "alice", 100, key("alice"))], operations].concat() {
        service.submit(&operation, &test_key("alice")).unwrap();
    }
    service
}

#[test]
fn every_operation_and_refusal_has_its_outcome_and_its_crossing() {
    let (ok, none, unfit) = (Verdict::Ok, Element::default(), Element(F::from(1)));
    let crossed =
        |kind, name, amount, owner| Some(Crossing { kind, address: address(name), amount, owner });
    #[rustfmt::skip]
    let cases = [
        (deposit(0, "alice", 100, key("alice")), "", (ok, 100, 0), crossed(Kind::Deposit, "alice", 100, key("alice"))),
        (deposit(1, "alice", 5, none), "", (ok, 105, 0), crossed(Kind::Deposit, "alice", 5, none)),
        (pay("alice", "bob", 30), "alice", (ok, 75, 0), None),
        (pay("alice", "alice", 75), "alice", (ok, 75, 0), None),
        (pay("alice", "alice", 76), "alice", (InsufficientFunds, 75, 0), None),
        (pay("alice", "bob", 76), "alice", (InsufficientFunds, 75, 0), None),
        (withdraw("alice", "zoe", 76), "alice", (InsufficientFunds, 75, 0), None),
        (withdraw("alice", "zoe", 25), "alice", (ok, 50, 25), crossed(Kind::Withdrawal, "zoe", 25, none)),
        (rotate("alice", "new"), "alice", (ok, 50, 0), None),
        (deposit(2, "carol", MOST - 1, unfit), "", (ok, MOST - 1, 0), crossed(Kind::Deposit, "carol", MOST - 1, unfit)),
        (pay("alice", "carol", 2), "new", (TooLarge, 50, 0), None),
        (pay("alice", "carol", 1), "new", (ok, 49, 0), None),
        (deposit(3, "alice", MOST - 48, key("eve")), "", (TooLarge, 49, MOST - 48), crossed(Kind::Refund, "alice", MOST - 48, key("eve"))),
        (pay("alice", "bob", 9), "new", (ok, 40, 0), None),
        (exit(4, "bob"), "", (ok, 0, 39), crossed(Kind::Exit, "bob", 39, none)),
        (exit(5, "nobody"), "", (ok, 0, 0), crossed(Kind::Exit, "nobody", 0, none)),
        (exit(6, "carol"), "", (ok, 0, MOST), crossed(Kind::Exit, "carol", MOST, none)),
    ];
    let mut kit = Kit::<Token>::default();
    for (operation, signer, expected, crossing) in cases {
        let outcome = kit.run(&operation, &test_key(signer)).unwrap();
        assert_eq!(
            (outcome.result, outcome.balance.0, outcome.paid_out.0),
            expected,
            "{operation:?}"
        );
        let statement = witness(&kit.rehearsal().latest(), 0).unwrap().1.statement;
        assert_eq!(
            crossings(statement.publication()).unwrap(),
            Vec::from_iter(crossing),
            "{operation:?}"
        );
    }
    kit.check().unwrap();

    let view = |name| kit.view("/account", &format!("account={}", address(name)));
    assert_eq!(view("alice").unwrap()["balance"], "40");
    assert!(view("bob").is_err() && view("\0").is_err());
    assert_eq!(kit.view("/queue", "").unwrap()["executed"], 7);
}

#[test]
fn random_operations_agree_with_a_map_of_balances() {
    let (mut random, names) = (SmallRng::seed_from_u64(1), ["alice", "bob", "carol"]);
    let (mut service, mut balances, mut index) =
        (Rehearsal::<Token>::default(), BTreeMap::new(), 0..);
    for name in names {
        service.submit(&deposit(index.next().unwrap(), name, 0, key(name)), &test_key("")).unwrap();
        balances.insert(name, 0_u128);
    }
    for _ in 0..400 {
        let [from, to] = [(); 2].map(|()| names[random.random_range(0..3)]);
        let (had, held) = (balances[from], balances[to]);
        let amounts = [0, 1, had / 2, had, had.saturating_add(1), MOST - had, MOST - held, MOST];
        let amount = amounts[random.random_range(0..amounts.len())];
        let (operation, left, paid) = match random.random_range(0..6) {
            0 | 1 => {
                let (sum, entry) = (had.checked_add(amount), index.next().unwrap());
                (
                    deposit(entry, from, amount, Element::default()),
                    sum.unwrap_or(had),
                    sum.map_or(amount, |_| 0),
                )
            }
            2 => (exit(index.next().unwrap(), from), 0, had),
            3 => {
                let paid = if amount <= had { amount } else { 0 };
                (withdraw(from, to, amount), had - paid, paid)
            }
            _ => {
                let moves = from != to && amount <= had && held.checked_add(amount).is_some();
                let moved = if moves { amount } else { 0 };
                balances.insert(to, held + moved);
                (pay(from, to, amount), had - moved, 0)
            }
        };
        balances.insert(from, left);
        let response = service.submit(&operation, &test_key(from)).unwrap();
        assert_eq!(low_u128(response[2]), paid, "{operation:?}");
        for name in names {
            let record = service.value(address(name).to_field());
            assert_eq!((low_u128(record[AMOUNT]), record[OWNER]), (balances[name], key(name).0));
        }
    }
}

#[test]
fn no_hint_of_a_withdrawal_or_an_exit_is_free_to_change_what_is_paid() {
    // What is read has to cancel in the epoch's sum. The verifier supplies `first`, `z` and `y`.
    let vouched = ["blinding", "first", "salt", "time read", "value read"];
    // Nobody signs an entry of the queue. The contract checks all of it that the list shows.
    let unsigned = [
        "admin key",
        "charter",
        "a record is stored or not",
        "expiry",
        "home key",
        "nonce",
        "operation",
        "text",
    ];
    for (operation, more) in
        [(withdraw("alice", "bob", 10), &[][..]), (exit(1, "alice"), &unsigned)]
    {
        let examined = examine(&service(&[operation]).latest());
        let allowed = [&vouched, more].concat().into_iter().collect();
        assert!(examined.findings.free.is_subset(&allowed), "{:?}", examined.findings.free);
        assert!(
            examined.unconstrained.is_subset(&["inverse, unless zero"].into()),
            "{:?}",
            examined.unconstrained
        );
    }
}

#[test]
fn a_list_that_is_not_in_its_one_form_is_rejected() {
    let batch = service(&[withdraw("alice", "bob", 1)]).batch(1, 2);
    let statement = witness(&batch, 0).unwrap().1.statement;
    let power = sumac_protocol::field::power_of_two;
    let alterations: [&dyn Fn(&mut sumac_protocol::trace::BatchStatement); 6] = [
        &|batch| batch.data.truncate(5),
        &|batch| batch.data[0].0 -= power(160),
        &|batch| batch.data[3].0 += power(160),
        &|batch| batch.data[0].0 += power(168),
        &|batch| batch.data[1].0 += power(128),
        &|batch| batch.count = 1,
    ];
    for alter in alterations {
        let mut altered = statement.clone();
        alter(&mut altered);
        assert!(Token::inputs(altered.publication()).is_err());
    }
    // The challenge moves with the receipts, which bind what the slots did.
    let mut other = statement.clone();
    other.receipts = Element(F::from(1));
    assert_ne!(
        Token::inputs(other.publication()).unwrap()[0],
        Token::inputs(statement.publication()).unwrap()[0]
    );
}
