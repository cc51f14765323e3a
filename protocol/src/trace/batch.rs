//! A batch of requests, as both protocols publish it. See docs/protocol.md#the-trace.
//!
//! **These types are frozen.** Stores and archives hold them by the position of their fields, and the
//! operator has signed their hashes.

use serde::{Deserialize, Serialize};

use crate::{
    F,
    encoding::{Element, Hash, Transcript},
    log,
    proof::Attestation,
    service::{Publication, ServiceId},
};

/// The public inputs of Ψ_req, except the service's id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct BatchStatement {
    /// The circuit that proves the batch has at most `2^size` constraints.
    pub size: u8,
    /// The first request's sequence number.
    pub first: u64,
    /// The number of requests.
    pub count: u32,
    /// The root of the receipt tree.
    pub receipts: Element,
    /// The commitment to the records written minus the records read. In protocol 2 it is the hash of
    /// the proof's first round and of its key's fingerprint.
    pub delta: Element,
    /// What the app publishes, from which its further inputs are derived.
    pub data: Vec<Element>,
}

impl BatchStatement {
    /// The public inputs of protocol 1's request circuit, which end with the app's own `app_inputs`.
    pub fn inputs(&self, service: ServiceId, app_inputs: &[F]) -> Vec<F> {
        let (first, count) = (F::from(self.first), F::from(u64::from(self.count)));
        [&[service.0, first, count, self.receipts.0, self.delta.0], app_inputs].concat()
    }

    /// The public inputs of protocol 2's request circuit that are fixed before the challenges.
    pub fn hashed_inputs(&self, service: ServiceId, app_inputs: &[F]) -> Vec<F> {
        let (first, count) = (F::from(self.first), F::from(u64::from(self.count)));
        [&[service.0, first, count, self.receipts.0], app_inputs].concat()
    }

    /// The part of the statement from which an app derives its own inputs.
    pub fn publication(&self) -> Publication<'_> {
        Publication { count: self.count, receipts: self.receipts, data: &self.data }
    }

    /// The statement's leaf in its epoch's tree of batches.
    pub fn leaf(&self) -> Hash {
        let transcript = Transcript::new("sumac/batch")
            .number(self.size.into())
            .number(self.first)
            .number(self.count.into())
            .element(self.receipts.0)
            .element(self.delta.0)
            .list(&self.data, |transcript, word| transcript.element(word.0));
        log::leaf_hash(&transcript.finish().0)
    }
}

/// A proved batch of requests.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Batch {
    /// The public values that the proof is about.
    pub statement: BatchStatement,
    /// The proof, with the name of the back end that made it.
    pub proof: Attestation,
    /// Each request's leaf. A compact trace has `null`.
    pub leaves: Option<Vec<Element>>,
}
