//! Field elements in a circuit. See docs/protocol.md#the-circuits.

use std::ops::{Add, AddAssign, Mul, Neg, Sub, SubAssign};

use ff::Field;
use sumac_protocol::{F, field::invert_or_zero};

use super::{Cs, Form, Variable, agenda::Saved, form::Wire};

/// A field element. Its arithmetic wraps around `p`; [`super::Uint`]'s cannot.
#[derive(Clone, Copy)]
pub struct Num<'c> {
    pub(super) cs: Cs<'c>,
    pub(super) value: F,
    pub(super) wire: Wire,
}

/// Whatever can stand for a field element: a constant, a [`Num`], a [`super::Bit`] or a [`super::Uint`].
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

impl<'c> Cs<'c> {
    /// Returns a constant field element.
    pub fn constant(self, value: impl Into<F>) -> Num<'c> {
        Num { cs: self, value: value.into(), wire: Wire::Constant }
    }

    /// Allocates a variable whose value the prover chooses freely, unless rules constrain it.
    #[track_caller]
    pub fn hint(self, name: &'static str, honest: F) -> Num<'c> {
        self.variable(self.choose(name, honest))
    }

    /// Enforces `a · b = c`, under the name `rule`.
    #[track_caller]
    pub fn enforce(
        self,
        rule: &'static str,
        a: impl Operand<'c>,
        b: impl Operand<'c>,
        c: impl Operand<'c>,
    ) {
        let [a, b, c] = [a.into_num(self), b.into_num(self), c.into_num(self)];
        if self.multiply(a.value, b.value) != c.value {
            self.note_broken(rule);
        }
        self.constrain(Some(rule), || [a, b, c].map(Num::form));
    }

    /// Returns a `q` that is constrained by `q · denominator = numerator`.
    ///
    /// The caller must show that the denominator cannot be 0, because `0/0` leaves `q` unconstrained.
    #[track_caller]
    pub fn divide(self, rule: &'static str, numerator: Num<'c>, denominator: Num<'c>) -> Num<'c> {
        self.divide_with_guess(rule, numerator, denominator, F::ZERO)
    }

    /// [`Self::divide`], without the inversion if `guess` is right. A wrong guess only costs time.
    #[track_caller]
    pub fn divide_with_guess(
        self,
        rule: &'static str,
        numerator: Num<'c>,
        denominator: Num<'c>,
        guess: F,
    ) -> Num<'c> {
        let right = guess * denominator.value == numerator.value;
        let honest =
            if right { guess } else { numerator.value * invert_or_zero(denominator.value) };
        let quotient = self.hint(rule, honest);
        self.enforce(rule, denominator, quotient, numerator);
        quotient
    }

    /// Makes `num` the next public input. `rule` names both the input and its tie to `num`.
    pub fn publish(self, rule: &'static str, num: Num<'c>) {
        let value = self.choose(rule, num.value);
        let input = Num { cs: self, value, wire: self.add_input(value) };
        self.enforce(rule, input, 1, num);
    }

    /// A new variable, which the caller has to constrain.
    #[inline]
    pub(crate) fn variable(self, value: F) -> Num<'c> {
        Num { cs: self, value, wire: self.add_variable(value) }
    }

    /// The element that [`Num::save`] saved.
    #[inline]
    pub(super) fn restore(self, Saved { value, wire }: Saved) -> Num<'c> {
        Num { cs: self, value, wire }
    }

    /// Returns a linear combination with this value. `form` is called only when compiling.
    #[inline]
    pub(crate) fn linear(self, value: F, form: impl FnOnce() -> Form) -> Num<'c> {
        Num { cs: self, value, wire: self.add_form(form) }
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

    /// Enforces that `self` equals `other`.
    #[track_caller]
    pub fn enforce_equal(self, rule: &'static str, other: impl Operand<'c>) {
        self.cs.enforce(rule, self, 1, other);
    }

    /// The element in a form that the agenda can hold.
    #[inline]
    pub(super) fn save(self) -> Saved {
        Saved { value: self.value, wire: self.wire }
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
