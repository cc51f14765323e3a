//! Groth16 setup by a single party, who knows the trapdoor and so can forge proofs.
//! See docs/protocol.md#proofs-and-keys.

use std::iter::repeat;

use blstrs::{G1Affine, G2Affine};
use ff::{BatchInverter, Field};
use group::CurveAffine;
use parking_lot::Mutex;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sumac_protocol::proof::has_related_secrets;
use zeroize::{Zeroize, Zeroizing};

use crate::cpu::{Generator, powers, reverse_bits, root_of_unity};
use crate::key::{Early, Sparse};
use crate::{F, ProvingKey, R1cs, VerifyingKey, progress::meter, require, secret::Secret};

/// The number of linear forms that one parallel task handles.
const TASK_FORMS: usize = 1 << 12;

/// Scalars that reveal the trapdoor, and are wiped when they are dropped.
type Scalars = Zeroizing<Vec<F>>;

/// The secrets `τ, α, β, γ, δ`, and `η` for a key in two rounds. Whoever knows them can forge proofs
/// under the key they make. A trapdoor cannot be printed or serialised, and is wiped when it is dropped.
pub struct Trapdoor(pub(crate) [Secret; 5], Option<Secret>);

impl Trapdoor {
    /// Draws fresh secrets from the operating system's random generator.
    pub fn random() -> Self {
        Self(std::array::from_fn(|_| Secret::random()), Some(Secret::random()))
    }

    /// Uses the given `[τ, α, β, γ, δ]`, for keys that must be reproducible.
    pub fn from_scalars(scalars: [F; 5]) -> Self {
        Self(scalars.map(Secret::new), None)
    }

    /// Uses the given `η`. A circuit with early variables needs one, and any other circuit ignores it.
    pub fn with_eta(self, eta: F) -> Self {
        Self(self.0, Some(Secret::new(eta)))
    }

    /// Returns `η`, if the secrets are fit for a key in two rounds.
    fn eta(&self) -> Result<&Secret, SetupError> {
        let eta = self.1.as_ref().ok_or(SetupError::NoEta)?;
        require(*eta.expose() != F::ZERO, SetupError::ZeroSecret)?;
        let [.., gamma, delta] = &self.0;
        let in_g2 = |secret: &Secret| secret.times(G2Affine::generator());
        let is_related = has_related_secrets(in_g2(gamma), in_g2(delta), Some(in_g2(eta)));
        require(!is_related, SetupError::RelatedSecrets).map(|()| eta)
    }
}

/// Why a trapdoor cannot make a key. A random trapdoor causes none of these errors.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetupError {
    /// A secret is zero.
    #[error("a secret of the trapdoor is zero")]
    ZeroSecret,
    /// `γ = δ`, with which anyone can forge proofs.
    #[error("the trapdoor has gamma equal to delta, so anyone could forge proofs")]
    GammaIsDelta,
    /// `τ` lies in the evaluation domain, so `t(τ) = 0`.
    #[error("the trapdoor's tau lies in the evaluation domain")]
    TauInDomain,
    /// An input's base is the identity, so proofs would not bind that input.
    #[error("the trapdoor leaves a public input unbound")]
    UnboundInput,
    /// An early variable's base is the identity, so commitments would not bind that variable.
    #[error("the trapdoor leaves an early variable unbound")]
    UnboundEarly,
    /// The circuit has early variables, and the trapdoor has no `η`.
    #[error("the circuit has early variables, and the trapdoor has no eta")]
    NoEta,
    /// The circuit has early variables, and `δ` or `η` is the other one, `γ` or 1, up to sign.
    #[error("the trapdoor's delta or eta is the other, gamma or 1, so anyone could forge proofs")]
    RelatedSecrets,
}

/// Makes the key for `r1cs`. The same system and trapdoor always give the same key.
///
/// `progress` is called with the work done so far and the total, from one thread at a time.
///
/// Scalars derived from the trapdoor are wiped, but traces of them stay in registers, on stacks and in
/// freed partial sums of points. Make production keys in a process that exits afterwards.
pub fn setup(
    r1cs: R1cs,
    trapdoor: &Trapdoor,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<ProvingKey, SetupError> {
    let [tau, alpha, beta, gamma, delta] = &trapdoor.0;
    let log_domain = r1cs.log_domain();
    require(trapdoor.0.iter().all(|secret| *secret.expose() != F::ZERO), SetupError::ZeroSecret)?;
    require(gamma.expose() != delta.expose(), SetupError::GammaIsDelta)?;
    let eta = if r1cs.early().is_empty() { None } else { Some(trapdoor.eta()?) };
    let t = vanishing_at(tau, log_domain)?;
    let (over_gamma, over_delta) = (gamma.inverse(), delta.inverse());

    let lagrange = lagrange_at(tau, &t, log_domain, r1cs.rows());
    let [u, v, mut combined] = r1cs.matrices().map(|matrix| columns_at(&r1cs, matrix, &lagrange));
    drop(lagrange);
    // Each `w_i(τ)` becomes `β·u_i(τ) + α·v_i(τ) + w_i(τ)`.
    let columns = combined.par_iter_mut().enumerate();
    columns.for_each(|(i, w)| *w += beta.expose() * u[i] + alpha.expose() * v[i]);

    let first_auxiliary = r1cs.inputs() + 1;
    require(!combined[..first_auxiliary].contains(&F::ZERO), SetupError::UnboundInput)?;
    let (a_variables, b_variables) = (nonzero(&u, 0), nonzero(&v, 0));
    let l_variables = late_variables(&r1cs, &combined)?;
    let h = Scalars::new(powers(t.expose() * over_delta.expose(), *tau.expose(), 1 << log_domain));
    let hl_scalar = |k: usize| match k.checked_sub(h.len() - 1) {
        None => h[reverse_bits(k, log_domain)],
        Some(k) => combined[l_variables[k] as usize] * over_delta.expose(),
    };
    let (a, b, hl) = (a_variables.len(), b_variables.len(), h.len() - 1 + l_variables.len());

    // A point of G2 is about three times the work of a point of G1.
    let in_g1 = a + hl + r1cs.early().len();
    let advance = meter(first_auxiliary + in_g1 + 3 * b, progress);
    let (g1, g2) = (Generator::<G1Affine>::new(in_g1), Generator::<G2Affine>::new(b));
    let ic = g1.multiples(first_auxiliary, |i| combined[i] * over_gamma.expose(), &advance);
    let a_bases = g1.multiples(a, |k| u[a_variables[k] as usize], &advance);
    let hl_bases = g1.multiples(hl, hl_scalar, &advance);
    let b_bases = g2.multiples(b, |k| v[b_variables[k] as usize], &|points| advance(3 * points));
    let early = eta.map(|eta| {
        let (variables, over_eta) = (r1cs.early().to_vec(), eta.inverse());
        let scalar = |k: usize| combined[variables[k] as usize] * over_eta.expose();
        let bases = g1.multiples(variables.len(), scalar, &advance);
        let (eta_g1, eta_g2) = (eta.times(G1Affine::generator()), eta.times(G2Affine::generator()));
        Early { eta_g1, eta_g2, query: Sparse { variables, bases } }
    });

    let [alpha_g1, beta_g1, delta_g1] =
        [alpha, beta, delta].map(|x| x.times(G1Affine::generator()));
    let [beta_g2, gamma_g2, delta_g2] =
        [beta, gamma, delta].map(|x| x.times(G2Affine::generator()));
    let verifying_key =
        VerifyingKey { alpha_g1, beta_g1, beta_g2, gamma_g2, delta_g1, delta_g2, ic };
    let a = Sparse { variables: a_variables, bases: a_bases };
    let b = Sparse { variables: b_variables, bases: b_bases };
    let hl = Sparse { variables: l_variables, bases: hl_bases };
    Ok(ProvingKey { r1cs, verifying_key, a, b, hl, early })
}

/// The variables of L: the auxiliary ones that are not early, and whose scalar is not zero.
fn late_variables(r1cs: &R1cs, scalars: &[F]) -> Result<Vec<u32>, SetupError> {
    let early = r1cs.early();
    require(early.iter().all(|&i| scalars[i as usize] != F::ZERO), SetupError::UnboundEarly)?;
    let mut variables = nonzero(scalars, r1cs.inputs() + 1);
    // With a late base as well, an early variable could change after the commitment.
    variables.retain(|variable| early.binary_search(variable).is_err());
    Ok(variables)
}

/// Evaluates `t(τ) = τ^n − 1`, which must not be zero.
pub(crate) fn vanishing_at(tau: &Secret, log_domain: u32) -> Result<Secret, SetupError> {
    let t = Secret::new(tau.expose().pow_vartime([1 << log_domain]) - F::ONE);
    require(*t.expose() != F::ZERO, SetupError::TauInDomain).map(|()| t)
}

/// Evaluates each row's Lagrange polynomial at `τ`: `L_j(τ) = ω^j · t(τ) / (n · (τ − ω^j))`.
pub(crate) fn lagrange_at(tau: &Secret, t: &Secret, log_domain: u32, rows: usize) -> Scalars {
    let scale = Secret::new(t.expose() * F::from(1 << log_domain).invert().expect("n is not zero"));
    let mut values = Scalars::new(powers(F::ONE, root_of_unity(log_domain), rows));
    values.par_chunks_mut(1 << 12).for_each(|points| {
        let mut inverses = Scalars::new(points.iter().map(|point| tau.expose() - point).collect());
        let mut scratch = Scalars::new(vec![F::ZERO; points.len()]);
        BatchInverter::invert_with_external_scratch(&mut inverses, &mut scratch);
        for (point, inverse) in points.iter_mut().zip(inverses.iter()) {
            *point *= inverse * scale.expose();
        }
    });
    values
}

/// Evaluates every column's polynomial at `τ`: `Σ_j M[j][i] · L_j(τ)`. Rows that share a linear form are
/// summed first, so that the form's terms are visited once.
fn columns_at(r1cs: &R1cs, matrix: &[u32], lagrange: &[F]) -> Scalars {
    let zeros = |count| Scalars::new(rayon::iter::repeat_n(F::ZERO, count).collect());
    let mut weights = zeros(r1cs.forms());
    for (&form, value) in matrix.iter().zip(lagrange) {
        weights[form as usize] += value;
    }
    let columns = Mutex::new(zeros(r1cs.variables()));
    // Neighbouring forms use the same few variables, so a task's sums are far fewer than its terms.
    weights.par_chunks(TASK_FORMS).enumerate().for_each(|(task, weights)| {
        let forms = (task * TASK_FORMS..).zip(weights).filter(|(_, weight)| **weight != F::ZERO);
        let terms = forms.flat_map(|(form, weight)| r1cs.form(form).iter().zip(repeat(weight)));
        // The table gets all its entries before any secret, because growing would leave copies.
        let mut sums: FxHashMap<_, _> = terms.clone().map(|(term, _)| (term[0], F::ZERO)).collect();
        for (&[variable, coefficient], weight) in terms {
            let sum = sums.get_mut(&variable).expect("every variable has an entry");
            *sum += weight * r1cs.coefficients()[coefficient as usize];
        }
        let mut columns = columns.lock();
        for (&variable, sum) in &mut sums {
            columns[variable as usize] += &*sum;
            sum.zeroize();
        }
    });
    columns.into_inner()
}

/// The variables from `first` on whose scalar is not zero.
fn nonzero(scalars: &[F], first: usize) -> Vec<u32> {
    let variables = first as u32..scalars.len() as u32;
    variables.into_par_iter().filter(|&i| scalars[i as usize] != F::ZERO).collect()
}
