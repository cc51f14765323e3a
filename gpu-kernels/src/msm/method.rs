//! The ways to compute an MSM, among which calibration chooses on each card.

use std::fmt;

use crate::ffi::Step;

/// One of the two implementations of the MSM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MsmKind {
    /// Sumac's fixed-base MSM, which uses whatever table has been built.
    Sumac,
    /// sppark's MSM, which uses no table.
    Sppark,
}

impl MsmKind {
    /// Both implementations: Sumac's, and then sppark's.
    pub const ALL: [Self; 2] = [Self::Sumac, Self::Sppark];
}

/// How Sumac's MSM groups digits by bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sort {
    /// Sorts in one round, with counters in global memory.
    Direct,
    /// Sorts in two rounds, with counters in shared memory.
    Partitioned,
}

/// How Sumac's MSM adds points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Adder {
    /// Adds with sppark's field arithmetic.
    Schoolbook,
    /// Adds with one level of Karatsuba in each product, and one reduction for a sum of products.
    Karatsuba,
}

/// A way to compute an MSM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Method {
    /// Sumac's MSM. Either sort works with either adder.
    Sumac(Sort, Adder),
    /// sppark's MSM, which has no variants.
    Sppark,
}

impl Method {
    /// Sumac's MSM with its simplest kernels.
    pub const PLAIN: Self = Self::Sumac(Sort::Direct, Adder::Schoolbook);
    /// Sumac's MSM with the fewest multiplications and the fewest scattered writes.
    pub const LEAN: Self = Self::Sumac(Sort::Partitioned, Adder::Karatsuba);
    /// The methods that calibration runs. Between them they use every kernel.
    pub const CALIBRATED: [Self; 3] = [Self::PLAIN, Self::LEAN, Self::Sppark];

    /// The implementation that this method belongs to.
    pub fn kind(self) -> MsmKind {
        match self {
            Self::Sumac(..) => MsmKind::Sumac,
            Self::Sppark => MsmKind::Sppark,
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let &Self::Sumac(sort, adder) = self else { return f.write_str("sppark") };
        let sort = if sort == Sort::Direct { "direct" } else { "partitioned" };
        let adder = if adder == Adder::Schoolbook { "schoolbook" } else { "Karatsuba" };
        write!(f, "sumac ({sort} sort, {adder} adder)")
    }
}

/// The steps of Sumac's MSM in the order in which they are queued: sort, accumulation and reduction.
pub(super) fn steps(sort: Sort, adder: Adder) -> [Step; 3] {
    let sort = if sort == Sort::Direct { Step::DirectSort } else { Step::PartitionedSort };
    match adder {
        Adder::Schoolbook => [sort, Step::SchoolbookAccumulation, Step::SchoolbookReduction],
        Adder::Karatsuba => [sort, Step::KaratsubaAccumulation, Step::KaratsubaReduction],
    }
}
