//! Running a request exactly once: choosing its nonce, keeping it in the outbox, and sending it.

use serde::Serialize;
use sumac_framework::app::{Invalid, Terms};
use sumac_protocol::{
    F,
    encoding::Bytes,
    name::Name,
    signature::{PublicKey, SecretKey},
};
use sumac_wire::{AnyRequest, Code, Problem, ReceiptReport};

use crate::{
    Bindings, Client, ClientError, Result,
    nonces::{Claim, Fate, Lease, Wanted},
    outbox::Envelope,
    patience::pause_after,
    submit::ask_the_same,
};

/// The most times that one call signs a request, each time on the evidence of a new rival.
const MAX_SIGNINGS: u32 = 24;

/// The name that drafts are first made with, to find out what they ask, if their user gave none.
pub(crate) const UNNAMED: &str = "auto";

/// An operation, its terms, and the key that is to sign it. The nonce in the terms is not used.
pub type Draft<'k, Operation> = (Operation, Terms, &'k SecretKey);

/// Receipts whose request is still in the outbox. Unless they are [acknowledged](Self::acknowledge),
/// the same operation without a reference gets these receipts again, and does not run a second time.
#[must_use]
pub struct Delivered {
    /// The request's receipt, or one for each leg of a group.
    pub reports: Vec<ReceiptReport>,
    envelope: Envelope,
}

impl Delivered {
    /// Takes the request out of the outbox, once its receipts have been shown or stored.
    pub fn acknowledge(self) -> Vec<ReceiptReport> {
        self.envelope.close();
        self.reports
    }
}

impl Client {
    /// Signs and sends `operation`, unless it has run under its reference.
    ///
    /// An operation without a reference gets a fresh one, so two identical operations both run. But if
    /// an earlier call for the same operation and memo got no receipt, this call finishes that one
    /// instead.
    pub fn run(
        &self,
        operation: &impl Serialize,
        terms: Terms,
        key: &SecretKey,
    ) -> Result<ReceiptReport> {
        Ok(self.run_group(&[(operation, terms, key)])?.swap_remove(0))
    }

    /// Does what [`run`](Self::run) does for the legs of a group, and returns a receipt for each.
    pub fn run_group(&self, drafts: &[Draft<'_, impl Serialize>]) -> Result<Vec<ReceiptReport>> {
        let references: Option<Vec<_>> =
            drafts.iter().map(|(_, terms, _)| terms.reference.as_ref()).collect();
        let given = references.and_then(|references| references.first().copied());
        let borrowed =
            || drafts.iter().map(|(operation, terms, key)| (operation, terms.clone(), *key));
        Ok(self.run_named(given, |_| Ok(borrowed().collect()))?.acknowledge())
    }

    /// Runs the drafts that `make` builds from a name, such as a group's. The name is `given`, or else
    /// the outbox chooses it. A draft without a reference gets the name, or `name/i` if it is leg `i`.
    pub fn run_named<'k, Operation: Serialize>(
        &self,
        given: Option<&Name>,
        make: impl Fn(&Name) -> Result<Vec<Draft<'k, Operation>>>,
    ) -> Result<Delivered> {
        let (drafts, envelope) = match given {
            Some(name) => (referenced(make(name)?, name)?, None),
            None => {
                let message = |(operation, terms, _): &Draft<'_, _>| {
                    Ok(terms.message(self.encode(operation)?)?)
                };
                let unnamed = make(&UNNAMED.parse()?)?;
                let asked = not_empty(&unnamed)?.iter().map(message).collect::<Result<Vec<_>>>()?;
                let (name, envelope) = Envelope::for_intent(&self.state, &asked)?;
                (referenced(make(&name)?, &name)?, Some(envelope))
            }
        };
        let claims = self.claims(&drafts)?;
        let client = self.begin().reading_as(claims[0].home, drafts[0].2);
        let mut bindings = self.bindings(claims.iter().map(Claim::filed))?;
        let (home, reference) = claims[0].filed();
        let mut envelope = envelope.unwrap_or_else(|| Envelope::of(&self.state, home, &reference));

        let may_have_run = given.is_some() || bindings.nonce(home, &reference).is_some();
        let earlier = if may_have_run { client.earlier(&drafts)? } else { None };
        let reports = match earlier {
            Some(reports) => reports,
            None => client.sign_and_send(&drafts, claims, &mut bindings, &mut envelope)?,
        };
        Ok(Delivered { reports, envelope })
    }

    /// Signs `operation` with a nonce of its own and does not send it, so that it can be stored
    /// first or handed to another party. Under the same reference it gets the same nonce again.
    pub fn prepare(
        &self,
        operation: &impl Serialize,
        terms: Terms,
        key: &SecretKey,
    ) -> Result<AnyRequest> {
        let random = format!("auto-{}", Bytes::<16>::random()).parse()?;
        let drafts = referenced(vec![(operation, terms, key)], &random)?;
        let mut claims = self.claims(&drafts)?;
        let client = self.begin().reading_as(claims[0].home, key);
        let mut bindings = self.bindings(claims.iter().map(Claim::filed))?;
        claims[0].recall(&bindings);
        if let Wanted::Bound(_) = claims[0].nonce {
            let (requests, mut lease) = client.sign_drafts(&drafts, &mut claims, &mut bindings)?;
            let signers = [vec![key.public()]];
            let (home, reference) = claims[0].filed();
            let has_run = client.find_by_reference(home, &reference)?.is_some();
            if has_run || client.rival(&requests, &signers)?.is_none() {
                lease.fates.fill(Fate::Kept);
                return Ok(requests[0].clone());
            }
            lease.fates.fill(Fate::Lost);
            claims[0].nonce = Wanted::New;
        }
        let (mut requests, mut lease) = client.sign_drafts(&drafts, &mut claims, &mut bindings)?;
        lease.fates.fill(Fate::Kept);
        Ok(requests.swap_remove(0))
    }

    /// Signs `operation` with the nonce in `terms`. If the reference has been signed before, this
    /// behaves like [`prepare`](Self::prepare) instead.
    pub fn sign_once(
        &self,
        operation: &impl Serialize,
        terms: Terms,
        key: &SecretKey,
    ) -> Result<AnyRequest> {
        if let Some(reference) = &terms.reference {
            let home = self.home_of(operation)?;
            let mut bindings = self.bindings([(home, reference.clone())])?;
            if bindings.nonce(home, reference).is_some()
                || !bindings.bind(&[(home, reference, terms.nonce)])?
            {
                return self.prepare(operation, terms, key);
            }
        }
        self.sign(operation, terms, key)
    }

    /// Sends one signed request, or the legs of one group, and returns a receipt for each. It never
    /// signs, so it is always safe to call again.
    pub fn send(&self, requests: &[AnyRequest]) -> Result<Vec<ReceiptReport>> {
        let claim = |request: &AnyRequest| {
            let (home, nonce) = (self.message(request)?.home, Wanted::Signed(request.nonce));
            Ok(Claim { home, reference: request.reference.clone(), signer: request.signer, nonce })
        };
        let claims = not_empty(requests)?.iter().map(claim).collect::<Result<Vec<_>>>()?;
        let client = self.begin();
        let mut lease = client.lease(&claims).map_err(|cause| unknown(requests.to_vec(), cause))?;
        let signers: Vec<_> = requests.iter().map(|request| vec![request.signer]).collect();
        let result = client.deliver(requests, || signers, &mut lease.fates);
        // The caller still has these bytes, so their nonces are not handed straight on.
        let unused = lease.fates.iter_mut().filter(|fate| **fate == Fate::Unused);
        unused.for_each(|fate| *fate = Fate::Unknown);
        let (reports, _) = result?;
        self.acknowledge(claims[0].home, &reports[0]);
        Ok(reports)
    }

    /// Takes a request out of the outbox, because its user has asked for its receipt and got it.
    pub(crate) fn acknowledge(&self, home: F, report: &ReceiptReport) {
        if let Some(reference) = &report.request.reference {
            Envelope::of(&self.state, home, reference).close();
        }
    }

    fn claims(&self, drafts: &[Draft<'_, impl Serialize>]) -> Result<Vec<Claim>> {
        let claim = |(operation, terms, key): &Draft<'_, _>| {
            let (home, reference) =
                (terms.message(self.encode(operation)?)?.home, &terms.reference);
            Ok(Claim {
                home,
                reference: reference.clone(),
                signer: key.public(),
                nonce: Wanted::New,
            })
        };
        let claims = not_empty(drafts)?.iter().map(claim).collect::<Result<Vec<_>>>()?;
        let repeats = |leg: usize| claims[..leg].iter().any(|c| c.filed() == claims[leg].filed());
        if (0..claims.len()).any(repeats) {
            return Err(Invalid("two legs of one signer have the same reference".to_owned()).into());
        }
        Ok(claims)
    }

    fn lease(&self, claims: &[Claim]) -> Result<Lease<'_>> {
        let ask = |claim: &Claim, known| self.next_nonce_after(claim.home, claim.signer, known);
        self.shared.nonces.lease(claims, &self.api.patience, ask)
    }

    fn sign_and_send(
        &self,
        drafts: &[Draft<'_, impl Serialize>],
        mut claims: Vec<Claim>,
        bindings: &mut Bindings,
        envelope: &mut Envelope,
    ) -> Result<Vec<ReceiptReport>> {
        claims.iter_mut().for_each(|claim| claim.recall(bindings));
        let mut signings = 0;
        loop {
            let (requests, mut lease) = self.sign_drafts(drafts, &mut claims, bindings)?;
            self.note_rotation(&requests[0])?;
            envelope.add(&requests)?;
            signings += 1;
            // A copy that an earlier call signed may be under a key that has since been replaced.
            let signers = || vec![envelope.signers(); requests.len()];
            let error = match self.deliver(&requests, signers, &mut lease.fates) {
                Ok((mut reports, retried)) => {
                    // An earlier try of this very call is no repeat to its caller.
                    for (report, request) in reports.iter_mut().zip(&requests) {
                        report.repeat &= !retried || report.request.nonce != request.nonce;
                    }
                    return Ok(reports);
                }
                Err(error) => error,
            };
            if !lease.fates.contains(&Fate::Lost) || signings == MAX_SIGNINGS {
                return Err(error);
            }
            let lost = claims.iter_mut().zip(&lease.fates).filter(|(_, fate)| **fate == Fate::Lost);
            lost.for_each(|(claim, _)| claim.nonce = Wanted::New);
            drop(lease);
            // Without a pause, several processes would keep choosing the same nonce.
            self.api
                .patience
                .pause(pause_after(signings - 1), "other signers keep taking the nonce")?;
        }
    }

    /// Signs the drafts, once the outbox has bound each reference to its nonce.
    fn sign_drafts(
        &self,
        drafts: &[Draft<'_, impl Serialize>],
        claims: &mut [Claim],
        bindings: &mut Bindings,
    ) -> Result<(Vec<AnyRequest>, Lease<'_>)> {
        let lease = loop {
            let mut lease = self.lease(claims)?;
            let filed: Vec<_> = claims.iter().map(Claim::filed).collect();
            let new = (0..claims.len()).filter(|&leg| claims[leg].nonce == Wanted::New);
            let new: Vec<_> =
                new.map(|leg| (filed[leg].0, &filed[leg].1, lease.nonces[leg])).collect();
            let is_ours = bindings.bind(&new)?;
            claims.iter_mut().for_each(|claim| claim.recall(bindings));
            if is_ours {
                break lease;
            }
            lease.fates.fill(Fate::Unused);
        };
        let sign = |((operation, terms, key), &nonce): (&Draft<'_, _>, &u64)| {
            self.sign(operation, Terms { nonce, ..terms.clone() }, key)
        };
        Ok((drafts.iter().zip(&lease.nonces).map(sign).collect::<Result<_>>()?, lease))
    }

    /// The receipts of drafts that have all run under their references.
    fn earlier(&self, drafts: &[Draft<'_, impl Serialize>]) -> Result<Option<Vec<ReceiptReport>>> {
        let mut receipts = Vec::new();
        for (operation, terms, _) in drafts {
            let Some(reference) = &terms.reference else { return Ok(None) };
            let asked = terms.message(self.encode(operation)?)?;
            let Some((report, ran)) = self.find_by_reference(asked.home, reference)? else {
                return Ok(None);
            };
            if !ask_the_same(&asked, &ran) {
                let seq = report.receipt.seq;
                let detail =
                    format!("request {seq} has this reference, and another operation or memo");
                return Err(Code::ReferenceConflict.because(detail).into());
            }
            receipts.push(ReceiptReport { repeat: true, ..report });
        }
        Ok(Some(receipts))
    }

    /// Sends requests, and notes in `fates`, which start as unknown, what became of each one's nonce.
    /// `signers` gives the keys that may have signed each one's rival. Returns the receipts, and
    /// whether it took more than one try.
    fn deliver(
        &self,
        requests: &[AnyRequest],
        signers: impl FnOnce() -> Vec<Vec<PublicKey>>,
        fates: &mut [Fate],
    ) -> Result<(Vec<ReceiptReport>, bool)> {
        let (mut retried, unknown) = (false, |cause| unknown(requests.to_vec(), cause));
        let problem: Problem = match self.post(requests, &mut retried) {
            Ok(reports) => {
                let reports = self.answers_to(requests, reports).map_err(unknown)?;
                for ((fate, request), report) in fates.iter_mut().zip(requests).zip(&reports) {
                    let is_own = report.request.nonce == request.nonce;
                    *fate = if is_own { Fate::Ran } else { Fate::Unused };
                }
                return Ok((reports, retried));
            }
            Err(ClientError::Problem(problem)) => problem,
            Err(cause) => return Err(unknown(cause)),
        };
        Err(match problem.code {
            Code::NonceUsed | Code::NonceTooOld if self.trust_operator => {
                fates.fill(Fate::Lost);
                problem.into()
            }
            Code::NonceUsed | Code::NonceTooOld => {
                match self.rival(requests, &signers()).map_err(unknown)? {
                    Some((leg, rival)) => {
                        fates[leg] = Fate::Lost;
                        ClientError::Superseded(Box::new(rival))
                    }
                    None => unproved(problem).into(),
                }
            }
            // It has run, under this nonce or another.
            Code::Pruned => problem.into(),
            // An error of the store or of a proxy may come after the request has run.
            Code::Unknown | Code::Storage | Code::Unavailable => unknown(problem.into()),
            _ if problem.status >= 500 && self.api.patience.timeout.is_some() => {
                unknown(problem.into())
            }
            // Other errors come before the daemon has looked for a receipt of an earlier try.
            code if retried && !matches!(code, Code::Expired | Code::ReferenceConflict) => {
                unknown(problem.into())
            }
            _ => {
                fates.fill(Fate::Unused);
                problem.into()
            }
        })
    }
}

/// The drafts, in which each that has no reference gets one from `name`.
fn referenced<'k, O>(mut drafts: Vec<Draft<'k, O>>, name: &Name) -> Result<Vec<Draft<'k, O>>> {
    let is_group = drafts.len() > 1;
    for (leg, (_, terms, _)) in drafts.iter_mut().enumerate() {
        if terms.reference.is_none() {
            let own = if is_group { format!("{name}/{leg}").parse()? } else { name.clone() };
            terms.reference = Some(own);
        }
    }
    Ok(drafts)
}

/// The claim that a nonce is gone, with what follows from the lack of evidence for it.
fn unproved(mut problem: Problem) -> Problem {
    problem.detail += ", but the service shows no receipt for that nonce. The request may have run, \
                       so it is not signed again. If you find that it has not, use a new reference";
    problem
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
