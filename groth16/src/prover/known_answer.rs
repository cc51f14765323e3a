//! The test that a back end passes before it is given real work.
//!
//! A small key from a fixed trapdoor is loaded beside the real ones, so that the test takes the
//! same path as they will: sparse products, NTTs, sums in both groups and a commitment.

use std::sync::{Arc, OnceLock};

use bellman::Circuit;
use ff::Field;
use sha2::{Digest, Sha256};
use sumac_gpu_kernels::Sums;

use crate::backend::Backend;
use crate::synthetic::DenseCircuit;
use crate::{BackendError, Compiler, Device, F, ProvingKey, R1cs, Trapdoor, Witness};
use crate::{Variable, setup};

/// SHA-256 of the three sums that a plain key would give, compressed.
const ANSWER: &str = "774cc430beaac611b899acc0327a00696a5764ab3a30d039bb542846159f62e3";
const DELTA: u64 = 11;
const ETA: u64 = 13;

/// Opens `device` with `keys` and the test's key, and returns the back end if it passes.
pub(super) fn open_tested(
    device: &Device,
    keys: &[Arc<ProvingKey>],
) -> Result<Box<dyn Backend>, BackendError> {
    let backend = device.open(&[keys, &[key()]].concat())?;
    let sums = ask(&*backend, keys.len())?;
    if digest(&sums) == ANSWER { Ok(backend) } else { Err(BackendError::KnownAnswer) }
}

/// The sums that the test's key, at `index`, would give if it were plain. An early base times `η / δ` is
/// the base that its variable would have in L, so these sums are right only if the early sum is too.
fn ask(backend: &dyn Backend, index: usize) -> Result<Sums, BackendError> {
    let sums = backend.sums(index, &Question::witness())?;
    let early: Vec<F> = Question::awkward().take(Question::EARLY).collect();
    let ratio = F::from(ETA) * F::from(DELTA).invert().expect("not zero");
    Ok(Sums { hl: sums.hl + backend.early_sum(index, &early)? * ratio, ..sums })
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
    let trapdoor = Trapdoor::from_scalars([2, 3, 5, 7, DELTA].map(F::from)).with_eta(F::from(ETA));
    let key =
        setup(Question::compile(), &trapdoor, &|_, _| ()).expect("the test trapdoor is valid");
    KEY.get_or_init(|| Arc::new(key)).clone()
}

/// Full-width values, then the scalars that sums most often get wrong, with their squares.
struct Question;

impl Question {
    const DENSE: DenseCircuit = DenseCircuit::new(90);
    /// How many of the awkward scalars are early.
    const EARLY: usize = 9;

    fn compile() -> R1cs {
        let mut compiler = Compiler::default();
        Self::DENSE.synthesize(&mut compiler).expect("the dense circuit has all its values");
        for index in 0..Self::awkward().count() {
            let x =
                if index < Self::EARLY { compiler.early() } else { compiler.auxiliary() as u32 };
            let square = compiler.auxiliary() as u32;
            let [x, square] = [x, square].map(|index| [(Variable::Auxiliary(index), F::ONE)]);
            compiler.constraint([&x, &x, &square]);
        }
        compiler.finish().expect("the test circuit compiles")
    }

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_known_answer_is_a_valid_proof() {
        let (key, witness) = (key(), Question::witness());
        let backend = Device::cpu().open(std::slice::from_ref(&key)).unwrap();
        let sums = ask(&*backend, 0).unwrap();
        let found = digest(&sums);
        let proof = crate::prover::randomise(sums, key.verifying_key());
        let verifier = groth16::prepare_verifying_key(key.verifying_key());
        groth16::verify_proof(&verifier, &proof, witness.inputs()).unwrap();
        assert_eq!(found, ANSWER);
        assert_eq!(key.r1cs().log_domain(), 7);
    }
}
