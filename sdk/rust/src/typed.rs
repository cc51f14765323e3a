//! A client of one app, in that app's own types, for which a refusal is an error.

use std::{marker::PhantomData, slice, time::Duration};

use serde::Deserialize;
use sumac_framework::app::{App, Registry, Terms};
use sumac_protocol::{
    F,
    encoding::Element,
    receipt::Status,
    signature::SecretKey,
    verifier::{Report, Trust},
};
use sumac_wire::{AnyRequest, ReceiptReport};

use crate::{Client, ClientError, Config, Result, unless_refused};

/// The optional parts of a request: its reference, its memo and its expiry.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Your name for the request. Each home record runs a name once. By default the outbox chooses one.
    pub reference: Option<String>,
    /// Free text that is signed with the request.
    pub memo: String,
    /// The last sequence number at which the request may run.
    pub valid_until: Option<u64>,
}

impl Options {
    /// Returns the default options with this reference.
    pub fn reference(reference: impl Into<String>) -> Self {
        Self { reference: Some(reference.into()), ..Self::default() }
    }

    /// Sets the request's memo.
    #[must_use]
    pub fn memo(self, memo: impl Into<String>) -> Self {
        Self { memo: memo.into(), ..self }
    }

    /// Sets the last sequence number at which the request may run.
    #[must_use]
    pub fn valid_until(self, seq: u64) -> Self {
        Self { valid_until: Some(seq), ..self }
    }

    /// Converts these options to the terms that a [`Client`] takes.
    pub fn terms(&self) -> Result<Terms> {
        let reference = self.reference.as_deref().map(str::parse).transpose()?;
        Ok(Terms { nonce: 0, valid_until: self.valid_until, reference, memo: self.memo.clone() })
    }
}

/// The operator's signed answer to a request, which the client has checked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Receipt<Outcome> {
    /// The request's sequence number.
    pub seq: u64,
    /// The request's id.
    pub id: Element,
    /// The request's status: executed, proven or final.
    pub status: Status,
    /// The response that the operator has signed, in the app's terms.
    pub outcome: Outcome,
    /// Whether the request had already run. If so, this call changed nothing and the outcome is old.
    pub repeat: bool,
    /// The service's full answer. Keep its JSON, because it is evidence against the operator.
    pub report: ReceiptReport,
}

/// A client of a service of the app `A`. Its clones share their nonces.
pub struct AppClient<A> {
    /// The underlying client, for events, bulk calls and any other route.
    pub client: Client,
    app: PhantomData<A>,
}

impl<A> Clone for AppClient<A> {
    fn clone(&self) -> Self {
        Self { client: self.client.clone(), app: PhantomData }
    }
}

impl<A: App> AppClient<A> {
    /// Connects, and checks the service's genesis and upgrades.
    pub fn connect(config: &Config) -> Result<Self> {
        Ok(Self { client: config.connect(&Self::registry())?, app: PhantomData })
    }

    fn registry() -> Registry {
        Registry::default().with::<A>()
    }

    /// Returns a clone whose calls have this timeout.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { client: self.client.with_timeout(timeout), app: PhantomData }
    }

    /// Returns a clone that signs its reads as the owner of `home`, if the app is confidential.
    #[must_use]
    pub fn reading_as(&self, home: F, key: &SecretKey) -> Self {
        Self { client: self.client.reading_as(home, key), app: PhantomData }
    }

    /// Returns a clone whose views all show the service as it is now. See [`Client::snapshot`].
    pub fn snapshot(&self) -> Result<Self> {
        Ok(Self { client: self.client.snapshot()?, app: PhantomData })
    }

    /// Signs and sends an operation, and returns its receipt. A refusal by the app is an error.
    pub fn submit(
        &self,
        key: &SecretKey,
        operation: &A::Operation,
        options: &Options,
    ) -> Result<Receipt<A::Outcome>> {
        Self::success(self.client.run(operation, options.terms()?, key)?)
    }

    /// Signs an operation without sending it, so that it can be stored first.
    pub fn prepare(
        &self,
        key: &SecretKey,
        operation: &A::Operation,
        options: &Options,
    ) -> Result<AnyRequest> {
        self.client.prepare(operation, options.terms()?, key)
    }

    /// Sends a signed request. It never signs, so it is always safe to call again.
    pub fn send(&self, request: &AnyRequest) -> Result<Receipt<A::Outcome>> {
        Ok(self.send_all(slice::from_ref(request))?.swap_remove(0))
    }

    /// Sends a group's legs, or the requests of a [`ClientError::OutcomeUnknown`]. It never signs.
    pub fn send_all(&self, requests: &[AnyRequest]) -> Result<Vec<Receipt<A::Outcome>>> {
        Self::successes(self.client.send(requests)?)
    }

    /// Fetches the receipt of a signed request, whoever sent it. Returns `None` if the service has none.
    pub fn look_up(&self, request: &AnyRequest) -> Result<Option<Receipt<A::Outcome>>> {
        self.client.receipt_by_id(self.client.id_of(request)?)?.map(Self::success).transpose()
    }

    /// Waits until the receipt's epoch is closed, and verifies every new epoch up to that one.
    pub fn wait_final(
        &self,
        receipt: &Receipt<A::Outcome>,
        timeout: Duration,
    ) -> Result<Receipt<A::Outcome>> {
        Self::read(self.client.wait(&receipt.report, Status::Final, timeout)?)
    }

    /// Verifies the service's whole trace, and that each of `receipts` is final in it.
    pub fn verify(&self, trust: &Trust, receipts: &[Receipt<A::Outcome>]) -> Result<Report> {
        let reports: Vec<_> = receipts.iter().map(|receipt| receipt.report.clone()).collect();
        self.client.verify(trust, &Self::registry(), &reports)
    }

    fn success(report: ReceiptReport) -> Result<Receipt<A::Outcome>> {
        Ok(Self::successes(vec![report])?.swap_remove(0))
    }

    pub(crate) fn successes(reports: Vec<ReceiptReport>) -> Result<Vec<Receipt<A::Outcome>>> {
        unless_refused(reports)?.into_iter().map(Self::read).collect()
    }

    fn read(report: ReceiptReport) -> Result<Receipt<A::Outcome>> {
        let outcome = A::Outcome::deserialize(&report.outcome);
        let outcome = outcome.map_err(|error| ClientError::Answer(error.to_string()))?;
        let (seq, id, status) = (report.receipt.seq, report.receipt.id, report.status);
        Ok(Receipt { seq, id, status, outcome, repeat: report.repeat, report })
    }
}
