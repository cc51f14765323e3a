//! Multi-scalar multiplication over bases that stay on the card.

mod curve;
mod method;
mod plan;
pub(crate) mod sample;

use std::ffi::c_void;

use blstrs::{G2Affine, Scalar};
use group::Group;

use crate::error::require;
use crate::memory::{Pinned, Span};
use crate::timeline::Timeline;
use crate::{Buffer, Card, Error, Stage, StageTimes, ffi};

pub use curve::{Curve, G1, G2};
pub use method::{Adder, Method, MsmKind, Sort};
pub use plan::Plan;
pub use sample::witness_like;

/// The bases of an MSM, resident on a card, with an optional table of their multiples.
pub struct Msm<G: Curve> {
    card: Card,
    bases: Buffer<G::Affine>,
    plan: Plan,
    /// The plan's rows after the first.
    table: Buffer<G::Affine>,
    /// The kinds whose sums a drill makes wrong.
    pub(crate) corrupt: &'static [MsmKind],
}

/// The memory that [`Msm::run`] works in.
pub struct Workspace {
    scratch: Buffer<Scalar>,
    partial_sums: PartialSums,
    timeline: Timeline,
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
pub(crate) struct Pending<'a, G: Curve> {
    /// The part of the sum that the host has already.
    known: G::Projective,
    /// Where the card will leave the rest.
    queued: Option<(ffi::Plan, &'a mut PartialSums)>,
}

impl<G: Curve> Msm<G> {
    /// Uploads `bases`, which may repeat or be the identity. There is no table yet.
    pub fn new(card: &Card, bases: &[G::Affine]) -> Result<Self, Error> {
        Self::planned_for(card, bases, bases.len())
    }

    /// Uploads `bases`, and gives them the windows, buckets and grids of an MSM of `points` bases,
    /// which is no fewer. So a test can run the plan of a size that would take it too long.
    pub fn planned_for(card: &Card, bases: &[G::Affine], points: usize) -> Result<Self, Error> {
        require(bases.len() <= points, "the plan is for too few bases")?;
        require(points <= plan::MAX_POINTS, "an MSM has at most 2^27 bases")?;
        Ok(Self {
            card: card.clone(),
            bases: Buffer::from_slice(card, bases)?,
            plan: Plan::cheapest(points, 1),
            table: Buffer::new(card, 0)?,
            corrupt: &[],
        })
    }

    /// The plan that Sumac's MSM runs with, which depends on the current table.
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
        (self.plan, self.table) = (self.cheapest_plan(1), Buffer::new(&self.card, 0)?);
        let spare_rows = max_bytes.checked_div(self.row_bytes()).unwrap_or(0);
        let mut max_rows = 1 + spare_rows.min(u64::from(plan::MAX_ROWS - 1)) as u32;
        let (plan, table) = loop {
            let plan = self.cheapest_plan(max_rows);
            // This ends: a single row needs no memory.
            match Buffer::<G::Affine>::new(&self.card, self.len() * (plan.rows as usize - 1)) {
                Err(Error::OutOfMemory(why)) => {
                    tracing::warn!(rows = plan.rows, why, "no room for an MSM table; halving it");
                    max_rows = plan.rows / 2;
                }
                table => break (plan, table?),
            }
        };
        let (stream, doublings) = (self.card.stream().handle(), plan.window_bits * plan.sets);
        let (bases, out) = (self.bases.address().cast(), table.address().cast());
        let (points, rows) = (self.len() as u32, plan.rows - 1);
        // SAFETY: there are `points` bases, and the table has room for `rows` times as many.
        unsafe { ffi::sumac_build_table(stream, G::DEGREE, bases, points, doublings, rows, out) }
            .check()?;
        self.card.wait()?;
        (self.plan, self.table) = (plan, table);
        Ok(())
    }

    /// Allocates enough memory for any method over these bases, with any table.
    pub fn workspace(&self) -> Result<Workspace, Error> {
        Ok(Workspace {
            scratch: Buffer::new(&self.card, self.scratch_len()?)?,
            partial_sums: PartialSums::new(&self.card)?,
            timeline: Timeline::new(&self.card)?,
        })
    }

    /// Computes `Σ scalars[i] · bases[i]`. It allocates no card memory, and has finished on return.
    pub fn run(
        &self,
        method: Method,
        scalars: &Buffer<Scalar>,
        workspace: &mut Workspace,
    ) -> Result<G::Projective, Error> {
        let Workspace { scratch, partial_sums, timeline } = workspace;
        let (scalars, scratch) = (scalars.span_on(&self.card)?, scratch.span_on(&self.card)?);
        Ok(self.run_in(method, scalars, scratch, partial_sums, timeline)?.0)
    }

    /// Computes `Σ scalars[i] · bases[i]` without any kernel. It takes seconds.
    pub(crate) fn run_on_host(&self, scalars: &[Scalar]) -> Result<G::Projective, Error> {
        let points: Vec<_> = self.bases.to_vec()?.into_iter().map(G::Projective::from).collect();
        Ok(G::sum_on_host(&points, scalars))
    }

    fn cheapest_plan(&self, max_rows: u32) -> Plan {
        Plan::cheapest(self.plan.points as usize, max_rows)
    }

    /// What the kernels are told of `plan`.
    fn on_card(&self, plan: Plan) -> ffi::Plan {
        let plan = plan.on_card(self.card.device().multiprocessors, G::DEGREE);
        ffi::Plan { points: self.len() as u32, ..plan }
    }

    pub(crate) fn len(&self) -> usize {
        self.bases.len()
    }

    /// The size of the bases, and so of each row of a table.
    pub(crate) fn row_bytes(&self) -> u64 {
        (self.len() * size_of::<G::Affine>()) as u64
    }

    /// The scratch space, counted in scalars, that is enough for any method and any table.
    pub(crate) fn scratch_len(&self) -> Result<usize, Error> {
        let (multiprocessors, mut most) = (self.card.device().multiprocessors, 0);
        // SAFETY: the pointer is to a live integer.
        unsafe {
            ffi::sumac_stock_scratch_bytes(G::DEGREE, self.len(), multiprocessors, &mut most)
        }
        .check()?;
        for max_rows in 1..=plan::MAX_ROWS {
            let plan = self.on_card(self.cheapest_plan(max_rows));
            let mut bytes = 0;
            // SAFETY: the pointer is to a live integer.
            unsafe { ffi::sumac_msm_scratch_bytes(G::DEGREE, plan, &mut bytes) }.check()?;
            most = most.max(bytes);
        }
        Ok(most.div_ceil(size_of::<Scalar>()))
    }

    /// The sum, and the card's times, in which the additions count as [`Stage::A`].
    pub(crate) fn run_in(
        &self,
        method: Method,
        scalars: Span<Scalar>,
        scratch: Span<Scalar>,
        partial_sums: &mut PartialSums,
        timeline: &mut Timeline,
    ) -> Result<(G::Projective, StageTimes), Error> {
        timeline.start()?;
        let pending = self.start(method, scalars, scratch, partial_sums, (timeline, Stage::A))?;
        let times = timeline.wait()?;
        // SAFETY: the card has passed the last mark, which follows the MSM.
        Ok((unsafe { pending.finish() }?, times))
    }

    /// Queues our MSM, or runs sppark's to its end. Either way, later work on the card's stream
    /// may reuse `scalars` and `scratch`. The timeline counts the additions as `stage`, and its
    /// last mark follows all of the work.
    pub(crate) fn start<'a>(
        &self,
        method: Method,
        scalars: Span<Scalar>,
        scratch: Span<Scalar>,
        partial_sums: &'a mut PartialSums,
        (timeline, stage): (&mut Timeline, Stage),
    ) -> Result<Pending<'a, G>, Error> {
        require(scalars.len() == self.len(), "there must be one scalar for each base")?;
        let (stream, group, points) = (self.card.stream().handle(), G::DEGREE, self.len());
        let (bases, table) = (self.bases.address().cast(), self.table.address().cast());
        let (scalars, scratch) = (scalars.address(), scratch.region());
        let mut pending = Pending::<G> { known: G::Projective::identity(), queued: None };
        match method {
            _ if points == 0 => {}
            Method::Sppark => {
                let out = (&raw mut pending.known).cast::<c_void>();
                // SAFETY: there are `points` bases and scalars on this card, the callee checks the
                // size of `scratch`, and `out` is to a Jacobian point of `group`.
                unsafe {
                    ffi::sumac_stock_msm(stream, group, bases, scalars, points, scratch, out)
                }
                .check()?;
                timeline.mark(stage)?;
            }
            Method::Sumac(sort, adder) => {
                let (plan, out) = (self.on_card(self.plan), partial_sums.0.address());
                let stages = [Stage::Sort, stage, Stage::Reduce];
                for (step, stage) in method::steps(sort, adder).into_iter().zip(stages) {
                    // SAFETY: the bases, the table and the scalars are on this card and fit the
                    // plan, the callee checks the size of `scratch`, which holds what the step
                    // before left there, and `out` has room for any plan's sums.
                    unsafe {
                        ffi::sumac_msm_queue(
                            stream, group, plan, step, bases, table, scalars, scratch, out,
                        )
                    }
                    .check()?;
                    timeline.mark(stage)?;
                }
                pending.queued = Some((plan, partial_sums));
            }
        }
        let kind = method.kind();
        if self.corrupt.contains(&kind) {
            // The two kinds err differently, as two defects would.
            pending.known += G::Projective::generator() * Scalar::from(1 + kind as u64);
        }
        Ok(pending)
    }
}

impl<G: Curve> Pending<'_, G> {
    /// The sum.
    ///
    /// # Safety
    ///
    /// The card must have finished the work that [`Msm::start`] queued.
    pub unsafe fn finish(self) -> Result<G::Projective, Error> {
        let mut rest = G::Projective::identity();
        if let Some((plan, partial_sums)) = self.queued {
            let (sums, out) = (partial_sums.0.address(), (&raw mut rest).cast());
            // SAFETY: the card has written this plan's sums and no longer touches them, and `out`
            // is to a Jacobian point of this group.
            unsafe { ffi::sumac_msm_finish(G::DEGREE, plan, sums, out) }.check()?;
        }
        Ok(self.known + rest)
    }
}
