//! Many multiples of one generator, which is nearly all of setup's work.
//!
//! With a table of `d · 2^(width·w) · G` for every window `w` and digit `d`, a multiple is one
//! addition a window and no doubling. The additions are affine, so nothing is left to normalise.

use group::{Curve, Group};
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::buckets::{Buckets, small_multiples};
use super::digits::{Signed, best_width, windows};
use super::msm::shift;
use crate::{F, ffi::Point, progress::Advance};

/// At this width the tables take 27 MB in G1 and 53 MB in G2.
const WIDEST: usize = 15;
/// How many multiples are one task.
const CHUNK: usize = 1 << 12;

/// The tables of the standard generator `G`.
pub(crate) struct Generator<G> {
    width: usize,
    tables: Vec<Vec<G>>,
}

impl<G: Point> Generator<G> {
    /// Tables of the width that is best for about this many multiples.
    pub fn new(multiples: usize) -> Self {
        let width = best_width(multiples, 2, WIDEST);
        let table = |window| {
            small_multiples(&[shift(G::Curve::generator(), width * window).to_affine()], width)
        };
        Self { width, tables: (0..windows(width)).into_par_iter().map(table).collect() }
    }

    /// `scalar(k) · G` for each `k < count`. `done` is told the size of each chunk as it is finished.
    pub fn multiples(
        &self,
        count: usize,
        scalar: impl Fn(usize) -> F + Sync,
        done: &Advance,
    ) -> Vec<G> {
        let mut points: Vec<G> = rayon::iter::repeat_n(G::identity(), count).collect();
        points.par_chunks_mut(CHUNK).enumerate().with_max_len(1).for_each(|(chunk, points)| {
            let indices = (chunk * CHUNK..).take(points.len());
            let scalars = Zeroizing::new(Vec::from_iter(indices.map(|k| Signed::new(&scalar(k)))));
            points.copy_from_slice(&self.sum_digits(&scalars));
            done(points.len());
        });
        points
    }

    fn sum_digits(&self, scalars: &[Signed]) -> Vec<G> {
        let mut sums = Buckets::new(scalars.len());
        for (window, table) in self.tables.iter().enumerate() {
            sums.add_all(scalars.iter().enumerate().filter_map(|(index, scalar)| {
                let (size, negative) = scalar.digit(window, self.width);
                Some((index, &table[size.checked_sub(1)?], negative))
            }));
        }
        sums.finish()
    }
}
