//! Poseidon's constants, drawn from the Grain LFSR as its designers prescribe.
//!
//! See docs/protocol.md#poseidon.

use ff::{Field, PrimeField};

use crate::F;

/// The number of rounds with an S-box on every element: 6 that the analysis requires, and 2 of margin.
pub const FULL_ROUNDS: usize = 8;

/// The number of rounds with an S-box on the first element only.
///
/// At 128 bits the interpolation bound is the binding one. It asks for
/// `1 + ⌈128·log₅2⌉ + ⌈log₅ t⌉ ≤ 59` rounds in all, so 53 partial ones; the designers add 7.5%.
pub const PARTIAL_ROUNDS: usize = 57;

/// The largest number of elements in the permutation's state.
pub const MAX_WIDTH: usize = 12;

/// The constants of the plain permutation, whose rounds each add constants, apply S-boxes and mix.
pub struct Parameters {
    /// For each round, one constant for each element.
    pub round_constants: Vec<Vec<F>>,
    /// The Cauchy matrix `1/(xᵢ + yⱼ)`, by rows.
    pub mds: Vec<Vec<F>>,
}

impl Parameters {
    /// The parameters for a state of `width` elements.
    pub fn generate(width: usize) -> Self {
        let mut grain = Grain::new(width);
        let round_constants = (0..FULL_ROUNDS + PARTIAL_ROUNDS)
            .map(|_| (0..width).map(|_| grain.element_by_rejection()).collect())
            .collect();
        let points: Vec<F> = (0..2 * width).map(|_| grain.element_by_reduction()).collect();
        let (xs, ys) = points.split_at(width);
        let entry = |x: &F, y: &F| (x + y).invert().expect("the tests build every width");
        let mds = xs.iter().map(|x| ys.iter().map(|y| entry(x, y)).collect()).collect();
        Self { round_constants, mds }
    }
}

/// The Grain LFSR: an 80-bit shift register, with its oldest bit in bit 79.
struct Grain(u128);

impl Grain {
    fn new(width: usize) -> Self {
        let seed = [
            (1, 2), // a prime field
            (0, 4), // a power S-box
            (F::NUM_BITS as usize, 12),
            (width, 12),
            (FULL_ROUNDS, 10),
            (PARTIAL_ROUNDS, 10),
            ((1 << 30) - 1, 30),
        ];
        let mut grain = Self(seed.iter().fold(0, |s, &(value, bits)| s << bits | value as u128));
        for _ in 0..160 {
            grain.shift();
        }
        grain
    }

    fn shift(&mut self) -> bool {
        let bit = [0, 13, 23, 38, 51, 62].iter().fold(0, |sum, tap| sum ^ self.0 >> (79 - tap)) & 1;
        self.0 = self.0 << 1 | bit;
        bit == 1
    }

    /// Returns the next output bit. Of each pair of bits, the second is output only if the first is set.
    fn bit(&mut self) -> bool {
        loop {
            if let (true, bit) = (self.shift(), self.shift()) {
                return bit;
            }
        }
    }

    fn integer(&mut self) -> [u8; 32] {
        let mut bytes = [0; 32];
        for position in 256 - F::NUM_BITS as usize..256 {
            bytes[position / 8] |= u8::from(self.bit()) << (7 - position % 8);
        }
        bytes
    }

    fn element_by_rejection(&mut self) -> F {
        loop {
            if let Some(element) = F::from_bytes_be(&self.integer()).into_option() {
                return element;
            }
        }
    }

    fn element_by_reduction(&mut self) -> F {
        F::from_be_bytes_mod_order(&self.integer())
    }
}
