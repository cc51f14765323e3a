//! Subgroup checks for many points at the price of a few additions each.

use rayon::prelude::*;

use super::buckets::Buckets;
use crate::ffi::Point;

const BUCKETS: usize = 1 << u8::BITS;
const ROUNDS: usize = 16;

/// Whether all `points`, which are on the curve, are in the prime-order subgroup. It is wrong with
/// probability at most `2^−128`.
///
/// A round throws the points into 256 buckets at random and checks each bucket's sum. Take a bad
/// point, and fix where all the others fall. It can pass only by landing in a bucket whose sum is
/// otherwise bad, and only if that is the sole such bucket: one chance in 256. Unlike a random
/// linear combination, this does not weaken when the cofactor has small primes, as G1's has 3.
pub(crate) fn all_in_subgroup<G: Point>(points: &[G]) -> bool {
    if points.len() <= BUCKETS * ROUNDS {
        return points.par_iter().all(G::in_subgroup);
    }
    (0..ROUNDS).into_par_iter().all(|_| {
        let mut buckets = Buckets::new(BUCKETS);
        for (point, bucket) in points.iter().zip(rand::random_iter::<u8>()) {
            buckets.add(bucket.into(), point, false);
        }
        buckets.finish().iter().all(G::in_subgroup)
    })
}
