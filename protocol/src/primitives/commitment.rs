//! Hiding commitments, through which proofs pass digests and keys to one another.
//!
//! See docs/protocol.md#commitments.

use std::sync::LazyLock;

use ff::Field;
use serde::{Deserialize, Serialize};

use crate::{
    F,
    curve::Point,
    encoding::Element,
    poseidon::{Domain, hash},
};

/// The unblinded commitment to the identity point. It stands for an empty state or an unused input.
pub static ZERO: LazyLock<F> = LazyLock::new(|| PointOpening::ZERO.commit());

/// The commitment from which the first audit chunk starts.
pub static BEFORE_FIRST_KEY: LazyLock<F> = LazyLock::new(|| KeyOpening::before_first().commit());

/// The opening of a commitment to a curve point.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct PointOpening {
    pub point: Point,
    pub blinding: Element,
}

impl PointOpening {
    /// The opening of [`ZERO`].
    pub const ZERO: Self = Self { point: Point::IDENTITY, blinding: Element(F::ZERO) };

    /// Computes the commitment `Poseidon(u, v, blinding)`.
    pub fn commit(&self) -> F {
        hash(Domain::POINT_COMMITMENT, &[self.point.u, self.point.v, self.blinding.0])
    }
}

/// The opening of a commitment to a record's key.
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

    /// Computes the commitment `Poseidon(key, blinding)`.
    pub fn commit(&self) -> F {
        hash(Domain::KEY_COMMITMENT, &[self.key, self.blinding])
    }
}
