//! The two groups of BLS12-381, as the kernels know them.

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective, Scalar};
use group::Group;

use crate::Plain;

/// A group that the kernels can sum in: [`G1`] or [`G2`].
pub trait Curve: sealed::Sealed + Send + Sync + 'static {
    /// The type of a base, in affine coordinates.
    type Affine: Plain;
    /// The type of a sum, in Jacobian coordinates.
    type Projective: Group<Scalar = Scalar> + From<Self::Affine>;

    /// Computes `Σ scalars[i] · points[i]` with blst on the host.
    fn sum_on_host(points: &[Self::Projective], scalars: &[Scalar]) -> Self::Projective;
}

mod sealed {
    pub trait Sealed {
        /// The degree of the coordinates' field. It names the group to the kernels, and is how many
        /// threads share a point there.
        const DEGREE: u32;
    }
}

/// The group of BLS12-381 over Fp.
pub enum G1 {}
/// The group of BLS12-381 over Fp2.
pub enum G2 {}

impl sealed::Sealed for G1 {
    const DEGREE: u32 = 1;
}
impl sealed::Sealed for G2 {
    const DEGREE: u32 = 2;
}
impl Curve for G1 {
    type Affine = G1Affine;
    type Projective = G1Projective;

    fn sum_on_host(points: &[G1Projective], scalars: &[Scalar]) -> G1Projective {
        G1Projective::multi_exp(points, scalars)
    }
}
impl Curve for G2 {
    type Affine = G2Affine;
    type Projective = G2Projective;

    fn sum_on_host(points: &[G2Projective], scalars: &[Scalar]) -> G2Projective {
        G2Projective::multi_exp(points, scalars)
    }
}
