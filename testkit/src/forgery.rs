//! Forged proofs of any statement, for benchmarks and tests that need many proofs and have no prover.
//!
//! Whoever knows a key's secrets can forge proofs with the same distribution as real ones. A verifier
//! does the same work on a forged proof, and accepts it only as a proof under a development key.

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective};
use ff::Field;
use group::Group;
use sumac_protocol::{
    F,
    encoding::Bytes,
    field::from_digest,
    keys::{CircuitKey, Role, development_secrets},
    proof::{Proof, VerifyingKey},
    trace::Attestation,
};

/// A verifying key made from the development secrets, held as the discrete logarithms of its points. The
/// key belongs to no circuit.
pub struct ForgingKey {
    secrets: [F; 5],
    ic: Vec<F>,
}

impl ForgingKey {
    /// Makes a forging key for statements with `inputs` public inputs.
    pub fn new(inputs: usize) -> Self {
        Self { secrets: development_secrets(), ic: (0..=inputs).map(|_| random()).collect() }
    }

    /// Returns the verifying key, labelled as that of a circuit with this role, size and capacity.
    pub fn published(&self, role: Role, size: u8, capacity: usize) -> CircuitKey {
        let [_, alpha, beta, gamma, delta] = self.secrets;
        let [beta, gamma, delta] = [beta, gamma, delta].map(|x| Bytes(g2(x).to_compressed()));
        let ic = self.ic.iter().map(|&x| Bytes(g1(x).to_compressed())).collect();
        let key = VerifyingKey { alpha: Bytes(g1(alpha).to_compressed()), beta, gamma, delta, ic };
        CircuitKey { role, size, capacity: capacity as u32, key }
    }

    /// Forges a proof: picks `a` and `b`, and solves `a·b = α·β + γ·(ic₀ + Σ xᵢ·icᵢ) + δ·c` for `c`.
    pub fn prove(&self, inputs: &[F]) -> Attestation {
        let ([_, alpha, beta, gamma, delta], a, b) = (self.secrets, random(), random());
        let public = self.ic[0] + inputs.iter().zip(&self.ic[1..]).map(|(x, ic)| x * ic).sum::<F>();
        let c = (a * b - alpha * beta - gamma * public) * delta.invert().expect("δ is not zero");
        Attestation { groth16: Proof::new(&g1(a), &g2(b), &g1(c)), backend: "simulator".to_owned() }
    }
}

/// Returns a random field element, as long as a hash or a commitment.
pub fn random() -> F {
    from_digest(&Bytes::random().0).square()
}

fn g1(logarithm: F) -> G1Affine {
    (G1Projective::generator() * logarithm).into()
}

fn g2(logarithm: F) -> G2Affine {
    (G2Projective::generator() * logarithm).into()
}
