//! An epoch's challenges, and the terms of its sum. See docs/protocol-2.md#terms.

use ff::Field;
use serde::{Deserialize, Serialize};

use crate::{
    F,
    encoding::{Element, Hash, Transcript},
    proof::{Attestation, Claim, Commitment},
    service::ServiceId,
};

/// What a tuple of the epoch's sum says. In one service, all tuples of a kind have the same length.
///
/// Lookups have sums of their own, inside each circuit, and number their kinds from [`FIRST_LOOKUP_KIND`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// `(key, time, value…)`: a record was written, or was read.
    Record = 1,
    /// `(seq, operation…)`: a forced step is due between two batches.
    Due = 2,
    /// `(level, index, old, new)`: a place in the tree changes its hash.
    Change = 3,
    /// `(key)`: one end of a leaf's interval of keys.
    Bound = 4,
    /// `(mask)`: a random value that hides the sums of two neighbouring proofs.
    Mask = 5,
}

/// The lowest number of a kind of lookup.
pub const FIRST_LOOKUP_KIND: u64 = 16;

/// The two challenges of an epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Challenges {
    /// The challenge whose powers fold a tuple into one element.
    pub a: Element,
    /// The point at which the fractions are evaluated.
    pub z: Element,
}

impl Challenges {
    /// Draws the challenges from the epoch's leaf in the log, which covers every proof's statement.
    pub fn draw(service: ServiceId, epoch_leaf: Hash) -> Self {
        let transcript = Transcript::new("sumac/challenges").element(service.0).bytes(epoch_leaf.0);
        let [a, z] =
            [0, 1].map(|which| Element(transcript.clone().number(which).finish_in_field()));
        Self { a, z }
    }

    /// `z − x₁ − a·kind − a²·x₂ − … − aⁿ·xₙ`, whose inverse is the tuple's term. Panics if `tuple` is
    /// empty.
    pub fn denominator(&self, kind: Kind, tuple: &[F]) -> F {
        let a = self.a.0;
        let higher = tuple[1..].iter().rev().fold(F::ZERO, |sum, field| sum * a + field);
        self.z.0 - tuple[0] - a * (F::from(kind as u64) + a * higher)
    }

    /// A proof's public inputs: those that were `hashed` into the challenges, then `a`, `z` and `sum`.
    pub fn inputs(&self, hashed: &[F], sum: F) -> Vec<F> {
        [hashed, &[self.a.0, self.z.0, sum]].concat()
    }

    /// What `proof` claims under these challenges, or `None` if it is not a proof in two rounds.
    pub fn claim(&self, proof: &Attestation, hashed: &[F]) -> Option<Claim> {
        let share = proof.share?;
        let inputs = self.inputs(hashed, share.sum.0);
        Some(Claim { proof: proof.groth16, commitment: Some(share.commitment), inputs })
    }
}

/// The hash by which a statement fixes a proof's key, by its `fingerprint`, and the proof's `D`.
pub fn bind(fingerprint: Hash, commitment: Commitment) -> Element {
    let transcript = Transcript::new("sumac/commitment").bytes(fingerprint.0);
    Element(transcript.bytes(commitment.0.0).finish_in_field())
}
