//! A circuit and its proving key on the card, and the kernels that make one proof from them.

use blstrs::{G1Affine, G2Affine, Scalar};

use crate::error::require;
use crate::memory::Span;
use crate::msm::{PartialSums, Pending};
use crate::sparse::{Forms, Selection};
use crate::timeline::Timeline;
use crate::{Buffer, Card, Curve, Error, G1, G2, Method, Msm, Ntt, Settings, Stage, ntt};

/// A constraint system and its proving key, as the host has them.
#[derive(Clone, Copy)]
pub struct HostKey<'a> {
    /// The length of a witness `z`.
    pub variables: usize,
    /// The size `n` of the evaluation domain: a power of two.
    pub domain: usize,
    /// The coefficients that terms refer to.
    pub coefficients: &'a [Scalar],
    /// Linear form `f` is `terms[form_offsets[f]..form_offsets[f + 1]]`.
    pub form_offsets: &'a [u32],
    /// The terms of all forms, each `[variable, index of its coefficient]`.
    pub terms: &'a [[u32; 2]],
    /// The matrices A, B and C, each as the form of every row. The rest of the domain is zero.
    pub matrices: [&'a [u32]; 3],
    /// The A query, in G1.
    pub a: Query<'a, G1Affine>,
    /// The B query, in G2.
    pub b: Query<'a, G2Affine>,
    /// The `n − 1` bases of H, in bit-reversed order, and then one for each variable of L.
    pub hl: Query<'a, G1Affine>,
    /// One base for each early variable, if proofs have two rounds. A plain key has none.
    pub early: &'a [G1Affine],
}

/// The bases of one of a proof's sums, and the variables whose values are their scalars.
#[derive(Clone, Copy)]
pub struct Query<'a, Affine> {
    /// The indices into the witness `z` of the scalars of the last `variables.len()` bases.
    pub variables: &'a [u32],
    /// One base for each variable. If H and L are one query, H's bases come first.
    pub bases: &'a [Affine],
}

/// The card memory that all keys share, one proof at a time.
pub(super) struct Scratch {
    /// The scalars of the MSM in hand.
    pub scalars: Buffer<Scalar>,
    /// First `Az`, `Bz`, `Cz` and the forms' values; then each MSM's entries and buckets.
    pub arena: Buffer<Scalar>,
}

pub(super) struct ResidentQuery<G: Curve> {
    pub msm: Msm<G>,
    pub method: Method,
    /// How many bases come before those of the variables, and have the quotient as their scalars.
    pub quotient_len: usize,
    variables: Selection,
}

impl<G: Curve> ResidentQuery<G> {
    fn new(
        card: &Card,
        query: Query<G::Affine>,
        variables: usize,
        quotient_len: usize,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let scalars = quotient_len + query.variables.len();
        require(query.bases.len() == scalars, "a query must have one base for each scalar")?;
        let resident = Self::of_bases(card, query.bases, settings)?;
        let variables = Selection::new(card, query.variables, variables)?;
        Ok(Self { quotient_len, variables, ..resident })
    }

    /// A query whose scalars arrive in the order of its bases, so that none has to be gathered.
    fn of_bases(card: &Card, bases: &[G::Affine], settings: &Settings) -> Result<Self, Error> {
        let mut msm = Msm::new(card, bases)?;
        msm.corrupt = settings.corrupt_msms;
        let variables = Selection::new(card, &[], 0)?;
        Ok(Self { msm, method: Method::PLAIN, quotient_len: 0, variables })
    }

    fn start<'a>(
        &self,
        witness: Span<Scalar>,
        Scratch { scalars, arena }: &Scratch,
        partial_sums: &'a mut PartialSums,
        (timeline, stage): (&mut Timeline, Stage),
    ) -> Result<Pending<'a, G>, Error> {
        self.variables.gather(witness, scalars.span(self.quotient_len..self.msm.len()))?;
        timeline.mark(Stage::Sparse)?;
        let scalars = scalars.span(0..self.msm.len());
        self.msm.start(self.method, scalars, arena.whole(), partial_sums, (timeline, stage))
    }
}

pub(super) struct ResidentKey {
    pub variables: usize,
    domain: usize,
    pub forms: Forms,
    matrices: [Selection; 3],
    pub a: ResidentQuery<G1>,
    pub b: ResidentQuery<G2>,
    pub hl: ResidentQuery<G1>,
    pub early: Option<ResidentQuery<G1>>,
}

pub(super) struct PendingSums<'a> {
    pub a: Pending<'a, G1>,
    pub b: Pending<'a, G2>,
    pub hl: Pending<'a, G1>,
}

impl ResidentKey {
    pub fn new(card: &Card, key: &HostKey, settings: &Settings) -> Result<Self, Error> {
        let &HostKey { variables, domain, matrices, .. } = key;
        ntt::log_size(domain)?;
        require(matrices.iter().all(|rows| rows.len() <= domain), "the domain is too small")?;
        require(key.early.len() <= variables, "there are more early bases than variables")?;
        let early = || ResidentQuery::of_bases(card, key.early, settings);
        let forms = Forms::new(card, variables, key.coefficients, key.form_offsets, key.terms)?;
        let [a, b, c] = matrices.map(|rows| Selection::new(card, rows, forms.len()));
        Ok(Self {
            variables,
            domain,
            matrices: [a?, b?, c?],
            forms,
            a: ResidentQuery::new(card, key.a, variables, 0, settings)?,
            b: ResidentQuery::new(card, key.b, variables, 0, settings)?,
            hl: ResidentQuery::new(card, key.hl, variables, domain - 1, settings)?,
            early: (!key.early.is_empty()).then(early).transpose()?,
        })
    }

    /// The length that this key needs of [`Scratch::scalars`].
    pub fn scalars_len(&self) -> usize {
        self.msms_in_g1().map(Msm::len).fold(self.b.msm.len(), usize::max)
    }

    /// The length that this key needs of [`Scratch::arena`].
    pub fn arena_len(&self) -> Result<usize, Error> {
        let others = self.b.msm.scratch_len()?.max(3 * self.domain + self.forms.len());
        self.msms_in_g1().try_fold(others, |most, msm| Ok(most.max(msm.scratch_len()?)))
    }

    fn msms_in_g1(&self) -> impl Iterator<Item = &Msm<G1>> {
        [&self.a, &self.hl].into_iter().chain(&self.early).map(|query| &query.msm)
    }

    /// Queues a whole proof on the card's stream, as a new stretch of `timeline`.
    pub fn start<'a>(
        &self,
        witness: Span<Scalar>,
        ntt: &Ntt,
        scratch: &Scratch,
        [for_a, for_b, for_hl]: &'a mut [PartialSums; 3],
        timeline: &mut Timeline,
    ) -> Result<PendingSums<'a>, Error> {
        timeline.start()?;
        let (n, arena) = (self.domain, &scratch.arena);
        let form_values = arena.span(3 * n..3 * n + self.forms.len());
        self.forms.evaluate(witness, form_values)?;
        for (index, matrix) in self.matrices.iter().enumerate() {
            matrix.gather(form_values, arena.span(index * n..(index + 1) * n))?;
        }
        timeline.mark(Stage::Sparse)?;
        ntt.quotient_of(arena.span(0..3 * n), scratch.scalars.span(0..n - 1))?;
        timeline.mark(Stage::Quotient)?;

        // H and L go first, because the other two overwrite the quotient.
        let hl = self.hl.start(witness, scratch, for_hl, (timeline, Stage::Hl))?;
        let a = self.a.start(witness, scratch, for_a, (timeline, Stage::A))?;
        let b = self.b.start(witness, scratch, for_b, (timeline, Stage::B))?;
        Ok(PendingSums { a, b, hl })
    }
}
