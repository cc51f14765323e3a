//! Running a request exactly once: choosing its nonce, keeping it in the outbox, and sending it.

use serde::Serialize;
use sumac_framework::app::{Invalid, Terms};
use sumac_protocol::{
    F,
    encoding::Bytes,
    name::Name,
    request::Message,
    signature::{PublicKey, SecretKey},
};
use sumac_wire::{AnyRequest, Code, Problem, ReceiptReport};

use crate::{
    Bindings, Client, ClientError, Result,
    deadline::retry_pauses,
    nonces::{Claim, Fate, Lease, Wanted},
    outbox::Envelope,
    submit::ask_the_same,
};

/// The most times that one call signs a request, each time on the evidence of a new rival.
const MAX_SIGNINGS: u32 = 24;

/// The name that drafts are first made with, to find out what they ask, if their user gave none.
pub(crate) const UNNAMED: &str = "auto";

/// A request to sign: its operation, its terms and its signer's key. The nonce in the terms is ignored.
pub type Unsigned<'k, Operation> = (Operation, Terms, &'k SecretKey);

/// The receipts of a request that is still in the outbox. Until they are
/// [acknowledged](Self::acknowledge), the same operation without a reference gets these receipts again
/// instead of running a second time.
#[must_use]
pub struct Delivered {
    /// The request's receipt, or one for each leg of a group.
    pub reports: Vec<ReceiptReport>,
    envelope: Envelope,
}

impl Delivered {
    /// Removes the request from the outbox. Call this once its receipts have been shown or stored.
    pub fn acknowledge(self) -> Vec<ReceiptReport> {
        self.envelope.close();
        self.reports
    }
}

impl Client {
    /// Signs and sends `operation`. If it has already run under its reference, returns that receipt.
    ///
    /// An operation without a reference gets a fresh one, so two identical operations both run. But if
    /// an earlier call for the same operation and memo got no receipt, this call only finishes that one.
    pub fn run(
        &self,
        operation: &impl Serialize,
        terms: Terms,
        key: &SecretKey,
    ) -> Result<ReceiptReport> {
        Ok(self.run_group(&[(operation, terms, key)])?.swap_remove(0))
    }

    /// Signs and sends a group's legs at most once, as [`Self::run`] does, and returns their receipts.
    pub fn run_group(&self, drafts: &[Unsigned<'_, impl Serialize>]) -> Result<Vec<ReceiptReport>> {
        let references: Option<Vec<_>> =
            drafts.iter().map(|(_, terms, _)| terms.reference.as_ref()).collect();
        let given = references.and_then(|references| references.first().copied());
        let borrowed =
            || drafts.iter().map(|(operation, terms, key)| (operation, terms.clone(), *key));
        Ok(self.run_named(given, |_| Ok(borrowed().collect()))?.acknowledge())
    }

    /// Runs the requests that `make` builds from a name, which is `given` or else chosen by the outbox.
    /// A request without a reference gets the name as its reference, or `name/i` if it is leg `i`.
    pub fn run_named<'k, Operation: Serialize>(
        &self,
        given: Option<&Name>,
        make: impl Fn(&Name) -> Result<Vec<Unsigned<'k, Operation>>>,
    ) -> Result<Delivered> {
        let (drafts, envelope) = match given {
            Some(name) => (referenced(make(name)?, name)?, None),
            None => {
                let unnamed = make(&UNNAMED.parse()?)?;
                let asked = self.messages(&unnamed)?;
                let (name, envelope) = Envelope::for_intent(&self.state, &asked)?;
                (referenced(make(&name)?, &name)?, Some(envelope))
            }
        };
        let asked = self.messages(&drafts)?;
        let claims = claims(&drafts, &asked)?;
        let client = self.begin().reading_as(claims[0].home, drafts[0].2);
        let mut bindings = self.bindings(claims.iter().map(Claim::filed))?;
        let (home, reference) = claims[0].filed();
        let mut envelope = envelope.unwrap_or_else(|| Envelope::of(&self.state, home, &reference));

        let may_have_run = given.is_some() || bindings.nonce(home, &reference).is_some();
        let earlier = if may_have_run { client.earlier(&claims, &asked)? } else { None };
        let reports = match earlier {
            Some(reports) => reports,
            None => client.sign_and_send(&drafts, claims, &mut bindings, &mut envelope)?,
        };
        Ok(Delivered { reports, envelope })
    }

    /// Signs `operation` with a free nonce but does not send it, so that the request can be stored first
    /// or handed to another party. A reference that was signed before gets the same nonce again.
    pub fn prepare(
        &self,
        operation: &impl Serialize,
        terms: Terms,
        key: &SecretKey,
    ) -> Result<AnyRequest> {
        let random = format!("auto-{}", Bytes::<16>::random()).parse()?;
        let drafts = referenced(vec![(operation, terms, key)], &random)?;
        let mut claims = claims(&drafts, &self.messages(&drafts)?)?;
        let client = self.begin().reading_as(claims[0].home, key);
        let mut bindings = self.bindings(claims.iter().map(Claim::filed))?;
        claims[0].recall(&bindings);
        loop {
            let was_bound = claims[0].nonce != Wanted::New;
            let (mut requests, mut lease) =
                client.sign_drafts(&drafts, &mut claims, &mut bindings)?;
            let is_lost = was_bound && client.has_lost(&claims[0], &requests)?;
            lease.fates.fill(if is_lost { Fate::Lost } else { Fate::Kept });
            if !is_lost {
                return Ok(requests.swap_remove(0));
            }
            claims[0].nonce = Wanted::New;
        }
    }

    /// Signs `operation` with the nonce in `terms`, and binds its reference to that nonce in the outbox.
    /// If the reference has been signed before, this calls [`Self::prepare`] instead.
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

    /// Looks up references, each with the key of its home record, in the user's outbox.
    pub fn bindings(&self, references: impl IntoIterator<Item = (F, Name)>) -> Result<Bindings> {
        Bindings::read(&self.state, references.into_iter())
    }

    /// Takes a request out of the outbox, because its user has asked for its receipt and got it.
    pub(crate) fn acknowledge(&self, home: F, report: &ReceiptReport) {
        if let Some(reference) = &report.request.reference {
            Envelope::of(&self.state, home, reference).close();
        }
    }

    /// Whether a rival has taken the nonce of a prepared request that has not run.
    fn has_lost(&self, claim: &Claim, requests: &[AnyRequest]) -> Result<bool> {
        let (home, reference) = claim.filed();
        let has_run = || self.find_by_reference(home, &reference).map(|found| found.is_some());
        if has_run()? {
            return Ok(false);
        }
        match self.rival(requests, &[vec![claim.signer]]) {
            // Whoever holds an earlier copy may have sent it since the first lookup.
            Err(ClientError::WrongReceipt) if has_run()? => Ok(false),
            rival => Ok(rival?.is_some()),
        }
    }

    /// What each of `drafts` asks for. Fails if there are none.
    fn messages(&self, drafts: &[Unsigned<'_, impl Serialize>]) -> Result<Vec<Message>> {
        let drafts = not_empty(drafts)?.iter();
        drafts.map(|(operation, terms, _)| Ok(terms.message(self.encode(operation)?)?)).collect()
    }

    fn lease(&self, claims: &[Claim]) -> Result<Lease<'_>> {
        let ask = |claim: &Claim, known| self.next_nonce_after(claim.home, claim.signer, known);
        self.shared.nonces.lease(claims, &self.api.deadline, ask)
    }

    fn sign_and_send(
        &self,
        drafts: &[Unsigned<'_, impl Serialize>],
        mut claims: Vec<Claim>,
        bindings: &mut Bindings,
        envelope: &mut Envelope,
    ) -> Result<Vec<ReceiptReport>> {
        claims.iter_mut().for_each(|claim| claim.recall(bindings));
        let (mut signings, mut next_pause) = (0, retry_pauses());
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
            self.api.deadline.pause(next_pause(), "other signers keep taking the nonce")?;
        }
    }

    /// Signs the drafts, once the outbox has bound each reference to its nonce.
    fn sign_drafts(
        &self,
        drafts: &[Unsigned<'_, impl Serialize>],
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
        let sign = |((operation, terms, key), &nonce): (&Unsigned<'_, _>, &u64)| {
            self.sign(operation, Terms { nonce, ..terms.clone() }, key)
        };
        Ok((drafts.iter().zip(&lease.nonces).map(sign).collect::<Result<_>>()?, lease))
    }

    /// The receipts of the requests that are `asked`, if they have all run under their references.
    fn earlier(&self, claims: &[Claim], asked: &[Message]) -> Result<Option<Vec<ReceiptReport>>> {
        let mut receipts = Vec::new();
        for ((home, reference), asked) in claims.iter().map(Claim::filed).zip(asked) {
            let Some((report, ran)) = self.find_by_reference(home, &reference)? else {
                return Ok(None);
            };
            if !ask_the_same(asked, &ran) {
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
        let has_timeout = self.api.deadline.timeout.is_some();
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
            _ if problem.status >= 500 && has_timeout => unknown(problem.into()),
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

/// A claim on a new nonce for each of `drafts`, whose messages are `asked`.
fn claims<O>(drafts: &[Unsigned<'_, O>], asked: &[Message]) -> Result<Vec<Claim>> {
    let mut claims = Vec::<Claim>::new();
    for ((_, terms, key), &Message { home, .. }) in drafts.iter().zip(asked) {
        let (reference, signer) = (terms.reference.clone(), key.public());
        if claims.iter().any(|other| other.home == home && other.reference == reference) {
            return Err(Invalid("two legs of one signer have the same reference".to_owned()).into());
        }
        claims.push(Claim { home, reference, signer, nonce: Wanted::New });
    }
    Ok(claims)
}

/// The drafts, in which each that has no reference gets one from `name`.
fn referenced<'k, O>(
    mut drafts: Vec<Unsigned<'k, O>>,
    name: &Name,
) -> Result<Vec<Unsigned<'k, O>>> {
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
    let nothing = || Invalid("there is nothing to send".to_owned());
    (!requests.is_empty()).then_some(requests).ok_or_else(nothing)
}

fn unknown(requests: Vec<AnyRequest>, cause: ClientError) -> ClientError {
    ClientError::OutcomeUnknown { requests, cause: Box::new(cause) }
}
