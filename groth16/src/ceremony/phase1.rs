//! Phase 1, as the files `phase1radix2m<k>` that Zcash and Filecoin publish.
//! See docs/ceremony.md#phase-1.
//!
//! With `n = 2^k`, `L_j` the Lagrange polynomial of `ω^j` and `t(X) = X^n − 1`, a file is these
//! points, uncompressed, with no header:
//!
//! ```text
//! [α]₁   [β]₁   [β]₂
//! [L_j(τ)]₁   [L_j(τ)]₂   [α·L_j(τ)]₁   [β·L_j(τ)]₁      each for all j < n
//! [τ^e·t(τ)]₁                                            for all e < n − 1
//! ```

use std::path::{Path, PathBuf};
use std::{fs::File, io};

use blake2::Blake2b512;
use blstrs::{G1Affine, G1Projective, G2Affine};
use ff::Field;
use group::{Curve, CurveAffine};
use rayon::prelude::*;
use sumac_host::{draft::Draft, files::ORDINARY};

use super::ratio::{random_weights, same_ratio};
use super::{CeremonyError, FileError, Invalid, error::at};
use crate::codec::{Item, Reader, Writer};
use crate::cpu::{Domain, all_in_subgroup, msm, powers, reverse_bits, root_of_unity};
use crate::{F, MAX_LOG_DOMAIN, require};

/// A checked phase 1 file: its points are correctly formed from some `τ`, `α` and `β`.
///
/// No check can show that nobody knows those secrets. So the file's [`hash`](Self::hash) has to be
/// [a published one](super::is_published), or one that the user vouches for.
pub struct Phase1 {
    log_domain: u32,
    hash: [u8; 64],
    pub(super) alpha_g1: G1Affine,
    pub(super) beta_g1: G1Affine,
    pub(super) beta_g2: G2Affine,
    pub(super) lagrange_g1: Vec<G1Affine>,
    pub(super) lagrange_g2: Vec<G2Affine>,
    pub(super) alpha_lagrange: Vec<G1Affine>,
    pub(super) beta_lagrange: Vec<G1Affine>,
    /// The points `[τ^e·t(τ)]₁`, in bit-reversed order as in a proving key.
    pub(super) h: Vec<G1Affine>,
}

impl Phase1 {
    /// The path in `folder` of the phase 1 file for a domain of `2^log_domain`.
    pub fn path(folder: &Path, log_domain: u32) -> PathBuf {
        folder.join(format!("phase1radix2m{log_domain}"))
    }

    /// Reads and checks the file for a domain of `2^log_domain`.
    pub fn read(folder: &Path, log_domain: u32) -> Result<Self, CeremonyError> {
        require(log_domain <= MAX_LOG_DOMAIN, CeremonyError::Limit)?;
        let path = Self::path(folder, log_domain);
        let phase1 = Self::decode(&path, log_domain).map_err(at(&path))?;
        phase1.check().map_err(|problem| Invalid::Phase1(log_domain, problem))?;
        Ok(phase1)
    }

    /// The BLAKE2b-512 of the file, which is what `b2sum` prints.
    pub fn hash(&self) -> [u8; 64] {
        self.hash
    }

    /// The length of the file for a domain of `2^log_domain`.
    pub(super) fn file_bytes(log_domain: u32) -> u64 {
        let n = 1 << log_domain;
        (4 * n + 1) * G1Affine::BYTES as u64 + (n + 1) * G2Affine::BYTES as u64
    }

    fn decode(path: &Path, log_domain: u32) -> Result<Self, FileError> {
        let (file, n) = (File::open(path)?, 1 << log_domain);
        FileError::unless_ends_at(Self::file_bytes(log_domain), file.metadata()?.len())?;
        let reversed = |h: Vec<G1Affine>| -> Vec<G1Affine> {
            (0..h.len()).map(|k| h[reverse_bits(k, log_domain)]).collect()
        };
        let mut reader = Reader::<Blake2b512>::new(&file);
        // The fields are evaluated, and so read, in the order written here.
        Ok(Self {
            log_domain,
            alpha_g1: reader.item()?,
            beta_g1: reader.item()?,
            beta_g2: reader.item()?,
            lagrange_g1: reader.items(n)?,
            lagrange_g2: reader.items(n)?,
            alpha_lagrange: reader.items(n)?,
            beta_lagrange: reader.items(n)?,
            h: reversed(reader.items(n - 1)?),
            hash: reader.hash().into(),
        })
    }

    /// Checks that the points come from one `τ`, `α` and `β`, or names the first check that fails.
    ///
    /// The Lagrange points give a linear map on polynomials of degree under `n`, which ought to be
    /// evaluation at `τ`. Write it `⟨f⟩ = Σ f(ω^j) · L_j`. Each equation below is linear in a random
    /// polynomial, `p` of degree under `n − 1` or `q = X·p + c`, so it holds for all or almost none.
    fn check(&self) -> Result<(), &'static str> {
        let in_g1 = [&self.lagrange_g1, &self.alpha_lagrange, &self.beta_lagrange, &self.h];
        require(
            all_in_subgroup(&[self.alpha_g1, self.beta_g1])
                && all_in_subgroup(&[self.beta_g2])
                && in_g1.iter().all(|points| all_in_subgroup(points))
                && all_in_subgroup(&self.lagrange_g2),
            "a point is outside the prime-order subgroup",
        )?;
        let (g1, g2) = (G1Affine::generator(), G2Affine::generator());
        require(same_ratio([g1, self.beta_g1], [g2, self.beta_g2]), "beta differs in G1 and G2")?;

        let (n, omega) = (1 << self.log_domain, root_of_unity(self.log_domain));
        let (p_coefficients, c) = (random_weights(n - 1), random_weights(1)[0]);
        let mut p = [&p_coefficients[..], &[F::ZERO]].concat();
        Domain::new(self.log_domain).evaluate(&mut p);
        let x = powers(F::ONE, omega, n);
        let q: Vec<F> = x.par_iter().zip(&p).map(|(x, p)| x * p + c).collect();
        let [p_g1, q_g1] = [&p, &q].map(|values| msm(&self.lagrange_g1, values).to_affine());
        let in_g2 = |values: &[F]| msm(&self.lagrange_g2, values).to_affine();

        // Let [τ]₂ = ⟨X⟩₂. The terms in c say ⟨1⟩₁ = [1]₁, and the rest ⟨X^(e+1)⟩₁ = τ·⟨X^e⟩₁.
        //     ⟨q⟩₁ − [c]₁ = τ·⟨p⟩₁
        let xp_g1 = (G1Projective::from(q_g1) - g1 * c).to_affine();
        require(same_ratio([p_g1, xp_g1], [g2, in_g2(&x)]), "it does not hold powers of one tau")?;

        // ⟨q⟩₂, ⟨q⟩_α and ⟨q⟩_β are q(τ) times [1]₂, [α]₁ and [β]₁.
        let q_g2 = in_g2(&q);
        for (base, points, problem) in [
            (g1, None, "the Lagrange points differ in G1 and G2"),
            (self.alpha_g1, Some(&self.alpha_lagrange), "the multiples of alpha are wrong"),
            (self.beta_g1, Some(&self.beta_lagrange), "the multiples of beta are wrong"),
        ] {
            let scaled = points.map_or(q_g1, |points| msm(points, &q).to_affine());
            require(same_ratio([base, scaled], [g2, q_g2]), problem)?;
        }

        // Σ p_e·H_e should be [p(τ)·(τ^n − 1)]₁. On the domain X^(n−1) is 1/X, which gives [τ^(n−1)]₂.
        //     Σ p_e·H_e + ⟨p⟩₁ = τ^(n−1)·⟨X·p⟩₁
        let top_g2 = in_g2(&powers(F::ONE, x[n - 1], n));
        let shifted = (msm(&self.h, &p_coefficients) + p_g1).to_affine();
        require(same_ratio([xp_g1, shifted], [g2, top_g2]), "the multiples of t(tau) are wrong")
    }
}

/// Writes a phase 1 file at `path`, whole or not at all. `points` writes the points in their order.
pub(super) fn write_file(
    path: &Path,
    points: impl FnOnce(Writer) -> io::Result<()>,
) -> Result<(), CeremonyError> {
    let draft = Draft::new(path, ORDINARY).map_err(at(path))?;
    points(Writer::new(draft.file())).and_then(|()| draft.publish()).map(drop).map_err(at(path))
}

/// A folder with a file of phase 1 for each domain. The last one used stays in memory.
pub struct Phase1Folder {
    folder: PathBuf,
    last: Option<Phase1>,
}

impl Phase1Folder {
    /// Creates a reader for `folder`. No file is read until a circuit needs it.
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), last: None }
    }

    pub(super) fn load(&mut self, log_domain: u32) -> Result<&Phase1, CeremonyError> {
        let kept = self.last.take().filter(|last| last.log_domain == log_domain);
        Ok(self.last.insert(kept.map_or_else(|| Phase1::read(&self.folder, log_domain), Ok)?))
    }
}
