//! Running a request exactly once: choosing its nonce, sending it, and telling what became of it
//! from what the operator can show.

use serde::Serialize;
use sumac_circuits::app::{Invalid, Terms};
use sumac_protocol::{encoding::Bytes, name::Name, signature::SecretKey};
use sumac_wire::{AnyRequest, Code, Problem, ReceiptReport};

use crate::{
    Client, ClientError, Result,
    nonces::{Claim, Fate, Lease},
    submit::ask_the_same,
};

/// An operation, its terms, and the key that is to sign it. The nonce in the terms is not used.
pub type Draft<'k, Operation> = (Operation, Terms, &'k SecretKey);

/// A name that nobody else will choose.
pub(crate) fn random_name() -> Name {
    format!("auto-{}", Bytes::<16>::random()).parse().expect("a name")
}

impl Client {
    /// Signs and sends `operation`, unless it has run under its reference.
    ///
    /// Without a reference it gets a random one. Else two callers who make the same payment at once
    /// would sign the same message, and both would get the receipt of one.
    pub fn run(
        &self,
        operation: &impl Serialize,
        terms: Terms,
        key: &SecretKey,
    ) -> Result<ReceiptReport> {
        Ok(self.run_group(&[(operation, terms, key)])?.swap_remove(0))
    }

    /// The same, for the legs of a group. It returns a receipt for each.
    pub fn run_group(&self, drafts: &[Draft<'_, impl Serialize>]) -> Result<Vec<ReceiptReport>> {
        let claims = self.claims(drafts)?;
        let client = self.begin().reading_as(claims[0].home, drafts[0].2);
        if let Some(receipts) = client.earlier(drafts)? {
            return Ok(receipts);
        }
        loop {
            let (requests, mut lease) = client.sign_drafts(drafts, &claims)?;
            let result = client.deliver(requests, &mut lease.fates);
            if !lease.fates.contains(&Fate::Lost) {
                return result;
            }
        }
    }

    /// Signs `operation` with a nonce of its own and does not send it, so that it can be stored
    /// first or handed to another party.
    pub fn prepare(
        &self,
        operation: &impl Serialize,
        terms: Terms,
        key: &SecretKey,
    ) -> Result<AnyRequest> {
        let drafts = [(operation, terms, key)];
        let claims = self.claims(&drafts)?;
        let client = self.begin().reading_as(claims[0].home, key);
        let (mut requests, mut lease) = client.sign_drafts(&drafts, &claims)?;
        lease.fates.fill(Fate::Kept);
        Ok(requests.swap_remove(0))
    }

    /// Sends one signed request, or the legs of one group, and returns a receipt for each. It never
    /// signs, so it is always safe to call again.
    pub fn send(&self, requests: &[AnyRequest]) -> Result<Vec<ReceiptReport>> {
        let claim = |request: &AnyRequest| {
            let (home, reference) = (self.message(request)?.home, request.reference.clone());
            Ok(Claim { home, reference, nonce: Some(request.nonce) })
        };
        let claims = not_empty(requests)?.iter().map(claim).collect::<Result<Vec<_>>>()?;
        let client = self.begin();
        let mut lease = client.lease(&claims).map_err(|cause| unknown(requests.to_vec(), cause))?;
        let result = client.deliver(requests.to_vec(), &mut lease.fates);
        // The caller still has these bytes, so their nonces are not handed straight on.
        let unused = lease.fates.iter_mut().filter(|fate| **fate == Fate::Unused);
        unused.for_each(|fate| *fate = Fate::Unknown);
        result
    }

    fn claims(&self, drafts: &[Draft<'_, impl Serialize>]) -> Result<Vec<Claim>> {
        let claim = |(operation, terms, _): &Draft<'_, _>| {
            let home = terms.message(self.encode(operation)?)?.home;
            let reference = terms.reference.clone().unwrap_or_else(random_name);
            Ok(Claim { home, reference: Some(reference), nonce: None })
        };
        not_empty(drafts)?.iter().map(claim).collect()
    }

    fn lease<'a>(&'a self, claims: &'a [Claim]) -> Result<Lease<'a>> {
        self.shared.nonces.lease(claims, &self.api.patience, |home| self.next_nonce(home))
    }

    fn sign_drafts<'a>(
        &'a self,
        drafts: &[Draft<'_, impl Serialize>],
        claims: &'a [Claim],
    ) -> Result<(Vec<AnyRequest>, Lease<'a>)> {
        let lease = self.lease(claims)?;
        let sign = |(leg, (operation, terms, key)): (usize, &Draft<'_, _>)| {
            let (nonce, reference) = (lease.nonces[leg], claims[leg].reference.clone());
            self.sign(operation, Terms { nonce, reference, ..terms.clone() }, key)
        };
        Ok((drafts.iter().enumerate().map(sign).collect::<Result<_>>()?, lease))
    }

    /// The receipts of drafts that have all run under their references. Only nonces are proved to be
    /// used once, so not even an honest operator is handed a second signed copy of such a request.
    fn earlier(&self, drafts: &[Draft<'_, impl Serialize>]) -> Result<Option<Vec<ReceiptReport>>> {
        let mut receipts = Vec::new();
        for (operation, terms, _) in drafts {
            let Some(reference) = &terms.reference else { return Ok(None) };
            let asked = terms.message(self.encode(operation)?)?;
            let Some(report) = self.receipt_by_reference(asked.home, reference)? else {
                return Ok(None);
            };
            if !ask_the_same(&asked, &report.request.message(self.app)?) {
                let seq = report.receipt.seq;
                let detail =
                    format!("request {seq} has this reference, and another operation or memo");
                return Err(Code::ReferenceConflict.because(detail).into());
            }
            receipts.push(report);
        }
        Ok(Some(receipts))
    }

    /// Sends requests, and notes in `fates`, which start as unknown, what became of each one's nonce.
    fn deliver(&self, requests: Vec<AnyRequest>, fates: &mut [Fate]) -> Result<Vec<ReceiptReport>> {
        let mut retried = false;
        let problem = match self.post(&requests, &mut retried) {
            Ok(reports) => {
                let reports = self.answers_to(&requests, reports);
                let reports = reports.map_err(|cause| unknown(requests.clone(), cause))?;
                for ((fate, request), report) in fates.iter_mut().zip(&requests).zip(&reports) {
                    let is_own = report.request.nonce == request.nonce;
                    *fate = if is_own { Fate::Ran } else { Fate::Unused };
                }
                return Ok(reports);
            }
            Err(ClientError::Problem(problem)) => problem,
            Err(cause) => return Err(unknown(requests, cause)),
        };
        Err(match problem.code {
            Code::NonceUsed | Code::NonceTooOld => self
                .contest(&requests, problem, fates)
                .unwrap_or_else(|cause| unknown(requests, cause)),
            _ if problem.status >= 500 && self.api.patience.timeout.is_some() => {
                unknown(requests, problem.into())
            }
            // Other errors come before the daemon has looked for a receipt of an earlier try.
            code if retried && !matches!(code, Code::Expired | Code::ReferenceConflict) => {
                unknown(requests, problem.into())
            }
            _ => {
                fates.fill(Fate::Unused);
                problem.into()
            }
        })
    }

    /// The operator says that a nonce is gone. Were the request signed again on that word, it could
    /// run both copies. A receipt for another request with that nonce commits it to a history in
    /// which the first copy has no place. Returns the error that the evidence supports.
    fn contest(
        &self,
        requests: &[AnyRequest],
        problem: Problem,
        fates: &mut [Fate],
    ) -> Result<ClientError> {
        if self.trust_operator {
            fates.fill(Fate::Lost);
            return Ok(problem.into());
        }
        for (request, fate) in requests.iter().zip(fates) {
            let sent = self.message(request)?;
            let Some(rival) = self.receipt_by_nonce(sent.home, sent.nonce)? else { continue };
            let repeats =
                request.reference.is_some() && rival.request.reference == request.reference;
            if repeats || rival.request.message(self.app)? == sent {
                return Err(ClientError::WrongReceipt);
            }
            *fate = Fate::Lost;
            return Ok(ClientError::Superseded(Box::new(rival)));
        }
        Ok(problem.into())
    }
}

fn not_empty<T>(requests: &[T]) -> Result<&[T], Invalid> {
    if requests.is_empty() {
        Err(Invalid("there is nothing to send".to_owned()))
    } else {
        Ok(requests)
    }
}

fn unknown(requests: Vec<AnyRequest>, cause: ClientError) -> ClientError {
    ClientError::OutcomeUnknown { requests, cause: Box::new(cause) }
}
