//! Honest ceremonies, and the keys that they give.

use std::sync::{Arc, Mutex};

use bellman::{Circuit, ConstraintSystem, LinearCombination, SynthesisError};
use ff::Field;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use sumac_groth16::ceremony::{Ceremony, CeremonyError, MAX_CIRCUITS, Verifier, begin};
use sumac_groth16::synthetic::DenseCircuit;
use sumac_groth16::{Device, F, Prover, ProvingKey, R1cs, Trapdoor, setup};

use crate::circuits::{Cube, Empty, secrets, verifies};
use crate::stage::{Parts, QUIET, Stage};

/// Shaped like a hash: long forms with coefficients of every size, some used by several rows and
/// matrices. It has more terms than one task takes, and so has the constant's column alone.
struct Mixer;

impl Circuit<F> for Mixer {
    fn synthesize<CS: ConstraintSystem<F>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        let rng = &mut StdRng::seed_from_u64(3);
        let mut x = vec![cs.alloc_input(|| "input", || Ok(F::ZERO))?];
        for _ in 0..60 {
            x.push(cs.alloc(|| "x", || Ok(F::ZERO))?);
        }
        let mut form = |length: usize| {
            let constant = LinearCombination::zero() + (F::random(rng), CS::one());
            (0..length).fold(constant, |sum, _| {
                let sizes = [F::ONE, -F::ONE, F::from(2), -F::from(1 << 40), F::random(rng)];
                sum + (sizes[rng.random_range(0..5)], x[rng.random_range(0..x.len())])
            })
        };
        for _ in 0..50 {
            let (long, other) = (form(30), form(3));
            cs.enforce(|| "shared", |a| a + &long, |b| b + &long, |c| c + &other);
            cs.enforce(|| "shared again", |a| a + &long, |b| b + &other, |c| c);
        }
        for _ in 0..1400 {
            let [u, v, w] = [0, 0, 1].map(&mut form);
            cs.enforce(|| "constants", |a| a + &u, |b| b + &v, |c| c + &w);
        }
        Ok(())
    }
}

#[test]
fn bellman_accepts_proofs_under_the_keys_of_a_three_party_ceremony() {
    let stage = Stage::small();
    let keys = stage.keys(&stage.run(&["first", "second", "third"])).unwrap();
    assert_ne!(keys[0].verifying_key().delta_g1, keys[1].verifying_key().delta_g1);
    for (key, witness) in keys.iter().zip([Cube(9).witness(), DenseCircuit::filling(2).witness()]) {
        key.write(&stage.path()).unwrap();
        let key = Arc::new(ProvingKey::read(&stage.path()).unwrap());
        assert_eq!(key.check(), Ok(()));
        let prover = Prover::new(&Device::cpu(), std::slice::from_ref(&key)).unwrap();
        let proof = prover.prove(0, &witness).unwrap();
        assert!(verifies(&key, &proof, witness.inputs()));
        assert!(!verifies(&key, &proof, &vec![F::ONE; witness.inputs().len()]));
    }
}

#[test]
fn the_initial_points_are_those_of_a_setup_that_knows_the_trapdoor() {
    let compiled = [R1cs::compile(Mixer), R1cs::compile(Cube(0)), R1cs::compile(Empty)];
    let stage = Stage::new(compiled.map(Result::unwrap).to_vec());
    let initial = Parts::of(&stage.begin());
    for (r1cs, queries) in stage.circuits.iter().zip(&initial.queries) {
        // A setup refuses γ = δ = 1, so take each query from a key in which its own divisor is 1.
        let key = |gamma, delta| {
            let [tau, alpha, beta, ..] = secrets();
            let trapdoor = Trapdoor::from_scalars([tau, alpha, beta, gamma, delta]);
            setup(r1cs.clone(), &trapdoor, &|_, _| ()).unwrap()
        };
        let (inputs, key) = (key(F::ONE, F::from(2)), key(F::from(2), F::ONE));
        let g1 = |points: &[blstrs::G1Affine]| -> Vec<u8> {
            points.iter().flat_map(|point| point.to_uncompressed()).collect()
        };
        let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let expected = [
            g1(&inputs.verifying_key().ic),
            g1(key.a().bases),
            words(key.a().variables),
            key.b().bases.iter().flat_map(|point| point.to_uncompressed()).collect(),
            words(key.b().variables),
            g1(key.h()),
            g1(key.l().bases),
            words(key.l().variables),
            Vec::new(),
            Vec::new(),
        ];
        assert!(*queries == expected, "{r1cs:?}");
    }
}

#[test]
fn the_smallest_domains_and_a_repeated_domain_work() {
    let [none, one] =
        [R1cs::compile(Empty), R1cs::compile(DenseCircuit::new(0))].map(Result::unwrap);
    let stage = Stage::new(vec![none, one.clone(), one]);
    assert_eq!(stage.keys(&stage.run(&["only"])).unwrap().len(), 3);
}

#[test]
fn beginning_is_deterministic_and_contributing_is_not() {
    let stage = Stage::small();
    assert!(stage.begin() == stage.begin());
    assert_ne!(stage.keys(&stage.run(&["a"])).unwrap(), stage.keys(&stage.run(&["a"])).unwrap());
}

#[test]
fn the_final_transcript_lists_the_hash_that_each_contributor_was_given() {
    let stage = Stage::small();
    stage.begin();
    let open = || Ceremony::open(&stage.path()).unwrap();
    let given = ["first", "second"].map(|name| {
        let transcript = open().contribute(name.parse().unwrap(), &stage.path(), QUIET).unwrap();
        (name.to_owned(), transcript.head())
    });
    let ceremony = open();
    let listed = ceremony.transcript().contributions();
    let listed: Vec<_> = listed.map(|(party, hash)| (party.name().to_string(), hash)).collect();
    assert_eq!(listed, given);
}

#[test]
fn a_ceremony_needs_a_circuit_and_cannot_have_too_many() {
    let stage = Stage::small();
    for count in [0, MAX_CIRCUITS + 1] {
        let circuits = (0..count).map(|_| R1cs::compile(Empty));
        let result = begin(&stage.path(), "x".parse().unwrap(), stage.phase1(), circuits, QUIET);
        assert!(matches!(result, Err(CeremonyError::Limit)));
    }
}

#[test]
fn each_step_reports_each_circuit_from_nothing_to_its_total() {
    let (stage, reports) = (Stage::small(), Mutex::new(Vec::new()));
    let record = |circuit, done, total| reports.lock().unwrap().push((circuit, done, total));
    let check = || {
        let reports = std::mem::take(&mut *reports.lock().unwrap());
        let runs: Vec<_> = reports.chunk_by(|a, b| a.0 == b.0).collect();
        assert!(reports.is_sorted() && runs.len() == 2);
        assert!(runs.iter().all(|run| run[0].1 == 0 && run[run.len() - 1].1 == run[0].2));
    };
    let (path, text) = (stage.path(), || "x".parse().unwrap());
    begin(&path, text(), stage.phase1(), stage.circuits.iter().cloned().map(Ok), &record).unwrap();
    check();
    Ceremony::open(&path).unwrap().contribute(text(), &path, &record).unwrap();
    check();
    let mut verifier = Verifier::new(Ceremony::open(&path).unwrap(), stage.phase1(), 2).unwrap();
    for r1cs in &stage.circuits {
        verifier.next_key(r1cs.clone(), &record).unwrap();
    }
    check();
}
