//! The derivation of a service's salts and blindings from its secret.
//!
//! See docs/protocol.md#commitments.

use std::collections::BTreeMap;

use ff::Field;
use serde::{Deserialize, Serialize};

use super::Mode;
use crate::{
    F,
    commitment::{KeyOpening, PointOpening},
    curve::Point,
    encoding::{Element, Transcript},
};

/// The source of a service's salts and blindings. It cannot be printed or serialised.
///
/// Each salt or blinding is derived from the service's secret, its place and the value that it hides. A
/// repeated proof therefore has the same public inputs, and one blinding never hides two different
/// values. A prover on another host gets only the [values for its own proof](Self::given).
#[derive(Clone)]
pub struct Blinder {
    source: Source,
    mode: Mode,
}

#[derive(Clone)]
enum Source {
    Secret(Transcript),
    Given { salts: BTreeMap<u64, F>, blindings: Vec<(Place, F)> },
}

/// The number of an epoch, from 1. The type keeps it apart from a sequence number or an index beside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EpochNumber(pub u64);

/// The position of a commitment in the trace. No two commitments share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    epoch: EpochNumber,
    role: &'static str,
    index: u64,
}

impl Place {
    /// The place of the delta of the batch whose first request has the sequence number `first`.
    pub fn delta(epoch: EpochNumber, first: u64) -> Self {
        Self { epoch, role: "delta", index: first }
    }

    /// The places of the commitments that the audit's chunk `index` opens: to the key before the chunk,
    /// to its last key, to all its records, and to its live ones.
    pub fn of_chunk(epoch: EpochNumber, index: u64) -> [Self; 4] {
        let places = [("key", index), ("key", index + 1), ("all", index), ("live", index)];
        places.map(|(role, index)| Self { epoch, role, index })
    }

    /// The place of node `index` in the tree of sums that shows that reads and writes cancel.
    pub fn balance(epoch: EpochNumber, index: u64) -> Self {
        Self { epoch, role: "balance", index }
    }

    /// The place of node `index` in the tree of sums whose root is the new state.
    pub fn state(epoch: EpochNumber, index: u64) -> Self {
        Self { epoch, role: "state", index }
    }
}

impl Blinder {
    /// Creates a blinder, in private mode, that derives its values from a service's secret.
    pub fn new(secret: &[u8; 32]) -> Self {
        let source = Source::Secret(Transcript::new("sumac/blinding").bytes(secret));
        Self { source, mode: Mode::Private }
    }

    /// A blinder that knows only these salts, by sequence number, and these blindings.
    ///
    /// Every other salt or blinding is zero. Zero suits a batch's padding, whose salts affect no public
    /// input. Anywhere else, it yields a statement that differs from the service's.
    pub fn given(salts: BTreeMap<u64, F>, blindings: Vec<(Place, F)>) -> Self {
        Self { source: Source::Given { salts, blindings }, mode: Mode::Private }
    }

    /// Sets the service's mode. A published service still has salts, but its blindings are zero.
    #[must_use]
    pub fn in_mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// The service's mode.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The salt in the leaf of request `seq`.
    pub fn salt(&self, seq: u64, message: F) -> F {
        match &self.source {
            Source::Secret(secret) => {
                secret.clone().bytes("salt").number(seq).element(message).finish_in_field()
            }
            Source::Given { salts, .. } => salts.get(&seq).copied().unwrap_or(F::ZERO),
        }
    }

    /// Returns the opening, with its blinding, of the commitment to `point` at `place`.
    pub fn point(&self, place: Place, point: Point) -> PointOpening {
        PointOpening { point, blinding: Element(self.blinding(place, &[point.u, point.v])) }
    }

    /// Returns the opening, with its blinding, of the commitment to the record key `key` at `place`.
    pub fn key(&self, place: Place, key: F) -> KeyOpening {
        KeyOpening { key, blinding: self.blinding(place, &[key]) }
    }

    /// A transcript that holds the service's secret and then `label`. Panics in a blinder that was only
    /// [given](Self::given) its values.
    pub(crate) fn keyed(&self, label: &str) -> Transcript {
        let Source::Secret(secret) = &self.source else { panic!("a worker derives no {label}") };
        secret.clone().bytes(label)
    }

    fn blinding(&self, place: Place, content: &[F]) -> F {
        match (&self.source, self.mode) {
            (_, Mode::Published) => F::ZERO,
            (Source::Secret(secret), Mode::Private) => {
                let at = secret.clone().bytes(place.role).number(place.epoch.0).number(place.index);
                content.iter().copied().fold(at, Transcript::element).finish_in_field()
            }
            (Source::Given { blindings, .. }, Mode::Private) => {
                let given = blindings.iter().find(|(at, _)| *at == place);
                given.map_or(F::ZERO, |(_, blinding)| *blinding)
            }
        }
    }
}
