//! An operator who holds the signing key, has no daemon, and puts together what trace it likes.
//!
//! Its proofs are real. The witnesses for which it can get no proof at all are in the tests of
//! `sumac-circuits`, each with the rule that it breaks. This file cheats on protocol 1, and `epoch_sum/`
//! on protocol 2.

mod epoch_sum;

use std::sync::{Arc, LazyLock};

use sumac_apps::ledger::{Ledger, account_key};
use sumac_circuits::{
    circuit::{Circuit, witness},
    memory::set_hash::combine::{self, Tree},
    request::RequestCircuit,
};
use sumac_groth16::{Device, ProveError, Prover, Witness};
use sumac_protocol::{
    F,
    commitment::{PointOpening, ZERO},
    encoding::{Bytes, Element, elements},
    keys::{KeySet, PINS_VERSION, Pins, Role},
    log::Frontier,
    operator::Operator,
    proof::{KeyError, Proof},
    service::{Charter, EpochNumber, Mode, NothingPublished},
    trace::{
        self, Attestation, Batch, Chunk, Combination, End, Entry, Epoch, Genesis, upgrade::Upgrade,
    },
    verifier::{Check, Fault, Rejection, TraceError, Trust, Verifier},
};
use sumac_testkit::{Rehearsal, test_key};

use crate::harness::*;

static PROVER: LazyLock<Prover> = LazyLock::new(|| prover(Protocol::SetHash));

fn prover(protocol: Protocol) -> Prover {
    let (folder, set) = LEDGER_KEYS.of(protocol);
    let keys: Vec<_> =
        set.circuits.iter().map(|key| Arc::new(sumac_keys::load(folder, key).unwrap())).collect();
    Prover::new(&Device::cpu(), &keys).unwrap()
}

fn keys() -> &'static KeySet {
    &LEDGER_KEYS.of(Protocol::SetHash).1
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

fn prove<C: Circuit>(role: Role, circuit: &C) -> (C::Output, Attestation) {
    let (assignment, output) = witness(circuit, 0).unwrap();
    let proof = PROVER
        .prove(role as usize, &Witness::new(assignment.inputs, assignment.auxiliary))
        .unwrap();
    (
        output,
        Attestation {
            groth16: Proof::new(&proof.a, &proof.b, &proof.c),
            share: None,
            backend: "cpu".to_owned(),
        },
    )
}

fn capacity(role: Role) -> usize {
    keys().circuits[role as usize].capacity as usize
}

/// Proves whatever `service` did from request `first` on, with an audit in two chunks.
fn close(service: &mut Rehearsal<Ledger>, first: u64, state: &mut PointOpening) -> Epoch {
    let (mut batches, mut terms) = (Vec::new(), vec![*state]);
    for first in (first..=service.steps.len() as u64).step_by(capacity(Role::Request)) {
        let circuit = RequestCircuit { size: 14, ..service.batch(first, capacity(Role::Request)) };
        let (output, proof) = prove(Role::Request, &circuit);
        let leaves = Some(elements(&output.tree.levels[0][..circuit.steps.len()]));
        batches.push(Batch { statement: output.statement, proof, leaves });
        terms.push(output.delta);
    }
    let (mut chunks, mut live) = (Vec::new(), Vec::new());
    for mut circuit in service.audit(2) {
        circuit.capacity = capacity(Role::Audit);
        let (output, proof) = prove(Role::Audit, &circuit);
        chunks.push(Chunk { statement: output.statement, proof });
        terms.push(output.all);
        live.push(output.live);
    }
    let [balance, new_state] =
        [(Tree::Balance, terms), (Tree::State, live)].map(|(which, terms)| {
            let nodes = combine::tree(
                which,
                capacity(Role::Combine),
                &service.blinder,
                EpochNumber(service.epoch),
                terms,
            );
            *state = nodes[nodes.len() - 1].sum;
            let node = |node: &combine::CombineCircuit| Combination {
                sum: Element(node.sum.commit()),
                proof: prove(Role::Combine, node).1,
            };
            nodes.iter().map(node).collect()
        });
    let number = service.epoch;
    service.next_epoch();
    Epoch {
        number,
        sealed_at: 0,
        batches,
        chunks,
        changes: Vec::new(),
        balance,
        state: new_state,
        tree: None,
        checkpoint: String::new(),
    }
}

struct Honest {
    genesis: Genesis,
    epochs: Vec<Epoch>,
    /// The service and its state after the first epoch.
    midway: (Rehearsal<Ledger>, PointOpening),
}

static HONEST: LazyLock<Honest> = LazyLock::new(|| {
    let genesis = genesis(0, keys().clone(), None);
    let (mut service, mut state) = (Rehearsal::new(genesis.charter.identity()), PointOpening::ZERO);
    for operation in
        [create(), open("alice"), open("bob"), issue("alice", 100), pay("alice", "bob", 60)]
    {
        service.submit(&operation, &signer(&operation)).unwrap();
    }
    let first = close(&mut service, 1, &mut state);
    let midway = (service.clone(), state);
    service.submit(&pay("bob", "alice", 1), &signer(&pay("bob", "alice", 1))).unwrap();
    Honest { genesis, epochs: vec![first, close(&mut service, 6, &mut state)], midway }
});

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

/// A ledger's trace on this test's protocol, with five requests in one epoch and a sixth in another.
pub fn honest_trace() -> String {
    match protocol() {
        Protocol::SetHash => lines(&signed(&HONEST.genesis, HONEST.epochs.clone())),
        Protocol::EpochSum => epoch_sum::honest_trace(),
    }
}

#[track_caller]
fn rejection(trace: &str) -> (u64, Check, Fault) {
    match verify(trace) {
        Err(TraceError::Invalid(Rejection { epoch, check, fault })) => (epoch, check, fault),
        other => panic!("not rejected: {other:?}"),
    }
}

#[track_caller]
fn after(cheat: impl FnOnce(&mut Vec<Epoch>)) -> (u64, Check, Fault) {
    let mut epochs = HONEST.epochs.clone();
    cheat(&mut epochs);
    rejection(&lines(&signed(&HONEST.genesis, epochs)))
}

fn false_proof(role: Role, index: usize) -> Fault {
    Fault::Proof { role, index }
}

#[test]
fn the_honest_trace_verifies_in_full_and_compact() {
    use_protocol(Protocol::SetHash);
    let report = verify(&honest_trace()).unwrap();
    assert!(report.is_complete() && !report.compact);
    let mut epochs = HONEST.epochs.clone();
    epochs.iter_mut().flat_map(|epoch| &mut epoch.batches).for_each(|batch| batch.leaves = None);
    let compact = verify(&lines(&signed(&HONEST.genesis, epochs))).unwrap();
    assert_eq!((compact.compact, compact.checkpoint), (true, report.checkpoint));
}

#[test]
fn a_dropped_repeated_or_reordered_batch_is_rejected() {
    let gap =
        |index, expected, found| (1, Check::Requests, Fault::Sequence { index, expected, found });
    assert_eq!(after(|e| drop(e[0].batches.remove(0))), gap(0, 1, 3));
    assert_eq!(after(|e| e[0].batches.swap(1, 2)), gap(1, 3, 5));
    assert_eq!(after(|e| e[0].batches.extend_from_within(2..)), gap(3, 6, 5));
    assert_eq!(
        after(|e| drop(e[0].batches.pop())),
        (1, Check::Balance, false_proof(Role::Combine, 0))
    );
    assert_eq!(after(|e| e[0].batches.clear()), (1, Check::Requests, Fault::Missing));
    let replayed = after(|e| e[1].batches = e[0].batches.clone());
    assert_eq!(replayed, (2, Check::Requests, Fault::Sequence { index: 0, expected: 6, found: 1 }));
}

#[test]
fn a_batch_says_no_more_than_its_proof() {
    type Cheat = fn(&mut Batch);
    let cheats: [(Cheat, Fault); 8] = [
        (|b| b.statement.count = 2, false_proof(Role::Request, 2)),
        (|b| b.statement.delta = Element(*ZERO), false_proof(Role::Request, 2)),
        (|b| b.statement.receipts.0 += F::from(1), false_proof(Role::Request, 2)),
        (|b| b.statement.count = 3, Fault::Count { index: 2 }),
        (|b| b.statement.count = 0, Fault::Count { index: 2 }),
        (|b| b.statement.size = 12, Fault::Count { index: 2 }),
        (|b| b.leaves.as_mut().unwrap().push(Element::default()), Fault::Leaves { index: 2 }),
        (
            |b| b.statement.data.push(Element::default()),
            Fault::App { index: 2, reason: "it publishes no data".into() },
        ),
    ];
    for (cheat, fault) in cheats {
        assert_eq!(after(|e| cheat(&mut e[0].batches[2])), (1, Check::Requests, fault));
    }
}

#[test]
fn a_dropped_repeated_or_reordered_chunk_is_rejected() {
    let unchained = |index| (1, Check::Audit, false_proof(Role::Audit, index));
    assert_eq!(after(|e| drop(e[0].chunks.remove(0))), unchained(0));
    assert_eq!(after(|e| e[0].chunks.swap(0, 1)), unchained(0));
    assert_eq!(after(|e| e[0].chunks.extend_from_within(1..)), unchained(2));
    assert_eq!(after(|e| e[0].chunks[1].statement.live = Element(*ZERO)), unchained(1));
    assert_eq!(after(|e| e[0].chunks.clear()), (1, Check::Audit, Fault::Missing));
    assert_eq!(
        after(|e| drop(e[0].chunks.pop())),
        (1, Check::Balance, false_proof(Role::Combine, 0))
    );
}

#[test]
fn the_trees_have_the_shape_and_the_leaves_that_the_verifier_derives() {
    assert_eq!(after(|e| e[0].balance.clear()), (1, Check::Balance, Fault::TreeShape));
    assert_eq!(after(|e| e[0].state.extend_from_within(..)), (1, Check::State, Fault::TreeShape));
    assert_eq!(
        after(|e| e[0].state[0].sum = Element(*ZERO)),
        (1, Check::State, false_proof(Role::Combine, 0))
    );
    assert_eq!(
        after(|e| e[0].state = e[1].state.clone()),
        (1, Check::State, false_proof(Role::Combine, 0))
    );
}

#[test]
fn minting_through_the_store_is_proved_part_by_part_and_rejected_as_a_whole() {
    let (mut service, mut state) = HONEST.midway.clone();
    let alice = service.records.get_mut(&account_key(&name("EUR"), &name("alice"))).unwrap();
    alice.value[2] = Element(F::from(1_000_000));
    let spree = pay("alice", "bob", 1_000_000);
    assert_eq!(service.submit(&spree, &signer(&spree)).unwrap()[0], F::from(0));
    let forged = close(&mut service, 6, &mut state);
    assert_eq!(after(|e| e[1] = forged.clone()), (2, Check::Balance, Fault::Unbalanced));

    let claim_zero = |e: &mut Vec<Epoch>| {
        e[1] = forged.clone();
        e[1].balance[0].sum = Element(*ZERO);
    };
    assert_eq!(after(claim_zero), (2, Check::Balance, false_proof(Role::Combine, 0)));
}

#[test]
fn a_witness_that_overdraws_gets_no_proof() {
    let circuit = HONEST.midway.0.batch(5, capacity(Role::Request));
    let (mut assignment, _) = witness(&circuit, 0).unwrap();
    let balance = assignment.auxiliary.iter_mut().find(|value| **value == F::from(100)).unwrap();
    *balance = F::from(10);
    let result = PROVER.prove(0, &Witness::new(assignment.inputs, assignment.auxiliary));
    assert!(matches!(result, Err(ProveError::Unsatisfied(_))));
}

#[test]
fn epochs_cannot_be_dropped_swapped_or_moved_to_another_service() {
    let misplaced = (1, Check::Entry, Fault::OutOfPlace("epoch 2".to_owned()));
    assert_eq!(after(|e| drop(e.remove(0))), misplaced);
    assert_eq!(after(|e| e.swap(0, 1)), misplaced);
    let elsewhere = signed(&genesis(1, keys().clone(), None), HONEST.epochs.clone());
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
    use_protocol(Protocol::SetHash);
    const P: &str = "73eda753299d7d483339d80809a1d80553bda402fffe5bfeffffffff00000001";
    let delta = HONEST.epochs[0].batches[0].statement.delta.to_string();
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
    use_protocol(Protocol::SetHash);
    let trace = honest_trace();
    assert_eq!(
        rejection(&trace.replacen("\"sealed_at\":0", "\"sealed_at\":1", 1)),
        (1, Check::Entry, Fault::NotCovered)
    );
    assert_eq!(
        rejection(&trace.replacen("\"capacity\":2", "\"capacity\":3", 1)),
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

    let mut entries = signed(&HONEST.genesis, HONEST.epochs.clone());
    entries.remove(2);
    assert_eq!(rejection(&lines(&entries)), (2, Check::Entry, Fault::End));
    assert!(matches!(rejection(&trace.repeat(2)).2, Fault::OutOfPlace(_)));
    let (_, _, escape) = rejection(&trace.replacen("{\"epoch\"", "{\"\\u001b[2Kvalid\"", 1));
    assert!(!escape.to_string().contains('\u{1b}'));
}

#[test]
fn swapped_unpinned_or_unfit_keys_are_rejected() {
    let pins = Pins { version: PINS_VERSION, service: HONEST.genesis.service, keys: keys().pins() };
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
    assert_eq!(fault(&pinned, |k| k.circuits[2].capacity += 1), unpinned(Role::Combine, 12));
    assert_eq!(fault(&pinned, |k| k.circuits.swap(0, 1)), Some(Fault::KeySet));

    let unfit = |error| Some(Fault::UnfitKey { role: Role::Audit, size: 14, error });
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
    let preloaded = genesis(0, keys().clone(), Some(Element(HONEST.midway.1.commit())));
    assert_eq!(
        rejection(&lines(&signed(&preloaded, Vec::new()))),
        (0, Check::Entry, Fault::Preloaded)
    );
}

#[test]
fn only_the_operator_upgrades_and_a_retired_key_signs_nothing_later() {
    let (service, thief, heir) =
        (HONEST.genesis.id(), Operator::from_seed(&[3; 32]), Operator::from_seed(&[4; 32]));
    let entries = signed(&HONEST.genesis, HONEST.epochs.clone());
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
        &HONEST.genesis,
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
