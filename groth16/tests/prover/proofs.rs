//! Proving, and what happens when the witness or the device is wrong.

use std::time::Duration;

use blstrs::{G1Projective, G2Projective};
use ff::Field;
use group::Group;
use sumac_groth16::synthetic::DenseCircuit;
use sumac_groth16::{
    BackendError, Choice, Device, F, Proof, ProveError, Prover, Unsatisfied, Witness, select,
};

use crate::circuits::{Cube, Empty, key_for, verifies};

fn faulty_prover(faults: impl IntoIterator<Item = BackendError>) -> Result<Prover, BackendError> {
    Prover::new(&Device::cpu().with_faults(faults), &[key_for(Cube(0))])
}

#[test]
fn bellman_accepts_proofs_under_each_of_a_provers_keys() {
    let circuits = [0, 1, 2, 30, 31, 33, 5000].map(DenseCircuit::new);
    let keys = circuits.map(key_for);
    let prover = Prover::new(&Device::cpu(), &keys).unwrap();
    for (index, witness) in circuits.iter().map(DenseCircuit::witness).enumerate() {
        assert!(verifies(&keys[index], &prover.prove(index, &witness).unwrap(), witness.inputs()));
    }
    assert_eq!(prover.prove(keys.len(), &circuits[0].witness()), Err(ProveError::NoSuchKey(7)));
}

#[test]
fn an_empty_circuit_and_an_all_zero_witness_can_be_proved() {
    let keys = [key_for(Empty), key_for(Cube(0))];
    let prover = Prover::new(&Device::cpu(), &keys).unwrap();
    let zeros = Witness::new(vec![F::ZERO; 2], vec![F::ZERO; 9]);
    for (index, witness) in [Witness::new(vec![], vec![]), zeros].iter().enumerate() {
        assert!(verifies(&keys[index], &prover.prove(index, witness).unwrap(), witness.inputs()));
    }
}

#[test]
fn bellman_rejects_an_altered_proof_or_input() {
    let (key, circuit) = (key_for(Cube(0)), Cube(201));
    let prover = Prover::new(&Device::cpu(), std::slice::from_ref(&key)).unwrap();
    let proof = prover.prove(0, &circuit.witness()).unwrap();
    assert!(verifies(&key, &proof, &circuit.inputs()));

    let (g1, g2) = (G1Projective::generator(), G2Projective::generator());
    for altered in [
        Proof { a: (g1 + proof.a).into(), ..proof },
        Proof { b: (g2 + proof.b).into(), ..proof },
        Proof { c: (g1 + proof.c).into(), ..proof },
    ] {
        assert!(!verifies(&key, &altered, &circuit.inputs()));
    }
    for index in 0..2 {
        let mut inputs = circuit.inputs();
        inputs[index] += F::ONE;
        assert!(!verifies(&key, &proof, &inputs));
    }
}

#[test]
fn two_proofs_of_one_witness_share_no_point() {
    let prover = Prover::new(&Device::cpu(), &[key_for(Cube(0))]).unwrap();
    let [first, second] = [(); 2].map(|()| prover.prove(0, &Cube(5).witness()).unwrap());
    assert!(first.a != second.a && first.b != second.b && first.c != second.c);
}

#[test]
fn a_wrong_witness_is_a_permanent_error_that_names_the_row() {
    let prover = Prover::new(&Device::cpu(), &[key_for(Cube(0))]).unwrap();
    let wrong = Witness::new(vec![F::from(25), F::from(126)], Cube(5).aux());
    let error = prover.prove(0, &wrong).unwrap_err();
    assert_eq!(error, ProveError::Unsatisfied(Unsatisfied::Row(9)));
}

#[test]
fn a_witness_of_another_shape_never_reaches_the_device() {
    let prover = Prover::new(&Device::cpu(), &[key_for(Cube(0))]).unwrap();
    let before = prover.usage().busy;
    for (inputs, aux) in [(2, 8), (2, 10), (3, 8)] {
        let error = prover.prove(0, &Witness::new(vec![F::ONE; inputs], vec![F::ONE; aux]));
        let shape = Unsatisfied::Shape { expected: (2, 12), found: (inputs, 1 + inputs + aux) };
        assert_eq!(error, Err(shape.into()));
    }
    assert_eq!(prover.usage().busy, before);
}

#[test]
fn a_wrong_result_is_caught_and_costs_one_retry() {
    let prover = faulty_prover([BackendError::WrongResult]).unwrap();
    let error = prover.prove(0, &Cube(5).witness()).unwrap_err();
    assert_eq!(error, BackendError::WrongResult.into());
    assert!(prover.prove(0, &Cube(5).witness()).is_ok());
}

#[test]
fn running_out_of_memory_costs_one_retry() {
    let full = BackendError::OutOfMemory("injected".into());
    let prover = faulty_prover([full.clone()]).unwrap();
    assert_eq!(prover.prove(0, &Cube(5).witness()), Err(full.into()));
    assert!(prover.prove(0, &Cube(5).witness()).is_ok());
}

#[test]
fn a_device_that_fails_the_known_answer_test_gets_no_work() {
    assert_eq!(faulty_prover([BackendError::KnownAnswer]).err(), Some(BackendError::KnownAnswer));
}

#[test]
fn a_fault_lasts_until_a_recovery_succeeds() {
    let (fault, witness) = (BackendError::Fault("injected".into()), Cube(5).witness());
    let prover = faulty_prover([fault.clone(), BackendError::KnownAnswer]).unwrap();
    for _ in 0..2 {
        assert_eq!(prover.prove(0, &witness), Err(fault.clone().into()));
    }
    let busy = prover.usage().busy;

    assert_eq!(prover.recover(), Err(BackendError::KnownAnswer));
    assert_eq!(prover.prove(0, &witness), Err(BackendError::KnownAnswer.into()));
    assert_eq!(prover.recover(), Ok(()));
    assert!(prover.prove(0, &witness).is_ok());
    assert!(prover.usage().busy > busy && busy > Duration::ZERO);
}

#[test]
fn recovering_does_not_disturb_lanes_that_are_proving() {
    let prover = Prover::new(&Device::cpu(), &[key_for(Cube(0))]).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                (0..10).for_each(|x| assert!(prover.prove(0, &Cube(x).witness()).is_ok()))
            });
            scope.spawn(|| (0..3).for_each(|_| assert_eq!(prover.recover(), Ok(()))));
        }
    });
}

#[test]
fn the_cpu_is_one_device_with_one_lane_and_no_card() {
    let devices = select(&Choice::Cpu).unwrap().devices;
    assert_eq!(devices.iter().map(Device::backend).collect::<Vec<_>>(), ["cpu"]);
    let prover = Prover::new(&devices[0], &[]).unwrap();
    assert_eq!((prover.lanes(), prover.usage().memory_bytes), (1, None));
}

#[test]
fn auto_takes_cuda_exactly_when_it_can_be_had_and_says_why() {
    let auto = select(&Choice::Auto).unwrap();
    assert!(auto.reason.contains(&auto.devices[0].to_string()));
    match select(&Choice::Cuda) {
        Ok(cuda) => {
            assert_eq!(auto.devices.len(), cuda.devices.len());
            assert!(auto.devices.iter().all(|device| device.backend() == "cuda"));
        }
        Err(error) => {
            assert_eq!(auto.devices[0].backend(), "cpu");
            let error = error.to_string();
            let why = error.strip_prefix("the CUDA back end is unavailable: ").unwrap();
            assert!(!why.is_empty() && auto.reason.ends_with(why));
        }
    }
}
