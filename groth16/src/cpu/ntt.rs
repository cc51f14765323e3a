//! The number-theoretic transform, and the quotient polynomial from six of them.
//!
//! Evaluations are always in natural order and coefficients in bit-reversed order, so nothing is
//! ever permuted. Both directions recurse depth first, which keeps the small levels in cache.

use ff::{Field, PrimeField};
use rayon::prelude::*;

use crate::F;

/// Below this many values, a task is not worth sharing between threads.
const SERIAL_LENGTH: usize = 1 << 11;

/// The points `1, ω, …, ω^(n−1)` for `n` a power of two, with the tables for transforms over them.
pub struct Domain {
    log_size: u32,
    /// `ω^k` for `k < n/2`.
    twiddles: Vec<F>,
}

impl Domain {
    /// Prepares the domain of `2^log_size` points. Panics if `log_size` is over 32.
    pub fn new(log_size: u32) -> Self {
        Self { log_size, twiddles: powers(F::ONE, root_of_unity(log_size), (1 << log_size) / 2) }
    }

    /// The number of points in the domain.
    pub fn size(&self) -> usize {
        1 << self.log_size
    }

    /// Turns coefficients in bit-reversed order into the values at `1, ω, ω², …`.
    /// Panics unless there are [`size`](Self::size) of them.
    pub fn evaluate(&self, values: &mut [F]) {
        assert_eq!(values.len(), self.size(), "one coefficient for each point");
        self.forward(values);
    }

    /// Turns the values at `1, ω, ω², …` into coefficients in bit-reversed order.
    pub fn interpolate(&self, values: &mut [F]) {
        assert_eq!(values.len(), self.size(), "one value for each point");
        self.backward(values);
        let over_n = invert(F::from(self.size() as u64));
        values.par_iter_mut().for_each(|value| *value *= &over_n);
    }

    /// Given the values of `a`, `b` and `c` on the domain, the `n − 1` coefficients of
    /// `h = (a·b − c) / (X^n − 1)`, in bit-reversed order.
    ///
    /// `X^n` is the constant `g^n` on the coset `g·ω^j`. So if `p` interpolates `a·b` there, then
    /// `p − c = (g^n − 1)·h` as polynomials of degree under `n`, and `c` need not visit the coset.
    pub(crate) fn quotient(&self, [mut a, mut b, mut c]: [Vec<F>; 3]) -> Vec<F> {
        let (n, g) = (self.size() as u64, F::MULTIPLICATIVE_GENERATOR);
        let over_n = invert(F::from(n));
        for values in [&mut a, &mut b] {
            self.backward(values);
            self.scale_by_powers(values, over_n, g);
            self.forward(values);
        }
        a.par_iter_mut().zip(&b).for_each(|(a, b)| *a *= b);
        self.backward(&mut a);
        self.backward(&mut c);

        let factor = over_n * invert(g.pow_vartime([n]) - F::ONE);
        self.scale_by_powers(&mut a, factor, invert(g));
        a.par_iter_mut().zip(&c).for_each(|(p, c)| *p -= c * factor);
        a.pop();
        a
    }

    /// Decimation in time: `(x, y) ← (x + ω^k·y, x − ω^k·y)`, after the two halves.
    fn forward(&self, values: &mut [F]) {
        if values.len() < 2 {
            return;
        }
        let stride = self.size() / values.len();
        let (low, high) = values.split_at_mut(values.len() / 2);
        on_halves(low, high, |half| self.forward(half));
        on_pairs(low, high, |k, x, y| {
            let mut product = *y;
            if k > 0 {
                product *= &self.twiddles[k * stride];
            }
            *y = *x - product;
            *x += &product;
        });
    }

    /// Decimation in frequency: `(x, y) ← (x + y, (x − y)·ω^−k)`, before the two halves. This is
    /// `n` times the inverse of `forward`. One table serves both, as `ω^−k = −ω^(n/2 − k)`.
    fn backward(&self, values: &mut [F]) {
        if values.len() < 2 {
            return;
        }
        let stride = self.size() / values.len();
        let (low, high) = values.split_at_mut(values.len() / 2);
        on_pairs(low, high, |k, x, y| {
            let old = *x;
            *x += &*y;
            if k > 0 {
                *y -= &old;
                *y *= &self.twiddles[self.twiddles.len() - k * stride];
            } else {
                *y = old - *y;
            }
        });
        on_halves(low, high, |half| self.backward(half));
    }

    /// Multiplies the coefficient of `X^e` by `first · ratio^e`. Reversal swaps the high and low
    /// parts of an index, so the factor is a product from two short tables.
    fn scale_by_powers(&self, coefficients: &mut [F], first: F, ratio: F) {
        let (low_bits, high_bits) = (self.log_size / 2, self.log_size.div_ceil(2));
        let by_chunk = powers(first, ratio, 1 << high_bits);
        let by_offset = powers(F::ONE, ratio.pow_vartime([1 << high_bits]), 1 << low_bits);
        coefficients.par_chunks_mut(1 << low_bits).enumerate().for_each(|(chunk, values)| {
            let factor = by_chunk[reverse_bits(chunk, high_bits)];
            for (offset, value) in values.iter_mut().enumerate() {
                *value *= factor * by_offset[reverse_bits(offset, low_bits)];
            }
        });
    }
}

fn on_halves(low: &mut [F], high: &mut [F], transform: impl Fn(&mut [F]) + Sync) {
    if low.len() < SERIAL_LENGTH {
        transform(low);
        transform(high);
    } else {
        rayon::join(|| transform(low), || transform(high));
    }
}

fn on_pairs(low: &mut [F], high: &mut [F], butterfly: impl Fn(usize, &mut F, &mut F) + Sync) {
    if low.len() < SERIAL_LENGTH {
        low.iter_mut().zip(high).enumerate().for_each(|(k, (x, y))| butterfly(k, x, y));
    } else {
        let pairs = low.par_iter_mut().zip(high).enumerate().with_min_len(SERIAL_LENGTH);
        pairs.for_each(|(k, (x, y))| butterfly(k, x, y));
    }
}

fn invert(value: F) -> F {
    value.invert().expect("a domain's constants are not zero")
}

/// The generator `ω` of the domain of `2^log_size` points.
pub(crate) fn root_of_unity(log_size: u32) -> F {
    assert!(log_size <= F::S, "the field has no domain of 2^{log_size} points");
    F::ROOT_OF_UNITY.pow_vartime([1 << (F::S - log_size)])
}

/// `first · ratio^k` for `k < count`.
pub(crate) fn powers(first: F, ratio: F, count: usize) -> Vec<F> {
    let mut values = vec![F::ZERO; count];
    values.par_chunks_mut(SERIAL_LENGTH).enumerate().for_each(|(chunk, values)| {
        let mut power = first * ratio.pow_vartime([(chunk * SERIAL_LENGTH) as u64]);
        for value in values {
            *value = power;
            power *= &ratio;
        }
    });
    values
}

/// `index` with its low `bits` bits in reverse order.
pub(crate) fn reverse_bits(index: usize, bits: u32) -> usize {
    index.reverse_bits().checked_shr(usize::BITS - bits).unwrap_or(0)
}
