//! The executor's side of a call: a request from its JSON, a receipt, and the problem for an error.

use sumac_framework::app::from_json;
use sumac_wire::{Code, Problem, ReceiptReport};

use super::{MAX_REQUEST_BYTES, MAX_REQUEST_VALUES, extract::values};
use crate::{
    execute::{Cause, Place, Placed, Request, RequestError},
    service::Service,
};

/// Reads one signed request.
pub(super) fn parse(service: &Service, body: &str) -> Result<Request, RequestError> {
    if body.len() > MAX_REQUEST_BYTES {
        return Err(Cause::TooLarge("a request cannot be longer than 1 MiB".to_owned()).into());
    }
    if values(body) > MAX_REQUEST_VALUES {
        let detail = format!("a request cannot have more than {MAX_REQUEST_VALUES} JSON values");
        return Err(Cause::TooLarge(detail).into());
    }
    Ok(Request::new(service, from_json(body)?)?)
}

impl Placed {
    /// Signs the receipt of a request that is durable.
    pub(super) fn report(self, service: &Service) -> Result<ReceiptReport, Problem> {
        match self {
            Self::Before(_) => self.place().report(service),
            Self::Now(seq, request, response) => {
                let Request { signed, operation, id, .. } = *request;
                service.executed(seq, id, &response, signed.into(), &*operation)
            }
        }
    }
}

impl Place {
    /// Signs a request's receipt from the store, with what evidence there is.
    pub(super) fn report(self, service: &Service) -> Result<ReceiptReport, Problem> {
        Ok(ReceiptReport { repeat: self.repeat, ..service.report(self.seq)? })
    }
}

pub(super) fn panicked() -> Problem {
    RequestError::from(Cause::Panicked).into()
}

impl From<RequestError> for Problem {
    fn from(RequestError { cause, leg }: RequestError) -> Self {
        let code = match cause {
            Cause::Malformed(_) => Code::Malformed,
            Cause::TooLarge(_) => Code::TooLarge,
            Cause::BadSignature(_) => Code::BadSignature,
            Cause::LoneLeg => return Code::BadGroup.because(format!("{cause}: see /v1/groups")),
            Cause::BadGroup(_) => Code::BadGroup,
            Cause::GroupTooLong { .. } => Code::GroupTooLong,
            Cause::Nonce(error) => Self::from(error).code,
            Cause::RanWithOtherLegs { has_reference: false, .. } => Code::NonceUsed,
            Cause::RanWithOtherLegs { .. } | Cause::ReferenceConflict(_) => Code::ReferenceConflict,
            Cause::NotFound(_) => Code::NotFound,
            Cause::Expired(_) => Code::Expired,
            Cause::Unprovable(_) => Code::Unprovable,
            Cause::Skipped => Code::Skipped,
            Cause::Backlog(_) => Code::Backlog,
            Cause::Halted(_) => Code::Halted,
            Cause::Pruned(_) => Code::Pruned,
            Cause::Storage => Code::Storage,
            Cause::Panicked => Code::Unknown,
        };
        let mut problem = code.because(cause);
        problem.leg = leg;
        problem
    }
}
