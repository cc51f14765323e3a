//! A blocking client for a service's API. It checks every receipt that it returns.

mod api;

use std::{thread, time::Duration};

use rayon::prelude::*;
use serde::Serialize;
use serde_json::value::to_raw_value;
use sumac_circuits::app::{AnyApp, Invalid, Registry, ReportError, Terms};
use sumac_protocol::{
    F,
    encoding::{Bytes, Element},
    name::Name,
    receipt::Status,
    request::Message,
    signature::SecretKey,
    trace::Genesis,
    verifier::{Authority, Fault, Trust},
};
use sumac_prover_daemon::{
    Code, Problem,
    wire::{AnyRequest, Bulk, BulkResult, BulkResults, Home, ReceiptReport},
};

pub use api::{Api, Query};

/// How often a request is signed, while others of its home keep taking the nonce first.
const MAX_SIGNINGS: usize = 64;

/// Why a call has no result.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum ClientError {
    #[error("cannot reach {0}: {1}")]
    Transport(String, Box<ureq::Error>),
    #[error(transparent)]
    Problem(#[from] Problem),
    #[error("the service's answer cannot be read: {0}")]
    Answer(String),
    #[error("the service's genesis is unsound: {0}")]
    Genesis(#[from] Fault),
    #[error("the service runs the app {0:?}, which this build does not have")]
    UnknownApp(String),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Receipt(#[from] ReportError),
    #[error("the service answered with another request's receipt")]
    WrongReceipt,
}

/// A client of one service, whose genesis it has checked.
#[derive(Clone)]
pub struct Client {
    /// Plain calls.
    pub api: Api,
    /// The service's app.
    pub app: &'static dyn AnyApp,
    /// The service's id, which the caller should compare with the one it expects.
    pub service: Element,
    authority: Authority,
}

impl Client {
    /// Fetches the service's genesis and upgrades. After a later upgrade, connect again.
    pub fn connect(api: Api, registry: &Registry) -> Result<Self, ClientError> {
        let genesis: Genesis = api.get("/genesis", &[])?;
        // Whether the proving keys deserve trust is the auditor's question.
        let authority =
            Authority::new(&genesis, &api.get::<Vec<_>>("/upgrades", &[])?, &Trust::whatever())?;
        let app = registry
            .find(&genesis.charter.app)
            .ok_or(ClientError::UnknownApp(genesis.charter.app))?;
        Ok(Self { api, app, service: genesis.service, authority })
    }

    /// The owner and next nonce of a home record, if there is one.
    pub fn home(&self, key: F) -> Result<Option<Home>, ClientError> {
        self.api.find(&format!("/homes/{}", Element(key)), &[])
    }

    /// The key of the home record of `operation`.
    pub fn home_of(&self, operation: &impl Serialize) -> Result<F, ClientError> {
        Ok(self.app.parse(to_raw_value(operation).expect("JSON").get())?.encode()?.home)
    }

    /// Signs `operation`.
    pub fn sign(
        &self,
        operation: &impl Serialize,
        terms: Terms,
        key: &SecretKey,
    ) -> Result<AnyRequest, ClientError> {
        Ok(sign(self.app, self.service, to_raw_value(operation).expect("JSON").get(), terms, key)?)
    }

    /// Signs `operation` with its home's next nonce.
    pub fn sign_next(
        &self,
        operation: &impl Serialize,
        terms: Terms,
        key: &SecretKey,
    ) -> Result<AnyRequest, ClientError> {
        let nonce = self.home(self.home_of(operation)?)?.map_or(0, |home| home.next_nonce);
        self.sign(operation, Terms { nonce, ..terms }, key)
    }

    /// Sends one request.
    pub fn submit(&self, request: &AnyRequest) -> Result<ReceiptReport, ClientError> {
        self.answer_to(request, self.api.send("POST", "/requests", request)?)
    }

    /// Signs and sends `operation`, with its home's next nonce, unless it has run under its reference.
    ///
    /// Without a reference it gets a random one. Else two callers who make the same payment at once
    /// would sign the same message, and both would get the receipt of one.
    pub fn run(
        &self,
        operation: &impl Serialize,
        mut terms: Terms,
        key: &SecretKey,
    ) -> Result<ReceiptReport, ClientError> {
        let random = || format!("auto-{}", Bytes::<16>::random()).parse().expect("a name");
        let reference = terms.reference.get_or_insert_with(random).clone();
        let attempt = || {
            let request = self.sign_next(operation, terms.clone(), key)?;
            // Only nonces are proved to be used once. So the reference is looked up first, and an
            // honest operator is never handed a second signed copy of a request that has run.
            let Some(report) = self.receipt_by_reference(self.home_of(operation)?, &reference)?
            else {
                return self.submit(&request);
            };
            let detail = format!(
                "request {} has this reference, and another operation or memo",
                report.receipt.seq
            );
            self.answer_to(&request, report)
                .map_err(|_| Code::ReferenceConflict.because(detail).into())
        };
        for _ in 1..MAX_SIGNINGS {
            match attempt() {
                Err(ClientError::Problem(Problem {
                    code: Code::NonceUsed | Code::NonceTooOld,
                    ..
                })) => {}
                result => return result,
            }
        }
        attempt()
    }

    /// Sends up to a bulk call's worth of requests, and runs none after the first error. Those that are told to come back later are sent
    /// again, in the same order, until they have an answer; `waiting` is told why each time.
    pub fn submit_all(
        &self,
        requests: &[AnyRequest],
        waiting: impl Fn(&Problem),
    ) -> Result<Vec<Result<ReceiptReport, Problem>>, ClientError> {
        let mut results = Vec::new();
        while let rest @ [_, ..] = &requests[results.len()..] {
            let bulk = Bulk {
                stop_on_error: true,
                requests: rest.iter().map(|r| to_raw_value(r).expect("JSON")).collect(),
            };
            let answers = match self.api.send::<BulkResults>("POST", "/requests/bulk", &bulk) {
                Err(ClientError::Problem(problem)) if problem.retryable => {
                    vec![BulkResult::Error(problem); rest.len()]
                }
                answer => answer?.results,
            };
            if answers.len() != rest.len() {
                return Err(ClientError::Answer("it has the wrong number of results".to_owned()));
            }
            let checked = answers.into_par_iter().zip(rest).map(|(answer, request)| match answer {
                BulkResult::Ok(report) => self.answer_to(request, *report).map(Ok),
                BulkResult::Error(problem) => Ok(Err(problem)),
            });
            for result in checked.collect::<Result<Vec<_>, _>>()? {
                if let Err(problem @ Problem { retryable: true, .. }) = &result {
                    waiting(problem);
                    thread::sleep(Duration::from_secs(1));
                    break;
                }
                results.push(result);
            }
        }
        Ok(results)
    }

    /// The receipt of the request `id`, once it has the status `wanted`.
    pub fn receipt(&self, id: Element, wanted: Status) -> Result<ReceiptReport, ClientError> {
        loop {
            let report =
                self.api.get(&format!("/receipts/{id}"), &[("wait", &wanted.to_string())])?;
            self.check(&report)?;
            if report.receipt.id != id {
                return Err(ClientError::WrongReceipt);
            }
            if report.status >= wanted {
                return Ok(report);
            }
            self.api.health()?.halted.map_or(Ok(()), |reason| Err(Code::Halted.because(reason)))?;
        }
    }

    /// The receipt that a home record has under `reference`, if it has one.
    pub fn receipt_by_reference(
        &self,
        home: F,
        reference: &Name,
    ) -> Result<Option<ReceiptReport>, ClientError> {
        let query = [("home", &*Element(home).to_string()), ("reference", reference.as_str())];
        let Some(report) = self.api.find::<ReceiptReport>("/receipts", &query)? else {
            return Ok(None);
        };
        let right = self.check(&report)?.home == home
            && report.request.reference.as_ref() == Some(reference);
        right.then_some(Some(report)).ok_or(ClientError::WrongReceipt)
    }

    /// Checks that `report` is for `request`, or for an earlier signing of it under its reference.
    fn answer_to(
        &self,
        request: &AnyRequest,
        report: ReceiptReport,
    ) -> Result<ReceiptReport, ClientError> {
        let (ran, sent) = (self.check(&report)?, self.message(request)?);
        let signed_again =
            Message { nonce: ran.nonce, valid_until: ran.valid_until, ..sent.clone() };
        let right = ran == if request.reference.is_some() { signed_again } else { sent };
        right.then_some(report).ok_or(ClientError::WrongReceipt)
    }

    fn check(&self, report: &ReceiptReport) -> Result<Message, ReportError> {
        report.check(&self.authority, self.app)
    }

    fn message(&self, request: &AnyRequest) -> Result<Message, Invalid> {
        Terms::of(request).message(self.app.parse(request.operation.get())?.encode()?)
    }
}

/// Signs the operation in `json` for a service, without calling it.
pub fn sign(
    app: &dyn AnyApp,
    service: Element,
    json: &str,
    terms: Terms,
    key: &SecretKey,
) -> Result<AnyRequest, Invalid> {
    let operation = app.parse(json)?;
    Ok(terms.sign_encoded(service.0, operation.to_json(), operation.encode()?, key)?.1)
}
