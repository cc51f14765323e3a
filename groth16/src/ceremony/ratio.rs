//! The two tools of a ceremony's checks: equal ratios, and random linear combinations.
//! See docs/ceremony.md#what-is-checked.

use blstrs::{Bls12, G1Affine, G2Affine, Gt};
use ff::Field;
use group::Group;
use pairing::{MillerLoopResult, MultiMillerLoop};
use rayon::prelude::*;

use crate::F;

/// Whether one scalar takes `p` to `p′` in G1 and `q` to `q′` in G2: `e(p′, q) = e(p, q′)`.
pub(super) fn same_ratio([p, p_scaled]: [G1Affine; 2], [q, q_scaled]: [G2Affine; 2]) -> bool {
    let quotient = Bls12::multi_miller_loop(&[(&p_scaled, &q.into()), (&-p, &q_scaled.into())]);
    quotient.final_exponentiation() == Gt::identity()
}

/// Weights for a random linear combination, drawn after the points that they weigh have been read.
/// If any one of many linear equations fails in a group of prime order `r`, their weighted sum
/// holds with probability `1/r`.
pub(super) fn random_weights(count: usize) -> Vec<F> {
    (0..count).into_par_iter().map_init(rand::rng, |rng, _| F::random(rng)).collect()
}
