//! The masks of an epoch's sums, and the blindings of its commitments.

use std::collections::BTreeSet;

use sumac_protocol::{
    F,
    encoding::Bytes,
    memory::epoch_sum::hiding::{Attempt, Hiding, Link},
    service::{Blinder, EpochNumber},
};

fn attempt(epoch: u64, nonce: u8) -> Attempt {
    Attempt { epoch: EpochNumber(epoch), nonce: Bytes([nonce; 16]) }
}

/// The secrets of an epoch of the requests 1 to 3, in two batches, whose audit has `audits` proofs.
fn ring(secret: u8, attempt: Attempt, audits: u64) -> Vec<Hiding> {
    let batches = [Link::around_batch(1, 2), Link::around_batch(3, 1)];
    let audits = (0..audits).map(|index| Link::around_audit(index, audits, 1, 3));
    let derive = |links| Hiding::derive(&Blinder::new(&[secret; 32]), attempt, links);
    batches.into_iter().chain(audits).map(derive).collect()
}

#[test]
fn each_proof_subtracts_the_mask_that_the_one_before_it_in_the_ring_adds() {
    for audits in 1..6 {
        let ring = ring(1, attempt(1, 0), audits);
        for (before, after) in ring.iter().zip(ring.iter().cycle().skip(1)) {
            assert_eq!(before.masks.added, after.masks.subtracted);
        }
    }
}

#[test]
fn no_mask_and_no_blinding_serves_another_proof_attempt_epoch_or_operator() {
    let fresh = || Attempt::fresh(EpochNumber(1));
    let attempts = [attempt(1, 0), attempt(1, 1), attempt(2, 0), fresh(), fresh()];
    let mut secrets: Vec<_> = attempts.into_iter().flat_map(|tried| ring(1, tried, 5)).collect();
    secrets.extend(ring(2, attempt(1, 0), 5));
    let values = |hiding: &Hiding| [hiding.masks.added.0, hiding.kappa(Bytes([0; 32]), &[])];
    let different: BTreeSet<F> = secrets.iter().flat_map(values).collect();
    assert_eq!(different.len(), 2 * 6 * 7);
}

#[test]
fn a_blinding_can_be_derived_again_and_changes_with_the_key_and_with_any_early_value() {
    let kappa = |key: u8, early: &[u64]| {
        let early: Vec<_> = early.iter().copied().map(F::from).collect();
        ring(1, attempt(1, 0), 1)[0].kappa(Bytes([key; 32]), &early)
    };
    let first = kappa(0, &[1, 2]);
    assert_eq!(kappa(0, &[1, 2]), first);
    let others = [kappa(1, &[1, 2]), kappa(0, &[1, 3]), kappa(0, &[2, 1]), kappa(0, &[1, 2, 0])];
    assert!(!others.contains(&first));
}
