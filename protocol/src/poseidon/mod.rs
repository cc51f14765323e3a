//! Poseidon over [`F`]: x^5, 8 full rounds and 57 partial ones, at widths from 2 to 12.
//!
//! There is one implementation, generic over what the state holds. On field elements it is the
//! hash; the circuits run it on linear combinations, with an S-box that emits constraints.

mod parameters;
mod schedule;

use ff::Field;

pub use parameters::{FULL_ROUNDS, MAX_WIDTH, PARTIAL_ROUNDS, Parameters};
use schedule::Schedule;

use crate::F;

/// What a hash is for. No two uses share a tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// A service's id.
    Service = 1,
    /// What a request signs.
    Message = 2,
    /// A signature's challenge.
    Challenge = 3,
    /// A record, on its way into the set hash.
    Record = 4,
    /// A commitment to a point.
    PointCommitment = 5,
    /// A commitment to a key.
    KeyCommitment = 6,
    /// A leaf of the receipt tree.
    Leaf = 7,
    /// An inner node of the receipt tree.
    Node = 8,
    /// A link in the chain over a group's legs.
    Leg = 9,
    /// A payment from one bank to another.
    Note = 10,
    /// A forced step that is due between two batches, on its way into the set hash.
    Due = 11,
}

/// What the permutation needs of the values it mixes: a vector space over [`F`] that contains `F`.
pub trait Linear: Clone {
    /// The constant `value`.
    fn constant(value: F) -> Self;
    /// `self += value`.
    fn add_constant(&mut self, value: &F);
    /// `self += factor · other`.
    fn add_scaled(&mut self, factor: &F, other: &Self);
}

impl Linear for F {
    #[inline]
    fn constant(value: F) -> Self {
        value
    }

    #[inline]
    fn add_constant(&mut self, value: &F) {
        *self += value;
    }

    #[inline]
    fn add_scaled(&mut self, factor: &F, other: &Self) {
        *self += factor * other;
    }
}

/// The hash of `inputs`, of which there is at least one.
pub fn hash(domain: Domain, inputs: &[F]) -> F {
    hash_with(domain, inputs, fifth_power)
}

/// The S-box.
pub fn fifth_power(x: &F) -> F {
    x.square().square() * x
}

/// The hash, with the caller's S-box.
///
/// It is a sponge just wide enough for its inputs, up to [`MAX_WIDTH`]. The capacity element comes
/// first and starts as `tag + 2^32 · length`, so no padding is needed. The output is the second.
pub fn hash_with<T: Linear>(domain: Domain, inputs: &[T], mut sbox: impl FnMut(&T) -> T) -> T {
    let rate = inputs.len().min(MAX_WIDTH - 1);
    let mut state = vec![T::constant(F::ZERO); rate + 1];
    state[0] = T::constant(F::from(domain as u64 + ((inputs.len() as u64) << 32)));
    for block in inputs.chunks(rate) {
        for (cell, input) in state[1..].iter_mut().zip(block) {
            cell.add_scaled(&F::ONE, input);
        }
        permute(&mut state, &mut sbox);
    }
    state.swap_remove(1)
}

/// The permutation, with the caller's S-box.
pub fn permute<T: Linear>(state: &mut [T], mut sbox: impl FnMut(&T) -> T) {
    let schedule = Schedule::of_width(state.len());
    let (opening, closing) = schedule.full.split_at(FULL_ROUNDS / 2);
    let mut boxed = Vec::with_capacity(state.len());
    for round in opening {
        round.apply(state, &mut boxed, &mut sbox);
    }
    for round in &schedule.partial {
        round.apply(state, &mut sbox);
    }
    for round in closing {
        round.apply(state, &mut boxed, &mut sbox);
    }
}
