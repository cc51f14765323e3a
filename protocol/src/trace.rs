//! The trace: a genesis entry, one entry for each epoch or upgrade, and an end mark, as lines of JSON.
//!
//! The operator signs each entry's *statement*, which holds its public inputs. Proofs are not signed,
//! because their bytes differ on every run. The statements' digests are the leaves of the service's log.
//!
//! See docs/protocol.md#the-trace.

use serde::{Deserialize, Serialize};

use crate::{
    F,
    changes::Changes,
    checkpoint::Checkpoint,
    commitment::ZERO,
    encoding::{Element, Hash, Transcript},
    keys::KeySet,
    log::{self, Frontier},
    operator::{Operator, OperatorKey, OperatorSignature},
    proof::Proof,
    service::Charter,
    upgrade::Upgrade,
};

/// The version of the trace format.
pub const TRACE_VERSION: u32 = 1;

/// One line of a trace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Entry {
    Genesis(Box<Genesis>),
    Epoch(Epoch),
    Upgrade(Upgrade),
    End(End),
}

/// The first entry: what the service is, and the keys it starts with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Genesis {
    /// The version of the trace format.
    pub version: u32,
    /// The service's id.
    pub service: Element,
    /// What the id commits to.
    pub charter: Charter,
    /// The verifying keys.
    pub keys: KeySet,
    /// A commitment to records that no request wrote. Only a benchmark has one.
    pub preloaded: Option<Element>,
    /// The checkpoint over this statement alone.
    pub checkpoint: String,
}

impl Genesis {
    /// Creates the genesis entry of a new service, and signs its first checkpoint.
    pub fn sign(
        charter: Charter,
        keys: KeySet,
        preloaded: Option<Element>,
        operator: &Operator,
    ) -> Self {
        let (service, checkpoint) = (Element(charter.identity().id), String::new());
        let mut genesis =
            Self { version: TRACE_VERSION, service, charter, keys, preloaded, checkpoint };
        genesis.checkpoint =
            append(&mut Frontier::default(), genesis.leaf()).sign(service.0, operator);
        genesis
    }

    /// Hashes the genesis statement into the first leaf of the log.
    pub fn leaf(&self) -> Hash {
        let header = Transcript::new("sumac/genesis").number(self.version.into());
        let transcript = self.keys.hash_into(header.element(self.service.0));
        log::leaf_hash(&transcript.element(self.state()).finish().0)
    }

    /// The commitment to the state before the first request.
    pub fn state(&self) -> F {
        self.preloaded.map_or(*ZERO, |state| state.0)
    }
}

/// Appends a statement's leaf to `log`, and returns the new checkpoint for the operator to sign.
pub fn append(log: &mut Frontier, leaf: Hash) -> Checkpoint {
    log.push(leaf);
    Checkpoint { size: log.size(), root: log.root() }
}

/// A proof, and a note of what made it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Attestation {
    /// The proof.
    pub groth16: Proof,
    /// The prover's back end, such as `cuda`. Nothing signs or checks this, but for its length.
    #[serde(deserialize_with = "short_name")]
    pub backend: String,
}

fn short_name<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let name = Some(String::deserialize(deserializer)?).filter(|name| name.len() <= 64);
    name.ok_or_else(|| serde::de::Error::custom("a back end's name has at most 64 bytes"))
}

/// The public inputs of Ψ_req, but for the service's id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct BatchStatement {
    /// The size of the circuit.
    pub size: u8,
    /// The first request's sequence number.
    pub first: u64,
    /// The number of requests.
    pub count: u32,
    /// The root of the receipt tree.
    pub receipts: Element,
    /// The commitment to the records written less the records read.
    pub delta: Element,
    /// What the app publishes, from which its further inputs are derived.
    pub data: Vec<Element>,
}

impl BatchStatement {
    /// The public inputs of the request circuit, which end with the app's own `app_inputs`.
    pub fn inputs(&self, service: F, app_inputs: &[F]) -> Vec<F> {
        let (first, count) = (F::from(self.first), F::from(u64::from(self.count)));
        [&[service, first, count, self.receipts.0, self.delta.0], app_inputs].concat()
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
    /// What is proved.
    pub statement: BatchStatement,
    /// The proof.
    pub proof: Attestation,
    /// Each request's leaf. A compact trace has `null`.
    pub leaves: Option<Vec<Element>>,
}

/// The public inputs of Ψ_audit, but for the previous chunk's `last_key`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ChunkStatement {
    /// The commitment to the chunk's last key.
    pub last_key: Element,
    /// The commitment to minus the sum of all its records.
    pub all: Element,
    /// The commitment to the sum of those that are not zero.
    pub live: Element,
}

impl ChunkStatement {
    /// The public inputs of the audit circuit. `previous_key` is the previous chunk's `last_key`.
    pub fn inputs(&self, previous_key: F) -> Vec<F> {
        vec![previous_key, self.last_key.0, self.all.0, self.live.0]
    }
}

/// A proved chunk of an epoch's final records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Chunk {
    /// What is proved.
    pub statement: ChunkStatement,
    /// The proof.
    pub proof: Attestation,
}

/// A node of a Ψ_combine tree. Its inputs follow from its position.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Combination {
    /// The commitment to the sum.
    pub sum: Element,
    /// The proof.
    pub proof: Attestation,
}

/// A closed epoch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Epoch {
    /// Its number, from 1.
    pub number: u64,
    /// When it was sealed, in seconds since 1970, by the operator's clock.
    pub sealed_at: u64,
    /// Its batches, in order.
    pub batches: Vec<Batch>,
    /// Its audit, in key order.
    pub chunks: Vec<Chunk>,
    /// In a published service, each chunk's Δ.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Changes>,
    /// The tree that shows that reads and writes cancel, level by level.
    pub balance: Vec<Combination>,
    /// The tree whose root is the new state, level by level.
    pub state: Vec<Combination>,
    /// The checkpoint over every statement up to this one.
    pub checkpoint: String,
}

/// An epoch's statement. Its batches form a tree, so that a receipt can point to one of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct EpochStatement {
    /// The epoch's number.
    pub number: u64,
    /// When it was sealed.
    pub sealed_at: u64,
    /// The number of batches.
    pub batches: u64,
    /// The root over their statements.
    pub batches_root: Hash,
    /// The hash of the chunks' statements, of the sums in both trees, and of any Δ.
    pub audit: Hash,
}

impl Epoch {
    /// The leaves of the Merkle tree over the epoch's batch statements.
    pub fn batch_leaves(&self) -> Vec<Hash> {
        self.batches.iter().map(|batch| batch.statement.leaf()).collect()
    }

    /// Computes the epoch's statement, which covers its public values but not its proofs.
    pub fn statement(&self) -> EpochStatement {
        let sum = |transcript: Transcript, node: &Combination| transcript.element(node.sum.0);
        let audit = Transcript::new("sumac/audit")
            .list(&self.chunks, |transcript, Chunk { statement, .. }| {
                transcript
                    .element(statement.last_key.0)
                    .element(statement.all.0)
                    .element(statement.live.0)
            })
            .list(&self.balance, sum)
            .list(&self.state, sum);
        let audit = match &self.changes[..] {
            [] => audit,
            changes => audit.list(changes, |transcript, changes| transcript.bytes(&changes.0)),
        };
        EpochStatement {
            number: self.number,
            sealed_at: self.sealed_at,
            batches: self.batches.len() as u64,
            batches_root: log::root(&self.batch_leaves()),
            audit: audit.finish(),
        }
    }
}

impl EpochStatement {
    /// Hashes the epoch's statement into its leaf in the log.
    pub fn leaf(&self) -> Hash {
        let transcript = Transcript::new("sumac/epoch")
            .number(self.number)
            .number(self.sealed_at)
            .number(self.batches)
            .bytes(self.batches_root.0)
            .bytes(self.audit.0);
        log::leaf_hash(&transcript.finish().0)
    }
}

/// The last line: the operator's word that, when it wrote the trace, the log went no further.
///
/// A checkpoint cannot say this, for whoever cuts a trace short is left holding an earlier one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct End {
    /// When, in seconds since 1970.
    pub at: u64,
    /// The signature on the service, the log's size and root, and that time.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub signature: OperatorSignature,
}

impl End {
    /// Signs the end mark, at time `at`, of a trace whose statements make up `log`.
    pub fn sign(service: F, log: &Frontier, at: u64, operator: &Operator) -> Self {
        Self { at, signature: operator.sign(&Self::digest(service, log, at).0) }
    }

    /// Whether this is the operator's end mark for `log`.
    #[must_use]
    pub fn verify(&self, service: F, log: &Frontier, operator: &OperatorKey) -> bool {
        operator.verify(&Self::digest(service, log, self.at).0, &self.signature)
    }

    fn digest(service: F, log: &Frontier, at: u64) -> Hash {
        let transcript = Transcript::new("sumac/end").element(service).number(log.size());
        transcript.bytes(log.root().0).number(at).finish()
    }
}
