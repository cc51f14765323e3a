//! Scalars as signed digits, which halve the buckets or table entries that a window needs.

use crate::F;

/// `min(s, r − s)` is below `2^254`, and the top digit needs one clear bit above it.
const BITS: usize = 255;

/// A scalar `s` as a sign and the magnitude `min(s, r − s)`, so that −1 is as short as 1.
#[derive(Clone, Copy, Default)]
pub(super) struct Signed {
    /// Little-endian limbs.
    pub magnitude: [u64; 4],
    pub negative: bool,
}

impl zeroize::DefaultIsZeroes for Signed {}

impl Signed {
    pub fn new(scalar: &F) -> Self {
        let limbs = |bytes: [u8; 32]| -> [u64; 4] {
            std::array::from_fn(|i| u64::from_le_bytes(bytes.as_chunks().0[i]))
        };
        let (plus, minus) = (limbs(scalar.to_bytes_le()), limbs((-scalar).to_bytes_le()));
        let negative = minus.iter().rev().lt(plus.iter().rev());
        Self { magnitude: if negative { minus } else { plus }, negative }
    }

    /// The length of the magnitude.
    pub fn bits(&self) -> usize {
        let top = self.magnitude.iter().rposition(|&limb| limb != 0);
        top.map_or(0, |top| 64 * top + self.magnitude[top].ilog2() as usize + 1)
    }

    /// The digit `d_w` of `s = Σ d_w · 2^(width·w)`, as `|d_w| ≤ 2^(width−1)` and whether it is
    /// negative.
    ///
    /// This is Booth's recoding. A window whose top bit is set borrows `2^width` from the next, so
    /// `d_w = window − 2^width·(its top bit) + (the bit below it)`, and no carry travels further.
    #[inline]
    pub fn digit(&self, window: usize, width: usize) -> (usize, bool) {
        let with_bit_below = match (window * width).checked_sub(1) {
            Some(start) => self.bits_from(start),
            None => self.magnitude[0] << 1,
        } as usize
            & ((2 << width) - 1);
        let (unsigned, borrows) = (with_bit_below.div_ceil(2), with_bit_below >> width == 1);
        (if borrows { (1 << width) - unsigned } else { unsigned }, borrows != self.negative)
    }

    #[inline]
    fn bits_from(&self, start: usize) -> u64 {
        let limb = |index| u128::from(self.magnitude.get(index).copied().unwrap_or(0));
        ((limb(start / 64 + 1) << 64 | limb(start / 64)) >> (start % 64)) as u64
    }
}

/// How many digits of this width a scalar has.
pub(super) fn windows(width: usize) -> usize {
    BITS.div_ceil(width)
}

/// The width that needs the fewest additions, if each window costs one for each of `scalars` and
/// `per_bucket` for each of its `2^(width−1)` buckets.
pub(super) fn best_width(scalars: usize, per_bucket: usize, widest: usize) -> usize {
    let additions = |&width: &usize| windows(width) * (scalars + (per_bucket << (width - 1)));
    (2..=widest).min_by_key(additions).unwrap_or(widest)
}

#[cfg(test)]
mod tests {
    use ff::{Field, PrimeField};

    use super::*;

    #[test]
    fn digits_of_every_width_are_bounded_and_sum_to_the_scalar() {
        let dense = F::from(7).invert().unwrap();
        for scalar in [F::ZERO, F::ONE, -F::ONE, F::TWO_INV, -F::TWO_INV, F::from(u64::MAX), dense]
        {
            for width in 2..=20 {
                let sum = (0..windows(width)).rev().fold(F::ZERO, |sum, window| {
                    let (size, negative) = Signed::new(&scalar).digit(window, width);
                    assert!(size <= 1 << (width - 1));
                    let size = F::from(size as u64);
                    sum * F::from(1 << width) + if negative { -size } else { size }
                });
                assert_eq!(sum, scalar, "width {width}");
            }
        }
    }
}
