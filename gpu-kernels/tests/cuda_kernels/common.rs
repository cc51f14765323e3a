//! Seeded inputs, and blst's answers to them.

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective, Scalar};
use ff::{Field, PrimeField};
use group::Group;
use rand::SeedableRng;
use rand::rngs::StdRng;
use sumac_gpu_kernels::{Curve, G1, G2, HostKey, Query, Sums};

pub trait Tested: Curve {
    fn affine(point: Self::Projective) -> Self::Affine;
    fn projective(point: Self::Affine) -> Self::Projective;
}

impl Tested for G1 {
    fn affine(point: G1Projective) -> G1Affine {
        point.into()
    }
    fn projective(point: G1Affine) -> G1Projective {
        point.into()
    }
}

impl Tested for G2 {
    fn affine(point: G2Projective) -> G2Affine {
        point.into()
    }
    fn projective(point: G2Affine) -> G2Projective {
        point.into()
    }
}

pub fn scalars(len: usize, seed: u64) -> Vec<Scalar> {
    let mut rng = StdRng::seed_from_u64(seed);
    (0..len).map(|_| Scalar::random(&mut rng)).collect()
}

pub fn bases<G: Tested>(len: usize, seed: u64) -> Vec<G::Affine> {
    let multiple = |scalar| G::affine(G::Projective::generator() * scalar);
    scalars(len, !seed).into_iter().map(multiple).collect()
}

/// One blst multiplication for each base.
pub fn naive_msm<G: Tested>(bases: &[G::Affine], scalars: &[Scalar]) -> G::Projective {
    assert_eq!(bases.len(), scalars.len());
    bases.iter().zip(scalars).map(|(&base, scalar)| G::projective(base) * scalar).sum()
}

/// The generator of the domain of that size.
pub fn root_of_unity(size: usize) -> Scalar {
    Scalar::ROOT_OF_UNITY.pow_vartime([(1 << Scalar::S) / size as u64])
}

/// Horner's rule over the bit-reversed coefficients of a domain of `size`. Missing ones are zero.
pub fn evaluate_at(coefficients: &[Scalar], size: usize, x: Scalar) -> Scalar {
    let position = |degree: usize| degree.reverse_bits().unbounded_shr(usize::BITS - size.ilog2());
    let coefficient = |degree| coefficients.get(position(degree)).copied().unwrap_or_default();
    (0..size).rev().fold(Scalar::ZERO, |value, degree| value * x + coefficient(degree))
}

/// The constraints `z_i · 1 = z_i`, which any witness with `z_0 = 1` satisfies. Since `a·b = c` as
/// polynomials, the quotient is zero, and the three sums are plain MSMs of the witness.
pub struct Identities {
    pub witness: Vec<Scalar>,
    indices: Vec<u32>,
    offsets: Vec<u32>,
    terms: Vec<[u32; 2]>,
    constants: Vec<u32>,
    g1: Vec<G1Affine>,
    g2: Vec<G2Affine>,
}

impl Identities {
    pub fn new(size: u32) -> Self {
        let mut witness = scalars(size as usize, 1);
        witness[0] = Scalar::ONE;
        Self {
            witness,
            indices: (0..size).collect(),
            offsets: (0..=size).collect(),
            terms: (0..size).map(|variable| [variable, 0]).collect(),
            constants: vec![0; size as usize],
            g1: bases::<G1>(2 * size as usize - 1, 2),
            g2: bases::<G2>(size as usize, 3),
        }
    }

    pub fn host_key(&self) -> HostKey<'_> {
        let (size, variables) = (self.witness.len(), self.indices.as_slice());
        HostKey {
            variables: size,
            domain: size,
            coefficients: &[Scalar::ONE],
            form_offsets: &self.offsets,
            terms: &self.terms,
            matrices: [variables, &self.constants, variables],
            a: Query { variables, bases: &self.g1[..size] },
            b: Query { variables, bases: &self.g2 },
            hl: Query { variables, bases: &self.g1 },
            early: &[],
        }
    }

    pub fn check(&self, sums: Sums) {
        let size = self.witness.len();
        assert_eq!(sums.a, naive_msm::<G1>(&self.g1[..size], &self.witness));
        assert_eq!(sums.b, naive_msm::<G2>(&self.g2, &self.witness));
        assert_eq!(sums.hl, naive_msm::<G1>(&self.g1[size - 1..], &self.witness));
    }
}
