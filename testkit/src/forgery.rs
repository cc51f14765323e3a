//! Forged proofs of any statement, for benchmarks and tests that need many proofs and have no prover.
//!
//! Whoever knows a key's secrets can forge proofs with the same distribution as real ones. A verifier
//! does the same work on a forged proof, and accepts it only as a proof under a development key.

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective};
use ff::Field;
use group::Group;
use sumac_framework::app::AnyApp;
use sumac_protocol::{
    F,
    encoding::Bytes,
    field::from_digest,
    keys::{CircuitKey, KeySet, Role, development_secrets},
    proof::{Proof, VerifyingKey},
    service::Mode,
    trace::Attestation,
};

/// The size that every forged circuit is said to have. A verifier's work does not depend on it.
pub const LOG_SIZE: u8 = 22;

/// An app's verifying keys, which belong to no circuit, and the secrets to prove anything under them.
#[derive(Clone)]
pub struct Forger {
    /// The verifying keys of Ψ_req, Ψ_audit and Ψ_combine. They are development keys.
    pub keys: KeySet,
    pub(crate) app: &'static dyn AnyApp,
    secrets: [F; 5],
    /// For each key, the discrete logarithms of the points that weigh its public inputs.
    ic: [Vec<F>; 3],
}

impl Forger {
    /// Makes keys for a Ψ_req, a Ψ_audit and a Ψ_combine that have these capacities.
    pub fn new(app: &'static dyn AnyApp, mode: Mode, capacities: [usize; 3]) -> Self {
        let audit_inputs = if mode == Mode::Published { 7 } else { 4 };
        let inputs = [5 + app.shape().batch_inputs, audit_inputs, capacities[2] + 1];
        let ic = inputs.map(|count| (0..=count).map(|_| random()).collect::<Vec<_>>());
        let secrets @ [_, alpha, beta, gamma, delta] = development_secrets();
        let alpha = Bytes(g1(alpha).to_compressed());
        let [beta, gamma, delta] = [beta, gamma, delta].map(|x| Bytes(g2(x).to_compressed()));
        let circuits = [Role::Request, Role::Audit, Role::Combine].map(|role| {
            let ic = ic[role as usize].iter().map(|&x| Bytes(g1(x).to_compressed())).collect();
            let key = VerifyingKey { alpha, beta, gamma, delta, ic };
            CircuitKey { role, size: LOG_SIZE, capacity: capacities[role as usize] as u32, key }
        });
        let (name, version) = (app.name().to_owned(), app.version());
        let keys = KeySet { app: name, version, mode, circuits: circuits.into() };
        Self { keys, app, secrets, ic }
    }

    /// Forges a proof: picks `a` and `b`, and solves `a·b = α·β + γ·(ic₀ + Σ xᵢ·icᵢ) + δ·c` for `c`.
    pub fn prove(&self, role: Role, inputs: &[F]) -> Attestation {
        let ([_, alpha, beta, gamma, delta], a, b) = (self.secrets, random(), random());
        let ic = &self.ic[role as usize];
        let public = ic[0] + inputs.iter().zip(&ic[1..]).map(|(x, ic)| x * ic).sum::<F>();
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
