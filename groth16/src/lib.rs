//! Groth16 on BLS12-381: setup, key files, and one prover over several back ends.
//!
//! A circuit is compiled once to an [`R1cs`], [`setup`] turns that into a [`ProvingKey`], and a
//! [`Prover`] keeps keys resident on a [`Device`] and turns each [`Witness`] into a proof that it
//! has already verified. A [`ceremony`] makes keys whose secrets nobody knows.
//!
//! A circuit with [early](Compiler::early) variables is proved in two rounds: [`Prover::commit`], and
//! then [`Prover::prove_committed`].
//!
//! ```
//! use std::sync::Arc;
//! use sumac_groth16::{Choice, Prover, R1cs, Trapdoor, select, setup, synthetic::DenseCircuit};
//!
//! let circuit = DenseCircuit::new(100);
//! let key = Arc::new(setup(R1cs::compile(circuit)?, &Trapdoor::random(), &|_, _| ())?);
//! let prover = Prover::new(&select(&Choice::Cpu)?.devices[0], &[key.clone()])?;
//!
//! let witness = circuit.witness();
//! let proof = prover.prove(0, &witness)?;
//! let verifier = groth16::prepare_verifying_key(key.verifying_key());
//! groth16::verify_proof(&verifier, &proof, witness.inputs())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backend;
mod backend_error;
pub mod ceremony;
mod codec;
pub mod cpu;
mod device;
mod ffi;
mod key;
mod progress;
mod prover;
mod r1cs;
mod secret;
mod setup;
pub mod synthetic;
mod witness;

pub use backend::Usage;
pub use backend_error::BackendError;
pub use device::{Choice, Device, SelectError, Selection, select};
pub use key::{InvalidKey, KeyFileError, ProvingKey};
pub use prover::{ProveError, Prover};
pub use r1cs::{CompileError, Compiler, MAX_LOG_DOMAIN, R1cs, Term, Unsatisfied, Variable};
pub use setup::{SetupError, Trapdoor, setup};
pub use sumac_gpu_kernels::{Query, Stage, StageTimes};
pub use witness::Witness;

/// The scalar field of BLS12-381, over which circuits are written.
pub type F = blstrs::Scalar;
/// A proof, in the form that the `groth16` crate verifies.
pub type Proof = groth16::Proof<blstrs::Bls12>;
/// A verifying key, in the form that the `groth16` crate uses.
pub type VerifyingKey = groth16::VerifyingKey<blstrs::Bls12>;

/// Fails with `error` unless a condition holds.
fn require<E>(holds: bool, error: E) -> Result<(), E> {
    if holds { Ok(()) } else { Err(error) }
}
