//! Holds: their rules as tables, and the cheats against them. The first row of a table is request 5.

use sumac_circuits::{
    apps::ledger::{Ledger, Verdict::*, asset_key, hold_key},
    slot::OWNER,
    testkit::{Cheat, Rehearsal, test_key},
};
use sumac_protocol::field::power_of_two;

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
