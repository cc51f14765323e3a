//! The ledger's rules, as tables. Every row is run natively and checked against the constraints.

use sumac_apps::ledger::{
    AMOUNT, Operation, Outcome,
    Verdict::{self, *},
    asset_key,
};
use sumac_protocol::{F, field::from_u128};
use sumac_testkit::test_key;

use crate::fixtures::*;

/// Runs `(operation, signer, result, the signer's balance)` rows after [`bank`], and returns the
/// balances of alice and bob.
pub fn play(rows: &[(Operation, &str, Verdict, u128)]) -> [u128; 2] {
    let mut service = bank();
    for (operation, signer, result, balance) in rows {
        let response = service.submit(operation, &test_key(signer)).unwrap();
        let outcome = Outcome::from_response(&response).unwrap();
        assert_eq!((outcome.result, outcome.balance.0), (*result, *balance), "{operation:?}");
        assert_eq!(LEDGER_SLOT.attempt(&service.latest(), &[]).broken, [].into(), "{operation:?}");
    }
    // Every record but the admin's is of an asset, whose amounts add up to 2^128 − 1.
    let assets = ["EUR", "USD"].map(|asset| service.records.get(&asset_key(&name(asset))));
    let total: F = service.records.values().map(|record| record.value[AMOUNT].0).sum();
    assert_eq!(total, from_u128(u128::MAX) * F::from(assets.iter().flatten().count() as u64));
    ["alice", "bob"].map(|who| balance(&service, "EUR", who))
}

const UNISSUED: u128 = u128::MAX - 100;

#[test]
fn a_payment_moves_funds_or_is_refused_whole() {
    let balances = play(&[
        (pay("alice", "bob", 30), "alice", Ok, 70),
        (pay("alice", "bob", 71), "alice", InsufficientFunds, 70),
        (pay("alice", "nobody", 1), "alice", UnknownRecipient, 70),
        (pay("alice", "nobody", 71), "alice", UnknownRecipient, 70),
        (pay("alice", "bob", 0), "alice", Ok, 70),
        (pay("alice", "bob", u128::MAX), "alice", InsufficientFunds, 70),
        (pay("alice", "bob", 70), "alice", Ok, 0),
    ]);
    assert_eq!(balances, [0, 100]);
}

#[test]
fn a_payment_to_oneself_needs_the_funds_and_moves_nothing() {
    let balances = play(&[
        (pay("alice", "alice", 100), "alice", Ok, 100),
        (pay("alice", "alice", 101), "alice", InsufficientFunds, 100),
    ]);
    assert_eq!(balances, [100, 0]);
}

#[test]
fn an_asset_is_issued_up_to_its_last_unit_and_retired() {
    let balances = play(&[
        (issue("nobody", 1), "bank", UnknownRecipient, UNISSUED),
        (issue("bob", UNISSUED + 1), "bank", InsufficientFunds, UNISSUED),
        (issue("bob", UNISSUED), "bank", Ok, 0),
        (pay("alice", "bob", 100), "alice", Ok, 0),
        (issue("alice", 1), "bank", InsufficientFunds, 0),
        (retire("alice", 1), "alice", InsufficientFunds, 0),
        (retire("bob", u128::MAX - 5), "bob", Ok, 5),
    ]);
    assert_eq!(balances, [0, 5]);
}

#[test]
fn what_exists_is_not_made_again() {
    let takeover = Operation::OpenAccount {
        asset: name("EUR"),
        account: name("alice"),
        owner: test_key("thief").public(),
    };
    let balances = play(&[
        (create("EUR"), "admin", AlreadyExists, 0),
        (create("USD"), "admin", Ok, 0),
        (takeover, "bank", AlreadyExists, UNISSUED),
        (Operation::Read { asset: name("EUR"), account: name("alice") }, "alice", Ok, 100),
    ]);
    assert_eq!(balances, [100, 0]);
}

#[test]
fn every_kind_of_owner_can_rotate_its_key() {
    let balances = play(&[
        (rotate(Some("EUR"), Some("alice"), "alice 2"), "alice", Ok, 100),
        (pay("alice", "bob", 1), "alice 2", Ok, 99),
        (rotate(Some("EUR"), None, "bank 2"), "bank", Ok, UNISSUED),
        (issue("bob", 1), "bank 2", Ok, UNISSUED - 1),
        (rotate(None, None, "admin 2"), "admin", Ok, 0),
        (create("USD"), "admin 2", Ok, 0),
    ]);
    assert_eq!(balances, [99, 2]);
}

#[test]
fn a_batch_holds_at_any_fill() {
    let service = bank();
    for first in 1..=5 {
        assert_eq!(LEDGER_BATCH.attempt(&service.batch(first, 3), &[]).broken, [].into());
    }
}
