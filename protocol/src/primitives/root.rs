//! The square root in the field that a circuit can recognise cheaply.
//!
//! See docs/protocol.md#the-set-hash.

use std::{collections::HashMap, sync::LazyLock};

use ff::{Field, PrimeField};

use crate::{F, field::invert_or_zero};

/// `g`, a primitive 2^32-th root of unity. `p − 1 = 2^32 · t` with `t` odd, and `g = 7^t`.
pub const ROOT_OF_UNITY: F = F::ROOT_OF_UNITY;

/// The number of bits in the exponent of a [`CanonicalRoot`].
pub const EXPONENT_BITS: usize = 31;

/// The square root of the form `base^(2^32) · g^exponent` with `exponent < 2^31`.
///
/// Every `y ≠ 0` is uniquely an element of odd order times `g^e` with `e < 2^32`, and the elements
/// of odd order are exactly the 2^32-th powers. Since `−1 = g^(2^31)`, just one of `±y` has
/// `e < 2^31`.
#[allow(missing_docs)]
pub struct CanonicalRoot {
    pub root: F,
    pub base: F,
    pub exponent: u32,
}

/// `1/2^33 mod t`, little-endian.
const HALVE_33_TIMES: [u64; 4] =
    [0x29de_0000_ffff_2dff, 0x1e6d_d806_aeaf_be04, 0xcec5_924d_ae6b_aaa8, 0x0000_0000_39f6_d3a9];

impl CanonicalRoot {
    /// The canonical root of `square`, or `None` if it has no root. Not constant-time.
    pub fn of(square: F) -> Option<Self> {
        if square.is_zero_vartime() {
            return Some(Self { root: F::ZERO, base: F::ZERO, exponent: 0 });
        }
        // Squaring 32 times clears the even-order part, and leaves the root of the odd-order one.
        let base = power(square, &HALVE_33_TIMES);
        let odd_part = square_times(base, 32);
        let logarithm = LOGARITHMS.of(square * invert_or_zero(odd_part.square()));
        let exponent = logarithm.is_multiple_of(2).then_some(logarithm / 2)?;
        Some(Self { root: odd_part * LOGARITHMS.power(exponent), base, exponent })
    }
}

fn square_times(mut x: F, times: u32) -> F {
    (0..times).for_each(|_| x.square_assign());
    x
}

/// `x^exponent`, four bits at a time.
fn power(x: F, exponent: &[u64; 4]) -> F {
    let mut table = [F::ONE; 16];
    (1..16).for_each(|i| table[i] = table[i - 1] * x);
    let digits = (0..64).rev().map(|i| (exponent[i / 16] >> (i % 16 * 4) & 15) as usize);
    digits
        .skip_while(|&digit| digit == 0)
        .fold(F::ONE, |y, digit| square_times(y, 4) * table[digit])
}

static LOGARITHMS: LazyLock<Logarithms> = LazyLock::new(Logarithms::new);

/// Tables for computing discrete logarithms to the base `g`, one byte at a time.
struct Logarithms {
    /// `g^(j · 256^i)` at `[i][j]`.
    powers: [Vec<F>; 4],
    /// Maps `g^(j · 256³)` to `j`.
    top_byte: HashMap<[u8; 32], u32>,
}

impl Logarithms {
    fn new() -> Self {
        let powers = [0, 8, 16, 24].map(|shift| {
            let step = square_times(ROOT_OF_UNITY, shift);
            std::iter::successors(Some(F::ONE), |x| Some(x * step)).take(256).collect::<Vec<_>>()
        });
        let top_byte = powers[3].iter().map(F::to_bytes_le).zip(0..).collect();
        Self { powers, top_byte }
    }

    fn power(&self, exponent: u32) -> F {
        self.powers.iter().zip(exponent.to_le_bytes()).map(|(row, j)| row[usize::from(j)]).product()
    }

    /// The logarithm of a 2^32-th root of unity, from its lowest byte up.
    fn of(&self, x: F) -> u32 {
        let mut shifted = [x; 4];
        (1..4).for_each(|i| shifted[i] = square_times(shifted[i - 1], 8));
        (0..4).fold(0u32, |known, byte| {
            let isolated =
                shifted[3 - byte] * self.power((known << (24 - 8 * byte)).wrapping_neg());
            known | self.top_byte[&isolated.to_bytes_le()] << (8 * byte)
        })
    }
}
