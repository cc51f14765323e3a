//! Hiding commitments, through which proofs pass digests and keys to one another.

use std::sync::LazyLock;

use ff::Field;
use serde::{Deserialize, Serialize};

use crate::{
    F,
    curve::Point,
    encoding::Element,
    poseidon::{Domain, hash},
};

/// The commitment to the identity with no blinding: an empty state, or an unused input.
pub static ZERO: LazyLock<F> = LazyLock::new(|| PointOpening::ZERO.commit());

/// The commitment from which the first audit chunk starts.
pub static BEFORE_FIRST_KEY: LazyLock<F> = LazyLock::new(|| KeyOpening::before_first().commit());

/// What a commitment to a point hides.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct PointOpening {
    pub point: Point,
    pub blinding: Element,
}

impl PointOpening {
    /// The opening of [`ZERO`].
    pub const ZERO: Self = Self { point: Point::IDENTITY, blinding: Element(F::ZERO) };

    /// The commitment.
    pub fn commit(&self) -> F {
        hash(Domain::PointCommitment, &[self.point.u, self.point.v, self.blinding.0])
    }
}

/// What a commitment to a key hides.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct KeyOpening {
    pub key: F,
    pub blinding: F,
}

impl KeyOpening {
    /// The opening of [`BEFORE_FIRST_KEY`]: the key −1, so that key 0 can follow it.
    pub fn before_first() -> Self {
        Self { key: -F::ONE, blinding: F::ZERO }
    }

    /// The commitment.
    pub fn commit(&self) -> F {
        hash(Domain::KeyCommitment, &[self.key, self.blinding])
    }
}
