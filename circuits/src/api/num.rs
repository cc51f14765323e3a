//! Field elements in a circuit. See docs/protocol.md#the-circuits.

use std::ops::{Add, AddAssign, Mul, Neg, Sub, SubAssign};

use ff::Field;
use sumac_protocol::{F, field::invert_or_zero};

use super::{Bit, Cs, Form, Variable};

/// How the constraint system represents a value.
#[derive(Clone, Copy)]
pub(super) enum Wire {
    Constant,
    Variable(Variable),
    Form(u32),
}

/// A field element. Its arithmetic wraps around `p`; [`super::Uint`]'s cannot.
#[derive(Clone, Copy)]
pub struct Num<'c> {
    pub(super) cs: Cs<'c>,
    pub(super) value: F,
    pub(super) wire: Wire,
}

/// Whatever can stand for a field element: a constant, a [`Num`], a [`Bit`] or a [`super::Uint`].
pub trait Operand<'c>: Copy {
    /// Converts the operand to a field element of `cs`.
    fn into_num(self, cs: Cs<'c>) -> Num<'c>;
}

impl<'c> Operand<'c> for Num<'c> {
    fn into_num(self, _: Cs<'c>) -> Self {
        self
    }
}

impl<'c> Operand<'c> for F {
    fn into_num(self, cs: Cs<'c>) -> Num<'c> {
        cs.constant(self)
    }
}

impl<'c> Operand<'c> for u64 {
    #[inline]
    fn into_num(self, cs: Cs<'c>) -> Num<'c> {
        cs.constant(match self {
            0 => F::ZERO,
            1 => F::ONE,
            _ => F::from(self),
        })
    }
}

impl<'c> Num<'c> {
    /// The constraint system.
    pub fn cs(self) -> Cs<'c> {
        self.cs
    }

    /// The element's value in the witness. Use it only to compute hints.
    pub fn value(self) -> F {
        self.value
    }

    /// Returns `self · factor + term` as a new variable, which keeps a chain's linear combinations
    /// short.
    #[inline]
    pub fn mul_add(self, factor: Self, term: impl Operand<'c>) -> Self {
        let term = term.into_num(self.cs);
        let result = self.cs.variable(self.cs.multiply(self.value, factor.value) + term.value);
        self.cs.constrain(None, || [self.form(), factor.form(), result.combined(-F::ONE, term)]);
        result
    }

    /// `self²`.
    pub fn square(self) -> Self {
        self * self
    }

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

    /// Enforces that `self` equals `other`.
    #[track_caller]
    pub fn enforce_equal(self, rule: &'static str, other: impl Operand<'c>) {
        self.cs.enforce(rule, self, 1, other);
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

    pub(crate) fn form(self) -> Form {
        match self.wire {
            Wire::Constant => Form::term(Variable::One, self.value),
            Wire::Variable(variable) => Form::term(variable, F::ONE),
            Wire::Form(index) => self.cs.form(index),
        }
    }

    /// The form of `self + factor · other`.
    fn combined(self, factor: F, other: Self) -> Form {
        let mut form = self.form();
        form.add_scaled(&factor, &other.form());
        form
    }

    /// `self + factor() · other`, which has the given value.
    #[inline]
    fn plus(self, value: F, factor: impl FnOnce() -> F, other: Self) -> Self {
        match (self.wire, other.wire) {
            (Wire::Constant, Wire::Constant) => self.cs.constant(value),
            _ => self.cs.linear(value, || self.combined(factor(), other)),
        }
    }
}

impl<'c, T: Operand<'c>> Add<T> for Num<'c> {
    type Output = Self;

    #[inline]
    fn add(self, other: T) -> Self {
        let other = other.into_num(self.cs);
        self.plus(self.value + other.value, || F::ONE, other)
    }
}

impl<'c, T: Operand<'c>> Sub<T> for Num<'c> {
    type Output = Self;

    #[inline]
    fn sub(self, other: T) -> Self {
        let other = other.into_num(self.cs);
        self.plus(self.value - other.value, || -F::ONE, other)
    }
}

impl<'c, T: Operand<'c>> Mul<T> for Num<'c> {
    type Output = Self;

    #[inline]
    fn mul(self, other: T) -> Self {
        let (zero, other) = (self.cs.constant(F::ZERO), other.into_num(self.cs));
        let product = || self.cs.multiply(self.value, other.value);
        match (self.wire, other.wire) {
            (Wire::Constant, _) => zero.plus(product(), || self.value, other),
            (_, Wire::Constant) => zero.plus(product(), || other.value, self),
            _ => self.mul_add(other, zero),
        }
    }
}

impl Neg for Num<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.cs.constant(F::ZERO) - self
    }
}

impl<'c, T: Operand<'c>> AddAssign<T> for Num<'c> {
    fn add_assign(&mut self, other: T) {
        *self = *self + other;
    }
}

impl<'c, T: Operand<'c>> SubAssign<T> for Num<'c> {
    fn sub_assign(&mut self, other: T) {
        *self = *self - other;
    }
}
