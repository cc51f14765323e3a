//! Jubjub, the curve whose coordinates are elements of [`F`].
//!
//! - Edwards form: `−u² + v² = 1 + d·u²v²`. Its addition law is complete.
//! - Montgomery form: `y² = x³ + A·x² + x`, with `u = s·x/y` and `v = (x − 1)/(x + 1)`.
//!
//! The group has `8r` points, where `r` is a prime just under 2^252.
//!
//! See docs/protocol.md#jubjub.

use std::{iter::Sum, ops, sync::LazyLock};

use ff::Field;
use jubjub::{AffinePoint, ExtendedPoint, Fq};
use serde::{Deserialize, Serialize};

use super::root::CanonicalRoot;
use crate::{
    F,
    encoding::Element,
    field::{invert_or_zero, invert_pair, to_limbs},
};

/// The Edwards coefficient `d = −10240/10241`.
pub static EDWARDS_D: LazyLock<F> =
    LazyLock::new(|| -F::from(10240) * invert_or_zero(F::from(10241)));

/// The Montgomery coefficient `A`.
pub static MONTGOMERY_A: LazyLock<F> = LazyLock::new(|| F::from(40962));

/// The scale `s` between the Edwards and Montgomery forms: the even square root of `−(A + 2)`.
pub static MONTGOMERY_SCALE: LazyLock<F> =
    LazyLock::new(|| even_sqrt(-F::from(40964)).expect("−40964 is a square"));

/// The base point of signatures, of order `r`: eight times the point with `v = 3` and `u` even.
pub static GENERATOR: LazyLock<Point> = LazyLock::new(|| {
    let point = Point::from_v(F::from(3)).expect("v = 3 is on the curve");
    point.to_extended().mul_by_cofactor().into()
});

/// The square root of `x` that is even as an integer below `p`.
fn even_sqrt(x: F) -> Option<F> {
    let root = CanonicalRoot::of(x)?.root;
    Some(if to_limbs(root)[0] & 1 == 0 { root } else { -root })
}

/// A Jubjub point in Edwards form. It need not lie in the prime-order subgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[Element; 2]", into = "[Element; 2]")]
#[allow(missing_docs)]
pub struct Point {
    pub u: F,
    pub v: F,
}

impl Point {
    /// The neutral element.
    pub const IDENTITY: Self = Self { u: F::ZERO, v: F::ONE };

    /// The point with this `v` and an even `u`, if there is one.
    pub fn from_v(v: F) -> Option<Self> {
        // u² = (v² − 1)/(d·v² + 1). The denominator is never 0, since −1/d is not a square.
        let vv = v.square();
        let u = even_sqrt((vv - F::ONE) * invert_or_zero(*EDWARDS_D * vv + F::ONE))?;
        Some(Self { u, v })
    }

    /// The Edwards form of the Montgomery point `(x, y)`, where `y ≠ 0`.
    pub fn from_montgomery(x: F, y: F) -> Self {
        let (over_y, over_x_plus_one) = invert_pair(y, x + F::ONE);
        Self { u: *MONTGOMERY_SCALE * x * over_y, v: (x - F::ONE) * over_x_plus_one }
    }

    /// The Montgomery form `(x, y)` of a point with `u ≠ 0`.
    pub fn to_montgomery(self) -> (F, F) {
        let (over_u, over_one_minus_v) = invert_pair(self.u, F::ONE - self.v);
        let x = (F::ONE + self.v) * over_one_minus_v;
        (x, *MONTGOMERY_SCALE * x * over_u)
    }

    /// Converts the point to the `jubjub` crate's extended coordinates, for long computations.
    pub fn to_extended(self) -> ExtendedPoint {
        let convert = |x: F| Fq::from_raw(to_limbs(x));
        AffinePoint::from_raw_unchecked(convert(self.u), convert(self.v)).to_extended()
    }
}

impl From<ExtendedPoint> for Point {
    fn from(point: ExtendedPoint) -> Self {
        let point = AffinePoint::from(point);
        let convert = |x: Fq| F::from_bytes_le(&x.to_bytes()).expect("the same field");
        Self { u: convert(point.get_u()), v: convert(point.get_v()) }
    }
}

impl From<[Element; 2]> for Point {
    fn from([u, v]: [Element; 2]) -> Self {
        Self { u: u.0, v: v.0 }
    }
}

impl From<Point> for [Element; 2] {
    fn from(point: Point) -> Self {
        [Element(point.u), Element(point.v)]
    }
}

impl ops::Add for Point {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (uv, vu) = (self.u * other.v, self.v * other.u);
        let cross = *EDWARDS_D * uv * vu;
        let (over_plus, over_minus) = invert_pair(F::ONE + cross, F::ONE - cross);
        Self { u: (uv + vu) * over_plus, v: (self.v * other.v + self.u * other.u) * over_minus }
    }
}

impl ops::Neg for Point {
    type Output = Self;

    fn neg(self) -> Self {
        Self { u: -self.u, v: self.v }
    }
}

impl Sum for Point {
    fn sum<I: Iterator<Item = Self>>(points: I) -> Self {
        points.fold(Self::IDENTITY, ops::Add::add)
    }
}
