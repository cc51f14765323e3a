//! Derives a small domain's phase 1 from a large domain's, using only point additions.
//! See docs/ceremony.md#phase-1.
//!
//! Let the large domain have `N = m·n` points, and `L_i` be its Lagrange polynomials. Then
//!
//! ```text
//! L_j(X) + L_(j+n)(X) + L_(j+2n)(X) + …  =  L′_j(X^m)          L′ are those of the domain of n points
//! X^(m·e)·(X^N − 1)                      =  (X^m)^e·t′(X^m)    t′(Y) = Y^n − 1
//! ```
//!
//! So the sums of the Lagrange points whose indices agree modulo `n`, together with every `m`th point
//! `[τ^e·t(τ)]₁`, are a phase 1 for `τ^m` and the same `α` and `β`.
//!
//! The large file's other points stay public, and do no harm. A key from the small file is the key
//! that the large file gives for the same circuit with its rows repeated `m` times, minus some points of
//! the H query. Whoever can forge proofs under the small key can also forge them under the large key.

use std::{fs::File, io, path::Path};

use blake2::Blake2b512;
use blstrs::{G1Affine, G2Affine};
use group::{Curve, CurveAffine};
use rayon::prelude::*;

use super::{CeremonyError, FileError, Phase1, error::at, phase1::write_file};
use crate::codec::{Item, ReadError, Reader};
use crate::{MAX_LOG_DOMAIN, require};

/// How many sums share one inversion.
const POINTS_PER_TASK: usize = 1 << 10;

/// A phase 1 that has been folded from a larger file. Nothing about its points has been checked.
pub struct Folded {
    /// The larger file's domain is `2^source_log_domain`.
    pub source_log_domain: u32,
    /// The larger file's BLAKE2b-512. The folded files are only as trustworthy as this hash.
    pub source_hash: [u8; 64],
    alpha_and_beta: Vec<G1Affine>,
    beta_g2: G2Affine,
    lagrange_g1: Vec<G1Affine>,
    lagrange_g2: Vec<G2Affine>,
    alpha_lagrange: Vec<G1Affine>,
    beta_lagrange: Vec<G1Affine>,
    h: Vec<G1Affine>,
}

impl Folded {
    /// Reads the file `source` once, and keeps only its fold to a domain of `2^log_domain`.
    pub fn read(source: &Path, log_domain: u32) -> Result<Self, CeremonyError> {
        require(log_domain <= MAX_LOG_DOMAIN, CeremonyError::Limit)?;
        Self::decode(source, log_domain).map_err(at(source))
    }

    fn decode(source: &Path, log_domain: u32) -> Result<Self, FileError> {
        let file = File::open(source)?;
        require(!file.metadata()?.is_dir(), io::Error::from(io::ErrorKind::IsADirectory))?;
        let length = file.metadata()?.len();
        let source_log_domain = (0..u32::BITS).find(|&k| Phase1::file_bytes(k) == length);
        let source_log_domain =
            source_log_domain.ok_or(FileError::Malformed("no phase 1 has its length"))?;
        require(log_domain <= source_log_domain, FileError::TooSmall(log_domain))?;
        let (n, m) = (1 << log_domain, 1 << (source_log_domain - log_domain));
        let mut reader = Reader::<Blake2b512>::new(&file);
        // The fields are evaluated, and so read, in the order written here.
        Ok(Self {
            source_log_domain,
            alpha_and_beta: reader.items(2)?,
            beta_g2: reader.item()?,
            lagrange_g1: read_sums(&mut reader, n, m)?,
            lagrange_g2: read_sums(&mut reader, n, m)?,
            alpha_lagrange: read_sums(&mut reader, n, m)?,
            beta_lagrange: read_sums(&mut reader, n, m)?,
            h: read_every_mth(&mut reader, n, m)?,
            source_hash: reader.hash().into(),
        })
    }

    /// Writes `phase1radix2m<log_domain>` in `folder`. `log_domain` must not exceed the one given to
    /// `read`.
    pub fn write(&self, folder: &Path, log_domain: u32) -> Result<(), CeremonyError> {
        let n = 1usize.checked_shl(log_domain).filter(|&n| n <= self.lagrange_g1.len());
        let n = n.ok_or(CeremonyError::Limit)?;
        let m = self.lagrange_g1.len() / n;
        write_file(&Phase1::path(folder, log_domain), |mut writer| {
            writer.items(&self.alpha_and_beta)?;
            writer.items(&[self.beta_g2])?;
            writer.items(&fold(&self.lagrange_g1, n))?;
            writer.items(&fold(&self.lagrange_g2, n))?;
            writer.items(&fold(&self.alpha_lagrange, n))?;
            writer.items(&fold(&self.beta_lagrange, n))?;
            writer.items(&self.h.iter().step_by(m).take(n - 1).copied().collect::<Vec<_>>())
        })
    }
}

/// Reads `m` runs of `n` points, and returns their `n` element-wise sums.
fn read_sums<G: CurveAffine + Item>(
    reader: &mut Reader<'_, Blake2b512>,
    n: usize,
    m: usize,
) -> Result<Vec<G>, ReadError> {
    let mut sums = vec![G::identity().to_curve(); n];
    for _ in 0..m {
        let run: Vec<G> = reader.items(n as u64)?;
        sums.par_iter_mut().zip(run).for_each(|(sum, point)| *sum += point);
    }
    Ok(normalise(&sums))
}

/// Reads `m·n − 1` points, and keeps those at the indices `m·e` for `e < n − 1`.
fn read_every_mth(
    reader: &mut Reader<'_, Blake2b512>,
    n: usize,
    m: usize,
) -> Result<Vec<G1Affine>, ReadError> {
    let (mut kept, count) = (Vec::new(), m * n - 1);
    for start in (0..count).step_by(n) {
        let points = (start..).zip(reader.items::<G1Affine>(n.min(count - start) as u64)?);
        kept.extend(points.filter(|(place, _)| place % m == 0).map(|(_, point)| point));
    }
    kept.truncate(n - 1);
    Ok(kept)
}

/// Sums the points whose indices agree modulo `n`.
fn fold<G: CurveAffine>(points: &[G], n: usize) -> Vec<G> {
    let sum = |j| points[j..].iter().step_by(n).fold(G::identity().to_curve(), |sum, p| sum + p);
    normalise(&(0..n).into_par_iter().map(sum).collect::<Vec<_>>())
}

fn normalise<G: CurveAffine>(sums: &[G::Curve]) -> Vec<G> {
    let mut points = vec![G::identity(); sums.len()];
    let tasks = sums.par_chunks(POINTS_PER_TASK).zip(points.par_chunks_mut(POINTS_PER_TASK));
    tasks.for_each(|(sums, points)| G::Curve::batch_normalize(sums, points));
    points
}
