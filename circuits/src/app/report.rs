//! A receipt together with its request, and the check that ties the two.

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use sumac_protocol::{
    encoding::scalars,
    receipt::{self, InBatch, Receipt, ReceiptError, Status},
    request::{Message, SignedRequest},
    verifier::Authority,
};
use utoipa::{ToSchema, openapi::Ref};

use super::{AnyApp, Invalid, Terms};

/// A request of any app.
pub type AnyRequest = SignedRequest<Box<RawValue>>;

/// A receipt, with all that is needed to check it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReceiptReport {
    /// How far the request has come.
    pub status: Status,
    /// The receipt's response, in the app's terms.
    #[schema(schema_with = outcome_schema)]
    pub outcome: Value,
    /// The receipt.
    pub receipt: Receipt,
    /// The request, which hashes to the receipt's id.
    #[schema(schema_with = request_schema)]
    pub request: AnyRequest,
    /// The evidence for a status past `executed`.
    pub batch: Option<InBatch>,
}

fn request_schema() -> Ref {
    Ref::from_schema_name("SignedRequest")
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
    #[error("the receipt says otherwise than the outcome that comes with it")]
    Outcome,
    #[error("the evidence shows another status than comes with it")]
    Status,
}

impl ReceiptReport {
    /// Checks every part against what the operator signed. Returns the request's message.
    pub fn check(&self, authority: &Authority, app: &dyn AnyApp) -> Result<Message, ReportError> {
        let Self { status, outcome, receipt, request, batch } = self;
        let shown = receipt::check(receipt, batch.as_ref(), authority, app)?;
        let operation = app.parse(request.operation.get())?;
        let message = Terms::of(request).message(operation.encode()?)?;
        if message.id(authority.service) != receipt.id.0 {
            Err(ReportError::Request)
        } else if !operation.has_outcome(&scalars(&receipt.response), outcome) {
            Err(ReportError::Outcome)
        } else if shown != *status {
            Err(ReportError::Status)
        } else {
            Ok(message)
        }
    }
}
