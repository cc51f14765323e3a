//! Proofs of anything, for benchmarks and tests that need many and have no prover.
//!
//! Whoever has a key's secrets can make such a proof, distributed just as a real one is. So a
//! verifier does the same work on it, and takes it only as one under a development key.

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective};
use ff::Field;
use group::Group;

use crate::{
    F,
    encoding::Bytes,
    field::from_digest,
    keys::{CircuitKey, Role, development_secrets},
    proof::{Proof, VerifyingKey},
    trace::Attestation,
};

/// A verifying key with the development secrets, as the logarithms of its points. It is for no
/// circuit.
pub struct ForgingKey {
    secrets: [F; 5],
    ic: Vec<F>,
}

impl ForgingKey {
    /// One for this many public inputs.
    pub fn new(inputs: usize) -> Self {
        Self { secrets: development_secrets(), ic: (0..=inputs).map(|_| random()).collect() }
    }

    /// The key, said to be for a circuit of this role, size and capacity.
    pub fn published(&self, role: Role, size: u8, capacity: usize) -> CircuitKey {
        let [_, alpha, beta, gamma, delta] = self.secrets;
        let [beta, gamma, delta] = [beta, gamma, delta].map(|x| Bytes(g2(x).to_compressed()));
        let ic = self.ic.iter().map(|&x| Bytes(g1(x).to_compressed())).collect();
        let key = VerifyingKey { alpha: Bytes(g1(alpha).to_compressed()), beta, gamma, delta, ic };
        CircuitKey { role, size, capacity: capacity as u32, key }
    }

    /// Picks `a` and `b`, and solves `a·b = α·β + γ·(ic₀ + Σ xᵢ·icᵢ) + δ·c`.
    pub fn prove(&self, inputs: &[F]) -> Attestation {
        let ([_, alpha, beta, gamma, delta], a, b) = (self.secrets, random(), random());
        let public = self.ic[0] + inputs.iter().zip(&self.ic[1..]).map(|(x, ic)| x * ic).sum::<F>();
        let c = (a * b - alpha * beta - gamma * public) * delta.invert().expect("δ is not zero");
        Attestation { groth16: Proof::new(&g1(a), &g2(b), &g1(c)), backend: "simulator".to_owned() }
    }
}

/// An element as long as a hash or a commitment.
pub fn random() -> F {
    from_digest(&Bytes::random().0).square()
}

fn g1(logarithm: F) -> G1Affine {
    (G1Projective::generator() * logarithm).into()
}

fn g2(logarithm: F) -> G2Affine {
    (G2Projective::generator() * logarithm).into()
}
