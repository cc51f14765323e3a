//! Groth16 setup by a single party, who knows the trapdoor and so can forge proofs.
//! See docs/protocol.md#proofs-and-keys.

use std::fmt;

use blstrs::{G1Affine, G2Affine};
use ff::{BatchInvert, Field};
use group::CurveAffine;
use parking_lot::Mutex;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::cpu::{Generator, powers, reverse_bits, root_of_unity};
use crate::{F, ProvingKey, R1cs, VerifyingKey, random_nonzero};

/// The number of linear forms that one parallel task handles.
const TASK_FORMS: usize = 1 << 12;

/// The secrets `τ, α, β, γ, δ`. Whoever knows them can forge proofs under the key they make.
pub struct Trapdoor(pub(crate) [F; 5]);

impl Trapdoor {
    /// Draws fresh secrets from a generator seeded by the operating system.
    pub fn random() -> Self {
        Self(std::array::from_fn(|_| random_nonzero()))
    }

    /// The given `[τ, α, β, γ, δ]`, for keys that must be reproducible.
    pub fn from_scalars(scalars: [F; 5]) -> Self {
        Self(scalars)
    }
}

impl fmt::Debug for Trapdoor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Trapdoor(..)")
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
}

/// Makes the key for `r1cs`. The same system and trapdoor always give the same key.
///
/// `progress` is called with the work done so far and the total, from one thread at a time.
///
/// Values that reveal the trapdoor are left in freed memory. Make production keys in a process that
/// exits afterwards.
pub fn setup(
    r1cs: R1cs,
    trapdoor: &Trapdoor,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<ProvingKey, SetupError> {
    let [tau, alpha, beta, gamma, delta] = trapdoor.0;
    let log_domain = r1cs.log_domain();
    let t = tau.pow_vartime([1 << log_domain]) - F::ONE;
    if trapdoor.0.contains(&F::ZERO) {
        return Err(SetupError::ZeroSecret);
    } else if gamma == delta {
        return Err(SetupError::GammaIsDelta);
    } else if t == F::ZERO {
        return Err(SetupError::TauInDomain);
    }
    let [over_gamma, over_delta] = [gamma, delta].map(|x| x.invert().expect("checked above"));

    let lagrange = lagrange_at(tau, t, log_domain, r1cs.rows());
    let [u, v, w] = r1cs.matrices().map(|matrix| columns_at(&r1cs, matrix, &lagrange));
    drop(lagrange);
    let combined: Vec<F> =
        w.into_par_iter().enumerate().map(|(i, w)| beta * u[i] + alpha * v[i] + w).collect();

    let first_auxiliary = r1cs.inputs() + 1;
    if combined[..first_auxiliary].contains(&F::ZERO) {
        return Err(SetupError::UnboundInput);
    }
    let (a_variables, b_variables) = (nonzero(&u, 0), nonzero(&v, 0));
    let l_variables = nonzero(&combined, first_auxiliary);
    let h = powers(t * over_delta, tau, 1 << log_domain);
    let hl_scalar = |k: usize| match k.checked_sub(h.len() - 1) {
        None => h[reverse_bits(k, log_domain)],
        Some(k) => combined[l_variables[k] as usize] * over_delta,
    };
    let (a, b, hl) = (a_variables.len(), b_variables.len(), h.len() - 1 + l_variables.len());

    // A point of G2 is about three times the work of a point of G1.
    let (done, total) = (Mutex::new(0), (first_auxiliary + a + hl + 3 * b) as u64);
    let advance = |work: usize| {
        let mut done = done.lock();
        *done += work as u64;
        progress(*done, total);
    };
    progress(0, total);
    let (g1, g2) = (Generator::<G1Affine>::new(a + hl), Generator::<G2Affine>::new(b));
    let ic = g1.multiples(first_auxiliary, |i| combined[i] * over_gamma, &advance);
    let a_bases = g1.multiples(a, |k| u[a_variables[k] as usize], &advance);
    let hl_bases = g1.multiples(hl, hl_scalar, &advance);
    let b_bases = g2.multiples(b, |k| v[b_variables[k] as usize], &|points| advance(3 * points));

    let [alpha_g1, beta_g1, delta_g1] =
        [alpha, beta, delta].map(|x| (G1Affine::generator() * x).into());
    let [beta_g2, gamma_g2, delta_g2] =
        [beta, gamma, delta].map(|x| (G2Affine::generator() * x).into());
    let verifying_key =
        VerifyingKey { alpha_g1, beta_g1, beta_g2, gamma_g2, delta_g1, delta_g2, ic };
    Ok(ProvingKey {
        r1cs,
        verifying_key,
        a_variables,
        b_variables,
        l_variables,
        a_bases,
        b_bases,
        hl_bases,
    })
}

/// Each row's Lagrange polynomial at `τ`: `L_j(τ) = ω^j · t(τ) / (n · (τ − ω^j))`.
pub(crate) fn lagrange_at(tau: F, t: F, log_domain: u32, rows: usize) -> Vec<F> {
    let scale = t * F::from(1 << log_domain).invert().expect("n is not zero");
    let mut values = powers(F::ONE, root_of_unity(log_domain), rows);
    values.par_chunks_mut(1 << 12).for_each(|points| {
        let mut inverses: Vec<F> = points.iter().map(|point| tau - point).collect();
        inverses.iter_mut().batch_invert();
        points.iter_mut().zip(inverses).for_each(|(point, inverse)| *point *= inverse * scale);
    });
    values
}

/// Evaluates every column's polynomial at `τ`: `Σ_j M[j][i] · L_j(τ)`. Rows that share a linear form are
/// summed first, so that the form's terms are visited once.
fn columns_at(r1cs: &R1cs, matrix: &[u32], lagrange: &[F]) -> Vec<F> {
    let zeros = |count| rayon::iter::repeat_n(F::ZERO, count).collect::<Vec<_>>();
    let mut weights = zeros(r1cs.forms());
    for (&form, value) in matrix.iter().zip(lagrange) {
        weights[form as usize] += value;
    }
    // Neighbouring forms use the same few variables, so a task's sums are far fewer than its terms.
    let task = |(task, weights): (usize, &[F])| {
        let mut sums = FxHashMap::<u32, F>::default();
        let forms = (task * TASK_FORMS..).zip(weights).filter(|(_, weight)| **weight != F::ZERO);
        for (form, weight) in forms {
            for &[variable, coefficient] in r1cs.form(form) {
                *sums.entry(variable).or_default() +=
                    weight * r1cs.coefficients()[coefficient as usize];
            }
        }
        sums.into_iter().collect()
    };
    let sums: Vec<Vec<_>> = weights.par_chunks(TASK_FORMS).enumerate().map(task).collect();
    let mut columns = zeros(r1cs.variables());
    for (variable, sum) in sums.iter().flatten() {
        columns[*variable as usize] += sum;
    }
    columns
}

/// The variables from `first` on whose scalar is not zero.
fn nonzero(scalars: &[F], first: usize) -> Vec<u32> {
    let variables = first as u32..scalars.len() as u32;
    variables.into_par_iter().filter(|&i| scalars[i as usize] != F::ZERO).collect()
}
