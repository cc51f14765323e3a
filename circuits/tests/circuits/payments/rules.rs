//! What one bank does with honest requests.

use std::collections::{BTreeMap, BTreeSet};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;
use sumac_apps::payments::{Event, listings, note_key};
use sumac_circuits::circuit::witness;
use sumac_framework::app::Erased;
use sumac_protocol::field::{from_u128, power_of_two};
use sumac_testkit::{Costs, Kit, examine};

use super::*;

#[test]
fn a_slot_is_within_its_budget() {
    let costs = Costs::of(Erased::<Payments>::APP);
    assert!(costs.slot <= 7500 && costs.accesses == 3, "{costs:?}");
}

#[test]
fn a_payment_is_debited_credited_once_and_settled_once() {
    let (mut source, mut destination) = (bank(1, 2, &[]), bank(2, 1, &[]));
    let note = note(NEXT, "bob", 30);
    let done = (Verdict::Ok, Some(note.hash(id(1), id(2))));
    assert_eq!(proved(&mut source, &debit(id(2), "bob", 30)), done);
    assert_eq!(funds(&source, 2), [70, 0, 50]);

    assert_eq!(proved(&mut destination, &credit(1, &note)), done);
    destination.next_epoch();
    for again in [credit(1, &note), turn_away(1, &note)] {
        assert_eq!(proved(&mut destination, &again), (Verdict::DuplicateNote, None));
    }
    assert_eq!(funds(&destination, 1), [100, 30, 20]);

    assert_eq!(proved(&mut source, &settle(2, &note)), done);
    for again in [settle(2, &note), refund(2, &note)] {
        assert_eq!(proved(&mut source, &again), (Verdict::UnknownNote, None));
    }
    assert_eq!(funds(&source, 2), [70, 0, 80]);
    source.next_epoch();
    assert!(!source.records.contains_key(&note_key(done.1.unwrap())));
}

#[test]
fn a_note_that_cannot_be_credited_is_returned_for_good_and_refunded_once() {
    let cases = [
        ("carol", 30, credit as fn(_, &_) -> _, Verdict::UnknownRecipient),
        ("bob", 51, credit, Verdict::OverLimit),
        ("bob", 30, turn_away, Verdict::Ok),
    ];
    for (to, amount, receive, verdict) in cases {
        let (mut source, mut destination) =
            (bank(1, 2, &[debit(id(2), to, amount)]), bank(2, 1, &[]));
        let note = note(NEXT, to, amount);
        let hash = Some(note.hash(id(1), id(2)));
        assert_eq!(proved(&mut destination, &receive(1, &note)), (verdict, hash));
        let statement = witness(&destination.latest(), 0).unwrap().1.statement;
        assert_eq!(listings(statement.publication()).unwrap()[0].event, Event::Returned);

        // Not even once nothing stands in its way.
        run(&mut destination, &same(fixtures::open("carol")));
        run(&mut destination, &raise(1, 50));
        assert_eq!(run(&mut destination, &credit(1, &note)).result, Verdict::DuplicateNote);
        assert_eq!(funds(&destination, 1), [100, 0, 100]);

        // The funds wait in the note, so a refund needs no headroom.
        run(&mut source, &lower(2, 50));
        assert_eq!(proved(&mut source, &refund(2, &note)), (Verdict::Ok, hash));
        for again in [refund(2, &note), settle(2, &note)] {
            assert_eq!(run(&mut source, &again).result, Verdict::UnknownNote);
        }
        assert_eq!(funds(&source, 2), [100, 0, 0]);
    }
}

#[test]
fn a_debit_needs_funds_and_a_link_to_just_that_bank() {
    let mut bank = bank(1, 2, &[]);
    let mistyped = Element(id(2).0 + power_of_two(200));
    let cases = [
        (debit(id(2), "bob", 101), Verdict::InsufficientFunds),
        (debit(id(3), "bob", 1), Verdict::UnknownBank),
        (debit(Element::default(), "bob", 1), Verdict::UnknownBank),
        (debit(mistyped, "bob", 1), Verdict::UnknownBank),
        (link(mistyped), Verdict::AlreadyExists),
        (link(id(1)), Verdict::UnknownBank),
        (debit(id(1), "bob", 1), Verdict::UnknownBank),
        (raise(3, 1), Verdict::UnknownBank),
        (lower(2, 51), Verdict::InsufficientFunds),
    ];
    for (operation, verdict) in cases {
        assert_eq!(proved(&mut bank, &operation), (verdict, None), "{operation:?}");
    }
    assert_eq!(funds(&bank, 2), [100, 0, 50]);
}

#[test]
fn only_the_note_that_was_sent_is_refunded() {
    let (sent, received) = (note(NEXT, "bob", 30), note(3, "bob", 5));
    let mut bank = bank(1, 2, &[debit(id(2), "bob", 30), link(id(3)), credit(2, &received)]);
    let others = [
        refund(2, &Note { amount: Amount(31), ..sent.clone() }),
        refund(2, &Note { seq: NEXT + 1, ..sent.clone() }),
        refund(3, &sent),
        refund(2, &received),
    ];
    for operation in others {
        assert_eq!(proved(&mut bank, &operation), (Verdict::UnknownNote, None));
    }
    assert_eq!(funds(&bank, 2), [70, 5, 45]);
}

#[test]
fn a_notes_hash_depends_on_every_part_and_is_another_at_another_bank() {
    let note = note(NEXT, "bob", 30);
    let others = [
        Note { seq: 1, ..note.clone() },
        Note { to: name("eve"), ..note.clone() },
        Note { asset: name("USD"), ..note.clone() },
        Note { amount: Amount(1), ..note.clone() },
        Note { salt: id(9), ..note.clone() },
    ];
    let mut hashes: BTreeSet<_> = others.iter().map(|other| other.hash(id(1), id(2)).0).collect();
    hashes.extend([(1, 2), (2, 1), (3, 2)].map(|(from, to)| note.hash(id(from), id(to)).0));
    hashes.insert(run(&mut bank(3, 1, &[]), &credit(1, &note)).note.unwrap().0);
    assert_eq!(hashes.len(), 9);
}

#[test]
fn a_salt_is_the_payers_secret_and_a_guessable_one_is_not_admitted() {
    let of =
        |key, reference| salt(&test_key(key), id(1), &name("EUR"), &name("a"), &name(reference));
    assert_eq!(of("alice", "rent"), of("alice", "rent"));
    assert!(of("alice", "rent") != of("bob", "rent") && of("alice", "rent") != of("alice", "gas"));

    let mut weak = json!(debit(id(2), "bob", 1));
    weak["salt"] = json!(Element(F::from(12345)));
    assert!(Payments::encode(&serde_json::from_value(weak).unwrap()).is_err());
}

#[test]
fn a_list_is_sorted_by_hash_and_so_shows_no_slot() {
    let mut operations: Vec<_> = (1..5).map(|amount| debit(id(2), "bob", amount)).collect();
    operations.insert(1, same(fixtures::pay("alice", "bob", 1)));
    operations.insert(3, debit(id(2), "bob", 1000));
    let batch = bank(1, 2, &operations).batch(NEXT, 7);
    let statement = witness(&batch, 0).unwrap().1.statement;
    let listed = listings(statement.publication()).unwrap();

    let notes = [(0, 1), (2, 2), (4, 3), (5, 4)].map(|(at, amount)| note(NEXT + at, "bob", amount));
    let mut hashes = notes.map(|note| note.hash(id(1), id(2)).to_string());
    assert!(!hashes.is_sorted());
    hashes.sort();
    assert_eq!(listed.iter().map(|listing| listing.note.to_string()).collect::<Vec<_>>(), hashes);
    assert!(listed.iter().all(|listing| (listing.bank, listing.epoch) == (Element::default(), 0)));
}

/// Bank 1 against a plain model, with amounts up to 2^128 − 1.
#[test]
fn funds_are_conserved_and_the_peer_never_pays_in_more_than_its_limit() {
    let (mut bank, mut rng) = (bank(1, 2, &[]), StdRng::seed_from_u64(7));
    let (mut alice, mut headroom, mut unissued) = (100, 50, u128::MAX - 150);
    let (mut open, mut verdicts) = (BTreeMap::new(), BTreeSet::new());
    for seq in NEXT..1500 {
        let amount = [0, 1, 60, 1 << 126, 1 << 127, u128::MAX][rng.random_range(0..6)];
        let shift = |from: &mut u128, to: &mut u128, amount| {
            (*from >= amount).then(|| (*from, *to) = (*from - amount, *to + amount)).is_some()
        };
        let (operation, done) = match rng.random_range(0..8) {
            0 => (same(fixtures::issue("alice", amount)), shift(&mut unissued, &mut alice, amount)),
            1 => {
                (same(fixtures::retire("alice", amount)), shift(&mut alice, &mut unissued, amount))
            }
            2 => (raise(2, amount), shift(&mut unissued, &mut headroom, amount)),
            3 => (lower(2, amount), shift(&mut headroom, &mut unissued, amount)),
            4 => (credit(2, &note(seq, "alice", amount)), shift(&mut headroom, &mut alice, amount)),
            5 => {
                let done = shift(&mut alice, &mut 0, amount);
                open.extend(done.then_some((seq, amount)));
                (debit(id(2), "bob", amount), done)
            }
            case => {
                let found = open.pop_first();
                let (seq, amount) = found.unwrap_or_default();
                *if case == 6 { &mut alice } else { &mut headroom } += amount;
                ([refund, settle][case - 6](2, &note(seq, "bob", amount)), found.is_some())
            }
        };
        let verdict = run(&mut bank, &operation).result;
        assert_eq!((verdict == Verdict::Ok, funds(&bank, 2)), (done, [alice, 0, headroom]));
        verdicts.insert(verdict as u8);
    }
    let total: F = bank.records.values().map(|record| record.value[AMOUNT].0).sum();
    assert_eq!((total, verdicts.len()), (from_u128(u128::MAX), 4));
}

fn kit(operations: &[Operation]) -> Kit<Payments> {
    let mut kit = Kit::default();
    for operation in founding(2).iter().chain(operations) {
        kit.run(operation, &test_key(signer(operation))).unwrap();
    }
    kit
}

#[test]
fn the_test_kit_finds_no_fault_in_any_operation() {
    let kit = kit(&[
        debit(id(2), "bob", 1),
        debit(id(2), "bob", 2),
        refund(2, &note(NEXT, "bob", 1)),
        settle(2, &note(NEXT + 1, "bob", 2)),
        credit(2, &note(1, "bob", 3)),
        turn_away(3, &note(2, "bob", 4)),
        lower(2, 5),
        same(fixtures::pay("alice", "alice", 6)),
        same(fixtures::pay("alice", "bob", 7)),
        same(fixtures::retire("bob", 8)),
        Operation::Read { asset: name("EUR"), account: name("bob") },
        same(fixtures::rotate(Some("EUR"), Some("bob"), "new")),
    ]);
    kit.check().unwrap();
    assert_eq!(funds(&kit.rehearsal(), 2), [91, 2, 44]);
}

#[test]
fn no_variable_is_loose_and_no_hint_of_the_banks_can_change_a_statement() {
    let examined = examine(&bank(1, 2, &[credit(2, &note(1, "bob", 3))]).latest());
    assert!(examined.unconstrained.is_subset(&["inverse, unless zero"].into()));
    // As for any app: these hide, or the verifier supplies them, or the audit vouches for them.
    let vouched =
        ["a record is stored or not", "blinding", "first", "salt", "time read", "value read"];
    assert!(examined.findings.free.is_subset(&vouched.into()), "{:?}", examined.findings.free);
}

#[test]
fn the_views_follow_a_note_and_list_only_those_that_are_open() {
    let debits = [1, 2, 3].map(|amount| debit(id(2), "bob", amount));
    let rest = [settle(2, &note(NEXT + 1, "bob", 2)), credit(2, &note(1, "bob", 9))];
    let kit = kit(&[&debits[..], &rest].concat());
    let open = |query: &str| kit.view("/notes", &format!("bank={}&{query}", id(2))).unwrap();
    let first = open("limit=1");
    assert_eq!(first["items"][0]["note"], json!(note(NEXT, "bob", 1)));
    for query in
        [format!("cursor={}", first["next"].as_str().unwrap()), format!("since={}", NEXT + 1)]
    {
        let rest = open(&query);
        assert_eq!((&rest["items"][0]["seq"], &rest["next"]), (&json!(NEXT + 2), &json!(null)));
    }

    let find = |hash| kit.view("/note", &format!("note={hash}"));
    let settled = find(note(NEXT + 1, "bob", 2).hash(id(1), id(2))).unwrap();
    assert_eq!([&settled["state"], &settled["from"]], ["settled", "alice"]);
    assert_eq!(find(note(1, "bob", 9).hash(id(2), id(1))).unwrap()["state"], "credited");
    assert!(find(id(5)).is_err());

    let link = &kit.view("/links", "asset=EUR").unwrap()["items"][0];
    assert_eq!([&link["headroom"], &link["credited"], &link["settled"]], ["43", "9", "2"]);
    assert_eq!(kit.view("/account", "asset=EUR&account=bob").unwrap()["balance"], "9");
}
