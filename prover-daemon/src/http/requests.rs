//! The executor's side of a call: a request from its JSON, a receipt, and the problem for an error.

use serde_json::value::RawValue;
use sumac_framework::app::from_json;
use sumac_wire::{Problem, ReceiptReport};

use crate::{
    execute::{Cause, Place, Placed, Request, RequestError},
    server::extract::{self, MAX_REQUEST_BYTES, MAX_REQUEST_VALUES},
    service::Service,
};

/// Reads one of the requests of a bulk call or a group.
pub(super) fn parse_listed(service: &Service, item: &RawValue) -> Result<Request, RequestError> {
    parse(service, item.get(), extract::values(item.get()))
}

/// Reads one signed request, which has at most this many JSON `values`.
pub(super) fn parse(service: &Service, body: &str, values: usize) -> Result<Request, RequestError> {
    if body.len() > MAX_REQUEST_BYTES {
        return Err(Cause::TooLarge("a request cannot be longer than 1 MiB".to_owned()).into());
    }
    if values > MAX_REQUEST_VALUES {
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
                let Request { reported, operation, id, .. } = *request;
                service.executed(seq, id, &response, reported, &*operation)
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

impl From<RequestError> for Problem {
    fn from(RequestError { cause, leg }: RequestError) -> Self {
        let advice = if matches!(cause, Cause::LoneLeg) { ": see /v1/groups" } else { "" };
        let mut problem = cause.code().because(format!("{cause}{advice}"));
        problem.leg = leg;
        problem
    }
}
