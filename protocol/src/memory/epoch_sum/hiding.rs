//! The secrets that hide a proof's commitment and its sum. See docs/protocol-2.md#hiding.
//!
//! An epoch's proofs form a ring: its batches in order, then its node proofs, then its leaf proofs.
//! Each two neighbours share a mask, which one adds and the other subtracts.

use serde::{Deserialize, Serialize};

use crate::{
    F,
    encoding::{Bytes, Element, Hash, Transcript},
    service::{Blinder, EpochNumber},
};

/// One try at proving an epoch. Sums under its masks may be shown for one pair of challenges only, so
/// whatever changes a statement after the challenges are drawn needs a new attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    /// The epoch.
    pub epoch: EpochNumber,
    /// A random value and not a counter, which a restored store would use again.
    pub nonce: Bytes<16>,
}

impl Attempt {
    /// Starts an attempt at `epoch` that has never been made before.
    pub fn fresh(epoch: EpochNumber) -> Self {
        Self { epoch, nonce: Bytes::random() }
    }
}

/// The place in the ring just before a proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// Just before the request with this sequence number. The audit starts after the epoch's last
    /// request, so a batch can commit before anyone knows whether it is the last.
    Request(u64),
    /// Just before the audit's proof of this index, from 1.
    Audit(u64),
}

impl Link {
    /// The links on either side of the batch of `count` requests from `first`.
    pub fn around_batch(first: u64, count: u64) -> [Self; 2] {
        [Self::Request(first), Self::Request(first + count)]
    }

    /// The links on either side of proof `index`, among the `proofs` of an audit, in an epoch of the
    /// requests from `first` to `last`.
    pub fn around_audit(index: u64, proofs: u64, first: u64, last: u64) -> [Self; 2] {
        let before = |index| match index {
            0 => Self::Request(last + 1),
            _ if index == proofs => Self::Request(first),
            _ => Self::Audit(index),
        };
        [before(index), before(index + 1)]
    }

    fn hash_into(self, transcript: Transcript) -> Transcript {
        match self {
            Self::Request(seq) => transcript.bytes("request").number(seq),
            Self::Audit(index) => transcript.bytes("audit").number(index),
        }
    }
}

/// The mask that a proof subtracts from the epoch's sum, and the mask that it adds.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Masks {
    pub subtracted: Element,
    pub added: Element,
}

/// The secrets of one proof in one attempt. A worker gets these, and nothing that derives others.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hiding {
    /// The proof's two masks.
    pub masks: Masks,
    seed: Hash,
}

impl Hiding {
    /// Derives the secrets of the proof that stands between two links of the ring.
    pub fn derive(blinder: &Blinder, attempt: Attempt, links: [Link; 2]) -> Self {
        let keyed = |label| blinder.keyed(label).number(attempt.epoch.0).bytes(attempt.nonce.0);
        let [subtracted, added] =
            links.map(|link| Element(link.hash_into(keyed("mask")).finish_uniform()));
        let seed = links[1].hash_into(links[0].hash_into(keyed("seed"))).finish();
        Self { masks: Masks { subtracted, added }, seed }
    }

    /// The blinding `κ` of the commitment to `early`, under the key with this fingerprint. It depends
    /// on all that it hides, so no two different commitments share one.
    pub fn kappa(&self, fingerprint: Hash, early: &[F]) -> F {
        let transcript = Transcript::new("sumac/kappa").bytes(self.seed.0).bytes(fingerprint.0);
        transcript.list(early, |transcript, value| transcript.element(*value)).finish_uniform()
    }
}
