//! Scalars to time an MSM with.

use blstrs::Scalar;

/// How many distinct values the repeated part cycles through: about one padding slot's worth.
const PERIOD: usize = 4096;

/// Returns `len` scalars mixed like a real witness: a quarter are bits, the last eighth repeats as
/// padding slots do, and the rest are of full width. They are the same on every call.
pub fn witness_like(len: usize) -> Vec<Scalar> {
    let (padding, bits) = (len - len / 8, [0, 1].map(Scalar::from));
    let value = |index: usize| {
        let seed = if index < padding { index } else { padding + (index - padding) % PERIOD };
        // Bits come in runs, as a range check allocates them.
        if seed / 64 % 4 == 3 { bits[scramble(seed as u64) as usize >> 20 & 1] } else { wide(seed) }
    };
    (0..len).map(value).collect()
}

/// A scalar of full width. Any limbs below the modulus are the Montgomery form of one.
pub(crate) fn wide(seed: usize) -> Scalar {
    let mut l = [0, 1, 2, 3].map(|limb| scramble(4 * seed as u64 + limb));
    l[3] >>= 2;
    blst::blst_fr { l }.into()
}

/// Spreads a counter over 64 bits. Nothing depends on its quality but a timing.
pub(crate) fn scramble(counter: u64) -> u64 {
    let round = |x: u64| (x ^ x >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    round(round(round(counter + 1)))
}
