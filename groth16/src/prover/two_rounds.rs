//! How a proof in two rounds differs from a plain one. See docs/protocol-2.md#groth16-in-two-rounds.

use blstrs::{Bls12, G1Affine, G1Projective, G2Prepared};
use group::Group;
use pairing::{MillerLoopResult, MultiMillerLoop};
use sumac_gpu_kernels::Sums;

use crate::{F, Proof, VerifyingKey, key::Early};

/// Takes `κ·η₁` from `C`, which cancels the `κ·δ₁` in `D`: `e(κ·δ₁, η) = e(κ·η₁, δ)`.
pub(super) fn offset(sums: Sums, early: &Early, kappa: F) -> Sums {
    Sums { hl: sums.hl - early.eta_g1 * kappa, ..sums }
}

/// Whether `e(A, B) = e(α, β) · e(IC₀ + Σ xᵢ·ICᵢ, γ) · e(D, η) · e(C, δ)`. The caller has checked the
/// points' subgroups and the number of inputs.
pub(super) fn holds(
    key: &VerifyingKey,
    early: &Early,
    proof: &Proof,
    commitment: &G1Affine,
    inputs: &[F],
) -> bool {
    let weighted: G1Projective = key.ic[1..].iter().zip(inputs).map(|(base, x)| base * x).sum();
    let pairs = [
        (-proof.a, proof.b),
        (key.alpha_g1, key.beta_g2),
        ((weighted + key.ic[0]).into(), key.gamma_g2),
        (*commitment, early.eta_g2),
        (proof.c, key.delta_g2),
    ];
    let pairs = pairs.map(|(g1, g2)| (g1, G2Prepared::from(g2)));
    let product = Bls12::multi_miller_loop(&pairs.each_ref().map(|(g1, g2)| (g1, g2)));
    product.final_exponentiation().is_identity().into()
}
