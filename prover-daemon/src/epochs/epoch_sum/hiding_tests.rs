//! The commitments that the daemon makes, against someone who has guessed every early value.
//! `groth16/tests/prover/two_rounds.rs` shows what a `κ` that is zero or shared gives away.

use ff::Field;
use sumac_circuits::{
    circuit::BothRounds,
    memory::epoch_sum::leaf::{LeafChange, LeafCircuit},
};
use sumac_groth16::{Trapdoor, setup};
use sumac_protocol::{
    F,
    encoding::Bytes,
    memory::epoch_sum::hiding::{Attempt, Hiding, Link},
    proof::Commitment,
    service::{Blinder, EpochNumber},
};

use super::work::{Hidden, Work};
use crate::provers::job::{Input, Opening};

fn blank() -> LeafCircuit {
    LeafCircuit::blank(1, 10, 1)
}

/// A proof with one slot, at `index`. All such proofs have the same place in the same attempt.
fn proof(index: u64) -> Hidden {
    let attempt = Attempt { epoch: EpochNumber(1), nonce: Bytes([0; 16]) };
    let hiding = Hiding::derive(&Blinder::new(&[1; 32]), attempt, Link::around_audit(1, 2, 1, 1));
    let changes = vec![LeafChange { index, old: None, new: None, drop: false }];
    Hidden { work: Work::Leaves(LeafCircuit { changes, ..blank() }), hiding, key: Bytes([0; 32]) }
}

#[test]
fn a_commitment_has_a_kappa_that_is_not_zero_and_that_no_other_values_share() {
    let challenges = BothRounds::blank(&blank()).challenges;
    let r1cs = sumac_keys::compile(&BothRounds::blank(&blank())).unwrap();
    let key = setup(r1cs, &Trapdoor::random(), &|_, _| ()).unwrap();
    let [Opening { kappa: of_another, .. }, opening] =
        [5, 6].map(|index| proof(index).first_round().unwrap().0);
    let commitment = opening.commit_on_cpu(&key).unwrap();

    let guessed_under = |kappa| Commitment::new(&key.commitment(&opening.early, kappa).unwrap());
    assert_ne!(commitment, guessed_under(F::ZERO));
    assert_ne!(commitment, guessed_under(of_another));

    let input = proof(6).second_round(&key, commitment, challenges).unwrap();
    let Input::SecondRound { kappa, .. } = input else { panic!("expected a second round") };
    assert_eq!(commitment, guessed_under(kappa));
}
