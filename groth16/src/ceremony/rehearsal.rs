//! A phase 1 made by one party, for tests and rehearsals. See docs/ceremony.md#phase-1.

use std::path::Path;

use blstrs::{G1Affine, G2Affine};
use ff::Field;
use group::CurveAffine;
use zeroize::Zeroizing;

use super::{CeremonyError, Phase1, phase1::write_file};
use crate::cpu::{Generator, powers};
use crate::setup::{lagrange_at, vanishing_at};
use crate::{F, MAX_LOG_DOMAIN, SetupError, Trapdoor, ffi::Point, require};

/// Writes `phase1radix2m<log_domain>` in `folder`, from the `τ`, `α` and `β` of `trapdoor`.
///
/// **Whoever knows these secrets can forge proofs under every key derived from the file**, however many
/// parties contribute afterwards.
pub fn write_rehearsal(
    folder: &Path,
    log_domain: u32,
    trapdoor: &Trapdoor,
) -> Result<(), CeremonyError> {
    require(log_domain <= MAX_LOG_DOMAIN, CeremonyError::Limit)?;
    let ([tau, alpha, beta, ..], n) = (&trapdoor.0, 1 << log_domain);
    require([tau, alpha, beta].iter().all(|x| *x.expose() != F::ZERO), SetupError::ZeroSecret)?;
    let t = vanishing_at(tau, log_domain)?;
    let lagrange = lagrange_at(tau, &t, log_domain, n);

    write_file(&Phase1::path(folder, log_domain), |mut writer| {
        writer.items(&[alpha, beta].map(|x| x.times(G1Affine::generator())))?;
        writer.items(&[beta.times(G2Affine::generator())])?;
        writer.items(&multiples::<G1Affine>(n, |j| lagrange[j]))?;
        writer.items(&multiples::<G2Affine>(n, |j| lagrange[j]))?;
        writer.items(&multiples::<G1Affine>(n, |j| lagrange[j] * alpha.expose()))?;
        writer.items(&multiples::<G1Affine>(n, |j| lagrange[j] * beta.expose()))?;
        let h = Zeroizing::new(powers(*t.expose(), *tau.expose(), n - 1));
        writer.items(&multiples::<G1Affine>(n - 1, |e| h[e]))
    })
}

fn multiples<G: Point>(count: usize, scalar: impl Fn(usize) -> F + Sync) -> Vec<G> {
    Generator::new(count).multiples(count, scalar, &|_| ())
}
