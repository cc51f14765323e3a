//! Whole proofs from the CUDA back end, judged by bellman's verifier.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crate::harness::{in_processes, require_card};
use bellman::{Circuit, ConstraintSystem, LinearCombination, SynthesisError};
use ff::Field;
use sumac_groth16::synthetic::{DenseCircuit, FractionCircuit};
use sumac_groth16::{
    BackendError, Choice, Device, F, ProveError, Prover, ProvingKey, R1cs, SelectError, Trapdoor,
    Witness, select, setup,
};

fn key(circuit: impl Circuit<F>) -> Arc<ProvingKey> {
    let trapdoor = Trapdoor::from_scalars([13, 17, 19, 23, 29].map(F::from));
    Arc::new(setup(R1cs::compile(circuit).unwrap(), &trapdoor, &|_, _| ()).unwrap())
}

fn cards() -> Vec<Device> {
    select(&Choice::Cuda).unwrap().devices
}

fn prove_and_verify(prover: &Prover, keys: &[Arc<ProvingKey>], index: usize, witness: &Witness) {
    let proof = prover.prove(index, witness).unwrap();
    let verifier = groth16::prepare_verifying_key(keys[index].verifying_key());
    groth16::verify_proof(&verifier, &proof, witness.inputs()).unwrap();
}

/// A public number and its binary digits: a witness of bits, and one form as long as any of ours.
#[derive(Clone, Copy)]
struct Digits(F);

impl Digits {
    const BITS: usize = 255;

    fn bits(self) -> Vec<F> {
        let bytes = self.0.to_bytes_le();
        (0..Self::BITS).map(|at| F::from(u64::from(bytes[at / 8] >> (at % 8) & 1))).collect()
    }

    fn witness(self) -> Witness {
        Witness::new(vec![self.0], self.bits())
    }
}

impl Circuit<F> for Digits {
    fn synthesize<CS: ConstraintSystem<F>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        let number = cs.alloc_input(|| "number", || Ok(self.0))?;
        let (mut sum, mut weight) = (LinearCombination::zero(), F::ONE);
        for value in self.bits() {
            let bit = cs.alloc(|| "bit", || Ok(value))?;
            cs.enforce(|| "is a bit", |a| a + bit, |b| b + CS::one() - bit, |c| c);
            (sum, weight) = (sum + (weight, bit), weight.double());
        }
        cs.enforce(|| "adds up", |_| sum, |b| b + CS::one(), |c| c + number);
        Ok(())
    }
}

/// No constraint and no variable: a domain of one point, and no base for B, H or L.
struct Empty;

impl Circuit<F> for Empty {
    fn synthesize<CS: ConstraintSystem<F>>(self, _: &mut CS) -> Result<(), SynthesisError> {
        Ok(())
    }
}

#[test]
fn cuda_is_chosen_where_there_is_a_card_and_refused_with_the_reason_elsewhere() {
    let automatic = select(&Choice::Auto).unwrap();
    match (sumac_gpu_kernels::devices(), select(&Choice::Cuda)) {
        (Ok(found), Ok(chosen)) => {
            assert_eq!(chosen.devices.len(), found.len());
            assert_eq!(automatic.devices[0].backend(), "cuda");
        }
        (Err(why), Err(SelectError::Cuda(said))) => {
            assert_eq!(said, why.to_string());
            assert!(automatic.reason.contains(&said) && automatic.devices[0].backend() == "cpu");
        }
        disagreeing => panic!("{disagreeing:?}"),
    }
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn tiny_circuits_are_proved_with_either_msm() {
    let cases = ["SUMAC_CUDA_MSM=sppark", "SUMAC_CUDA_MSM=sumac"];
    if in_processes(&cases).is_none() {
        return;
    }
    let circuits = [0, 1, 2, 31].map(DenseCircuit::new);
    let keys = [circuits.map(key).as_slice(), &[key(Empty)]].concat();
    let prover = Prover::new(&cards()[0], &keys).unwrap();
    for (index, circuit) in circuits.iter().enumerate() {
        prove_and_verify(&prover, &keys, index, &circuit.witness());
    }
    prove_and_verify(&prover, &keys, circuits.len(), &Witness::new(vec![], vec![]));
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn two_rounds_are_proved_with_either_msm_and_give_the_cpus_commitment() {
    let cases = ["SUMAC_CUDA_MSM=sppark", "SUMAC_CUDA_MSM=sumac SUMAC_CUDA_TABLE_MB=1"];
    if in_processes(&cases).is_none() {
        return;
    }
    let (circuits, kappa) = ([1, 7].map(FractionCircuit::new), -F::from(7));
    let make_key = |circuit: &FractionCircuit| {
        Arc::new(setup(circuit.compile(), &Trapdoor::random(), &|_, _| ()).unwrap())
    };
    let keys = circuits.each_ref().map(make_key);
    let prover = Prover::new(&cards()[0], &keys).unwrap();
    thread::scope(|scope| {
        for (index, (circuit, key)) in circuits.iter().zip(&keys).enumerate() {
            let prover = &prover;
            scope.spawn(move || {
                let commitment = prover.commit(index, &circuit.values, kappa).unwrap();
                assert_eq!(Some(commitment), key.commitment(&circuit.values, kappa));
                // A proof is returned only if it verifies.
                let witness = circuit.witness(F::from(5));
                prover.prove_committed(index, &witness, kappa, commitment).unwrap();
            });
        }
    });
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn a_calibrated_prover_proves_bits_and_refuses_a_false_statement() {
    require_card();
    let keys = [key(Digits(F::ZERO))];
    let prover = Prover::new(&cards()[0], &keys).unwrap();
    for number in [F::ZERO, -F::ONE] {
        prove_and_verify(&prover, &keys, 0, &Digits(number).witness());
    }
    let lie = Witness::new(vec![F::ONE], Digits(F::from(2)).bits());
    assert!(matches!(prover.prove(0, &lie), Err(ProveError::Unsatisfied(_))));
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn a_wrong_msm_is_replaced_and_the_prover_says_so() {
    if in_processes(&["SUMAC_CUDA_CORRUPT_MSM=sumac SUMAC_CUDA_TABLE_MB=0"]).is_none() {
        return;
    }
    let circuit = DenseCircuit::new(10);
    let keys = [key(circuit)];
    let prover = Prover::new(&cards()[0], &keys).unwrap();
    prove_and_verify(&prover, &keys, 0, &circuit.witness());
    let said = prover.usage().fallback.unwrap();
    assert!(
        said.starts_with("the MSM is sppark, because sumac") && said.contains("wrong"),
        "{said}"
    );
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn more_threads_than_lanes_prove_under_different_keys_at_once() {
    let cases = ["SUMAC_CUDA_MSM=sumac SUMAC_CUDA_TABLE_MB=1", "SUMAC_CUDA_MSM=sppark"];
    if in_processes(&cases).is_none() {
        return;
    }
    let dense = DenseCircuit::filling(11);
    let keys = [key(Digits(F::ZERO)), key(dense)];
    let prover = Prover::new(&cards()[0], &keys).unwrap();
    let (memory, busy) = (prover.usage().memory_bytes, prover.usage().busy);
    assert_eq!(prover.lanes(), 2);

    thread::scope(|scope| {
        let (prover, keys) = (&prover, &keys);
        scope.spawn(move || prove_and_verify(prover, keys, 1, &dense.witness()));
        for first in [3, 5] {
            scope.spawn(move || {
                for divisor in [first, first + 8] {
                    let number = F::from(divisor).invert().unwrap();
                    prove_and_verify(prover, keys, 0, &Digits(number).witness());
                }
            });
        }
    });
    assert!(busy > Duration::ZERO && prover.usage().busy > busy);
    assert!(memory > Some(0) && prover.usage().memory_bytes == memory);
}

#[test]
#[ignore = "it needs the CUDA emulator: see `make test-gpu`"]
fn on_the_emulator_each_card_of_a_host_has_its_own_prover() {
    let cases = ["sumac", "sppark"]
        .map(|msm| format!("CUDA_ON_CPU_DEVICES=2 SUMAC_CUDA_MSM={msm} SUMAC_CUDA_TABLE_MB=0"));
    if in_processes(&cases).is_none() {
        return;
    }
    let (circuit, cards) = (DenseCircuit::new(10), cards());
    let keys = [key(circuit)];
    assert_eq!(cards.len(), 2);
    let provers = cards.iter().map(|card| Prover::new(card, &keys).unwrap()).collect::<Vec<_>>();
    thread::scope(|scope| {
        for prover in &provers {
            scope.spawn(|| prove_and_verify(prover, &keys, 0, &circuit.witness()));
        }
    });
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn a_bad_setting_is_an_error_that_names_it() {
    let Some(case) = in_processes(&["SUMAC_CUDA_MSM=fast", "SUMAC_CUDA_TABLE_MB=2G"]) else {
        return;
    };
    let (name, _) = case.split_once('=').unwrap();
    let error = Prover::new(&cards()[0], &[]).err().unwrap();
    assert!(matches!(&error, BackendError::Setting(text) if text.contains(name)), "{error:?}");
}
