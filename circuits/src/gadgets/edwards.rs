//! Jubjub in Edwards form, `−u² + v² = 1 + d·u²v²`, where addition has no exceptional case.
//! See docs/protocol.md#jubjub.

use std::{
    ops::{Add, Neg},
    sync::LazyLock,
};

use sumac_protocol::{
    commitment::PointOpening,
    curve::{EDWARDS_D, GENERATOR, Point},
    field::invert_pair,
    poseidon::Domain,
};

use super::poseidon::hash;
use crate::api::{Bit, Cs, Num};

/// A point that the constraints force to be on the curve.
#[derive(Clone, Copy)]
pub struct Edwards<'c> {
    pub(super) u: Num<'c>,
    pub(super) v: Num<'c>,
}

impl<'c> Edwards<'c> {
    /// The neutral element.
    pub fn identity(cs: Cs<'c>) -> Self {
        Self { u: cs.constant(0), v: cs.constant(1) }
    }

    /// Allocates a curve point of the prover's choice. Costs three constraints.
    pub fn hint(cs: Cs<'c>, honest: Point) -> Self {
        let (u, v) = (cs.hint("u", honest.u), cs.hint("v", honest.v));
        enforce_on_curve("a point is on the curve", u.square(), v.square());
        Self { u, v }
    }

    /// Allocates a point with the coordinate `v`, whose order is a multiple of `r`. Six constraints.
    ///
    /// The prover chooses the sign of `u` and gains nothing by that choice, because signing for `−A`
    /// takes the same secret as signing for `A`.
    pub fn public_key(v: Num<'c>) -> Self {
        // The generator stands in for every key that is not used, so its root is taken only once.
        static UNUSED: LazyLock<Option<Point>> = LazyLock::new(|| Point::from_v(GENERATOR.v));
        let honest = if v.value() == GENERATOR.v { *UNUSED } else { Point::from_v(v.value()) };
        let honest = honest.unwrap_or(Point::IDENTITY);
        let u = v.cs().hint("a key's u", honest.u);
        let (uu, vv) = (u.square(), v.square());
        enforce_on_curve("a key is on the curve", uu, vv);
        // u = 0 at orders 1 and 2, v = 0 at order 4, and u² + v² = 0 at order 8.
        (u * v * (uu + vv)).enforce_nonzero("a key is not of small order");
        Self { u, v }
    }

    /// The point's value in the witness.
    pub fn value(self) -> Point {
        Point { u: self.u.value(), v: self.v.value() }
    }

    /// The coordinates `[u, v]`.
    pub fn coordinates(self) -> [Num<'c>; 2] {
        [self.u, self.v]
    }

    /// This point if `bit` is set, and otherwise the identity. Two constraints.
    pub fn when(self, bit: Bit<'c>) -> Self {
        Self { u: bit * self.u, v: bit.select(self.v, 1) }
    }

    /// Commits to this point under the blinding that `blind` picks. Returns the commitment and opening.
    pub fn commit(self, blind: impl FnOnce(Point) -> PointOpening) -> (Num<'c>, PointOpening) {
        let opening = blind(self.value());
        let blinding = self.u.cs().hint("blinding", opening.blinding.0);
        (self.commit_under(blinding), opening)
    }

    /// The commitment to this point under `blinding`.
    pub fn commit_under(self, blinding: Num<'c>) -> Num<'c> {
        hash(Domain::POINT_COMMITMENT, &[self.u, self.v, blinding])
    }
}

fn enforce_on_curve<'c>(rule: &'static str, uu: Num<'c>, vv: Num<'c>) {
    uu.cs().enforce(rule, uu * *EDWARDS_D, vv, vv - uu - 1);
}

/// Adds two points in six constraints.
impl Add for Edwards<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        //       u₁v₂ + v₁u₂              v₁v₂ + u₁u₂
        // u₃ = ─────────────,     v₃ = ─────────────,     with k = d·u₁v₂·v₁u₂.
        //          1 + k                    1 − k
        //
        // On the curve k ≠ ±1, because d is not a square.
        let cs = self.u.cs();
        let (uv, vu) = (self.u * other.v, self.v * other.u);
        let (mixed, all) = (uv + vu, (self.u + self.v) * (other.u + other.v));
        let k = uv * *EDWARDS_D * vu;
        let (over_plus, over_minus) = invert_pair((k + 1).value(), (-k + 1).value());
        let (u, v) = (mixed.value() * over_plus, (all - mixed).value() * over_minus);
        Self {
            u: cs.divide_with_guess("u of a sum", mixed, k + 1, u),
            v: cs.divide_with_guess("v of a sum", all - mixed, -k + 1, v),
        }
    }
}

impl Neg for Edwards<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        Self { u: -self.u, v: self.v }
    }
}
