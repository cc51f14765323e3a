//! Linear forms and index lists on the card. Every index is checked once, when it is uploaded.

use std::cmp::Reverse;

use blstrs::Scalar;
use ff::Field;

use crate::error::require;
use crate::memory::Span;
use crate::{Buffer, Card, Error, ffi};

/// Forms are ordered by length only within tiles of this many, so that neighbouring warps still
/// read neighbouring variables.
const TILE: usize = 1 << 12;

/// A circuit's distinct linear forms.
pub(crate) struct Forms {
    card: Card,
    variables: usize,
    starts: Buffer<u32>,
    terms: Buffer<[u32; 2]>,
    coefficients: Buffer<Scalar>,
    schedule: Buffer<u32>,
}

impl Forms {
    /// Uploads the forms, which are laid out as in a [`HostKey`](crate::HostKey).
    pub fn new(
        card: &Card,
        variables: usize,
        coefficients: &[Scalar],
        form_offsets: &[u32],
        terms: &[[u32; 2]],
    ) -> Result<Self, Error> {
        require(
            form_offsets.is_sorted() && form_offsets.last() == Some(&(terms.len() as u32)),
            "the forms do not partition the terms",
        )?;
        let in_range = |&[variable, coefficient]: &[u32; 2]| {
            (variable as usize) < variables && (coefficient as usize) < coefficients.len()
        };
        require(terms.iter().all(in_range), "a term is out of range")?;
        Ok(Self {
            card: card.clone(),
            variables,
            starts: Buffer::from_slice(card, form_offsets)?,
            terms: Buffer::from_slice(card, terms)?,
            coefficients: Buffer::from_slice(card, coefficients)?,
            schedule: Buffer::from_slice(card, &schedule(form_offsets))?,
        })
    }

    pub fn len(&self) -> usize {
        self.schedule.len()
    }

    /// Queues the value of every form at `witness`.
    pub fn evaluate(&self, witness: Span<Scalar>, values: Span<Scalar>) -> Result<(), Error> {
        assert_eq!((witness.len(), values.len()), (self.variables, self.len()));
        let forms = ffi::Forms {
            starts: self.starts.address(),
            terms: self.terms.address(),
            coefficients: self.coefficients.address(),
            schedule: self.schedule.address(),
            count: self.len(),
        };
        let stream = self.card.stream().handle();
        // SAFETY: `new` checked every index against the lengths asserted above.
        unsafe { ffi::sumac_evaluate_forms(stream, forms, witness.address(), values.address()) }
            .check()
    }

    /// Damages the copy on the card, as failing memory might.
    pub fn corrupt(&self) -> Result<(), Error> {
        self.coefficients.write(&vec![Scalar::ZERO; self.coefficients.len()])
    }
}

/// One thread evaluates a form, and a warp is as slow as its longest: so like goes with like.
fn schedule(offsets: &[u32]) -> Vec<u32> {
    let mut order: Vec<u32> = (0..offsets.len() as u32 - 1).collect();
    for tile in order.chunks_mut(TILE) {
        tile.sort_by_key(|&form| Reverse(offsets[form as usize + 1] - offsets[form as usize]));
    }
    order
}

/// Positions in an array of scalars: a matrix's form for each row, or a query's variables.
pub(crate) struct Selection {
    card: Card,
    indices: Buffer<u32>,
    source_len: usize,
}

impl Selection {
    pub fn new(card: &Card, indices: &[u32], source_len: usize) -> Result<Self, Error> {
        require(indices.iter().all(|&at| (at as usize) < source_len), "an index is out of range")?;
        Ok(Self { card: card.clone(), indices: Buffer::from_slice(card, indices)?, source_len })
    }

    pub fn len(&self) -> usize {
        self.indices.len()
    }

    /// Queues a copy of the selected scalars into `out`, and zeros for the rest of it.
    pub fn gather(&self, source: Span<Scalar>, out: Span<Scalar>) -> Result<(), Error> {
        assert!(source.len() == self.source_len && out.len() >= self.len());
        let (stream, indices) = (self.card.stream().handle(), self.indices.address());
        let (from, to) = (source.address(), out.address());
        // SAFETY: `new` checked every index against the length asserted above.
        unsafe { ffi::sumac_gather(stream, from, indices, self.len(), out.len(), to) }.check()
    }
}
