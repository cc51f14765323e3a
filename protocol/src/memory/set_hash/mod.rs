//! Spice's memory check, which rests on a multiset hash: a record maps to a point, and a multiset to the
//! sum of its points. [`epoch`] has what the check publishes, and `verifier/set_hash.rs` checks that.
//!
//! The map is Elligator 2 with a fixed choice of square root. The circuit must enforce that choice too,
//! because a prover who could pick the sign of a point could turn a read into a write.
//!
//! See docs/protocol.md#the-set-hash.

pub mod changes;
pub mod epoch;

use ff::{Field, PrimeField};

pub use crate::primitives::root::{CanonicalRoot, EXPONENT_BITS, ROOT_OF_UNITY};
use crate::{
    F,
    curve::{MONTGOMERY_A, Point},
    field::invert_or_zero,
    poseidon::{self, Domain},
};

/// Elligator's non-square `Z`.
pub const NON_SQUARE: F = F::MULTIPLICATIVE_GENERATOR;

/// Hashes a record to its curve point.
pub fn hash_record(key: F, time: u64, value: &[F]) -> Point {
    let inputs = [&[key, F::from(time)], value].concat();
    map_to_curve(poseidon::hash(Domain::RECORD, &inputs))
}

/// Maps a hash to a curve point with Elligator 2.
pub fn map_to_curve(hash: F) -> Point {
    let image = Elligator::map(hash);
    Point::from_montgomery(image.x, image.y.root)
}

/// The image of a field element `r ≠ 0` on the Montgomery curve, with the intermediate values.
pub struct Elligator {
    /// `x₁ = −A/(1 + Z·r²)`. The other candidate is `x₂ = −A − x₁`.
    pub candidate: F,
    /// The one candidate for which `x³ + A·x² + x` is a square.
    pub x: F,
    /// The canonical square root of `x³ + A·x² + x`.
    pub y: CanonicalRoot,
}

impl Elligator {
    /// Applies Elligator 2 to `r`.
    pub fn map(r: F) -> Self {
        let a = *MONTGOMERY_A;
        let candidate = -a * invert_or_zero(F::ONE + NON_SQUARE * r.square());
        let lift = |x: F| Some((x, CanonicalRoot::of(x * (x * (x + a) + F::ONE))?));
        // The two right-hand sides differ by the factor Z·r², which is not a square.
        let (x, y) = lift(candidate).or_else(|| lift(-a - candidate)).expect("one is a square");
        Self { candidate, x, y }
    }
}
