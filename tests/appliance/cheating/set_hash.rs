//! The cheating operator on protocol 1: its honest trace, and the cheats on its chunks and its sums.

use std::sync::LazyLock;

use sumac_apps::ledger::{Ledger, account_key};
use sumac_circuits::{
    circuit::{Circuit, witness},
    memory::set_hash::combine::{self, Tree},
    request::RequestCircuit,
};
use sumac_groth16::{ProveError, Prover, Witness};
use sumac_protocol::{
    F,
    commitment::{PointOpening, ZERO},
    encoding::{Element, elements},
    keys::{KeySet, Role},
    proof::Proof,
    service::EpochNumber,
    trace::{Attestation, Batch, Chunk, Combination, Epoch},
    verifier::{Check, Fault},
};
use sumac_testkit::Rehearsal;

use super::{after, false_proof, genesis, prover};
use crate::harness::*;

static PROVER: LazyLock<Prover> = LazyLock::new(|| prover(Protocol::SetHash));

fn keys() -> &'static KeySet {
    &LEDGER_KEYS.of(Protocol::SetHash).1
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
    Honest { epochs: vec![first, close(&mut service, 6, &mut state)], midway }
});

pub fn honest_epochs() -> Vec<Epoch> {
    HONEST.epochs.clone()
}

#[test]
fn a_dropped_repeated_or_reordered_chunk_is_rejected() {
    use_protocol(Protocol::SetHash);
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
    use_protocol(Protocol::SetHash);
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
    use_protocol(Protocol::SetHash);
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
