//! The scalar field of BLS12-381, in which every circuit computes.
//!
//! See docs/protocol.md#encodings.

use std::{iter, sync::LazyLock};

use ff::{Field, PrimeField};

/// The scalar field of BLS12-381. Its order `p` lies between 2^254 and 2^255.
pub type F = blstrs::Scalar;

/// The integer that `x` stands for, as little-endian limbs.
pub fn to_limbs(x: F) -> [u64; 4] {
    let bytes = x.to_bytes_le();
    let (limbs, _) = bytes.as_chunks();
    std::array::from_fn(|i| u64::from_le_bytes(limbs[i]))
}

/// Converts the integer `x` to a field element.
pub fn from_u128(x: u128) -> F {
    from_be_bytes(&x.to_be_bytes())
}

/// The low 128 bits of `x`.
pub fn low_u128(x: F) -> u128 {
    let [low, high, ..] = to_limbs(x);
    u128::from(high) << 64 | u128::from(low)
}

/// Converts a big-endian integer of at most 31 bytes, which is always below `p`, to a field element.
pub fn from_be_bytes<const N: usize>(bytes: &[u8; N]) -> F {
    const { assert!(N < 32) };
    let mut padded = [0; 32];
    padded[32 - N..].copy_from_slice(bytes);
    F::from_bytes_be(&padded).expect("248 bits fit the field")
}

/// Converts the first 248 bits of a digest to a field element.
pub fn from_digest(digest: &[u8; 32]) -> F {
    from_be_bytes::<31>(digest.first_chunk().expect("31 of 32 bytes"))
}

/// `2^exponent`, for an exponent of at most 254.
pub fn power_of_two(exponent: usize) -> F {
    static POWERS: LazyLock<Vec<F>> = LazyLock::new(|| {
        iter::successors(Some(F::ONE), |x| Some(x.double())).take(F::NUM_BITS as usize).collect()
    });
    assert!(exponent <= F::CAPACITY as usize, "2^{exponent} does not fit the field");
    POWERS[exponent]
}

/// Returns `1/x`, or 0 if `x` is 0.
pub fn invert_or_zero(x: F) -> F {
    x.invert().unwrap_or(F::ZERO)
}

/// Returns `(1/a, 1/b)` with a single inversion. Both results are 0 if either input is 0.
pub fn invert_pair(a: F, b: F) -> (F, F) {
    let inverse = invert_or_zero(a * b);
    (inverse * b, inverse * a)
}
