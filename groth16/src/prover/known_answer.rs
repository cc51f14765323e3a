//! The test that a back end passes before it is given real work.
//!
//! A small key from a fixed trapdoor is loaded beside the real ones, so that the test takes the
//! same path as they will: sparse products, NTTs and sums in both groups.

use std::sync::{Arc, LazyLock};

use super::Opener;
use crate::backend::{Backend, BackendError};
use crate::synthetic::DenseCircuit;
use crate::{F, ProvingKey, R1cs, Trapdoor, setup};

const CIRCUIT: DenseCircuit = DenseCircuit::new(120);

static KEY: LazyLock<Arc<ProvingKey>> = LazyLock::new(|| {
    let r1cs = R1cs::compile(CIRCUIT).expect("the test circuit compiles");
    let trapdoor = Trapdoor::from_scalars([2, 3, 5, 7, 11].map(F::from));
    Arc::new(setup(r1cs, &trapdoor, &|_, _| ()).expect("the test trapdoor is valid"))
});

/// Opens a back end with `keys` and the test's key, and returns it if it passes.
pub(super) fn open_tested(
    open: &Opener,
    keys: &[Arc<ProvingKey>],
) -> Result<Box<dyn Backend>, BackendError> {
    let backend = open(&[keys, std::slice::from_ref(&KEY)].concat())?;
    let witness = CIRCUIT.witness();
    let proof = super::randomise(backend.sums(keys.len(), &witness)?, KEY.verifying_key());
    let verifier = groth16::prepare_verifying_key(KEY.verifying_key());
    groth16::verify_proof(&verifier, &proof, witness.inputs())
        .map_err(|_| BackendError::KnownAnswer)?;
    Ok(backend)
}
