//! Poseidon over [`F`]: x^5, 8 full rounds and 57 partial ones, at widths from 2 to 12.
//!
//! One implementation serves two uses, because it is generic over the state's type. On field elements it
//! computes the hash. The circuits run it on linear combinations, with an S-box that emits constraints.
//!
//! See docs/protocol.md#poseidon.

mod parameters;
pub mod recent;
mod schedule;

use ff::Field;

pub use parameters::{FULL_ROUNDS, MAX_WIDTH, PARTIAL_ROUNDS, Parameters};
pub use schedule::Linear;
use schedule::Schedule;

use crate::F;

/// The domain separation tag of a Poseidon hash. No two uses in one service share a tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Domain(u32);

impl Domain {
    /// A service's id.
    pub const SERVICE: Self = Self(1);
    /// A request's id, which is the message that its owner signs.
    pub const MESSAGE: Self = Self(2);
    /// A signature's challenge.
    pub const CHALLENGE: Self = Self(3);
    /// A record, hashed before it is mapped to a point of the set hash.
    pub const RECORD: Self = Self(4);
    /// A commitment to a point.
    pub const POINT_COMMITMENT: Self = Self(5);
    /// A commitment to a key.
    pub const KEY_COMMITMENT: Self = Self(6);
    /// A leaf of the receipt tree.
    pub const LEAF: Self = Self(7);
    /// An inner node of the receipt tree.
    pub const NODE: Self = Self(8);
    /// A forced step that is due between two batches, hashed before it is mapped to a point.
    pub const DUE: Self = Self(11);
    /// A leaf of protocol 2's tree of records.
    pub const TREE_LEAF: Self = Self(12);
    /// A node of protocol 2's tree of records.
    pub const TREE_NODE: Self = Self(13);
    /// A commitment to the root of protocol 2's tree of records.
    pub const STATE: Self = Self(14);

    /// A tag for a hash of an app's own. Panics unless `tag` is 9, 10, or 256 or more, because the
    /// protocol reserves the others. In a `const`, that is an error at compile time.
    pub const fn of_app(tag: u32) -> Self {
        assert!(matches!(tag, 9 | 10 | 256..), "the protocol reserves this tag");
        Self(tag)
    }

    /// The tag's number.
    pub fn tag(self) -> u64 {
        self.0.into()
    }
}

/// Computes the Poseidon hash of `inputs`, which must not be empty.
pub fn hash(domain: Domain, inputs: &[F]) -> F {
    hash_with(domain, inputs, fifth_power)
}

/// Poseidon's S-box, `x^5`.
pub fn fifth_power(x: &F) -> F {
    x.square().square() * x
}

/// Computes the Poseidon hash of `inputs`, using `sbox` for the S-box.
///
/// The sponge is just wide enough for the inputs, up to [`MAX_WIDTH`]. Element 0 is the capacity and
/// starts as `tag + 2^32 · length`, so no padding is needed. The output is element 1.
pub fn hash_with<T: Linear>(domain: Domain, inputs: &[T], mut sbox: impl FnMut(&T) -> T) -> T {
    let rate = inputs.len().min(MAX_WIDTH - 1);
    let mut state = vec![T::constant(F::ZERO); rate + 1];
    state[0] = T::constant(F::from(domain.tag() + ((inputs.len() as u64) << 32)));
    for block in inputs.chunks(rate) {
        for (cell, input) in state[1..].iter_mut().zip(block) {
            cell.add_scaled(&F::ONE, input);
        }
        permute(&mut state, &mut sbox);
    }
    state.swap_remove(1)
}

/// Applies the Poseidon permutation to `state`, using `sbox` for the S-box.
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
