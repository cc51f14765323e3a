//! A card that fails costs an error and a retry. Each fault is injected in a process of its own.
//!
//! The emulator counts launches from the start of the process. The twiddles take the first 10, the
//! known-answer test goes on to about 100, and each proof takes about 60 more.

use std::sync::Arc;

use crate::harness::{card, in_processes};
use sumac_groth16::synthetic::DenseCircuit;
use sumac_groth16::{
    BackendError, Choice, F, ProveError, Prover, ProvingKey, R1cs, Trapdoor, select, setup,
};

const CIRCUIT: DenseCircuit = DenseCircuit::new(20);

/// Each MSM in turn, with no tables, and `fault`.
fn with_either_msm(fault: &str) -> [String; 2] {
    ["sumac", "sppark"].map(|msm| format!("SUMAC_CUDA_MSM={msm} SUMAC_CUDA_TABLE_MB=0 {fault}"))
}

fn open() -> Result<Prover, BackendError> {
    let trapdoor = Trapdoor::from_scalars([13, 17, 19, 23, 29].map(F::from));
    let key: ProvingKey = setup(R1cs::compile(CIRCUIT).unwrap(), &trapdoor, &|_, _| ()).unwrap();
    Prover::new(&select(&Choice::Cuda).unwrap().devices[0], &[Arc::new(key)])
}

/// A proof is returned only if it verifies.
fn prove(prover: &Prover) -> Result<(), ProveError> {
    prover.prove(0, &CIRCUIT.witness()).map(drop)
}

fn first_failure(prover: &Prover) -> BackendError {
    match (0..3).find_map(|_| prove(prover).err()) {
        Some(ProveError::Backend(error)) => error,
        other => panic!("expected the card to fail, and got {other:?}"),
    }
}

fn free_bytes() -> u64 {
    card().free_bytes().unwrap()
}

#[test]
#[ignore = "it needs the CUDA emulator: see `make test-gpu`"]
fn on_the_emulator_a_failure_while_loading_leaks_nothing_and_the_next_load_works() {
    let faults = ["FAIL_ALLOC=20", "FAIL_LAUNCH=4", "FAIL_LAUNCH=16"];
    let cases = faults
        .map(|fault| format!("SUMAC_CUDA_MSM=sumac SUMAC_CUDA_TABLE_MB=0 CUDA_ON_CPU_{fault}"));
    let Some(case) = in_processes(&cases) else { return };
    let empty = free_bytes();
    match open().err().unwrap() {
        BackendError::OutOfMemory(_) => assert!(case.contains("ALLOC")),
        BackendError::Fault(_) => assert!(case.contains("LAUNCH")),
        other => panic!("{other:?}"),
    }
    assert_eq!(free_bytes(), empty);
    assert_eq!(prove(&open().unwrap()), Ok(()));
}

#[test]
#[ignore = "it needs the CUDA emulator: see `make test-gpu`"]
fn on_the_emulator_a_failed_launch_costs_one_proof_and_leaks_nothing() {
    if in_processes(&with_either_msm("CUDA_ON_CPU_FAIL_LAUNCH=120")).is_none() {
        return;
    }
    let (empty, prover) = (free_bytes(), open().unwrap());
    let loaded = free_bytes();
    assert!(matches!(first_failure(&prover), BackendError::Fault(_)));
    assert_eq!(prover.recover(), Ok(()));
    assert_eq!(prove(&prover), Ok(()));
    assert_eq!(free_bytes(), loaded);
    drop(prover);
    assert_eq!(free_bytes(), empty);
}

#[test]
#[ignore = "it needs the CUDA emulator: see `make test-gpu`"]
fn on_the_emulator_a_kernel_fault_loses_its_card_for_good() {
    if in_processes(&with_either_msm("CUDA_ON_CPU_FAIL_KERNEL=120")).is_none() {
        return;
    }
    let prover = open().unwrap();
    assert!(matches!(first_failure(&prover), BackendError::Lost(_)));
    assert!(matches!(first_failure(&prover), BackendError::Lost(_)));
    assert!(matches!(prover.recover(), Err(BackendError::Lost(_))));
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn damaged_card_memory_gives_no_proof_until_the_keys_are_loaded_again() {
    // The known-answer test makes the first proof.
    let case = "SUMAC_CUDA_MSM=sumac SUMAC_CUDA_TABLE_MB=0 SUMAC_CUDA_CORRUPT_PROOF=2";
    if in_processes(&[case]).is_none() {
        return;
    }
    let prover = open().unwrap();
    for _ in 0..2 {
        assert_eq!(prove(&prover), Err(BackendError::WrongResult.into()));
    }
    assert_eq!(prover.recover(), Ok(()));
    assert_eq!(prove(&prover), Ok(()));
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn a_card_that_is_wrong_from_the_start_fails_the_known_answer_test() {
    let case = "SUMAC_CUDA_MSM=sumac SUMAC_CUDA_TABLE_MB=0 SUMAC_CUDA_CORRUPT_PROOF=1";
    if in_processes(&[case]).is_some() {
        assert_eq!(open().err(), Some(BackendError::KnownAnswer));
    }
}
