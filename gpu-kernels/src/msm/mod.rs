//! Multi-scalar multiplication over bases that stay on the card.

mod plan;
pub(crate) mod sample;

use std::ffi::c_void;
use std::fmt;

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective, Scalar};
use group::Group;

use crate::error::require;
use crate::memory::{Pinned, Span};
use crate::{Buffer, Card, Error, Plain, ffi};

pub use plan::Plan;
pub use sample::witness_like;

/// [`G1`] or [`G2`].
pub trait Curve: sealed::Sealed + Send + Sync + 'static {
    /// A base.
    type Affine: Plain;
    /// A sum.
    type Projective: Group<Scalar = Scalar>;
}

mod sealed {
    pub trait Sealed {
        /// The degree of the coordinates' field. It names the group to the kernels, and is how many
        /// threads share a point there.
        const DEGREE: u32;
    }
}

/// The group of BLS12-381 over Fp.
pub enum G1 {}
/// The group of BLS12-381 over Fp2.
pub enum G2 {}

impl sealed::Sealed for G1 {
    const DEGREE: u32 = 1;
}
impl sealed::Sealed for G2 {
    const DEGREE: u32 = 2;
}
impl Curve for G1 {
    type Affine = G1Affine;
    type Projective = G1Projective;
}
impl Curve for G2 {
    type Affine = G2Affine;
    type Projective = G2Projective;
}

/// Which of the two implementations computes a sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MsmKind {
    /// Our fixed-base MSM, with whatever table has been built.
    Sumac,
    /// sppark's, which uses no table.
    Sppark,
}

impl fmt::Display for MsmKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sumac => "sumac",
            Self::Sppark => "sppark",
        })
    }
}

/// Bases on a card, and perhaps a table of their multiples.
pub struct Msm<G: Curve> {
    card: Card,
    bases: Buffer<G::Affine>,
    plan: Plan,
    /// The plan's rows after the first.
    table: Buffer<G::Affine>,
}

/// The memory that [`Msm::run`] works in.
pub struct Workspace {
    scratch: Buffer<Scalar>,
    partial_sums: PartialSums,
}

/// Where the card leaves the few points that the host weighs into an MSM's result.
pub(crate) struct PartialSums(Pinned);

impl PartialSums {
    pub fn new(card: &Card) -> Result<Self, Error> {
        // A point there has four coordinates, and those of G2 are the larger.
        Pinned::new(card, plan::MAX_PARTIAL_SUMS * 2 * size_of::<G2Affine>()).map(Self)
    }
}

/// An MSM that has been started.
pub(crate) enum Pending<'a, G: Curve> {
    Done(G::Projective),
    Queued(ffi::Plan, &'a mut PartialSums),
}

impl<G: Curve> Msm<G> {
    /// Uploads `bases`, which may repeat or be the identity. There is no table yet.
    pub fn new(card: &Card, bases: &[G::Affine]) -> Result<Self, Error> {
        require(bases.len() <= plan::MAX_POINTS, "an MSM has at most 2^27 bases")?;
        Ok(Self {
            card: card.clone(),
            bases: Buffer::from_slice(card, bases)?,
            plan: Plan::cheapest(bases.len(), 1),
            table: Buffer::new(card, 0)?,
        })
    }

    /// The shape that [`MsmKind::Sumac`] now runs with.
    pub fn plan(&self) -> Plan {
        self.plan
    }

    /// The card memory that the table takes.
    pub fn table_bytes(&self) -> u64 {
        self.row_bytes() * u64::from(self.plan.rows - 1)
    }

    /// Replaces the table with the best one that fits in `max_bytes`, which may be none. If the
    /// card turns out to have less room than that, the table shrinks until it fits.
    pub fn build_table(&mut self, max_bytes: u64) -> Result<(), Error> {
        (self.plan, self.table) = (Plan::cheapest(self.len(), 1), Buffer::new(&self.card, 0)?);
        let spare_rows = max_bytes.checked_div(self.row_bytes()).unwrap_or(0);
        let mut max_rows = 1 + spare_rows.min(u64::from(plan::MAX_ROWS - 1)) as u32;
        let (plan, table) = loop {
            let plan = Plan::cheapest(self.len(), max_rows);
            // This ends: a single row needs no memory.
            match Buffer::<G::Affine>::new(&self.card, plan.table_len()) {
                Err(Error::OutOfMemory(why)) => {
                    tracing::warn!(rows = plan.rows, why, "no room for an MSM table; halving it");
                    max_rows = plan.rows / 2;
                }
                table => break (plan, table?),
            }
        };
        let (stream, doublings) = (self.card.stream().handle(), plan.window_bits * plan.sets);
        let (bases, out) = (self.bases.address().cast(), table.address().cast());
        // SAFETY: there are `points` bases, and the table has room for `rows − 1` times as many.
        unsafe {
            ffi::sumac_build_table(
                stream,
                G::DEGREE,
                bases,
                plan.points,
                doublings,
                plan.rows - 1,
                out,
            )
        }
        .check()?;
        self.card.wait()?;
        (self.plan, self.table) = (plan, table);
        Ok(())
    }

    /// Memory enough for either kind of MSM over these bases, with any table.
    pub fn workspace(&self) -> Result<Workspace, Error> {
        Ok(Workspace {
            scratch: Buffer::new(&self.card, self.scratch_len()?)?,
            partial_sums: PartialSums::new(&self.card)?,
        })
    }

    /// `Σ scalars[i] · bases[i]`. It allocates no card memory, and has finished on return.
    pub fn run(
        &self,
        kind: MsmKind,
        scalars: &Buffer<Scalar>,
        workspace: &mut Workspace,
    ) -> Result<G::Projective, Error> {
        let (scalars, scratch) =
            (scalars.span_on(&self.card)?, workspace.scratch.span_on(&self.card)?);
        self.run_in(kind, scalars, scratch, &mut workspace.partial_sums)
    }

    pub(crate) fn len(&self) -> usize {
        self.bases.len()
    }

    /// The size of the bases, and so of each row of a table.
    pub(crate) fn row_bytes(&self) -> u64 {
        (self.len() * size_of::<G::Affine>()) as u64
    }

    /// The scratch space, counted in scalars, that is enough for either kind and any table.
    pub(crate) fn scratch_len(&self) -> Result<usize, Error> {
        let (multiprocessors, mut most) = (self.card.device().multiprocessors, 0);
        // SAFETY: the pointer is to a live integer.
        unsafe {
            ffi::sumac_stock_scratch_bytes(G::DEGREE, self.len(), multiprocessors, &mut most)
        }
        .check()?;
        for max_rows in 1..=plan::MAX_ROWS {
            let plan = Plan::cheapest(self.len(), max_rows).on_card(multiprocessors, G::DEGREE);
            let mut bytes = 0;
            // SAFETY: the pointer is to a live integer.
            unsafe { ffi::sumac_msm_scratch_bytes(G::DEGREE, plan, &mut bytes) }.check()?;
            most = most.max(bytes);
        }
        Ok(most.div_ceil(size_of::<Scalar>()))
    }

    pub(crate) fn run_in(
        &self,
        kind: MsmKind,
        scalars: Span<Scalar>,
        scratch: Span<Scalar>,
        partial_sums: &mut PartialSums,
    ) -> Result<G::Projective, Error> {
        let pending = self.start(kind, scalars, scratch, partial_sums)?;
        self.card.wait()?;
        // SAFETY: the card has finished.
        unsafe { pending.finish() }
    }

    /// Queues our MSM, or runs sppark's to its end. Either way, later work on the card's stream
    /// may reuse `scalars` and `scratch`.
    pub(crate) fn start<'a>(
        &self,
        kind: MsmKind,
        scalars: Span<Scalar>,
        scratch: Span<Scalar>,
        partial_sums: &'a mut PartialSums,
    ) -> Result<Pending<'a, G>, Error> {
        require(scalars.len() == self.len(), "there must be one scalar for each base")?;
        let (stream, group, points) = (self.card.stream().handle(), G::DEGREE, self.len());
        let (bases, table) = (self.bases.address().cast(), self.table.address().cast());
        let (scalars, scratch) = (scalars.address(), scratch.region());
        let mut sum = G::Projective::identity();
        match kind {
            _ if points == 0 => Ok(Pending::Done(sum)),
            MsmKind::Sppark => {
                let out = (&raw mut sum).cast::<c_void>();
                // SAFETY: there are `points` bases and scalars on this card, the callee checks the
                // size of `scratch`, and `sum` is a Jacobian point of `group`.
                unsafe {
                    ffi::sumac_stock_msm(stream, group, bases, scalars, points, scratch, out)
                }
                .check()?;
                Ok(Pending::Done(sum))
            }
            MsmKind::Sumac => {
                let plan = self.plan.on_card(self.card.device().multiprocessors, G::DEGREE);
                let out = partial_sums.0.address();
                // SAFETY: the bases, the table and the scalars are on this card and fit the plan,
                // the callee checks the size of `scratch`, and `out` has room for any plan's sums.
                unsafe {
                    ffi::sumac_msm_start(stream, group, plan, bases, table, scalars, scratch, out)
                }
                .check()?;
                Ok(Pending::Queued(plan, partial_sums))
            }
        }
    }
}

impl<G: Curve> Pending<'_, G> {
    /// The sum.
    ///
    /// # Safety
    ///
    /// The card must have finished the work that [`Msm::start`] queued.
    pub unsafe fn finish(self) -> Result<G::Projective, Error> {
        match self {
            Self::Done(sum) => Ok(sum),
            Self::Queued(plan, partial_sums) => {
                let (sums, mut sum) = (partial_sums.0.address(), G::Projective::identity());
                // SAFETY: the card has written this plan's sums and no longer touches them, and
                // `sum` is a Jacobian point of this group.
                unsafe { ffi::sumac_msm_finish(G::DEGREE, plan, sums, (&raw mut sum).cast()) }
                    .check()?;
                Ok(sum)
            }
        }
    }
}
