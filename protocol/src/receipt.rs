//! Receipts, and the evidence that raises a receipt's status from `executed` to `proven` and `final`.
//!
//! See docs/protocol.md#receipts.

use serde::{Deserialize, Serialize};

use crate::{
    F,
    encoding::{Element, Hash, Transcript, elements, scalars},
    keys::Protocol,
    log,
    memory::epoch_sum::terms::Challenges,
    operator::{Operator, OperatorKey, OperatorSignature},
    receipt_tree,
    service::{AppRules, ServiceId},
    trace::{Attestation, BatchStatement, EpochStatement, checkpoint::CheckpointError},
    verifier::Authority,
};

/// The version of the receipt format.
pub const RECEIPT_VERSION: u32 = 1;

/// How far a request has come.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Status {
    /// The request is durable, and the operator has signed for it.
    Executed,
    /// The request's batch has a proof, but what the request read from storage is not yet checked.
    /// Protocol 2 passes over this status, because it serves no proof before its epoch is closed.
    Proven,
    /// A service reports this once the request's epoch is closed. A client that checks proofs reports it
    /// once it has verified every epoch up to that one. Only the client's report promises soundness.
    Final,
}

impl Status {
    /// The highest status that a receipt has under `protocol` for a client that has not verified its
    /// epoch. Under protocol 2 a batch's proof shows nothing without its epoch.
    pub fn best_unverified(protocol: Protocol) -> Self {
        match protocol {
            Protocol::SetHash => Self::Proven,
            Protocol::EpochSum => Self::Executed,
        }
    }
}

/// Why a receipt or its evidence is invalid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum ReceiptError {
    #[error("the receipt has format version {0}, which this build does not read")]
    Version(u32),
    #[error("the receipt is another service's")]
    Service,
    #[error("the receipt's contents do not hash to its leaf")]
    Leaf,
    #[error("the receipt is not signed by the operator")]
    Signature,
    #[error("the receipt is not in the batch that comes with it")]
    NotInBatch,
    #[error("the batch's proof does not hold")]
    Proof,
    #[error("the batch's proof comes without its epoch, from which its challenges are drawn")]
    NoChallenges,
    #[error("the batch is not in the epoch that comes with it")]
    NotInEpoch,
    #[error("the epoch is not under the checkpoint that comes with it")]
    NotInLog,
    #[error(transparent)]
    Checkpoint(#[from] CheckpointError),
}

/// The operator's word that a request ran, at this place in the order and with this response.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Receipt {
    /// The version of the receipt format.
    pub version: u32,
    /// The service's id.
    pub service: Element,
    /// The request's sequence number, which is its place in the order.
    pub seq: u64,
    /// The request's id.
    pub id: Element,
    /// The app's response.
    pub response: Vec<Element>,
    /// A secret random value, so that the leaf reveals nothing about the request or the response.
    pub salt: Element,
    /// The hash of `seq`, `id`, `response` and `salt`, which the trace carries.
    pub leaf: Element,
    /// The operator's signature on `service`, `seq` and `leaf`.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub signature: OperatorSignature,
}

impl Receipt {
    /// Creates and signs the receipt for the request `id`, which ran at sequence number `seq`.
    pub fn sign(
        service: ServiceId,
        seq: u64,
        id: F,
        response: &[F],
        salt: F,
        operator: &Operator,
    ) -> Self {
        let leaf = receipt_tree::leaf(seq, id, response, salt);
        Self {
            version: RECEIPT_VERSION,
            service: service.into(),
            seq,
            id: Element(id),
            response: elements(response),
            salt: Element(salt),
            leaf: Element(leaf),
            signature: operator.sign(&Self::digest(service, seq, leaf).0),
        }
    }

    /// Checks the receipt's version and service, that its contents hash to its leaf, and its signature.
    pub fn verify(&self, service: ServiceId, operator: &OperatorKey) -> Result<(), ReceiptError> {
        require(self.version == RECEIPT_VERSION, ReceiptError::Version(self.version))?;
        require(self.service == service.into(), ReceiptError::Service)?;
        let leaf = receipt_tree::leaf(self.seq, self.id.0, &scalars(&self.response), self.salt.0);
        require(leaf == self.leaf.0, ReceiptError::Leaf)?;
        let digest = Self::digest(service, self.seq, leaf);
        require(operator.verify(&digest.0, &self.signature), ReceiptError::Signature)
    }

    fn digest(service: ServiceId, seq: u64, leaf: F) -> Hash {
        let transcript = Transcript::new("sumac/receipt").number(RECEIPT_VERSION.into());
        transcript.element(service.0).number(seq).element(leaf).finish()
    }
}

/// The evidence that a receipt belongs to a proved batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct InBatch {
    /// The batch's public values.
    pub statement: BatchStatement,
    /// The batch's proof.
    pub proof: Attestation,
    /// The path from the receipt's leaf to `statement.receipts`.
    pub path: Vec<Element>,
    /// The evidence that the batch belongs to an epoch, once that epoch is closed.
    pub epoch: Option<InEpoch>,
}

/// The evidence that a batch belongs to an epoch under a signed checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct InEpoch {
    /// The epoch's public values.
    pub statement: EpochStatement,
    /// The batch's position in the epoch, from 0.
    pub index: u64,
    /// The path from the batch to `statement.batches_root`.
    pub batch_path: Vec<Hash>,
    /// The path from the epoch, as the log's last leaf, to the checkpoint's root.
    pub log_path: Vec<Hash>,
    /// The checkpoint that closed the epoch.
    pub checkpoint: String,
}

/// Checks a receipt and whatever evidence comes with it, and returns the status that they show.
///
/// `Final` means only that the receipt is under a checkpoint that the operator signed. Checking the
/// epochs under that checkpoint is the job of the [verifier](crate::verifier).
pub fn check(
    receipt: &Receipt,
    evidence: Option<&InBatch>,
    authority: &Authority,
    rules: &dyn AppRules,
) -> Result<Status, ReceiptError> {
    let under_each =
        authority.receipt_keys(receipt.seq).map(|key| receipt.verify(authority.service, key));
    under_each.fold(Err(ReceiptError::Signature), Result::or)?;
    let Some(batch) = evidence else { return Ok(Status::Executed) };
    batch.verify(receipt, authority, rules)?;
    let Some(epoch) = &batch.epoch else { return Ok(Status::Proven) };
    epoch.verify(&batch.statement, authority)?;
    Ok(Status::Final)
}

impl InBatch {
    fn verify(
        &self,
        receipt: &Receipt,
        authority: &Authority,
        rules: &dyn AppRules,
    ) -> Result<(), ReceiptError> {
        let statement = &self.statement;
        let slot = receipt.seq.checked_sub(statement.first).filter(|&i| i < statement.count.into());
        let (slot, path) = (slot.ok_or(ReceiptError::NotInBatch)? as usize, scalars(&self.path));
        let app_inputs = rules.inputs(statement.publication()).map_err(|_| ReceiptError::Proof)?;
        // A proof shows nothing under challenges that the operator chose. These come from the epoch's
        // statement, and `InEpoch::verify` checks that this covers the batch.
        let challenges = match (authority.keys.protocol(), &self.epoch) {
            (Protocol::SetHash, _) => None,
            (Protocol::EpochSum, None) => return Err(ReceiptError::NoChallenges),
            (Protocol::EpochSum, Some(epoch)) => {
                Some(Challenges::draw(authority.service, epoch.statement.leaf()))
            }
        };

        let (service, batch) = (authority.service, (statement, &self.proof));
        let circuit = authority.request_circuits(statement.size).find(|circuit| {
            let claim = circuit.batch_claim(service, batch, &app_inputs, challenges.as_ref());
            claim.is_some_and(|claim| circuit.key.first_false(&[claim]).is_none())
        });
        let capacity = circuit.ok_or(ReceiptError::Proof)?.capacity;
        let root = receipt_tree::root_from_path(receipt.leaf.0, slot, capacity, &path);
        require(root == Some(statement.receipts.0), ReceiptError::NotInBatch)
    }
}

impl InEpoch {
    fn verify(&self, batch: &BatchStatement, authority: &Authority) -> Result<(), ReceiptError> {
        let epoch = &self.statement;
        let root = log::root_from_path(batch.leaf(), self.index, epoch.batches, &self.batch_path);
        require(root == Some(epoch.batches_root), ReceiptError::NotInEpoch)?;

        let signed = authority.open(&self.checkpoint)?;
        let last = signed.size.saturating_sub(1);
        let root = log::root_from_path(epoch.leaf(), last, signed.size, &self.log_path);
        require(
            root == Some(signed.root) && (1..=last).contains(&epoch.number),
            ReceiptError::NotInLog,
        )
    }
}

fn require(condition: bool, error: ReceiptError) -> Result<(), ReceiptError> {
    condition.then_some(()).ok_or(error)
}
