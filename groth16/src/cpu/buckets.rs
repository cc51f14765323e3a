//! Sums of points by bucket, with the additions done in batches.
//!
//! A bucket holds at most one point. When a second arrives, both leave for the batch, and their sum
//! later arrives like any other point. So additions in a batch never depend on each other, and a
//! bucket that gets every point, as the bucket of a repeated scalar does, is summed as a tree at
//! full speed.

use std::mem;

use group::Curve;

use super::add_distinct;
use crate::ffi::{Point, field::Coordinate, prefetch};

/// Enough additions to make their one inversion negligible; few enough to stay in cache.
const BATCH: usize = 1024;
/// How many points before its turn a bucket is fetched from memory.
const LOOKAHEAD: usize = 16;

pub(super) struct Buckets<G> {
    /// `points[k]` means something only while `occupied[k]`.
    points: Vec<G>,
    occupied: Vec<bool>,
    /// The batch: `left[i] + right[i]` is owed to bucket `owners[i]`.
    left: Vec<G>,
    right: Vec<G>,
    owners: Vec<usize>,
    /// The previous batch's `left` and `owners`, kept for their allocations.
    spare: (Vec<G>, Vec<usize>),
}

impl<G: Point> Buckets<G> {
    pub fn new(count: usize) -> Self {
        Self {
            points: vec![G::identity(); count],
            occupied: vec![false; count],
            left: Vec::new(),
            right: Vec::new(),
            owners: Vec::new(),
            spare: Default::default(),
        }
    }

    /// Adds `point`, or its negative, to a bucket.
    #[inline]
    pub fn add(&mut self, bucket: usize, point: &G, negative: bool) {
        if point.is_identity_vartime() {
            return;
        }
        self.place(bucket, point, negative);
        while self.owners.len() >= BATCH {
            self.flush();
        }
    }

    /// Adds each `(bucket, point, negative)`, as [`add`](Self::add) does. This is faster where the
    /// buckets or the points do not fit the cache, because they are fetched a little ahead.
    #[inline]
    pub fn add_all<'a>(&mut self, terms: impl Iterator<Item = (usize, &'a G, bool)>) {
        let mut waiting = [None; LOOKAHEAD];
        terms.map(Some).chain([None; LOOKAHEAD]).enumerate().for_each(|(index, term)| {
            if let Some((bucket, point, _)) = term {
                prefetch(&self.points[bucket]);
                prefetch(point);
            }
            let due = mem::replace(&mut waiting[index % LOOKAHEAD], term);
            if let Some((bucket, point, negative)) = due {
                self.add(bucket, point, negative);
            }
        });
    }

    /// Each bucket's sum.
    pub fn finish(mut self) -> Vec<G> {
        // Every addition leaves one point fewer, so this ends.
        while !self.owners.is_empty() {
            self.flush();
        }
        let empty = self.points.iter_mut().zip(self.occupied).filter(|(_, occupied)| !occupied);
        empty.for_each(|(point, _)| *point = G::identity());
        self.points
    }

    /// `point` is not the identity.
    #[inline]
    fn place(&mut self, bucket: usize, point: &G, negative: bool) {
        let held = &mut self.points[bucket];
        let placed = if !self.occupied[bucket] {
            self.occupied[bucket] = true;
            *held = *point;
            held
        } else if held.shares_x_with(point) {
            // A doubling or a cancellation. Both are rare, and the batch's formula has neither.
            *held = (held.to_curve() + if negative { -*point } else { *point }).to_affine();
            self.occupied[bucket] = !held.is_identity_vartime();
            return;
        } else {
            self.occupied[bucket] = false;
            self.owners.push(bucket);
            self.left.push(*held);
            self.right.push_mut(*point)
        };
        if negative {
            placed.xy_mut()[1].negate();
        }
    }

    fn flush(&mut self) {
        add_distinct(&mut self.left, &self.right);
        self.right.clear();
        let (mut sums, mut owners) = mem::take(&mut self.spare);
        mem::swap(&mut sums, &mut self.left);
        mem::swap(&mut owners, &mut self.owners);
        for (index, (sum, &bucket)) in sums.iter().zip(&owners).enumerate() {
            if let Some(&later) = owners.get(index + LOOKAHEAD) {
                prefetch(&self.points[later]);
            }
            self.place(bucket, sum, false);
        }
        sums.clear();
        owners.clear();
        self.spare = (sums, owners);
    }
}

/// All of `bases`, then all their doubles, and so on, at least up to their multiples by `2^(width−1)`.
///
/// Each round adds every base's largest multiple to its smaller ones. A doubling cannot be batched,
/// so only the first round, which has no smaller ones, adds a point to itself.
pub(super) fn small_multiples<G: Point>(bases: &[G], width: usize) -> Vec<G> {
    let mut table = bases.to_vec();
    while table.len() < bases.len() << (width - 1) {
        let (smaller, largest) = table.split_at(table.len() - bases.len());
        let addends = if smaller.is_empty() { largest } else { smaller };
        let mut next = Buckets::new(addends.len());
        for (index, (addend, step)) in addends.iter().zip(largest.iter().cycle()).enumerate() {
            next.add(index, addend, false);
            next.add(index, step, false);
        }
        table.extend(next.finish());
    }
    table
}
