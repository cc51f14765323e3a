//! The arithmetic of the CPU back end.

mod ntt;

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective};
use group::{Curve, CurveAffine, Group};
use rayon::prelude::*;

use crate::F;

pub use ntt::Domain;
pub(crate) use ntt::{powers, reverse_bits, root_of_unity};

/// `Σ scalars[i] · bases[i]` in G1.
pub fn msm_g1(bases: &[G1Affine], scalars: &[F]) -> G1Projective {
    let bases: Vec<G1Projective> = bases.iter().map(Into::into).collect();
    if bases.is_empty() { Group::identity() } else { G1Projective::multi_exp(&bases, scalars) }
}

/// `Σ scalars[i] · bases[i]` in G2.
pub fn msm_g2(bases: &[G2Affine], scalars: &[F]) -> G2Projective {
    let bases: Vec<G2Projective> = bases.iter().map(Into::into).collect();
    if bases.is_empty() { Group::identity() } else { G2Projective::multi_exp(&bases, scalars) }
}

pub(crate) fn generator_multiples<G: CurveAffine<Scalar = F>>(
    scalars: &[F],
    done: &(dyn Fn(usize) + Sync),
) -> Vec<G> {
    let points = scalars.par_iter().map(|scalar| (G::generator() * scalar).to_affine()).collect();
    done(scalars.len());
    points
}
