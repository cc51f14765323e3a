//! Derives, scales and checks the points of one circuit's key. See docs/ceremony.md#what-is-checked.
//!
//! In the notation of [`ProvingKey`], with `k_i = β·u_i + α·v_i + w_i` and `γ = 1`:
//!
//! ```text
//! A_i = [u_i(τ)]₁      IC_i = [k_i(τ)]₁        for the constant and the inputs
//! B_i = [v_i(τ)]₂      L_i = [k_i(τ) / δ]₁     for the late variables, which in one round are all others
//!                      E_i = [k_i(τ) / η]₁     for the early variables
//!                      H_e = [τ^e·t(τ) / δ]₁
//! ```

use std::mem;

use blstrs::{G1Affine, G1Projective, G2Affine};
use ff::Field;
use group::{Curve, CurveAffine};
use rayon::prelude::*;

use super::ratio::{random_weights, same_ratio};
use super::{Phase1, contribution::Divisor};
use crate::cpu::{all_in_subgroup, column_sums, msm};
use crate::{F, ProvingKey, R1cs, SetupError, VerifyingKey, require};
use crate::{
    ffi::Point,
    key::{Early, Sparse},
    progress::Advance,
    secret::Secret,
};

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
    /// `first..z.len()` and no base is the identity.
    ///
    /// A place that ends up holding the identity adds nothing to the sum. Whoever handles the files could
    /// have had any point divided there, such as an early variable's or an input's, and kept the quotient.
    fn weigh(&self, first: usize, z: &[F]) -> Option<G> {
        let has_spare_place = self.bases.iter().any(Point::is_identity_vartime);
        (self.increases_within(first..z.len()) && !has_spare_place)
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
    /// The bases of the early variables. A circuit in one round has none.
    pub early: Sparse<G1Affine>,
}

impl Queries {
    /// The work that [`derive`](Self::derive) reports for each variable: 1 for A, 3 for B, 1 for `k`.
    pub const DERIVE_WORK: usize = 5;
    /// The work that [`check`](Self::check) reports.
    pub const CHECK_WORK: usize = 4;

    /// Derives the points for `δ = η = 1`. Because `u_i = Σ_j A[j][i]·L_j`, and likewise for `v` and `w`,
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
        // The identity that stays behind keeps an early variable out of L.
        let take = |&i: &u32| mem::replace(&mut k[i as usize], G1Affine::identity());
        let bases = r1cs.early().iter().map(take).collect();
        let early = Sparse { variables: r1cs.early().to_vec(), bases };
        let ic: Vec<G1Affine> = k.drain(..=r1cs.inputs()).collect();
        require(!ic.iter().any(Point::is_identity_vartime), SetupError::UnboundInput)?;
        let l = Sparse::new(ic.len(), k);
        Ok(Self { ic, a: Sparse::new(0, u), b: Sparse::new(0, v), h: phase1.h.clone(), l, early })
    }

    pub fn in_subgroups(&self) -> bool {
        let in_g1 = [&self.ic, &self.a.bases, &self.h, &self.l.bases, &self.early.bases];
        in_g1.iter().all(|points| all_in_subgroup(points)) && all_in_subgroup(&self.b.bases)
    }

    /// Divides H and L by the secret for `δ`, and the early bases by the secret for `η`, which comes
    /// second. Reports one unit of work for each point.
    ///
    /// The points must be in the subgroup: a multiple of a point of small order would give away the
    /// secret modulo that order.
    pub fn divide(&mut self, secrets: &[Secret], advance: &Advance) {
        let divide = |points: &mut [G1Affine], secret: &Secret| {
            let inverse = secret.inverse();
            points.par_chunks_mut(CHUNK).for_each(|points| {
                points.iter_mut().for_each(|point| *point = inverse.times(*point));
                advance(points.len());
            });
        };
        divide(&mut self.h, &secrets[0]);
        divide(&mut self.l.bases, &secrets[0]);
        if let Some(for_eta) = secrets.get(1) {
            divide(&mut self.early.bases, for_eta);
        }
    }

    /// Checks that these are the points for `delta` and `eta`, or names an invalid query. The caller
    /// must have checked that the points are in their subgroups, that IC and H have the lengths that
    /// `r1cs` needs, and that there is an `eta` if `r1cs` has early variables.
    ///
    /// For a random assignment `z`, `Σ_i z_i·u_i = Σ_j (Az)_j·L_j`, and likewise for `v` and `w`. So
    /// one random combination of the initial points comes straight from phase 1, with one product by
    /// each matrix in the field and not in the group. A variable that a query leaves out counts as
    /// the identity, and is checked like any other.
    pub fn check(
        &self,
        r1cs: &R1cs,
        phase1: &Phase1,
        (delta, eta): (&Divisor, Option<&Divisor>),
        advance: &Advance,
    ) -> Result<(), &'static str> {
        let z = random_weights(r1cs.variables());
        let products = r1cs.products(&z);
        let [az, bz, _] = &products;
        let step = |holds, query| require(holds, query).inspect(|()| advance(1));

        // Σ z_i·A_i = Σ (Az)_j·[L_j]₁          Σ z_i·B_i = Σ (Bz)_j·[L_j]₂
        step(self.a.weigh(0, &z) == Some(msm(&phase1.lagrange_g1, az).to_affine()), "A")?;
        step(self.b.weigh(0, &z) == Some(msm(&phase1.lagrange_g2, bz).to_affine()), "B")?;

        // δ·Σ y_e·H_e = Σ y_e·[τ^e·t(τ)]₁
        let y = random_weights(phase1.h.len());
        step(is_quotient(Some(msm(&self.h, &y).to_affine()), msm(&phase1.h, &y), delta), "H")?;

        // δ·Σ z_i·L_i = Σ z_i·k_i − Σ z_i·IC_i − Σ over early i of z_i·k_i
        // Every variable has a weight on the left, so an early one cannot have a place in L as well.
        let mut late = weigh_k(phase1, &products) - msm(&self.ic, &z[..self.ic.len()]);
        drop(products);
        if let Some(eta) = eta {
            late -= self.check_early(r1cs, phase1, eta, &z).ok_or("early")?;
        }
        step(is_quotient(self.l.weigh(self.ic.len(), &z), late, delta), "L or input")
    }

    /// Checks `η·Σ z_i·E_i = Σ z_i·k_i` over the early variables of `r1cs`, and returns the right side.
    fn check_early(
        &self,
        r1cs: &R1cs,
        phase1: &Phase1,
        eta: &Divisor,
        z: &[F],
    ) -> Option<G1Projective> {
        let mut early_only = vec![F::ZERO; z.len()];
        r1cs.early().iter().for_each(|&i| early_only[i as usize] = z[i as usize]);
        let initial = weigh_k(phase1, &r1cs.products(&early_only));
        let holds = self.early.variables == r1cs.early()
            && is_quotient(self.early.weigh(self.ic.len(), z), initial, eta);
        holds.then_some(initial)
    }

    /// Assembles the proving key. The points must have passed [`check`](Self::check).
    pub fn into_key(
        mut self,
        r1cs: R1cs,
        phase1: &Phase1,
        (delta, eta): (&Divisor, Option<&Divisor>),
    ) -> ProvingKey {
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
            early: eta.map(|eta| Early { eta_g1: eta.g1, eta_g2: eta.g2, query: self.early }),
        }
    }
}

/// Computes `Σ z_i·k_i = Σ (Az)_j·[β·L_j]₁ + (Bz)_j·[α·L_j]₁ + (Cz)_j·[L_j]₁` from phase 1.
fn weigh_k(phase1: &Phase1, [az, bz, cz]: &[Vec<F>; 3]) -> G1Projective {
    msm(&phase1.beta_lagrange, az) + msm(&phase1.alpha_lagrange, bz) + msm(&phase1.lagrange_g1, cz)
}

/// Whether there is a `current` point, and it is `initial` divided by `divisor`.
fn is_quotient(current: Option<G1Affine>, initial: G1Projective, divisor: &Divisor) -> bool {
    let ratio = [G2Affine::generator(), divisor.g2];
    current.is_some_and(|current| same_ratio([current, initial.to_affine()], ratio))
}

/// Tests of queries that no file can hold, because its decoder refuses the identity.
#[cfg(test)]
mod tests {
    use super::super::write_rehearsal;
    use super::*;
    use crate::{Trapdoor, synthetic::FractionCircuit};

    #[test]
    fn a_place_in_l_cannot_be_lent_to_an_early_variable_and_emptied_afterwards() {
        let (r1cs, folder) = (FractionCircuit::new(2).compile(), tempfile::tempdir().unwrap());
        write_rehearsal(folder.path(), r1cs.log_domain(), &Trapdoor::random()).unwrap();
        let phase1 = Phase1::read(folder.path(), r1cs.log_domain()).unwrap();
        let secrets = [(); 2].map(|()| Secret::random());
        let [delta, eta] = secrets.each_ref().map(|secret| Divisor {
            g1: secret.times(G1Affine::generator()),
            g2: secret.times(G2Affine::generator()),
        });
        let check =
            |queries: &Queries| queries.check(&r1cs, &phase1, (&delta, Some(&eta)), &|_| ());

        // Whoever begins adds the place, and an honest contributor divides what stands there.
        let mut queries = Queries::derive(&r1cs, &phase1, &|_| ()).unwrap();
        let initial = queries.early.bases[0];
        queries.l.variables.insert(0, r1cs.early()[0]);
        queries.l.bases.insert(0, initial);
        queries.divide(&secrets, &|_| ());

        let kept = mem::replace(&mut queries.l.bases[0], G1Affine::identity());
        assert!(is_quotient(Some(kept), initial.into(), &delta), "it is the variable's late base");
        assert_eq!(check(&queries), Err("L or input"));

        // Nothing but the empty place is wrong.
        queries.l.variables.remove(0);
        queries.l.bases.remove(0);
        assert_eq!(check(&queries), Ok(()));
    }
}
