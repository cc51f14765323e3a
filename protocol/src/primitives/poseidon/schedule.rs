//! The permutation rewritten so that a partial round costs `2t − 1` products instead of `t²`.
//!
//! Every S-box gets the same input as in the plain permutation. The tests compare the two forms.
//!
//! See docs/protocol.md#poseidon.

use std::sync::OnceLock;

use ff::Field;

use super::{FULL_ROUNDS, MAX_WIDTH, PARTIAL_ROUNDS, Parameters};
use crate::F;

/// A value that the permutation can mix: a member of a vector space over [`F`] that contains `F`.
pub trait Linear: Clone {
    /// The constant `value`.
    fn constant(value: F) -> Self;
    /// `self += value`.
    fn add_constant(&mut self, value: &F);
    /// `self += factor · other`.
    fn add_scaled(&mut self, factor: &F, other: &Self);
}

impl Linear for F {
    #[inline]
    fn constant(value: F) -> Self {
        value
    }

    #[inline]
    fn add_constant(&mut self, value: &F) {
        *self += value;
    }

    #[inline]
    fn add_scaled(&mut self, factor: &F, other: &Self) {
        *self += factor * other;
    }
}

type Matrix = Vec<Vec<F>>;

pub(super) struct Schedule {
    pub full: Vec<FullRound>,
    pub partial: Vec<PartialRound>,
}

pub(super) struct FullRound {
    constants: Vec<F>,
    matrix: Matrix,
}

/// A partial round, whose matrix is the identity except for the first row and the first column.
pub(super) struct PartialRound {
    constant: F,
    row: Vec<F>,
    column: Vec<F>,
}

impl FullRound {
    pub fn apply<T: Linear>(
        &self,
        state: &mut [T],
        boxed: &mut Vec<T>,
        sbox: &mut impl FnMut(&T) -> T,
    ) {
        boxed.clear();
        for (cell, constant) in state.iter_mut().zip(&self.constants) {
            cell.add_constant(constant);
            boxed.push(sbox(cell));
        }
        for (cell, row) in state.iter_mut().zip(&self.matrix) {
            *cell = dot(row, boxed);
        }
    }
}

impl PartialRound {
    pub fn apply<T: Linear>(&self, state: &mut [T], sbox: &mut impl FnMut(&T) -> T) {
        state[0].add_constant(&self.constant);
        state[0] = sbox(&state[0]);
        let first = dot(&self.row, state);
        let boxed = std::mem::replace(&mut state[0], first);
        for (cell, factor) in state[1..].iter_mut().zip(&self.column) {
            cell.add_scaled(factor, &boxed);
        }
    }
}

impl Schedule {
    pub fn of_width(width: usize) -> &'static Self {
        static SCHEDULES: [OnceLock<Schedule>; MAX_WIDTH - 1] = [const { OnceLock::new() }; _];
        SCHEDULES[width - 2].get_or_init(|| Self::derive(Parameters::generate(width)))
    }

    fn derive(Parameters { round_constants: mut constants, mds }: Parameters) -> Self {
        let partial_rounds = FULL_ROUNDS / 2..FULL_ROUNDS / 2 + PARTIAL_ROUNDS;

        // A constant that passes through no S-box can be added after the mixing, in the next round.
        for round in partial_rounds.clone() {
            let mut skipping = constants[round].clone();
            skipping[0] = F::ZERO;
            for (next, row) in constants[round + 1].iter_mut().zip(&mds) {
                *next += dot(row, &skipping);
            }
        }

        // From the last partial round backwards, factor the round's matrix as
        //
        //     ⎡m v⎤   ⎡m  v·N⁻¹⎤ ⎡1 0⎤
        //     ⎣w N⎦ = ⎣w    I  ⎦ ⎣0 N⎦.
        //
        // The right factor commutes with the one S-box, and joins the matrix of the round before.
        let mut matrix = mds.clone();
        let mut partial = Vec::new();
        for round in partial_rounds.clone().rev() {
            let minor: Matrix = matrix[1..].iter().map(|row| row[1..].to_vec()).collect();
            partial.push(PartialRound {
                constant: constants[round][0],
                row: [vec![mds[0][0]], times(&mds[0][1..], &inverse(&minor))].concat(),
                column: matrix[1..].iter().map(|row| row[0]).collect(),
            });
            matrix.splice(1.., minor.iter().map(|row| times(row, &mds[1..])));
        }
        partial.reverse();

        constants.drain(partial_rounds);
        let round = |constants| FullRound { constants, matrix: mds.clone() };
        let mut full: Vec<_> = constants.into_iter().map(round).collect();
        full[FULL_ROUNDS / 2 - 1].matrix = matrix;
        Self { full, partial }
    }
}

#[inline]
fn dot<T: Linear>(factors: &[F], values: &[T]) -> T {
    let mut sum = T::constant(F::ZERO);
    for (factor, value) in factors.iter().zip(values) {
        sum.add_scaled(factor, value);
    }
    sum
}

/// A row vector times a matrix.
fn times(vector: &[F], matrix: &[Vec<F>]) -> Vec<F> {
    let entry = |j: usize| vector.iter().zip(matrix).map(|(x, row)| x * row[j]).sum();
    (0..matrix[0].len()).map(entry).collect()
}

/// Inverts a matrix by Gauss–Jordan elimination. Poseidon's matrices need no pivoting.
fn inverse(matrix: &Matrix) -> Matrix {
    let mut rows = matrix.clone();
    for pivot in 0..rows.len() {
        let scale = std::mem::replace(&mut rows[pivot][pivot], F::ONE).invert();
        let scale = scale.expect("the tests build every width");
        rows[pivot].iter_mut().for_each(|entry| *entry *= scale);
        let pivot_row = rows[pivot].clone();
        for (_, row) in rows.iter_mut().enumerate().filter(|(i, _)| *i != pivot) {
            let factor = std::mem::replace(&mut row[pivot], F::ZERO);
            row.iter_mut().zip(&pivot_row).for_each(|(entry, above)| *entry -= factor * above);
        }
    }
    rows
}
