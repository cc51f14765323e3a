//! Multi-scalar multiplication by Pippenger's bucket method.

use std::collections::HashMap;

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective};
use group::Group;
use rayon::prelude::*;

use super::buckets::Buckets;
use super::digits::{Signed, best_width, windows};
use crate::{F, ffi::Point};

/// Wider windows save less than their buckets lose in cache misses.
const WIDEST: usize = 17;
/// Equal scalars are looked for among this many terms at a time.
const SECTION: usize = 1 << 16;

/// Computes `Σ scalars[i] · bases[i]` in G1. Panics if the lengths differ.
pub fn msm_g1(bases: &[G1Affine], scalars: &[F]) -> G1Projective {
    msm(bases, scalars)
}

/// Computes `Σ scalars[i] · bases[i]` in G2. Panics if the lengths differ.
pub fn msm_g2(bases: &[G2Affine], scalars: &[F]) -> G2Projective {
    msm(bases, scalars)
}

pub(crate) fn msm<G: Point>(bases: &[G], scalars: &[F]) -> G::Curve {
    assert_eq!(bases.len(), scalars.len(), "one scalar for each base");
    let sections = bases.par_chunks(SECTION).zip(scalars.par_chunks(SECTION));
    let sections: Vec<_> = sections.map(|(bases, scalars)| Section::new(bases, scalars)).collect();

    // A window is one task. With more threads than windows, the terms are shared out as well.
    let full_scalars = sections.iter().map(|section| section.bits).sum::<usize>() / 254;
    let shares = rayon::current_num_threads().div_ceil(16).min(sections.len()).max(1);
    let width = best_width(full_scalars / shares, 2, WIDEST);
    let share = sections.len().div_ceil(shares).max(1);
    let window_sum = |window| -> G::Curve {
        sections.par_chunks(share).map(|sections| sum_window(sections, window, width)).sum()
    };
    let sums: Vec<_> =
        (0..windows(width)).into_par_iter().with_max_len(1).map(window_sum).collect();
    sums.iter().rev().fold(G::Curve::identity(), |total, sum| shift(total, width) + sum)
}

/// Terms with distinct, non-zero scalars.
///
/// A witness is full of bits, and padding repeats whole runs of it. Adding up the bases that share
/// a scalar costs one addition each, where carrying them through every window costs over fifteen.
struct Section<'a, G> {
    /// The terms whose scalar came once.
    single: Vec<(Signed, &'a G)>,
    /// Each repeated scalar, with the sum of its bases.
    merged: Vec<(Signed, G)>,
    /// The total length of all those scalars.
    bits: usize,
}

impl<'a, G: Point> Section<'a, G> {
    fn new(bases: &'a [G], scalars: &[F]) -> Self {
        let mut first_use = HashMap::with_capacity(scalars.len());
        // Each distinct scalar's first term and, once it has been repeated, its bucket.
        let mut distinct: Vec<(Signed, &G, Option<usize>)> = Vec::with_capacity(scalars.len());
        let (mut repeats, mut buckets) = (Vec::new(), 0);
        for (base, scalar) in bases.iter().zip(scalars) {
            let limbs = blst::blst_fr::from(*scalar).l;
            if limbs == [0; 4] {
                continue;
            }
            let first = *first_use.entry(limbs).or_insert(distinct.len());
            let Some((_, first_base, bucket)) = distinct.get_mut(first) else {
                distinct.push((Signed::new(scalar), base, None));
                continue;
            };
            let bucket = *bucket.get_or_insert_with(|| {
                repeats.push((buckets, *first_base));
                buckets += 1;
                buckets - 1
            });
            repeats.push((bucket, base));
        }

        let mut sums = Buckets::new(buckets);
        repeats.into_iter().for_each(|(bucket, base)| sums.add(bucket, base, false));
        let sums = sums.finish();

        let mut section = Self { single: Vec::new(), merged: Vec::new(), bits: 0 };
        for (scalar, base, bucket) in distinct {
            section.bits += scalar.bits();
            match bucket {
                None => section.single.push((scalar, base)),
                Some(bucket) => section.merged.push((scalar, sums[bucket])),
            }
        }
        section
    }

    fn terms(&self) -> impl Iterator<Item = (&Signed, &G)> {
        let single = self.single.iter().map(|(scalar, base)| (scalar, *base));
        single.chain(self.merged.iter().map(|(scalar, base)| (scalar, base)))
    }
}

/// `Σ d_i · base_i` over one window's digits. Bucket `k` collects the bases with `|d| = k + 1`.
fn sum_window<G: Point>(sections: &[Section<G>], window: usize, width: usize) -> G::Curve {
    let mut buckets = Buckets::new(1 << (width - 1));
    buckets.add_all(sections.iter().flat_map(Section::terms).filter_map(|(scalar, base)| {
        let (size, negative) = scalar.digit(window, width);
        Some((size.checked_sub(1)?, base, negative))
    }));
    weigh_buckets(&buckets.finish())
}

/// `Σ (k + 1) · B_k`, for a power of two of buckets.
///
/// A running sum over them all could not be batched. So lay them out as a matrix with `m` columns,
/// `k = m·i + j`, and sum its rows `R_i` and columns `C_j` in batches. Then the total is
/// `m · Σ i·R_i + Σ (j + 1)·C_j`, and the running sums are short.
fn weigh_buckets<G: Point>(buckets: &[G]) -> G::Curve {
    let log_columns = buckets.len().ilog2() as usize / 2;
    let columns = 1 << log_columns;
    let mut lines = Buckets::new(columns + buckets.len() / columns);
    for (k, bucket) in buckets.iter().enumerate() {
        lines.add(k % columns, bucket, false);
        lines.add(columns + k / columns, bucket, false);
    }
    let lines = lines.finish();
    shift(running_sum(&lines[columns + 1..]), log_columns) + running_sum(&lines[..columns])
}

/// `Σ (k + 1) · points[k]`, as the sum of all suffix sums.
fn running_sum<G: Point>(points: &[G]) -> G::Curve {
    let [mut suffix, mut total] = [G::Curve::identity(); 2];
    for point in points.iter().rev() {
        suffix += point;
        total += suffix;
    }
    total
}

/// `2^bits · point`.
pub(super) fn shift<P: Group>(point: P, bits: usize) -> P {
    (0..bits).fold(point, |point, _| point.double())
}
