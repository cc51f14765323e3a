//! A receipt together with its request, and the check that ties the two.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sumac_protocol::{
    encoding::scalars,
    receipt::{self, InBatch, Receipt, ReceiptError, Status},
    request::Message,
    verifier::Authority,
};
use utoipa::{ToSchema, openapi::Ref};

use super::{AnyApp, Invalid, Reported, Terms};

impl Reported {
    /// Returns the message that this request encodes to in `app`.
    pub fn message(&self, app: &dyn AnyApp) -> Result<Message, Invalid> {
        let (reference, memo) = (self.reference.clone(), self.memo.clone());
        let terms = Terms { nonce: self.nonce, valid_until: self.valid_until, reference, memo };
        terms.message(app.parse(self.operation.get())?.encode()?)
    }

    /// Whether the named signer signed the request, or the request has the form of a forced step.
    fn is_signed(&self, receipt: &Receipt) -> bool {
        match (&self.signer, &self.signature) {
            (Some(signer), Some(signature)) => signer.verify(receipt.id.0, signature),
            (None, None) => self.nonce == receipt.seq,
            _ => false,
        }
    }
}

/// A receipt, with all that is needed to check it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReceiptReport {
    /// How far the request has come.
    pub status: Status,
    /// The receipt's response, in the app's terms.
    #[schema(schema_with = outcome_schema)]
    pub outcome: Value,
    /// The operator's signed receipt.
    pub receipt: Receipt,
    /// The request, which hashes to the receipt's id.
    pub request: Reported,
    /// The evidence for the status `proven` or `final`.
    pub batch: Option<InBatch>,
    /// Whether the request had already run before this call, which therefore changed nothing and returns
    /// the earlier outcome. This member is not signed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeat: bool,
    /// Whether the request has been pruned from the service's store, and was read from its archive. This
    /// member is not signed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub archived: bool,
}

fn outcome_schema() -> Ref {
    Ref::from_schema_name("Outcome")
}

/// Why a report does not hold.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum ReportError {
    #[error(transparent)]
    Receipt(#[from] ReceiptError),
    #[error("the request that comes with the receipt is malformed")]
    Malformed(#[from] Invalid),
    #[error("the receipt is for another request than comes with it")]
    Request,
    #[error("the request that comes with the receipt is not signed by the key that it names")]
    Signer,
    #[error("the receipt says otherwise than the outcome that comes with it")]
    Outcome,
    #[error("the evidence shows another status than comes with it")]
    Status,
}

impl ReceiptReport {
    /// Checks every part against what the operator signed. Returns the request's message.
    ///
    /// The request's own signature is checked too. A receipt does not say which key owned the home
    /// record, so compare `request.signer` with the key that you expect.
    pub fn check(&self, authority: &Authority, app: &dyn AnyApp) -> Result<Message, ReportError> {
        let Self { status, outcome, receipt, request, batch, repeat: _, archived: _ } = self;
        let shown = receipt::check(receipt, batch.as_ref(), authority, app)?;
        let (operation, message) = (app.parse(request.operation.get())?, request.message(app)?);
        if message.id(authority.service) != receipt.id.0 {
            Err(ReportError::Request)
        } else if !request.is_signed(receipt) {
            Err(ReportError::Signer)
        } else if !operation.has_outcome(&scalars(&receipt.response), outcome) {
            Err(ReportError::Outcome)
        } else if shown != *status {
            Err(ReportError::Status)
        } else {
            Ok(message)
        }
    }
}
