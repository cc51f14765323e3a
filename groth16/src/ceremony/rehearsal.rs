//! A phase 1 made by one party, for tests and rehearsals. See docs/ceremony.md#phase-1.

use std::{io, path::Path};

use blstrs::{G1Affine, G2Affine};
use ff::Field;
use rayon::prelude::*;
use sumac_host::{draft::Draft, files::ORDINARY};

use super::{CeremonyError, Phase1, error::at, require};
use crate::{
    F, MAX_LOG_DOMAIN, SetupError, Trapdoor,
    codec::Writer,
    cpu::{Generator, Point, powers},
    setup::lagrange_at,
};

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
    let ([tau, alpha, beta, ..], n) = (trapdoor.0, 1 << log_domain);
    let t = tau.pow_vartime([n as u64]) - F::ONE;
    require(![tau, alpha, beta].contains(&F::ZERO), SetupError::ZeroSecret)?;
    require(t != F::ZERO, SetupError::TauInDomain)?;

    let lagrange = lagrange_at(tau, t, log_domain, n);
    let times = |secret: F| lagrange.par_iter().map(|value| value * secret).collect::<Vec<F>>();
    let (g1, g2) = (multiples::<G1Affine>, multiples::<G2Affine>);

    let path = Phase1::path(folder, log_domain);
    let write = || -> io::Result<()> {
        let draft = Draft::new(&path, ORDINARY)?;
        let mut writer: Writer = Writer::new(draft.file());
        writer.items(&g1(&[alpha, beta]))?;
        writer.items(&g2(&[beta]))?;
        writer.items(&g1(&lagrange))?;
        writer.items(&g2(&lagrange))?;
        writer.items(&g1(&times(alpha)))?;
        writer.items(&g1(&times(beta)))?;
        writer.items(&g1(&powers(t, tau, n - 1)))?;
        draft.publish().map(drop)
    };
    write().map_err(at(&path))
}

fn multiples<G: Point>(scalars: &[F]) -> Vec<G> {
    Generator::new(scalars.len()).multiples(scalars.len(), |k| scalars[k], &|_| ())
}
