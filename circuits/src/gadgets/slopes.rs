//! The slopes in a chain of Montgomery additions, with one inversion for the whole chain.
//!
//! These are only guesses at hints: no constraint depends on this file being right.
//! See docs/protocol.md#signatures.

use ff::Field;
use sumac_protocol::{F, curve::MONTGOMERY_A, field::invert_or_zero};

type Pair = (F, F);

/// A running sum `(X/Z², Y/Z³)`. Each addition multiplies `Z` by its run, and has the slope
/// `rise/Z` under the new `Z`.
pub(super) struct Slopes {
    sum: Pair,
    z: F,
    rises_and_runs: Vec<Pair>,
}

impl From<Pair> for Slopes {
    fn from(sum: Pair) -> Self {
        Self { sum, z: F::ONE, rises_and_runs: Vec::new() }
    }
}

impl Slopes {
    /// Adds `point` to the sum, and records one slope.
    pub fn add(&mut self, point: Pair) {
        self.add_scaled(self.scale(point));
    }

    /// Replaces the sum with `(sum + point) + sum`, and records two slopes.
    pub fn double_and_add(&mut self, point: Pair) {
        let before = self.add_scaled(self.scale(point));
        self.add_scaled(before);
    }

    /// Doubles the sum, and records one slope.
    pub fn double(&mut self) {
        let ((x, y), zz) = (self.sum, self.z.square());
        let xx = x.square();
        let (rise, run) = (xx.double() + xx + (MONTGOMERY_A.double() * x + zz) * zz, y.double());
        self.rises_and_runs.push((rise, run));
        self.z *= run;
        let run_squared = run.square();
        let (x1, y1) = (x * run_squared, y * run_squared * run);
        let x3 = rise.square() - *MONTGOMERY_A * self.z.square() - x1.double();
        self.sum = (x3, rise * (x1 - x3) - y1);
    }

    /// The coordinates `(x, y)` of the sum.
    pub fn sum(&self) -> Pair {
        let over_z = invert_or_zero(self.z);
        let over_zz = over_z.square();
        (self.sum.0 * over_zz, self.sum.1 * over_zz * over_z)
    }

    pub fn finish(self) -> Vec<F> {
        let mut over_z = invert_or_zero(self.z);
        let mut slopes = Vec::with_capacity(self.rises_and_runs.len());
        for (rise, run) in self.rises_and_runs.iter().rev() {
            slopes.push(rise * over_z);
            over_z *= run;
        }
        slopes.reverse();
        slopes
    }

    fn scale(&self, (x, y): Pair) -> Pair {
        let zz = self.z.square();
        (x * zz, y * zz * self.z)
    }

    /// Adds a point that has the same `Z` as the sum. Returns the old sum, scaled to the new `Z`.
    fn add_scaled(&mut self, other: Pair) -> Pair {
        let (rise, run) = (other.1 - self.sum.1, other.0 - self.sum.0);
        self.rises_and_runs.push((rise, run));
        self.z *= run;
        let run_squared = run.square();
        let (x1, x2) = (self.sum.0 * run_squared, other.0 * run_squared);
        let y1 = self.sum.1 * (x2 - x1);
        let x3 = rise.square() - *MONTGOMERY_A * self.z.square() - x1 - x2;
        self.sum = (x3, rise * (x1 - x3) - y1);
        (x1, y1)
    }
}
