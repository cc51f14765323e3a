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
    encoding::{Bytes, Element},
    field::from_digest,
    keys::{CircuitKey, KeySet, Protocol, Role, development_eta, development_secrets},
    proof::{Commitment, Proof, Share, VerifyingKey},
    service::Mode,
    trace::Attestation,
};

/// The size that every forged circuit is said to have. A verifier's work does not depend on it.
pub const LOG_SIZE: u8 = 22;

/// An app's verifying keys, which belong to no circuit, and the secrets to prove anything under them.
#[derive(Clone)]
pub struct Forger {
    /// The verifying keys of the three circuits of one protocol. They are development keys.
    pub keys: KeySet,
    pub(crate) app: &'static dyn AnyApp,
    secrets: [F; 5],
    /// For each key, the discrete logarithms of the points that weigh its public inputs.
    ic: [Vec<F>; 3],
    /// Under protocol 2, the `D` of every proof, and its discrete logarithm times `η`.
    first_round: Option<(Commitment, F)>,
}

impl Forger {
    /// Makes keys for a Ψ_req, a Ψ_audit and a Ψ_combine that have these capacities.
    pub fn new(app: &'static dyn AnyApp, mode: Mode, capacities: [usize; 3]) -> Self {
        let audit_inputs = if mode == Mode::Published { 7 } else { 4 };
        let inputs = [5 + app.shape().batch_inputs, audit_inputs, capacities[2] + 1];
        Self::with_inputs(app, (Protocol::SetHash, mode), capacities, inputs)
    }

    /// Makes keys of protocol 2, for a Ψ_req, a Ψ_node and a Ψ_leaf that have these capacities.
    pub fn in_two_rounds(app: &'static dyn AnyApp, capacities: [usize; 3]) -> Self {
        let inputs = [7 + app.shape().batch_inputs, 6, 3];
        Self::with_inputs(app, (Protocol::EpochSum, Mode::Private), capacities, inputs)
    }

    fn with_inputs(
        app: &'static dyn AnyApp,
        (protocol, mode): (Protocol, Mode),
        capacities: [usize; 3],
        inputs: [usize; 3],
    ) -> Self {
        let ic = inputs.map(|count| (0..=count).map(|_| random()).collect::<Vec<_>>());
        let secrets @ [_, alpha, beta, gamma, delta] = development_secrets();
        let alpha = Bytes(g1(alpha).to_compressed());
        let [beta, gamma, delta, eta] =
            [beta, gamma, delta, development_eta()].map(|x| Bytes(g2(x).to_compressed()));
        let d = (protocol == Protocol::EpochSum).then(random);
        let circuits = [0, 1, 2].map(|index| {
            let ic = ic[index].iter().map(|&x| Bytes(g1(x).to_compressed())).collect();
            let key = VerifyingKey { alpha, beta, gamma, delta, eta: d.and(Some(eta)), ic };
            let (role, capacity) = (protocol.roles()[index], capacities[index] as u32);
            CircuitKey { role, size: LOG_SIZE, capacity, key }
        });
        let (name, version) = (app.name().to_owned(), app.version());
        let keys = KeySet { app: name, version, mode, circuits: circuits.into() };
        let first_round = d.map(|d| (Commitment::new(&g1(d)), d * development_eta()));
        Self { keys, app, secrets, ic, first_round }
    }

    /// The commitment that each of its proofs has, under protocol 2.
    pub fn commitment(&self) -> Option<Commitment> {
        self.first_round.map(|(commitment, _)| commitment)
    }

    /// Forges a proof: picks `a` and `b`, and solves `a·b = α·β + γ·(ic₀ + Σ xᵢ·icᵢ) + η·d + δ·c` for
    /// `c`. Under protocol 1, `d` is 0. Panics if its protocol has no circuit of this role.
    pub fn prove(&self, role: Role, inputs: &[F]) -> Attestation {
        let ([_, alpha, beta, gamma, delta], a, b) = (self.secrets, random(), random());
        let ic = &self.ic[self.index_of(role)];
        let public = ic[0] + inputs.iter().zip(&ic[1..]).map(|(x, ic)| x * ic).sum::<F>();
        let early = self.first_round.map_or(F::ZERO, |(_, early)| early);
        let rest = a * b - alpha * beta - gamma * public - early;
        let groth16 =
            Proof::new(&g1(a), &g2(b), &g1(rest * delta.invert().expect("δ is not zero")));
        let share = self.commitment().zip(inputs.last());
        let share = share.map(|(commitment, &sum)| Share { commitment, sum: Element(sum) });
        Attestation { groth16, share, backend: "simulator".to_owned() }
    }

    /// The position of the key of `role` among its keys.
    pub(crate) fn index_of(&self, role: Role) -> usize {
        let index = self.keys.circuits.iter().position(|key| key.role == role);
        index.expect("the role is one of its protocol's")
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
