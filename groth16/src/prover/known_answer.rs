//! The test that a back end passes before it is given real work.
//!
//! A small key from a fixed trapdoor is loaded beside the real ones, so that the test takes the
//! same path as they will: sparse products, NTTs and sums in both groups.

use std::sync::{Arc, OnceLock};

use bellman::{Circuit, ConstraintSystem, SynthesisError};
use ff::Field;
use sha2::{Digest, Sha256};
use sumac_gpu_kernels::Sums;

use crate::backend::Backend;
use crate::synthetic::DenseCircuit;
use crate::{BackendError, Device, F, ProvingKey, R1cs, Trapdoor, Witness, setup};

/// SHA-256 of the three sums, compressed.
const ANSWER: &str = "774cc430beaac611b899acc0327a00696a5764ab3a30d039bb542846159f62e3";

/// Opens `device` with `keys` and the test's key, and returns the back end if it passes.
pub(super) fn open_tested(
    device: &Device,
    keys: &[Arc<ProvingKey>],
) -> Result<Box<dyn Backend>, BackendError> {
    let backend = device.open(&[keys, &[key()]].concat())?;
    let sums = backend.sums(keys.len(), &Question::witness())?;
    if digest(&sums) == ANSWER { Ok(backend) } else { Err(BackendError::KnownAnswer) }
}

fn digest(Sums { a, b, hl }: &Sums) -> String {
    let bytes = [&a.to_compressed()[..], &b.to_compressed(), &hl.to_compressed()].concat();
    format!("{:x}", Sha256::digest(bytes))
}

fn key() -> Arc<ProvingKey> {
    static KEY: OnceLock<Arc<ProvingKey>> = OnceLock::new();
    if let Some(key) = KEY.get() {
        return key.clone();
    }
    // Made outside the lock: while setup waits for rayon, this thread may pick up a second caller.
    let r1cs = R1cs::compile(Question).expect("the test circuit compiles");
    let trapdoor = Trapdoor::from_scalars([2, 3, 5, 7, 11].map(F::from));
    let key = setup(r1cs, &trapdoor, &|_, _| ()).expect("the test trapdoor is valid");
    KEY.get_or_init(|| Arc::new(key)).clone()
}

/// Full-width values, then the scalars that sums most often get wrong, with their squares.
struct Question;

impl Question {
    const DENSE: DenseCircuit = DenseCircuit::new(90);

    fn awkward() -> impl Iterator<Item = F> {
        let wide = F::from(7).invert().expect("not zero");
        [F::ZERO, F::ONE, -F::ONE, wide].into_iter().cycle().take(33)
    }

    fn witness() -> Witness {
        let dense = Self::DENSE.witness();
        let mut aux = dense.assignment()[1 + dense.inputs().len()..].to_vec();
        aux.extend(Self::awkward().flat_map(|x| [x, x.square()]));
        Witness::new(dense.inputs().to_vec(), aux)
    }
}

impl Circuit<F> for Question {
    fn synthesize<CS: ConstraintSystem<F>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        Self::DENSE.synthesize(cs)?;
        for value in Self::awkward() {
            let x = cs.alloc(|| "x", || Ok(value))?;
            let square = cs.alloc(|| "square", || Ok(value.square()))?;
            cs.enforce(|| "squaring", |a| a + x, |b| b + x, |c| c + square);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_known_answer_is_a_valid_proof() {
        let (key, witness) = (key(), Question::witness());
        let backend = Device::cpu().open(std::slice::from_ref(&key)).unwrap();
        let sums = backend.sums(0, &witness).unwrap();
        let found = digest(&sums);
        let proof = crate::prover::randomise(sums, key.verifying_key());
        let verifier = groth16::prepare_verifying_key(key.verifying_key());
        groth16::verify_proof(&verifier, &proof, witness.inputs()).unwrap();
        assert_eq!(found, ANSWER);
        assert_eq!(key.r1cs().log_domain(), 7);
    }
}
