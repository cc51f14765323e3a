//! Jubjub in Montgomery form, `y² = x³ + A·x² + x`, and the two multiplications of a signature.
//!
//! Addition here costs half as much as in Edwards form, but is wrong when both points have the same
//! `x`. Each use explains why that cannot happen. See docs/protocol.md#signatures.

use std::sync::LazyLock;

use ff::{Field, PrimeField};
use jubjub::Fr;
use sumac_protocol::{
    F,
    curve::{GENERATOR, MONTGOMERY_A, MONTGOMERY_SCALE, Point},
};

use super::{edwards::Edwards, slopes::Slopes};
use crate::api::{Bit, Cs, Num};

/// A point on the curve with `y ≠ 0`: neither the identity nor of order 2.
#[derive(Clone, Copy)]
pub(crate) struct Montgomery<'c> {
    pub x: Num<'c>,
    pub y: Num<'c>,
}

impl<'c> Montgomery<'c> {
    /// `x = (1 + v)/(1 − v)` and `y = s·x/u`, for a point with `u ≠ 0`, and so `v ≠ 1`.
    pub(super) fn from_edwards(Edwards { u, v }: Edwards<'c>) -> Self {
        let x = u.cs().divide("x from v", v + 1, -v + 1);
        Self { x, y: u.cs().divide("y from u", x * *MONTGOMERY_SCALE, u) }
    }

    /// `u = s·x/y` and `v = (x − 1)/(x + 1)`. No point has `x = −1`, as `A − 2` is not a square.
    pub fn to_edwards(self) -> Edwards<'c> {
        let Self { x, y } = self;
        let guess = Point::from_montgomery(x.value(), y.value());
        Edwards {
            u: x.cs().divide_with_guess("u from y", x * *MONTGOMERY_SCALE, y, guess.u),
            v: x.cs().divide_with_guess("v from x", x - 1, x + 1, guess.v),
        }
    }

    pub(super) fn values(self) -> (F, F) {
        (self.x.value(), self.y.value())
    }

    /// Returns the `x` of `self` plus the point at `other_x`, given the slope of the line through both.
    fn x_of_sum(self, other_x: Num<'c>, slope: Num<'c>) -> Num<'c> {
        slope.mul_add(slope, -self.x - other_x - *MONTGOMERY_A)
    }

    /// Returns `self` plus the point at `other_x`, given the slope of the line through both.
    fn sum_along(self, other_x: Num<'c>, slope: Num<'c>) -> Self {
        let x = self.x_of_sum(other_x, slope);
        Self { x, y: (self.x - x).mul_add(slope, -self.y) }
    }

    /// `2·self`, given a guess at the slope. Four constraints.
    pub(super) fn double(self, guess: F) -> Self {
        let Self { x, y } = self;
        let rise = x.square() * 3 + x * MONTGOMERY_A.double() + 1;
        self.sum_along(x, x.cs().divide_with_guess("slope of a tangent", rise, y * 2, guess))
    }

    /// The sum of two points with different `x`, given a guess at the slope. Three constraints.
    pub(super) fn plus(self, other: Self, guess: F) -> Self {
        self.sum_along(other.x, self.slope_to(other, guess))
    }

    /// `(self + step) + self`, given guesses at both slopes. Neither addition may be of two points with
    /// the same `x`. Five constraints.
    pub(super) fn double_and_add(self, step: Self, guess: &[F]) -> Self {
        // The y between the two additions is never needed: λ₁ + λ₂ = 2y/(x − x_between).
        let first = self.slope_to(step, guess[0]);
        let between = self.x_of_sum(step.x, first);
        let (rise, run) = (self.y * 2, self.x - between);
        let both =
            run.cs().divide_with_guess("two slopes together", rise, run, guess[0] + guess[1]);
        self.sum_along(between, both - first)
    }

    /// The slope of the line through two points with different `x`.
    fn slope_to(self, other: Self, guess: F) -> Num<'c> {
        self.x.cs().divide_with_guess("slope of a chord", other.y - self.y, other.x - self.x, guess)
    }
}

/// `(2ⁿ + 2c + 1)·key`, for the `n ≤ 128` bits of `c`, highest first. Five constraints a bit.
///
/// The sum starts as `2·key`, and each bit takes `k·key` to `(k·key ± key) + k·key`. An addition
/// could fail only if the key's order divided `k ± 1` or `2k ± 1`. That order is a multiple of `r`,
/// as [`Edwards::public_key`] ensures, while `2 ≤ k < 2^130`.
pub fn ladder<'c>(key: Edwards<'c>, bits: &[Bit<'c>]) -> Edwards<'c> {
    let base = Montgomery::from_edwards(key);
    let start = base.double(F::ZERO);
    let steps: Vec<_> =
        bits.iter().map(|&bit| Montgomery { x: base.x, y: bit.select(base.y, -base.y) }).collect();

    let mut slopes = Slopes::from(start.values());
    steps.iter().for_each(|step| slopes.double_and_add(step.values()));
    let guesses = slopes.finish();

    let steps = steps.iter().zip(guesses.chunks(2));
    steps.fold(start, |sum, (&step, guess)| sum.double_and_add(step, guess)).to_edwards()
}

/// The number of bits in a scalar.
pub(super) const SCALAR_BITS: usize = 252;

/// The number of three-bit windows in a scalar.
const WINDOWS: usize = SCALAR_BITS / 3;

/// The little-endian bytes of the `w` with `s = 2w − (2^252 − 1)`. However `w` is cut into windows, one
/// of `n` bits with the value `v` stands for the odd digit `2v − (2ⁿ − 1)`.
pub(super) fn recode(s: Fr) -> [u8; 32] {
    ((s + Fr::from_raw([0, 0, 0, 1 << 60]) - Fr::ONE) * Fr::TWO_INV).to_bytes()
}

/// `[1, 3, 5, 7] · 8^i · G` for each window `i`: in Montgomery form, but the last in Edwards form.
static MULTIPLES: LazyLock<Vec<[(F, F); 4]>> = LazyLock::new(|| {
    let mut base = *GENERATOR;
    let window = |index: usize| {
        let (mut multiples, twice) = ([base; 4], base + base);
        (1..4).for_each(|i| multiples[i] = multiples[i - 1] + twice);
        base = base + multiples[3];
        multiples.map(|p| if index + 1 < WINDOWS { p.to_montgomery() } else { (p.u, p.v) })
    };
    (0..WINDOWS).map(window).collect()
});

/// `s·G`, for an `s` of the prover's choice. Eight constraints for every three bits.
///
/// `s = Σ dᵢ·8^i` with odd digits from −7 to 7. A partial sum is odd and smaller than the next term,
/// so the two have different `x` as long as nothing wraps around `r`. Only the last window can, and
/// it is added in Edwards form.
pub fn times_generator<'c>(cs: Cs<'c>, s: Fr) -> Edwards<'c> {
    let w = recode(s);
    let look_up = |window: usize| {
        let [low, high, positive] =
            [0, 1, 2].map(|i| 3 * window + i).map(|i| w[i / 8] >> (i % 8) & 1);
        let [low, high, positive] = [low == positive, high == positive, positive == 1]
            .map(|bit| cs.hint_bit("a digit of s is made of bits", bit));
        let both = low & high;
        let pick = |[one, three, five, seven]: [F; 4]| {
            low * (three - one) + high * (five - one) + both * (seven - five - three + one) + one
        };
        let table = MULTIPLES[window];
        (pick(table.map(|point| point.0)), pick(table.map(|point| point.1)), positive)
    };
    let terms: Vec<_> = (0..WINDOWS - 1)
        .map(look_up)
        .map(|(x, y, positive)| Montgomery { x, y: positive.select(y, -y) })
        .collect();

    let mut slopes = Slopes::from(terms[0].values());
    terms[1..].iter().for_each(|term| slopes.add(term.values()));
    let sum = terms[1..]
        .iter()
        .zip(slopes.finish())
        .fold(terms[0], |sum, (&term, guess)| sum.plus(term, guess));

    let (u, v, positive) = look_up(WINDOWS - 1);
    sum.to_edwards() + Edwards { u: positive.select(u, -u), v }
}
