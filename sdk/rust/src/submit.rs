//! Submitting requests whose nonces the caller manages.

use std::{thread, time::Duration};

use rayon::prelude::*;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use sumac_protocol::request::Message;
use sumac_wire::{
    AnyRequest, Bulk, BulkResult, BulkResults, Group, GroupReceipts, Problem, ReceiptReport,
};

use crate::{Bindings, Client, ClientError, Result, api::Call, outbox::Envelope};

fn raw(requests: &[impl Serialize]) -> Vec<Box<RawValue>> {
    requests.iter().map(|request| to_raw_value(request).expect("a request is JSON")).collect()
}

/// Whether two messages differ in no more than a second signing would change.
pub(crate) fn ask_the_same(one: &Message, other: &Message) -> bool {
    (one.home, &one.operation, one.text) == (other.home, &other.operation, other.text)
}

impl Client {
    /// Sends one signed request. Unlike [`send`](Self::send), it returns any error unchanged.
    pub fn submit(&self, request: &AnyRequest) -> Result<ReceiptReport> {
        let report = self.api.send("POST", "/requests", request)?;
        self.answer_to(request, report)
    }

    /// Sends the signed legs of a group. Unlike [`send`](Self::send), it returns any error unchanged.
    pub fn submit_group(&self, legs: &[AnyRequest]) -> Result<Vec<ReceiptReport>> {
        self.answers_to(legs, self.post_group(legs, &mut false)?)
    }

    /// Posts one request or one group, and returns what the service says, unchecked.
    pub(crate) fn post(
        &self,
        legs: &[AnyRequest],
        retried: &mut bool,
    ) -> Result<Vec<ReceiptReport>> {
        let [request] = legs else { return self.post_group(legs, retried) };
        Ok(vec![self.api.json(&Call::with_body("POST", "/requests", request), retried)?])
    }

    fn post_group(&self, legs: &[AnyRequest], retried: &mut bool) -> Result<Vec<ReceiptReport>> {
        let call = Call::with_body("POST", "/groups", &Group { requests: raw(legs) });
        Ok(self.api.json::<GroupReceipts>(&call, retried)?.receipts)
    }

    /// Sends as many requests as one bulk call can carry. The service runs none after the first error.
    /// After a retryable error, this calls `waiting` with the error and sends the remaining requests
    /// again in the same order, until each has an answer.
    pub fn submit_all(
        &self,
        requests: &[AnyRequest],
        waiting: impl Fn(&Problem),
    ) -> Result<Vec<Result<ReceiptReport, Problem>>> {
        let mut api = self.api.clone();
        api.deadline.timeout = None;
        let mut results = Vec::new();
        while let rest @ [_, ..] = &requests[results.len()..] {
            let bulk = Bulk { stop_on_error: true, requests: raw(rest) };
            let answers = match api.send::<BulkResults>("POST", "/requests/bulk", &bulk) {
                Err(ClientError::Problem(problem)) if problem.retryable => {
                    vec![BulkResult::Error(problem); rest.len()]
                }
                answer => answer?.results,
            };
            if answers.len() != rest.len() {
                return Err(miscounted());
            }
            let checked = answers.into_par_iter().zip(rest).map(|(answer, request)| match answer {
                BulkResult::Ok(report) => self.answer_to(request, *report).map(Ok),
                BulkResult::Error(problem) => Ok(Err(problem)),
            });
            for result in checked.collect::<Result<Vec<_>>>()? {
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

    /// Records the requests in the outbox, and then sends them with [`submit_all`](Self::submit_all).
    ///
    /// Their references must be among the `bindings`, and must never have been signed before. If another
    /// program has signed one meanwhile, nothing is sent and the list of results is empty.
    pub fn submit_all_once(
        &self,
        requests: &[AnyRequest],
        bindings: &mut Bindings,
        waiting: impl Fn(&Problem),
    ) -> Result<Vec<Result<ReceiptReport, Problem>>> {
        let mut wanted = Vec::new();
        for request in requests {
            if let Some(reference) = &request.reference {
                wanted.push((self.home_of(&request.operation)?, reference, request.nonce));
            }
        }
        let Some(&(home, first, _)) = wanted.first() else {
            return self.submit_all(requests, waiting);
        };
        let is_new = |&(home, reference, _): &(_, _, _)| bindings.nonce(home, reference).is_none();
        if !wanted.iter().all(is_new) || !bindings.bind(&wanted)? {
            return Ok(Vec::new());
        }
        let mut envelope = Envelope::of(&self.state, home, first);
        envelope.add(requests)?;
        self.submit_all(requests, waiting).inspect(|_| envelope.close())
    }

    /// Checks that `report` is for `request`, or for an earlier signing of it under its reference.
    fn answer_to(&self, request: &AnyRequest, report: ReceiptReport) -> Result<ReceiptReport> {
        let (ran, sent) = (self.check(&report)?, self.message(request)?);
        let right =
            if request.reference.is_some() { ask_the_same(&ran, &sent) } else { ran == sent };
        // The receipt of another signing is an old one, whatever the operator says.
        let repeat = report.repeat || ran != sent;
        let report = ReceiptReport { repeat, ..report };
        right.then(|| self.vouch(report)).ok_or(ClientError::WrongReceipt)
    }

    /// Does [`Self::answer_to`] for each of `requests`, which must have run consecutively.
    pub(crate) fn answers_to(
        &self,
        requests: &[AnyRequest],
        reports: Vec<ReceiptReport>,
    ) -> Result<Vec<ReceiptReport>> {
        if reports.len() != requests.len() {
            return Err(miscounted());
        }
        let follows = |one: &ReceiptReport, next: &ReceiptReport| {
            one.receipt.seq.checked_add(1) == Some(next.receipt.seq)
        };
        if !reports.is_sorted_by(follows) {
            return Err(ClientError::WrongReceipt);
        }
        let answers = requests.iter().zip(reports);
        answers.map(|(request, report)| self.answer_to(request, report)).collect()
    }
}

fn miscounted() -> ClientError {
    ClientError::Answer("it has the wrong number of results".to_owned())
}
