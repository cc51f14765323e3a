//! An operator who holds the signing key, has no daemon, and puts together what trace it likes.
//!
//! Its proofs are real. The witnesses for which it can get no proof at all are in the tests of
//! `sumac-circuits`, each with the rule that it breaks. The cheats in this file run on both protocols.
//! Those that need one protocol's audit are in `set_hash.rs` and `epoch_sum/`.

mod epoch_sum;
mod set_hash;

use std::sync::Arc;

use sumac_groth16::{Device, Prover};
use sumac_protocol::{
    F,
    commitment::ZERO,
    encoding::{Bytes, Element},
    keys::{KeySet, PINS_VERSION, Pins, Role},
    log::Frontier,
    operator::Operator,
    proof::{KeyError, Proof},
    service::{Charter, Mode, NothingPublished},
    trace::{self, Batch, End, Entry, Epoch, Genesis, upgrade::Upgrade},
    verifier::{Check, Fault, Rejection, TraceError, Trust, Verifier},
};
use sumac_testkit::test_key;

use crate::harness::*;

fn prover(protocol: Protocol) -> Prover {
    let (folder, set) = LEDGER_KEYS.of(protocol);
    let keys: Vec<_> =
        set.circuits.iter().map(|key| Arc::new(sumac_keys::load(folder, key).unwrap())).collect();
    Prover::new(&Device::cpu(), &keys).unwrap()
}

/// The keys of this test's protocol.
fn keys() -> &'static KeySet {
    &LEDGER_KEYS.1
}

fn operator() -> Operator {
    Operator::from_seed(&[2; 32])
}

fn genesis(random: u8, keys: KeySet, preloaded: Option<Element>) -> Genesis {
    let (admin, key) = (test_key("admin").public(), operator().public());
    let (app, random) = ("ledger".to_owned(), Bytes([random; 32]));
    let charter = Charter {
        app,
        version: 1,
        mode: Mode::Private,
        admin,
        parameters: Vec::new(),
        operator: key,
        random,
    };
    Genesis::sign(charter, keys, preloaded, &operator())
}

/// The trace of `epochs`, with every checkpoint signed afresh.
fn signed(genesis: &Genesis, epochs: Vec<Epoch>) -> Vec<Entry> {
    let (service, mut log) = (genesis.id(), Frontier::default());
    log.push(genesis.leaf());
    let mut entries = vec![Entry::Genesis(Box::new(genesis.clone()))];
    for epoch in epochs {
        let checkpoint =
            trace::append(&mut log, epoch.statement().leaf()).sign(service, &operator());
        entries.push(Entry::Epoch(Epoch { checkpoint, ..epoch }));
    }
    entries.push(Entry::End(End::sign(service, &log, 0, &operator())));
    entries
}

fn lines(entries: &[Entry]) -> String {
    entries.iter().map(|entry| serde_json::to_string(entry).unwrap() + "\n").collect()
}

/// The genesis of the honest ledger on this test's protocol.
fn honest_genesis() -> Genesis {
    genesis(0, keys().clone(), None)
}

/// That ledger's two epochs. The first has five requests, the last of them in a batch by itself, and the
/// second has a sixth.
fn honest_epochs() -> Vec<Epoch> {
    match protocol() {
        Protocol::SetHash => set_hash::honest_epochs(),
        Protocol::EpochSum => epoch_sum::honest_epochs(),
    }
}

/// The trace of [`honest_epochs`].
pub fn honest_trace() -> String {
    lines(&signed(&honest_genesis(), honest_epochs()))
}

/// The index of the first epoch's last batch.
fn last_batch() -> usize {
    honest_epochs()[0].batches.len() - 1
}

#[track_caller]
fn rejection(trace: &str) -> (u64, Check, Fault) {
    match verify(trace) {
        Err(TraceError::Invalid(Rejection { epoch, check, fault })) => (epoch, check, fault),
        other => panic!("not rejected: {other:?}"),
    }
}

/// Why the honest trace is rejected once `cheat` has changed its epochs, and the operator has signed them.
#[track_caller]
fn after(cheat: impl FnOnce(&mut Vec<Epoch>)) -> (u64, Check, Fault) {
    let mut epochs = honest_epochs();
    cheat(&mut epochs);
    rejection(&lines(&signed(&honest_genesis(), epochs)))
}

fn false_proof(role: Role, index: usize) -> Fault {
    Fault::Proof { role, index }
}

#[test]
fn the_honest_trace_verifies_in_full_and_compact() {
    let report = verify(&honest_trace()).unwrap();
    assert!(report.is_complete() && !report.compact);
    assert_eq!((report.progress.epochs, report.progress.requests), (2, 6));
    let mut epochs = honest_epochs();
    epochs.iter_mut().flat_map(|epoch| &mut epoch.batches).for_each(|batch| batch.leaves = None);
    let compact = verify(&lines(&signed(&honest_genesis(), epochs))).unwrap();
    assert_eq!((compact.compact, compact.checkpoint), (true, report.checkpoint));
}

#[test]
fn a_dropped_repeated_or_reordered_batch_is_rejected() {
    let gap =
        |index, expected, found| (1, Check::Requests, Fault::Sequence { index, expected, found });
    let last = last_batch();
    assert_eq!(after(|e| drop(e[0].batches.remove(0))), gap(0, 1, 1 + slots()));
    assert_eq!(after(|e| e[0].batches.swap(last - 1, last)), gap(last - 1, 5 - slots(), 5));
    assert_eq!(after(|e| e[0].batches.extend_from_within(last..)), gap(last + 1, 6, 5));
    // Protocol 2's challenges cover every statement, so no proof holds for a shorter epoch.
    let shortened = by_protocol(
        (1, Check::Balance, false_proof(Role::Combine, 0)),
        (1, Check::Requests, false_proof(Role::Request, 0)),
    );
    assert_eq!(after(|e| drop(e[0].batches.pop())), shortened);
    assert_eq!(after(|e| e[0].batches.clear()), (1, Check::Requests, Fault::Missing));
    let replayed = after(|e| e[1].batches = e[0].batches.clone());
    assert_eq!(replayed, (2, Check::Requests, Fault::Sequence { index: 0, expected: 6, found: 1 }));
}

#[test]
fn a_batch_says_no_more_than_its_proof() {
    type Cheat = fn(&mut Batch);
    let index = last_batch();
    // Under protocol 2 a changed statement changes the challenges of every proof.
    let first_false = by_protocol(index, 0);
    let cheats: [(Cheat, Fault); 8] = [
        (|b| b.statement.count = 2, false_proof(Role::Request, first_false)),
        (|b| b.statement.delta = Element(*ZERO), false_proof(Role::Request, index)),
        (|b| b.statement.receipts.0 += F::from(1), false_proof(Role::Request, first_false)),
        (|b| b.statement.count = slots() as u32 + 1, Fault::Count { index }),
        (|b| b.statement.count = 0, Fault::Count { index }),
        (|b| b.statement.size = 12, Fault::Count { index }),
        (|b| b.leaves.as_mut().unwrap().push(Element::default()), Fault::Leaves { index }),
        (
            |b| b.statement.data.push(Element::default()),
            Fault::App { index, reason: "it publishes no data".into() },
        ),
    ];
    for (cheat, fault) in cheats {
        assert_eq!(after(|e| cheat(&mut e[0].batches[index])), (1, Check::Requests, fault));
    }
}

#[test]
fn epochs_cannot_be_dropped_swapped_or_moved_to_another_service() {
    let misplaced = (1, Check::Entry, Fault::OutOfPlace("epoch 2".to_owned()));
    assert_eq!(after(|e| drop(e.remove(0))), misplaced);
    assert_eq!(after(|e| e.swap(0, 1)), misplaced);
    let elsewhere = signed(&genesis(1, keys().clone(), None), honest_epochs());
    assert_eq!(rejection(&lines(&elsewhere)), (1, Check::Requests, false_proof(Role::Request, 0)));
}

#[test]
fn a_proof_point_outside_its_subgroup_or_at_infinity_is_rejected() {
    // (4, y) is on the curve, and has another order than r.
    let (mut outside, mut infinity) = ([0; 48], [0; 48]);
    (outside[0], outside[47], infinity[0]) = (0x80, 4, 0xc0);
    assert!(bool::from(blstrs::G1Affine::from_compressed_unchecked(&outside).is_some()));
    for (point, at) in [(outside, 0), (outside, 144), (infinity, 0)] {
        let cheat = |e: &mut Vec<Epoch>| {
            e[1].batches[0].proof.groth16.0.0[at..at + 48].copy_from_slice(&point)
        };
        assert_eq!(after(cheat), (2, Check::Requests, false_proof(Role::Request, 0)));
    }

    // A point of small order, added to A, would leave the pairing as it was.
    let cofactor_part = blstrs::G1Affine::from_compressed_unchecked(&outside).unwrap();
    let small = cofactor_part * -F::from(1) + cofactor_part;
    let shift = |e: &mut Vec<Epoch>| {
        let proof = &mut e[1].batches[0].proof.groth16;
        let (a, b, c) = proof.points().unwrap();
        *proof = Proof::new(&(small + a).into(), &b, &c);
    };
    assert_eq!(after(shift), (2, Check::Requests, false_proof(Role::Request, 0)));
}

#[test]
fn an_input_written_as_x_plus_p_is_rejected() {
    const P: &str = "73eda753299d7d483339d80809a1d80553bda402fffe5bfeffffffff00000001";
    let delta = honest_epochs()[0].batches[0].statement.delta.to_string();
    let [x, p] =
        [&delta, P].map(|hex| num_bigint::BigUint::parse_bytes(hex.as_bytes(), 16).unwrap());
    let (epoch, check, fault) =
        rejection(&honest_trace().replace(&delta, &format!("{:064x}", x + p)));
    assert_eq!((epoch, check), (1, Check::Entry));
    assert!(
        matches!(fault, Fault::Malformed(reason) if reason.contains("below the field's order"))
    );
}

#[test]
fn without_the_signing_key_no_statement_can_be_changed() {
    let trace = honest_trace();
    assert_eq!(
        rejection(&trace.replacen("\"sealed_at\":0", "\"sealed_at\":1", 1)),
        (1, Check::Entry, Fault::NotCovered)
    );
    let [capacity, larger] = [slots(), slots() + 1].map(|slots| format!("\"capacity\":{slots}"));
    assert_eq!(
        rejection(&trace.replacen(&capacity, &larger, 1)),
        (0, Check::Entry, Fault::NotCovered)
    );
    assert_eq!(
        rejection(&trace.replacen(
            "\"parameters\":[]",
            &format!("\"parameters\":[\"{:064}\"]", 0),
            1
        ))
        .2,
        Fault::Charter
    );

    let mut entries = signed(&honest_genesis(), honest_epochs());
    entries.remove(2);
    assert_eq!(rejection(&lines(&entries)), (2, Check::Entry, Fault::End));
    assert!(matches!(rejection(&trace.repeat(2)).2, Fault::OutOfPlace(_)));
    let (_, _, escape) = rejection(&trace.replacen("{\"epoch\"", "{\"\\u001b[2Kvalid\"", 1));
    assert!(!escape.to_string().contains('\u{1b}'));
}

#[test]
fn swapped_unpinned_or_unfit_keys_are_rejected() {
    let pins =
        Pins { version: PINS_VERSION, service: honest_genesis().service, keys: keys().pins() };
    let pinned = Trust { pins: Some(pins), allow_development_keys: true, ..Trust::default() };
    let fault = |trust: &Trust, change: fn(&mut KeySet)| {
        let mut keys = keys().clone();
        change(&mut keys);
        Verifier::new(&genesis(0, keys, None), trust, &NothingPublished)
            .err()
            .map(|rejection| rejection.fault)
    };
    let unpinned = |role, size| Some(Fault::Unpinned { role, size });
    assert_eq!(fault(&pinned, |_| ()), None);
    assert_eq!(fault(&Trust::default(), |_| ()), Some(Fault::DevelopmentKeys));
    assert_eq!(
        fault(&pinned, |k| k.circuits[0].key = k.circuits[1].key.clone()),
        unpinned(Role::Request, 14)
    );
    let last = by_protocol(unpinned(Role::Combine, 12), unpinned(Role::Leaf, 14));
    assert_eq!(fault(&pinned, |k| k.circuits[2].capacity += 1), last);
    assert_eq!(fault(&pinned, |k| k.circuits.swap(0, 1)), Some(Fault::KeySet));

    let role = by_protocol(Role::Audit, Role::Node);
    let unfit = |error| Some(Fault::UnfitKey { role, size: 14, error });
    let any = Trust::operator_keys_unchecked();
    assert_eq!(
        fault(&any, |k| k.circuits[1].key.delta = k.circuits[1].key.gamma),
        unfit(KeyError::NoContribution)
    );
    let infinity = |k: &mut KeySet| {
        k.circuits[1].key.ic[1] = Bytes(std::array::from_fn(|i| if i == 0 { 0xc0 } else { 0 }))
    };
    assert_eq!(fault(&any, infinity), unfit(KeyError::Point));

    let other = Verifier::new(&genesis(1, keys().clone(), None), &pinned, &NothingPublished);
    assert!(matches!(other.err().unwrap().fault, Fault::OtherService { .. }));
}

#[test]
fn a_state_that_no_request_made_is_refused() {
    let state = verify(&honest_trace()).unwrap().progress.state;
    let preloaded = genesis(0, keys().clone(), Some(state));
    assert_eq!(
        rejection(&lines(&signed(&preloaded, Vec::new()))),
        (0, Check::Entry, Fault::Preloaded)
    );
}

#[test]
fn only_the_operator_upgrades_and_a_retired_key_signs_nothing_later() {
    let (service, thief, heir) =
        (honest_genesis().id(), Operator::from_seed(&[3; 32]), Operator::from_seed(&[4; 32]));
    let entries = signed(&honest_genesis(), honest_epochs());
    let progress = verify(&lines(&entries[..2])).unwrap().progress;
    let upgrade = |by: &Operator| {
        Entry::Upgrade(Upgrade::sign(service, &progress.log, None, by, Some((&heir, 5))))
    };
    let with = |upgrade: Entry| [&entries[..2], &[upgrade], &entries[2..3]].concat();
    assert_eq!(rejection(&lines(&with(upgrade(&thief)))), (2, Check::Entry, Fault::Upgrade));
    assert!(matches!(
        rejection(&lines(&with(upgrade(&operator())))),
        (2, Check::Entry, Fault::Checkpoint(_))
    ));

    let Entry::Upgrade(upgrade) = upgrade(&operator()) else { unreachable!() };
    let authority = sumac_protocol::verifier::Authority::new(
        &honest_genesis(),
        &[upgrade],
        &Trust::operator_keys_unchecked(),
    )
    .unwrap();
    let counts = |seq| {
        let receipt = sumac_protocol::receipt::Receipt::sign(
            service,
            seq,
            F::from(1),
            &[],
            F::from(1),
            &operator(),
        );
        sumac_protocol::receipt::check(&receipt, None, &authority, &NothingPublished).is_ok()
    };
    assert_eq!([counts(5), counts(6)], [true, false]);
    let opens = |entry: &Entry| matches!(entry, Entry::Epoch(epoch) if authority.open(&epoch.checkpoint).is_ok());
    assert_eq!([opens(&entries[1]), opens(&entries[2])], [true, false]);
}

also_on_protocol_2!(
    the_honest_trace_verifies_in_full_and_compact,
    a_dropped_repeated_or_reordered_batch_is_rejected,
    a_batch_says_no_more_than_its_proof,
    epochs_cannot_be_dropped_swapped_or_moved_to_another_service,
    a_proof_point_outside_its_subgroup_or_at_infinity_is_rejected,
    an_input_written_as_x_plus_p_is_rejected,
    without_the_signing_key_no_statement_can_be_changed,
    swapped_unpinned_or_unfit_keys_are_rejected,
    a_state_that_no_request_made_is_refused,
    only_the_operator_upgrades_and_a_retired_key_signs_nothing_later,
);
