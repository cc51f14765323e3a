//! A client of one service, for any app: connecting, signing, and reading receipts.

use std::{sync::Arc, time::Duration};

use parking_lot::{Mutex, RwLock};
use serde::Serialize;
use serde_json::value::to_raw_value;
use sumac_framework::app::{AnyApp, Encoded, Invalid, Registry, Terms};
use sumac_host::state::StateFolder;
use sumac_protocol::{
    F,
    encoding::Element,
    keys::{Pins, Protocol},
    name::Name,
    request::Message,
    signature::SecretKey,
    trace::{
        Genesis,
        upgrade::{Takeover, Upgrade},
    },
    verifier::{Authority, Trust},
};
use sumac_wire::{AnyRequest, Home, ReceiptReport};

use crate::{
    Api, ClientError, Query, Result, admin_history::AdminHistory, api::Reader, nonces::Nonces,
};

/// A client of one service, whose genesis it has checked. It checks every receipt that it returns.
///
/// A refusal is returned like any other receipt, whereas an [`AppClient`](crate::AppClient) makes it an
/// error. Clones of a client share their nonces.
#[derive(Clone)]
#[non_exhaustive]
pub struct Client {
    /// The HTTP client, for unchecked calls to any route. Its timeout is this client's timeout.
    pub api: Api,
    /// The service's app.
    pub app: &'static dyn AnyApp,
    /// The service's id. Every signature and receipt is bound to it.
    pub service: Element,
    /// Whether to sign again when the operator says that a nonce is gone, without a receipt as evidence.
    pub trust_operator: bool,
    /// This service's folder in the user's state folder.
    pub state: StateFolder,
    /// The proving keys to accept when verifying `final`. The default is the keys that were first seen.
    pub pins: Option<Pins>,
    /// The number of requests that the views show, if this client came from [`Self::snapshot`].
    pub as_of: Option<u64>,
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub genesis: Genesis,
    pub takeovers: Vec<Takeover>,
    pub succession: RwLock<(Vec<Upgrade>, Authority)>,
    pub nonces: Nonces,
    pub admin_history: Mutex<AdminHistory>,
}

/// A receipt that has been checked, and the message of its request.
type Found = (ReceiptReport, Message);

/// Whether the proving keys deserve trust is a question for [`verify`](crate::verify).
fn authority(genesis: &Genesis, upgrades: &[Upgrade], takeovers: &[Takeover]) -> Result<Authority> {
    let trust = Trust { takeovers: takeovers.to_vec(), ..Trust::operator_keys_unchecked() };
    Ok(Authority::new(genesis, upgrades, &trust)?)
}

impl Client {
    /// The service's protocol. Under protocol 2 a receipt goes from `executed` straight to `final`.
    pub fn protocol(&self) -> Protocol {
        self.shared.genesis.keys.protocol()
    }

    /// Connects to whichever service answers. Use [`Config`](crate::Config) to require a specific one.
    pub fn connect(api: Api, registry: &Registry) -> Result<Self> {
        Self::connect_accepting(api, registry, &[])
    }

    /// Connects to whichever service answers, and accepts these takeovers of a published service.
    pub fn connect_accepting(
        api: Api,
        registry: &Registry,
        takeovers: &[Takeover],
    ) -> Result<Self> {
        let genesis: Genesis = api.get("/genesis", &[])?;
        let upgrades: Vec<Upgrade> = api.get("/upgrades", &[])?;
        let authority = authority(&genesis, &upgrades, takeovers)?;
        let (service, name) = (genesis.service, &genesis.charter.app);
        let app = registry.find(name).ok_or_else(|| ClientError::UnknownApp(name.clone()))?;
        let shared = Arc::new(Shared {
            genesis,
            takeovers: takeovers.to_vec(),
            succession: RwLock::new((upgrades, authority)),
            nonces: Nonces::default(),
            admin_history: Mutex::default(),
        });
        let state = StateFolder::of_user().map_err(ClientError::State)?.service(service);
        Ok(Self {
            api,
            app,
            service,
            trust_operator: false,
            state,
            pins: None,
            as_of: None,
            shared,
        })
    }

    /// Returns a clone whose calls have this [timeout](Api::with_timeout).
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { api: self.api.clone().with_timeout(timeout), ..self.clone() }
    }

    /// Returns a clone that signs its reads with `key`, the owner of the record `home`, if the app is
    /// confidential. The clone sees only that home's receipts, events and views.
    #[must_use]
    pub fn reading_as(&self, home: F, key: &SecretKey) -> Self {
        let mut client = self.clone();
        let reader = || Arc::new(Reader { service: self.service.into(), home, key: key.clone() });
        client.api.reader = self.app.confidential().then(reader);
        client
    }

    /// A clone whose calls share one timeout, from now.
    pub(crate) fn begin(&self) -> Self {
        let mut client = self.clone();
        client.api.deadline = self.api.deadline.begin();
        client
    }

    /// Fetches the owner and the next nonce of the home record with this key, if the record exists.
    pub fn home(&self, key: F) -> Result<Option<Home>> {
        self.api.find(&format!("/homes/{}", Element(key)), &[])
    }

    /// Returns whether the service has had a takeover, which loses all earlier receipts and references.
    pub fn was_taken_over(&self) -> bool {
        let authority = &self.shared.succession.read().1;
        authority.all_keys().any(|key| authority.was_taken_over(key))
    }

    /// Returns the key of the operation's home record: the record whose owner has to sign it.
    pub fn home_of(&self, operation: &impl Serialize) -> Result<F> {
        Ok(self.encode(operation)?.home)
    }

    pub(crate) fn encode(&self, operation: &impl Serialize) -> Result<Encoded, Invalid> {
        self.app.parse(&to_json(operation)?)?.encode()
    }

    /// What `request` asks for.
    pub(crate) fn message(&self, request: &AnyRequest) -> Result<Message, Invalid> {
        Terms::of(request).message(self.encode(&request.operation)?)
    }

    /// Computes the id that `request` has at this service, without making a call.
    pub fn id_of(&self, request: &AnyRequest) -> Result<Element, Invalid> {
        Ok(Element(self.message(request)?.id(self.service.into())))
    }

    /// Signs `operation` with the nonce in `terms`. The request is neither recorded nor sent.
    pub fn sign(
        &self,
        operation: &impl Serialize,
        terms: Terms,
        key: &SecretKey,
    ) -> Result<AnyRequest> {
        Ok(sign(self.app, self.service, &to_json(operation)?, terms, key)?)
    }

    /// Signs `operation` with its home's [next nonce](Self::next_nonce), without recording the request.
    pub fn sign_next(
        &self,
        operation: &impl Serialize,
        terms: Terms,
        key: &SecretKey,
    ) -> Result<AnyRequest> {
        let home = self.home_of(operation)?;
        let nonce = self.reading_as(home, key).next_nonce(home, key.public())?;
        self.sign(operation, Terms { nonce, ..terms }, key)
    }

    /// Fetches the current receipt of the request `id`, if the service knows of one.
    pub fn receipt_by_id(&self, id: Element) -> Result<Option<ReceiptReport>> {
        let is_right = |report: &ReceiptReport, _: &Message| report.receipt.id == id;
        Ok(self.hand_over(self.find_receipt(&format!("/receipts/{id}"), &[], is_right)?))
    }

    /// Fetches the receipt of the request that has this reference at the record `home`, if any has.
    pub fn receipt_by_reference(&self, home: F, reference: &Name) -> Result<Option<ReceiptReport>> {
        Ok(self.hand_over(self.find_by_reference(home, reference)?))
    }

    /// Fetches the receipt of the request that used this nonce of the record `home`, if any did.
    pub fn receipt_by_nonce(&self, home: F, nonce: u64) -> Result<Option<ReceiptReport>> {
        let query = [("home", &*Element(home).to_string()), ("nonce", &nonce.to_string())];
        let is_right = |_: &ReceiptReport, ran: &Message| (ran.home, ran.nonce) == (home, nonce);
        Ok(self.find_receipt("/receipts", &query, is_right)?.map(|(report, _)| report))
    }

    pub(crate) fn find_by_reference(&self, home: F, reference: &Name) -> Result<Option<Found>> {
        let query = [("home", &*Element(home).to_string()), ("reference", reference.as_str())];
        self.find_receipt("/receipts", &query, |report, message| {
            message.home == home && report.request.reference.as_ref() == Some(reference)
        })
    }

    /// A receipt for the caller who asked for it. Its request is then no longer unanswered.
    fn hand_over(&self, found: Option<Found>) -> Option<ReceiptReport> {
        let (report, message) = found?;
        self.acknowledge(message.home, &report);
        Some(report)
    }

    fn find_receipt(
        &self,
        path: &str,
        query: Query<'_>,
        is_right: impl Fn(&ReceiptReport, &Message) -> bool,
    ) -> Result<Option<Found>> {
        let Some(report) = self.api.find(path, query)? else { return Ok(None) };
        let message = self.check(&report)?;
        let found = is_right(&report, &message).then(|| Some((self.vouch(report), message)));
        found.ok_or(ClientError::WrongReceipt)
    }

    /// Checks every part of a report against what the operator has signed, and returns the message of
    /// its request. After a failure, the client fetches any new upgrades and checks once more.
    pub fn check(&self, report: &ReceiptReport) -> Result<Message> {
        let check = || report.check(&self.shared.succession.read().1, self.app);
        check().or_else(|_| {
            let upgrades: Vec<Upgrade> = self.api.get("/upgrades", &[])?;
            let mut succession = self.shared.succession.write();
            // Only what follows the known ones counts: a key that was replaced cannot come back.
            if let Some(new @ [_, ..]) = upgrades.get(succession.0.len()..) {
                let all = [&succession.0[..], new].concat();
                let later = authority(&self.shared.genesis, &all, &self.shared.takeovers)?;
                *succession = (all, later);
            }
            drop(succession);
            Ok(check()?)
        })
    }
}

fn to_json(operation: &impl Serialize) -> Result<Box<str>, Invalid> {
    to_raw_value(operation).map(Into::into).map_err(|error| Invalid(error.to_string()))
}

/// Signs the operation in `json` offline, for the service with this id.
pub fn sign(
    app: &dyn AnyApp,
    service: Element,
    json: &str,
    terms: Terms,
    key: &SecretKey,
) -> Result<AnyRequest, Invalid> {
    let operation = app.parse(json)?;
    Ok(terms.sign_encoded(service.into(), operation.to_json(), operation.encode()?, key)?.1)
}
