//! Many multiples of one generator, which is nearly all of setup's work.
//!
//! With a table of `d · 2^(width·w) · G` for every window `w` and digit `d`, a multiple is one
//! addition a window and no doubling. The additions are affine, so nothing is left to normalise.

use group::{Curve, Group};
use rayon::prelude::*;

use super::Point;
use super::buckets::Buckets;
use super::digits::{Signed, best_width, windows};
use super::msm::shift;
use crate::F;

/// At this width the tables take 27 MB in G1 and 53 MB in G2.
const WIDEST: usize = 15;
/// How many multiples are one task.
const CHUNK: usize = 1 << 12;

/// `scalar · G` for each scalar. `done` is told the size of each chunk as it is finished.
pub(crate) fn generator_multiples<G: Point>(
    scalars: &[F],
    done: &(dyn Fn(usize) + Sync),
) -> Vec<G> {
    let width = best_width(scalars.len(), 2, WIDEST);
    let tables: Vec<Vec<G>> = (0..windows(width))
        .into_par_iter()
        .map(|window| {
            small_multiples(shift(G::Curve::generator(), width * window).to_affine(), width)
        })
        .collect();

    let mut points = vec![G::identity(); scalars.len()];
    points.par_chunks_mut(CHUNK).zip(scalars.par_chunks(CHUNK)).for_each(|(points, scalars)| {
        let scalars: Vec<Signed> = scalars.iter().map(Signed::new).collect();
        let mut sums = Buckets::new(scalars.len());
        for (window, table) in tables.iter().enumerate() {
            for (index, scalar) in scalars.iter().enumerate() {
                let (size, negative) = scalar.digit(window, width);
                if size != 0 {
                    sums.add(index, &table[size - 1], negative);
                }
            }
        }
        points.copy_from_slice(&sums.finish());
        done(points.len());
    });
    points
}

/// `P, 2P, …, 2^(width−1)·P`. Adding the last entry to every entry doubles the table.
fn small_multiples<G: Point>(point: G, width: usize) -> Vec<G> {
    let mut table = vec![point];
    for _ in 1..width {
        let mut next = Buckets::new(table.len());
        for (index, entry) in table.iter().enumerate() {
            next.add(index, entry, false);
            next.add(index, &table[table.len() - 1], false);
        }
        table.extend(next.finish());
    }
    table
}
