//! Key files of format 2, which hold keys for proofs in two rounds.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use blstrs::{G1Affine, G1Projective, G2Affine};
use ff::Field;
use group::CurveAffine;
use sumac_groth16::synthetic::FractionCircuit;
use sumac_groth16::{Device, F, InvalidKey, KeyFileError, Proof, Prover, ProvingKey};

use crate::circuits::{eta, secrets, two_round_key};
use crate::key_file::{G1, G2, bytes_of, forged, read, stray_point};
use crate::two_rounds::holds;

const EARLY: usize = 2;
/// Where the header's count of early variables starts, and then the verifying key.
const EARLY_COUNT: usize = 48;
const HEADER: usize = EARLY_COUNT + 4;

/// The key of `FractionCircuit` under the tests' trapdoor.
fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-2.key")
}

/// The fixture's bytes, and where its parts start.
struct Stored {
    bytes: Vec<u8>,
    late_variables: usize,
    eta: usize,
    early_bases: usize,
    early_variables: usize,
}

impl Stored {
    fn new() -> Self {
        let bytes = fs::read(fixture()).unwrap();
        let key = read(&bytes).unwrap();
        let (a, b) = (key.a().bases.len(), key.b().bases.len());
        let in_g1 = 3 + key.verifying_key().ic.len() + a + key.h().len() + key.l().bases.len();
        let late_variables = HEADER + in_g1 * G1 + (3 + b) * G2 + 4 * (a + b);
        let early_variables = bytes.len() - 32 - 4 * EARLY;
        let early_bases = early_variables - EARLY * G1;
        Self { bytes, late_variables, eta: early_bases - G1 - G2, early_bases, early_variables }
    }

    fn check_with(&self, offset: usize, patch: &[u8]) -> Result<(), InvalidKey> {
        forged(&self.bytes, offset, patch).unwrap().check()
    }
}

#[test]
fn the_same_trapdoor_gives_the_stored_key_of_format_2_byte_for_byte() {
    let key = two_round_key(&FractionCircuit::new(EARLY));
    assert!(bytes_of(&key) == fs::read(fixture()).unwrap());
    let stored = ProvingKey::read(&fixture()).unwrap();
    assert_eq!((stored.check(), &stored), (Ok(()), &*key));
    let digest: String = key.r1cs().digest().iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(digest, "a6f508f1b3220de19f15da43f109bac5ed7b8bb611ac63caa6a9474c8bbdb5e9");
}

#[test]
fn a_key_of_format_2_that_is_cut_off_or_damaged_is_refused() {
    let Stored { bytes, eta, .. } = Stored::new();
    for at in (0..=HEADER).chain((eta..bytes.len()).step_by(13)) {
        assert!(matches!(read(&bytes[..at]), Err(KeyFileError::CutOff { .. })), "length {at}");
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << (at % 8);
        assert!(read(&damaged).is_err(), "byte {at}");
    }
    assert!(forged(&bytes, 8, &[1]).is_err());
    for count in [0, 1, u32::MAX] {
        let error = forged(&bytes, EARLY_COUNT, &count.to_le_bytes()).unwrap_err();
        assert!(matches!(error, KeyFileError::Malformed(_)), "{error}");
    }
}

#[test]
fn a_forged_list_of_early_variables_is_refused() {
    let Stored { bytes, early_variables, .. } = Stored::new();
    for list in [[6, 3], [3, 3], [2, 3], [3, 9], [3, u32::MAX]] {
        let error = forged(&bytes, early_variables, list.map(u32::to_le_bytes).as_flattened());
        assert!(matches!(error, Err(KeyFileError::Malformed(_))), "{list:?}");
    }
}

#[test]
fn a_key_whose_early_column_may_depend_on_others_is_refused() {
    let Stored { mut bytes, eta, early_variables, .. } = Stored::new();
    // The fractions, variables 5 and 8, stand apart only in rows 1 and 3 of A, which are emptied.
    let rows = read(&bytes).unwrap().r1cs().rows();
    for row in [1, 3] {
        bytes[eta - 3 * 4 * rows + 4 * row..][..4].fill(0);
    }
    assert!(forged(&bytes, early_variables, &3u32.to_le_bytes()).is_ok());
    let error = forged(&bytes, early_variables, &5u32.to_le_bytes()).unwrap_err();
    assert!(error.to_string().contains("may depend on others"), "{error}");
}

#[test]
fn the_full_check_refuses_a_variable_with_both_bases() {
    let stored = Stored::new();
    let checked = stored.check_with(stored.late_variables, &3u32.to_le_bytes());
    assert_eq!(checked, Err(InvalidKey::BothBases(3)));
}

#[test]
fn the_full_check_refuses_an_eta_that_is_inconsistent_or_related() {
    let stored = Stored::new();
    let in_g1 = |x: F| G1Affine::from(G1Affine::generator() * x).to_uncompressed();
    let in_g2 = |x: F| G2Affine::from(G2Affine::generator() * x).to_uncompressed();
    let with_eta = |x, y| stored.check_with(stored.eta, &[&in_g1(x)[..], &in_g2(y)].concat());
    assert_eq!(with_eta(eta(), eta()), Ok(()));
    assert_eq!(with_eta(eta(), -eta()), Err(InvalidKey::Inconsistent("eta")));

    let [.., gamma, delta] = secrets();
    for x in [F::ONE, gamma, delta].into_iter().flat_map(|x| [x, -x]) {
        assert_eq!(with_eta(x, x), Err(InvalidKey::RelatedSecrets));
    }
    for delta in [F::ONE, -F::ONE] {
        let mut bytes = stored.bytes.clone();
        bytes[HEADER + 2 * G1..][..G1].copy_from_slice(&in_g1(delta));
        let key = forged(&bytes, HEADER + 3 * G1 + 2 * G2, &in_g2(delta)).unwrap();
        assert_eq!(key.check(), Err(InvalidKey::RelatedSecrets));
    }
}

/// Whether a prover can add 1 to its first early value after committing, by moving that value's base
/// from `D` into `C`.
fn an_early_base_moves_into_c(key: &ProvingKey) -> bool {
    let prover = Prover::new(&Device::cpu(), &[Arc::new(key.clone())]).unwrap();
    let (mut circuit, kappa) = (FractionCircuit::new(EARLY), F::from(77));
    let committed = prover.commit(0, &circuit.values, kappa).unwrap();

    circuit.values[0] += F::ONE;
    let witness = circuit.witness(F::from(1000));
    let changed = prover.commit(0, &circuit.values, kappa).unwrap();
    let proof = prover.prove_committed(0, &witness, kappa, changed).unwrap();
    let moved = Proof { c: (G1Projective::from(proof.c) + key.early().bases[0]).into(), ..proof };
    holds(key, &moved, committed, witness.inputs())
}

#[test]
fn an_eta_equal_to_delta_would_let_an_early_value_change_and_the_full_check_refuses_it() {
    let stored = Stored::new();
    let honest = read(&stored.bytes).unwrap();
    assert!(!an_early_base_moves_into_c(&honest));

    // The key that a setup or a ceremony would give if it used one secret for both.
    let (vk, eta_over_delta) = (honest.verifying_key(), eta() * secrets()[4].invert().unwrap());
    let mut patch = [&vk.delta_g1.to_uncompressed()[..], &vk.delta_g2.to_uncompressed()].concat();
    for base in honest.early().bases {
        patch.extend(G1Affine::from(base * eta_over_delta).to_uncompressed());
    }
    let shared = forged(&stored.bytes, stored.eta, &patch).unwrap();
    assert!(an_early_base_moves_into_c(&shared));
    assert_eq!(shared.check(), Err(InvalidKey::RelatedSecrets));
}

#[test]
fn the_full_check_finds_an_early_point_outside_the_subgroup() {
    let stored = Stored::new();
    let g1: G1Affine = stray_point(|bytes| G1Affine::from_compressed_unchecked(bytes).into());
    let g2: G2Affine = stray_point(|bytes| G2Affine::from_compressed_unchecked(bytes).into());
    for (offset, patch, part) in [
        (stored.eta, &g1.to_uncompressed()[..], "verifying key"),
        (stored.eta + G1, &g2.to_uncompressed(), "verifying key"),
        (stored.early_bases + G1, &g1.to_uncompressed(), "early query"),
    ] {
        assert_eq!(stored.check_with(offset, patch), Err(InvalidKey::Subgroup(part)));
    }
}
