//! Integers of a known width, and their range checks. See docs/protocol.md#the-circuits.

use std::{
    ops::{Add, Mul, Range},
    panic::Location,
};

use ff::Field;
use sumac_protocol::{
    F,
    field::{from_u128, power_of_two, to_limbs},
};

use super::{
    Assumption, Bit, Cs, Form, Num, Operand, Variable,
    form::Wire,
    limbs::{Uncut, select_bits},
};

/// The widest integer. `2^254 < p`, so no two lists of this many bits have the same sum.
const MAX_WIDTH: usize = 254;

/// A field element that is known to be below `2^width`.
///
/// Widths are fixed when a circuit is compiled. An operation whose result could wrap around `p`
/// panics then, and names its line.
#[derive(Clone, Copy)]
pub struct Uint<'c> {
    num: Num<'c>,
    width: usize,
}

impl<'c> Operand<'c> for Uint<'c> {
    fn into_num(self, _: Cs<'c>) -> Num<'c> {
        self.num
    }
}

impl<'c> Uint<'c> {
    /// Assumes, without a constraint, that `num < 2^width`. The caller's comment has to say why, and
    /// the `Kit` of `sumac-testkit` looks for a request that makes it false.
    #[track_caller]
    pub fn assume(num: Num<'c>, width: usize) -> Self {
        let assumed = Self::new(num, width);
        if !num.cs.keeps_variables() && select_bits(to_limbs(num.value), width..256, 0) != [0; 4] {
            num.cs.note_false(Assumption { at: Location::caller(), width });
        }
        assumed
    }

    #[track_caller]
    fn new(num: Num<'c>, width: usize) -> Self {
        misuse_unless!(width <= MAX_WIDTH, "a value of {width} bits can wrap around the field");
        Self { num, width }
    }

    /// Returns a constant integer. Panics if `value` does not fit in `width` bits.
    #[track_caller]
    pub fn constant(cs: Cs<'c>, value: u128, width: usize) -> Self {
        misuse_unless!(value.unbounded_shr(width as u32) == 0, "{value} does not fit {width} bits");
        Self::new(cs.constant(from_u128(value)), width)
    }

    /// The integer as a field element.
    pub fn num(self) -> Num<'c> {
        self.num
    }

    /// The width in bits.
    pub fn width(self) -> usize {
        self.width
    }

    /// `if condition { then } else { otherwise }`. One constraint.
    pub fn select(condition: Bit<'c>, then: Self, otherwise: Self) -> Self {
        Self::new(condition.select(then, otherwise), then.width.max(otherwise.width))
    }

    /// The bits of `self`, followed by those of `low`. Free.
    #[track_caller]
    pub fn followed_by(self, low: Self) -> Self {
        Self::new(self.num * power_of_two(low.width) + low, self.width + low.width)
    }

    /// Whether `self < other`. One constraint a bit, and one more.
    #[track_caller]
    pub fn less_than(self, other: Self) -> Bit<'c> {
        // 2ⁿ + self − other lies between 0 and 2ⁿ⁺¹, and is below 2ⁿ just when self < other.
        let n = self.width.max(other.width);
        let difference = Self::new(self.num - other, n + 1).num + power_of_two(n);
        !difference.to_bits("a comparison's bits add up", n + 1).bit(n)
    }
}

impl<'c> From<Bit<'c>> for Uint<'c> {
    fn from(bit: Bit<'c>) -> Self {
        Self::new(bit.num(), 1)
    }
}

impl Add for Uint<'_> {
    type Output = Self;

    #[track_caller]
    fn add(self, other: Self) -> Self {
        Self::new(self.num + other, self.width.max(other.width) + 1)
    }
}

impl Mul for Uint<'_> {
    type Output = Self;

    #[track_caller]
    fn mul(self, other: Self) -> Self {
        Self::new(self.num * other, self.width + other.width)
    }
}

/// The bits of a range-checked element, lowest first. Taking a slice of them costs no constraint in
/// protocol 1, and about three in protocol 2.
#[derive(Clone, Copy)]
pub struct Bits<'c> {
    parts: Parts<'c>,
    width: usize,
}

#[derive(Clone, Copy)]
enum Parts<'c> {
    /// In a circuit of one round.
    Bits(EachBit<'c>),
    /// In a circuit of two rounds.
    Limbs(Uncut<'c>),
}

impl<'c> Num<'c> {
    /// Enforces `self < 2^width`, and returns `self` as an integer. One constraint a bit in protocol 1,
    /// and one a limb in protocol 2.
    #[track_caller]
    pub fn to_uint(self, rule: &'static str, width: usize) -> Uint<'c> {
        self.to_bits(rule, width);
        Uint::new(self, width)
    }

    /// Enforces `self < 2^width`, and returns the bits of `self`. It costs as much as [`Self::to_uint`].
    #[track_caller]
    pub fn to_bits(self, rule: &'static str, width: usize) -> Bits<'c> {
        misuse_unless!((1..=MAX_WIDTH).contains(&width), "{width} bits do not have a unique sum");
        let parts = match self.cs.size_in_two_rounds() {
            Some(_) => Parts::Limbs(Uncut::new(self, rule, width)),
            None => Parts::Bits(EachBit::new(self, rule, width)),
        };
        Bits { parts, width }
    }
}

impl<'c> Bits<'c> {
    /// Bit `index`.
    #[track_caller]
    pub fn bit(&self, index: usize) -> Bit<'c> {
        misuse_unless!(index < self.width, "there is no bit {index} among {}", self.width);
        match &self.parts {
            Parts::Bits(bits) => bits.bit(index),
            Parts::Limbs(uncut) => Bit(uncut.slice(index..index + 1)),
        }
    }

    /// The integer that the bits in `range` make up.
    #[track_caller]
    pub fn slice(&self, range: Range<usize>) -> Uint<'c> {
        misuse_unless!(range.start < range.end && range.end <= self.width, "no bits {range:?}");
        let sum = match &self.parts {
            Parts::Bits(bits) if range.start == 0 => bits.sum(1..range.end, 1) + bits.lowest,
            Parts::Bits(bits) => bits.sum(range.clone(), 0),
            Parts::Limbs(uncut) => uncut.slice(range.clone()),
        };
        Uint::new(sum, range.len())
    }
}

/// A range check that has a constraint for each bit.
#[derive(Clone, Copy)]
struct EachBit<'c> {
    lowest: Bit<'c>,
    /// The values of the other bits, which are consecutive variables from `second` on.
    limbs: [u64; 4],
    second: u32,
}

impl<'c> EachBit<'c> {
    #[track_caller]
    fn new(whole: Num<'c>, rule: &'static str, width: usize) -> Self {
        let cs = whole.cs;
        let limbs = select_bits(to_limbs(cs.choose(rule, whole.value)), 1..width, 1);
        let mut bits = Self { lowest: Bit(whole), limbs, second: cs.next_variable() };
        if cs.keeps_variables() {
            for index in 1..width {
                let bit = cs.variable(bits.bit(index).0.value);
                cs.constrain(Some(rule), || [bit, bit, bit].map(Num::form));
            }
        }
        // The lowest bit is what the others leave over, which saves a constraint for their sum.
        bits.lowest = (whole - bits.sum(1..width, 1)).to_bit(rule);
        bits
    }

    fn bit(&self, index: usize) -> Bit<'c> {
        if index == 0 {
            return self.lowest;
        }
        let value = if self.limbs[index / 64] >> (index % 64) & 1 == 1 { F::ONE } else { F::ZERO };
        Bit(Num { cs: self.lowest.0.cs, value, wire: Wire::Variable(self.variable(index)) })
    }

    fn variable(&self, index: usize) -> Variable {
        Variable::Auxiliary(self.second + index as u32 - 1)
    }

    /// The bits in `range`, which leaves out the lowest, with the first of them worth `2^shift`.
    fn sum(&self, range: Range<usize>, shift: usize) -> Num<'c> {
        let value = F::from_u64s_le(&select_bits(self.limbs, range.clone(), shift));
        self.lowest.0.cs.linear(value.expect("below 2^254"), || {
            let term = |(index, exponent)| (self.variable(index), power_of_two(exponent));
            Form::from_sorted(range.zip(shift..).map(term).collect())
        })
    }
}
