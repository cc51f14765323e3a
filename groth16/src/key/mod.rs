//! The proving key.

mod check;
mod file;

use std::{fmt, ops::Range};

use blstrs::{G1Affine, G1Projective, G2Affine};
use rayon::prelude::*;

use crate::{F, Query, R1cs, VerifyingKey, cpu::msm};

pub use check::InvalidKey;
pub use file::KeyFileError;

/// All that a prover needs for one circuit: the constraints and the points from setup.
///
/// Let `n = 2^log_domain`, and let `ω` be `F::ROOT_OF_UNITY` raised to `2^32 / n`. Row `j` belongs
/// to the point `ω^j`; `u_i`, `v_i` and `w_i` interpolate column `i` of A, B and C; and
/// `t(X) = X^n − 1`. `[x]₁` and `[x]₂` are multiples of the standard generators.
///
/// | Query | Base `k` | Its scalar |
/// |---|---|---|
/// | [`a`](Self::a) | `[u_i(τ)]₁`, `i = variables[k]` | `z_i` |
/// | [`b`](Self::b) | `[v_i(τ)]₂`, `i = variables[k]` | `z_i` |
/// | [`h`](Self::h) | `[τ^e · t(τ) / δ]₁`, `e` = `k` with its `log_domain` bits reversed | `h_e` |
/// | [`l`](Self::l) | `[(β·u_i(τ) + α·v_i(τ) + w_i(τ)) / δ]₁`, `i = variables[k]` | `z_i` |
/// | [`early`](Self::early) | as for L, with `η` in place of `δ` | `z_i` |
///
/// `h = (u·v − w) / t` has degree at most `n − 2`, so H has `n − 1` bases. They are in the order in
/// which a natural-to-reversed NTT leaves the coefficients; the missing `h_{n−1}` would come last.
///
/// No base is the identity: such a variable is left out of the query. A query's variables increase
/// strictly, and L has only auxiliary variables that are not early. There is no query for B in G1,
/// because proofs are made with `r = s = 0` and randomised afterwards.
#[derive(Clone, PartialEq)]
pub struct ProvingKey {
    pub(crate) r1cs: R1cs,
    pub(crate) verifying_key: VerifyingKey,
    pub(crate) a: Sparse<G1Affine>,
    pub(crate) b: Sparse<G2Affine>,
    /// The L query, with the bases of H in front of its own.
    pub(crate) hl: Sparse<G1Affine>,
    /// Present exactly if the circuit has early variables.
    pub(crate) early: Option<Early>,
}

/// What a key for proofs in two rounds adds. See docs/protocol-2.md#groth16-in-two-rounds.
#[derive(Clone, PartialEq)]
pub(crate) struct Early {
    pub eta_g1: G1Affine,
    pub eta_g2: G2Affine,
    /// A base for each of [`R1cs::early`].
    pub query: Sparse<G1Affine>,
}

/// A query that lists only the variables whose base is not the identity.
#[derive(Clone, PartialEq)]
pub(crate) struct Sparse<G> {
    pub variables: Vec<u32>,
    pub bases: Vec<G>,
}

impl<G> Sparse<G> {
    pub fn query(&self) -> Query<'_, G> {
        Query { variables: &self.variables, bases: &self.bases }
    }

    /// The entries of the assignment `z` that the variables' bases are weighted by.
    pub fn scalars(&self, z: &[F]) -> Vec<F> {
        self.variables.par_iter().map(|&variable| z[variable as usize]).collect()
    }

    /// Whether the variables increase strictly within `range`, as those of a valid key do.
    pub fn increases_within(&self, range: Range<usize>) -> bool {
        self.variables.is_sorted_by(|a, b| a < b)
            && self.variables.iter().all(|&i| range.contains(&(i as usize)))
    }
}

impl ProvingKey {
    /// The constraints that this key proves.
    pub fn r1cs(&self) -> &R1cs {
        &self.r1cs
    }

    /// The key that verifies the proofs made with this key.
    pub fn verifying_key(&self) -> &VerifyingKey {
        &self.verifying_key
    }

    /// The A query, which has a base in G1 for each variable of the matrix A.
    pub fn a(&self) -> Query<'_, G1Affine> {
        self.a.query()
    }

    /// The B query, which has a base in G2 for each variable of the matrix B.
    pub fn b(&self) -> Query<'_, G2Affine> {
        self.b.query()
    }

    /// The `n − 1` bases of the H query, in bit-reversed order.
    pub fn h(&self) -> &[G1Affine] {
        &self.hl.bases[..self.hl.bases.len() - self.hl.variables.len()]
    }

    /// The L query, which has a base in G1 for each late variable that is constrained.
    pub fn l(&self) -> Query<'_, G1Affine> {
        Query { variables: &self.hl.variables, bases: &self.hl.bases[self.h().len()..] }
    }

    /// The early query, which has a base in G1 for each early variable. In a plain key it is empty.
    pub fn early(&self) -> Query<'_, G1Affine> {
        let none = Query { variables: &[], bases: &[] };
        self.early.as_ref().map_or(none, |early| early.query.query())
    }

    /// The secret `η` in G1 and in G2, if the key is for proofs in two rounds.
    pub fn eta(&self) -> Option<(G1Affine, G2Affine)> {
        self.early.as_ref().map(|early| (early.eta_g1, early.eta_g2))
    }

    /// Computes on the CPU the `D` that [`Prover::commit`](crate::Prover::commit) should return. Returns
    /// `None` unless the key is for two rounds and there is one value for each early variable.
    pub fn commitment(&self, early: &[F], kappa: F) -> Option<G1Affine> {
        let bases = &self.early.as_ref()?.query.bases;
        (bases.len() == early.len()).then(|| self.hide(msm(bases, early), kappa))
    }

    /// Turns the early query's sum into `D = sum + κ·δ₁`.
    pub(crate) fn hide(&self, sum: G1Projective, kappa: F) -> G1Affine {
        (sum + self.verifying_key.delta_g1 * kappa).into()
    }
}

impl fmt::Debug for ProvingKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProvingKey").field("r1cs", &self.r1cs).finish_non_exhaustive()
    }
}
