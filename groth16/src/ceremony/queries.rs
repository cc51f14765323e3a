//! Derives, scales and checks the points of one circuit's key. See docs/ceremony.md#what-is-checked.
//!
//! In the notation of [`ProvingKey`], with `k_i = β·u_i + α·v_i + w_i` and `γ = 1`:
//!
//! ```text
//! A_i = [u_i(τ)]₁      IC_i = [k_i(τ)]₁        for the constant and the inputs
//! B_i = [v_i(τ)]₂      L_i = [k_i(τ) / δ]₁     for the other variables
//!                      H_e = [τ^e·t(τ) / δ]₁
//! ```

use blstrs::{G1Affine, G2Affine};
use group::{Curve, CurveAffine};
use rayon::prelude::*;

use super::ratio::{random_weights, same_ratio};
use super::{Phase1, contribution::Delta};
use crate::cpu::{all_in_subgroup, column_sums, msm};
use crate::{F, ProvingKey, R1cs, SetupError, VerifyingKey, require};
use crate::{ffi::Point, key::Sparse, progress::Advance, secret::Secret};

/// How many points are scaled in one task.
const CHUNK: usize = 1 << 8;

impl<G: Point> Sparse<G> {
    /// Builds a sparse query from the bases of the variables `first, first + 1, …`.
    fn new(first: usize, mut bases: Vec<G>) -> Self {
        let numbered = (first as u32..).zip(&bases);
        let variables = numbered.filter(|(_, base)| !base.is_identity_vartime()).map(|(i, _)| i);
        let variables = variables.collect();
        bases.retain(|base| !base.is_identity_vartime());
        bases.shrink_to_fit();
        Self { variables, bases }
    }

    /// Returns `Σ z_i · base_i`, or `None` unless the variables increase strictly within
    /// `first..z.len()`.
    fn weigh(&self, first: usize, z: &[F]) -> Option<G> {
        self.increases_within(first..z.len())
            .then(|| msm(&self.bases, &self.scalars(z)).to_affine())
    }
}

/// All the points of a key that depend on its circuit.
pub(super) struct Queries {
    pub ic: Vec<G1Affine>,
    pub a: Sparse<G1Affine>,
    pub b: Sparse<G2Affine>,
    /// The H query, in bit-reversed order.
    pub h: Vec<G1Affine>,
    pub l: Sparse<G1Affine>,
}

impl Queries {
    /// The work that [`derive`](Self::derive) reports for each variable: 1 for A, 3 for B, 1 for `k`.
    pub const DERIVE_WORK: usize = 5;
    /// The work that [`check`](Self::check) reports.
    pub const CHECK_WORK: usize = 4;

    /// Derives the points for `δ = 1`. Because `u_i = Σ_j A[j][i]·L_j`, and likewise for `v` and `w`,
    /// each point is a linear combination of phase 1's Lagrange points.
    pub fn derive(r1cs: &R1cs, phase1: &Phase1, advance: &Advance) -> Result<Self, SetupError> {
        let [a, b, c] = r1cs.matrices();
        let u = column_sums(r1cs, &[(a, &phase1.lagrange_g1)], advance);
        let v = column_sums(r1cs, &[(b, &phase1.lagrange_g2)], &|count| advance(3 * count));
        let mut k = column_sums(
            r1cs,
            &[(a, &phase1.beta_lagrange), (b, &phase1.alpha_lagrange), (c, &phase1.lagrange_g1)],
            advance,
        );
        let ic: Vec<G1Affine> = k.drain(..=r1cs.inputs()).collect();
        require(!ic.iter().any(Point::is_identity_vartime), SetupError::UnboundInput)?;
        let l = Sparse::new(ic.len(), k);
        Ok(Self { ic, a: Sparse::new(0, u), b: Sparse::new(0, v), h: phase1.h.clone(), l })
    }

    pub fn in_subgroups(&self) -> bool {
        let in_g1 = [&self.ic, &self.a.bases, &self.h, &self.l.bases];
        in_g1.iter().all(|points| all_in_subgroup(points)) && all_in_subgroup(&self.b.bases)
    }

    /// Divides H and L by `secret`, and reports one unit of work for each point.
    ///
    /// The points must be in the subgroup: a multiple of a point of small order would give away the
    /// secret modulo that order.
    pub fn divide(&mut self, secret: &Secret, advance: &Advance) {
        let inverse = secret.inverse();
        let chunks = self.h.par_chunks_mut(CHUNK).chain(self.l.bases.par_chunks_mut(CHUNK));
        chunks.for_each(|points| {
            points.iter_mut().for_each(|point| *point = inverse.times(*point));
            advance(points.len());
        });
    }

    /// Checks that these are the points for `delta`, or names an invalid query. The caller must have
    /// checked that the points are in their subgroups, and that IC and H have the lengths that `r1cs`
    /// needs.
    ///
    /// For a random assignment `z`, `Σ_i z_i·u_i = Σ_j (Az)_j·L_j`, and likewise for `v` and `w`. So
    /// one random combination of the initial points comes straight from phase 1, with one product by
    /// each matrix in the field and not in the group. A variable that a query leaves out counts as
    /// the identity, and is checked like any other.
    pub fn check(
        &self,
        r1cs: &R1cs,
        phase1: &Phase1,
        delta: &Delta,
        advance: &Advance,
    ) -> Result<(), &'static str> {
        let z = random_weights(r1cs.variables());
        let [az, bz, cz] = r1cs.products(&z);
        let step = |holds, query| require(holds, query).inspect(|()| advance(1));
        let times_delta_is = |current: G1Affine, initial: G1Affine| {
            same_ratio([current, initial], [G2Affine::generator(), delta.g2])
        };

        // Σ z_i·A_i = Σ (Az)_j·[L_j]₁          Σ z_i·B_i = Σ (Bz)_j·[L_j]₂
        step(self.a.weigh(0, &z) == Some(msm(&phase1.lagrange_g1, &az).to_affine()), "A")?;
        step(self.b.weigh(0, &z) == Some(msm(&phase1.lagrange_g2, &bz).to_affine()), "B")?;

        // δ·Σ y_e·H_e = Σ y_e·[τ^e·t(τ)]₁
        let y = random_weights(phase1.h.len());
        step(times_delta_is(msm(&self.h, &y).to_affine(), msm(&phase1.h, &y).to_affine()), "H")?;

        // δ·Σ z_i·L_i = Σ (Az)_j·[β·L_j]₁ + (Bz)_j·[α·L_j]₁ + (Cz)_j·[L_j]₁ − Σ z_i·IC_i
        let initial = msm(&phase1.beta_lagrange, &az)
            + msm(&phase1.alpha_lagrange, &bz)
            + msm(&phase1.lagrange_g1, &cz)
            - msm(&self.ic, &z[..self.ic.len()]);
        let current = self.l.weigh(self.ic.len(), &z);
        step(current.is_some_and(|sum| times_delta_is(sum, initial.to_affine())), "L or input")
    }

    /// Assembles the proving key. The points must have passed [`check`](Self::check).
    pub fn into_key(mut self, r1cs: R1cs, phase1: &Phase1, delta: &Delta) -> ProvingKey {
        self.h.reserve_exact(self.l.bases.len());
        self.h.extend(self.l.bases);
        ProvingKey {
            r1cs,
            verifying_key: VerifyingKey {
                alpha_g1: phase1.alpha_g1,
                beta_g1: phase1.beta_g1,
                beta_g2: phase1.beta_g2,
                gamma_g2: G2Affine::generator(),
                delta_g1: delta.g1,
                delta_g2: delta.g2,
                ic: self.ic,
            },
            a: self.a,
            b: self.b,
            hl: Sparse { variables: self.l.variables, bases: self.h },
        }
    }
}
