//! A constraint matrix, transposed, times a vector of points: a setup without its trapdoor.
//!
//! Column `i` is `Σ_j M[j][i] · P_j`. Rows that share a form are summed first, which leaves one
//! small multi-scalar multiplication for each variable. Neighbouring variables use the same forms,
//! so they are done together by Straus's method: one table of small multiples for each form, one
//! batched addition for each digit of a coefficient, and one run of doublings for each variable.

use std::ops::Range;

use group::{Curve, Group};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::buckets::{Buckets, small_multiples};
use super::digits::{Signed, windows};
use super::msm::{msm, shift};
use crate::{F, R1cs, ffi::Point, progress::Advance};

/// A full coefficient is 43 digits of this width, and a table has 32 entries.
const WIDTH: usize = 6;
/// The terms in one task. A column with more is left to Pippenger's method.
const TASK_TERMS: usize = 1 << 12;

/// For each variable `i`, sums `M[j][i] · P_j` over the rows of all `parts`. Each part is a matrix
/// and a point for each of its rows. `done` is told how many variables each task has finished.
pub(crate) fn column_sums<G: Point>(
    r1cs: &R1cs,
    parts: &[(&[u32], &[G])],
    done: &Advance,
) -> Vec<G> {
    // A form's weight is the sum of the points of the rows that use the form.
    let mut weights = Buckets::new(r1cs.forms());
    for (&form, point) in parts.iter().flat_map(|(matrix, points)| matrix.iter().zip(*points)) {
        weights.add(form as usize, point, false);
    }
    let weights = &weights.finish();
    let columns = Columns::new(r1cs, weights);
    let digits: Vec<Signed> = r1cs.coefficients().par_iter().map(Signed::new).collect();
    let task = |variables: Range<usize>| {
        let sums = match columns.of(variables.start) {
            long if long.len() > TASK_TERMS => vec![pippenger(long, weights, r1cs.coefficients())],
            _ => straus(&columns, variables, weights, &digits),
        };
        done(sums.len());
        sums
    };
    columns.tasks().into_par_iter().with_max_len(1).flat_map_iter(task).collect()
}

/// `[form, index into the coefficient table]`.
type Entry = [u32; 2];

/// The terms of the forms that have a weight, by variable.
struct Columns {
    offsets: Vec<usize>,
    entries: Vec<Entry>,
}

impl Columns {
    /// A counting sort.
    fn new<G: Point>(r1cs: &R1cs, weights: &[G]) -> Self {
        let forms = || (0..r1cs.forms()).filter(|&form| !weights[form].is_identity_vartime());
        let mut offsets = vec![0; r1cs.variables() + 1];
        for &[variable, _] in forms().flat_map(|form| r1cs.form(form)) {
            offsets[variable as usize + 1] += 1;
        }
        for variable in 0..r1cs.variables() {
            offsets[variable + 1] += offsets[variable];
        }
        let (mut entries, mut next) = (vec![[0; 2]; offsets[r1cs.variables()]], offsets.clone());
        for form in forms() {
            for &[variable, coefficient] in r1cs.form(form) {
                entries[next[variable as usize]] = [form as u32, coefficient];
                next[variable as usize] += 1;
            }
        }
        Self { offsets, entries }
    }

    fn of(&self, variable: usize) -> &[Entry] {
        &self.entries[self.offsets[variable]..self.offsets[variable + 1]]
    }

    /// Runs of variables with at most `TASK_TERMS` terms in all, or single variables with more.
    fn tasks(&self) -> Vec<Range<usize>> {
        let mut tasks: Vec<Range<usize>> = Vec::new();
        for end in 1..self.offsets.len() {
            match tasks.last_mut() {
                Some(task) if self.offsets[end] - self.offsets[task.start] <= TASK_TERMS => {
                    task.end = end;
                }
                _ => tasks.push(end - 1..end),
            }
        }
        tasks
    }
}

fn pippenger<G: Point>(column: &[Entry], weights: &[G], coefficients: &[F]) -> G {
    let term = |&[form, index]: &Entry| (weights[form as usize], coefficients[index as usize]);
    let (bases, scalars): (Vec<G>, Vec<F>) = column.iter().map(term).unzip();
    msm(&bases, &scalars).to_affine()
}

fn straus<G: Point>(
    columns: &Columns,
    variables: Range<usize>,
    weights: &[G],
    coefficients: &[Signed],
) -> Vec<G> {
    // A coefficient of ±1 needs no table, and is added after the last doubling.
    let (mut units, mut terms) = (Buckets::new(variables.len()), Vec::new());
    let (mut places, mut bases) = (FxHashMap::default(), Vec::new());
    for (column, variable) in variables.clone().enumerate() {
        for &[form, index] in columns.of(variable) {
            let (weight, coefficient) = (&weights[form as usize], &coefficients[index as usize]);
            if coefficient.bits() == 1 {
                units.add(column, weight, coefficient.negative);
                continue;
            }
            let place = *places.entry(form).or_insert_with(|| {
                bases.push(*weight);
                bases.len() - 1
            });
            terms.push((column, place, coefficient));
        }
    }

    // Horner's rule over the windows: total ← 2^WIDTH · total + Σ digit · base.
    let multiples = small_multiples(&bases, WIDTH);
    let mut totals = vec![G::Curve::identity(); variables.len()];
    for window in (0..windows(WIDTH)).rev() {
        let mut sums = Buckets::new(totals.len());
        for &(column, place, coefficient) in &terms {
            let (size, negative) = coefficient.digit(window, WIDTH);
            if size != 0 {
                sums.add(column, &multiples[(size - 1) * bases.len() + place], negative);
            }
        }
        for (total, sum) in totals.iter_mut().zip(sums.finish()) {
            if !bool::from(total.is_identity()) {
                *total = shift(*total, WIDTH);
            }
            if !sum.is_identity_vartime() {
                *total += sum;
            }
        }
    }
    for (column, total) in totals.iter().enumerate() {
        if !bool::from(total.is_identity()) {
            units.add(column, &total.to_affine(), false);
        }
    }
    units.finish()
}
