//! Choosing the shape of a fixed-base MSM: its window, its table and its share of work per thread.

use std::ops::RangeInclusive;

use crate::ffi;

/// A scalar or its negation is below 2^254, and signed digits need one more bit.
const SCALAR_BITS: u32 = 255;
const WINDOW_BITS: RangeInclusive<u32> = 4..=22;
/// Entries and table positions are indexed with 31 bits.
const MAX_ENTRIES: u64 = 1 << 31;
/// The most bases in one MSM. At the widest window, that many stay within [`MAX_ENTRIES`].
pub(super) const MAX_POINTS: usize = 1 << 27;
/// The most rows that a table can use: one for each of the narrowest windows.
pub(super) const MAX_ROWS: u32 = SCALAR_BITS.div_ceil(*WINDOW_BITS.start());
/// A bound on `sets · window_bits`, the number of points that the card returns.
pub(super) const MAX_PARTIAL_SUMS: usize = (SCALAR_BITS + *WINDOW_BITS.end()) as usize;

/// In field multiplications: a mixed addition for each entry, and two full ones for each bucket.
const ENTRY_COST: u64 = 10;
const BUCKET_COST: u64 = 28;

/// As `cuda/msm/buckets.cuh` has them: the threads that a multiprocessor holds while accumulating,
/// and the fewest entries worth a worker.
const RESIDENT_THREADS: u32 = 384;
const MIN_SEGMENT: u64 = 8;
/// Large MSMs fill the card several times over, so that a slow multiprocessor delays little.
const LONG_SEGMENT: u64 = 128;
const MAX_WAVES: u64 = 8;

/// The shape of a fixed-base MSM.
///
/// Each scalar becomes `windows` signed digits. A table row holds every base times a power of two,
/// and serves `sets` consecutive windows, each with its own set of buckets. With a row for every
/// window there is one set; with the bases as the only row, this is Pippenger's method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    /// The number of bases.
    pub points: u32,
    /// The width of a digit. A set has `2^(window_bits − 1)` buckets.
    pub window_bits: u32,
    /// The number of digits in a scalar, and so of additions for a base.
    pub windows: u32,
    /// The number of sets of buckets.
    pub sets: u32,
    /// The number of rows in the table, counting the bases as the first.
    pub rows: u32,
}

impl Plan {
    /// The plan with the fewest multiplications among those with at most `max_rows` rows.
    /// `points` is at most [`MAX_POINTS`], and `max_rows` at least 1.
    pub(super) fn cheapest(points: usize, max_rows: u32) -> Self {
        let with_window = |window_bits| {
            let windows = SCALAR_BITS.div_ceil(window_bits);
            let sets = windows.div_ceil(max_rows);
            Self { points: points as u32, window_bits, windows, sets, rows: windows.div_ceil(sets) }
        };
        WINDOW_BITS
            .map(with_window)
            .filter(|plan| plan.entries() <= MAX_ENTRIES)
            .min_by_key(Self::cost)
            .expect("the widest window always fits")
    }

    fn entries(&self) -> u64 {
        u64::from(self.points) * u64::from(self.windows)
    }

    fn cost(&self) -> u64 {
        ENTRY_COST * self.entries() + BUCKET_COST * (u64::from(self.sets) << (self.window_bits - 1))
    }

    /// The plan for a card with that many multiprocessors, where a point takes `lanes` threads.
    /// The workers fill the card a whole number of times, unless the work is too little.
    pub(super) fn on_card(&self, multiprocessors: u32, lanes: u32) -> ffi::Plan {
        let resident = u64::from(multiprocessors * RESIDENT_THREADS / lanes);
        let waves = (self.entries() / (resident * LONG_SEGMENT)).clamp(1, MAX_WAVES);
        let segments = (resident * waves).min(self.entries().div_ceil(MIN_SEGMENT)) as u32;
        let &Self { points, window_bits, windows, sets, .. } = self;
        // The sort's two rounds each take about half of a bucket's bits.
        let partition_bits = (sets << (window_bits - 1)).next_power_of_two().ilog2() / 2;
        ffi::Plan { points, window_bits, windows, sets, segments, partition_bits }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_plan_covers_the_scalar_within_its_limits() {
        for points in (0..=27).map(|log| 1 << log).chain([0, 33, 3_000_000]) {
            for max_rows in 1..=MAX_ROWS {
                let plan = Plan::cheapest(points, max_rows);
                assert!(plan.windows * plan.window_bits >= SCALAR_BITS, "{plan:?}");
                assert!(plan.rows <= max_rows && plan.rows * plan.sets >= plan.windows, "{plan:?}");
                assert!((plan.sets * plan.window_bits) as usize <= MAX_PARTIAL_SUMS, "{plan:?}");
                // The sort counts partitions, and then one partition's buckets, in `MAX_COUNTERS`.
                let partitions = 1 << plan.on_card(132, 1).partition_bits;
                let buckets = plan.sets << (plan.window_bits - 1);
                assert!(buckets.div_ceil(partitions).max(partitions) <= 8192, "{plan:?}");
            }
        }
    }

    #[test]
    fn a_full_table_gives_one_set_and_thirteen_additions_at_production_size() {
        let plan = Plan::cheapest(1 << 22, MAX_ROWS);
        assert_eq!((plan.window_bits, plan.windows, plan.sets, plan.rows), (20, 13, 1, 13));
        assert_eq!(plan.on_card(132, 1).segments, 8 * 132 * 384);
    }
}
