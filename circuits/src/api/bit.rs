//! Booleans in a circuit, and the tests for zero that make them.
//! See docs/protocol.md#the-circuits.

use std::ops::{BitAnd, BitOr, Mul, Not};

use ff::Field;
use sumac_protocol::{F, field::invert_or_zero};

use super::{Cs, Num, Operand};

/// A field element that the constraints force to be 0 or 1.
#[derive(Clone, Copy)]
pub struct Bit<'c>(pub(super) Num<'c>);

impl<'c> Operand<'c> for Bit<'c> {
    fn into_num(self, _: Cs<'c>) -> Num<'c> {
        self.0
    }
}

impl<'c> Bit<'c> {
    /// Returns a constant bit.
    pub fn constant(cs: Cs<'c>, value: bool) -> Self {
        Self(u64::from(value).into_num(cs))
    }

    /// The bit as a field element, 0 or 1.
    pub fn num(self) -> Num<'c> {
        self.0
    }

    /// The bit's value in the witness. Use it only to compute hints.
    pub fn value(self) -> bool {
        self.0.value != F::ZERO
    }

    /// `if self { then } else { otherwise }`. One constraint.
    pub fn select(self, then: impl Operand<'c>, otherwise: impl Operand<'c>) -> Num<'c> {
        self * (then.into_num(self.0.cs) - otherwise) + otherwise
    }

    /// Enforces that `consequence` is set whenever `self` is set.
    #[track_caller]
    pub fn enforce_implies(self, rule: &'static str, consequence: Self) {
        self.0.cs.enforce(rule, self, !consequence, 0);
    }

    /// Enforces that `num` is 0 whenever `self` is set.
    #[track_caller]
    pub fn enforce_implies_zero(self, rule: &'static str, num: Num<'c>) {
        self.0.cs.enforce(rule, num, self, 0);
    }
}

impl Not for Bit<'_> {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0.cs.constant(F::ONE) - self)
    }
}

impl BitAnd for Bit<'_> {
    type Output = Self;

    #[expect(clippy::suspicious_arithmetic_impl, reason = "on bits, `and` is the product")]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 * other)
    }
}

impl BitOr for Bit<'_> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        !(!self & !other)
    }
}

/// The operand if the bit is set, and otherwise 0.
impl<'c, T: Operand<'c>> Mul<T> for Bit<'c> {
    type Output = Num<'c>;

    fn mul(self, other: T) -> Num<'c> {
        // Each variable of the second factor costs a point in G2, and a bit already has that point.
        other.into_num(self.0.cs) * self.0
    }
}

/// Returns the status of the first of `refusals` that applies, or 0 if none does, and a bit that is set
/// if none does. A refusal's status must not be 0.
pub fn first_of<'c, const N: usize>(
    refusals: [(Bit<'c>, impl Into<u64>); N],
) -> (Num<'c>, Bit<'c>) {
    let mut status = refusals[0].0.0.cs.constant(0);
    for (applies, refusal) in refusals.into_iter().rev() {
        status = applies.select(refusal.into(), status);
    }
    (status, status.is_zero())
}

/// A choice among `N` cases: `N` bits, of which exactly one is set.
#[derive(Clone, Copy)]
pub struct OneHot<'c, const N: usize>([Bit<'c>; N]);

impl<'c, const N: usize> OneHot<'c, N> {
    /// The bit of each case. Free.
    pub fn bits(self) -> [Bit<'c>; N] {
        self.0
    }

    /// Whether the case is one of `cases`. Free.
    pub fn is<Case: Into<usize>>(&self, cases: impl IntoIterator<Item = Case>) -> Bit<'c> {
        let mut wanted = [false; N];
        cases.into_iter().for_each(|case| wanted[case.into()] = true);
        let chosen = self.0.iter().zip(wanted).filter(|(_, wanted)| *wanted);
        Bit(chosen.fold(self.0[0].0.cs.constant(F::ZERO), |sum, (bit, _)| sum + *bit))
    }
}

impl<'c> Cs<'c> {
    /// Allocates a hint and enforces that it is 0 or 1. `rule` names both the hint and the constraint.
    #[track_caller]
    pub fn hint_bit(self, rule: &'static str, honest: bool) -> Bit<'c> {
        self.hint(rule, if honest { F::ONE } else { F::ZERO }).to_bit(rule)
    }
}

impl<'c> Num<'c> {
    /// Whether this is 0. Two constraints.
    pub fn is_zero(self) -> Bit<'c> {
        if !self.cs.keeps_variables() {
            // The rule below cannot fail, and an executor has no use for the inverse.
            return Bit::constant(self.cs, self.value == F::ZERO);
        }
        // With x = 0 the product makes z = 1. With x ≠ 0 the rule makes z = 0.
        let inverse = self.cs.hint("inverse, unless zero", invert_or_zero(self.value));
        let zero = (-self).mul_add(inverse, 1);
        self.cs.enforce("what is said to be zero is zero", self, zero, 0);
        Bit(zero)
    }

    /// Whether `self` equals `other`. Two constraints.
    pub fn equals(self, other: impl Operand<'c>) -> Bit<'c> {
        (self - other).is_zero()
    }

    /// Enforces that `self` is not 0.
    #[track_caller]
    pub fn enforce_nonzero(self, rule: &'static str) {
        if self.cs.keeps_variables() {
            self.cs.divide(rule, self.cs.constant(1), self);
        } else {
            // An executor has no use for the inverse.
            self.is_zero().num().enforce_equal(rule, 0);
        }
    }

    /// Enforces that `self` is 0 or 1, and returns it as a bit.
    #[track_caller]
    pub fn to_bit(self, rule: &'static str) -> Bit<'c> {
        self.cs.enforce(rule, self, self, self);
        Bit(self)
    }

    /// Enforces that `self` is in `0..N`, and returns one bit for each case. `N` constraints.
    #[track_caller]
    pub fn to_case<const N: usize>(self, rule: &'static str) -> OneHot<'c, N> {
        // The bits from 2 up are hints. Σ i·bᵢ = self then fixes bit 1, and Σ bᵢ = 1 fixes bit 0.
        let mut bits = [self; N];
        bits[0] = self.cs.constant(F::ONE) - self;
        for case in 2..N as u64 {
            let bit = self.cs.hint(rule, F::from(u64::from(self.value == F::from(case))));
            bits[case as usize] = bit;
            bits[1] -= bit * case;
            bits[0] += bit * (case - 1);
        }
        for bit in bits {
            bit.to_bit(rule);
        }
        OneHot(bits.map(Bit))
    }
}
