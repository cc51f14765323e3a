//! One bank, as the relay sees it: how far its trace is verified, and what it is asked to run.
//!
//! A bank's word is never enough. A note is carried only if a batch lists it, that batch is under a
//! checkpoint, and the relay has itself verified the trace up to there, under its own pins.

use std::{
    collections::{BTreeMap, btree_map},
    io::BufReader,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use serde_json::value::to_raw_value;
use sumac_apps::payments::{Event, Listing, Operation, Outcome, Payments, listings};
use sumac_framework::app::{AnyApp, App, Erased, Registry, Terms};
use sumac_host::{json::read_json, output::json_to, state::StateFolder};
use sumac_protocol::{
    F,
    encoding::{Element, Hash, scalars},
    keys::Pins,
    log,
    name::Name,
    signature::SecretKey,
    trace::Entry,
    verifier::{Authority, BOOKMARK_VERSION, Bookmark, Trust, Verifier},
};
use sumac_sdk::{Api, Client, ClientError, Config, MAX_PLAUSIBLE_NONCE, load_token};
use sumac_verdict::follow;
use sumac_wire::{Bulk, BulkResult, BulkResults, Home, ReceiptReport};

const APP: &dyn AnyApp = Erased::<Payments>::APP;

/// The time that a call has, retries included.
const TIMEOUT: Duration = Duration::from_secs(20);

/// How the relay reaches a bank, and which of its keys it trusts. The files are read again as needed.
pub struct Access {
    /// The bank's name in the log.
    pub name: String,
    /// The base URL of the bank's API.
    pub url: String,
    /// The file with the bank's bearer token.
    pub token_file: PathBuf,
    /// A PEM file with the only certificates to trust.
    pub ca_file: Option<PathBuf>,
    /// Whether the bearer token may cross a network unencrypted.
    pub plain_http: bool,
    /// The pin file with the bank's service id and proving keys.
    pub pins: PathBuf,
    /// Whether proofs under development keys count.
    pub allow_dev_keys: bool,
    /// The key that owns the bank's links and relay record. Without it, this bank is only read.
    pub key: Option<SecretKey>,
}

impl Access {
    fn trust(&self) -> Result<(Element, Trust)> {
        let pins: Pins = read_json(&self.pins)?;
        let (id, pins, allow_development_keys) = (pins.service, Some(pins), self.allow_dev_keys);
        Ok((id, Trust { pins, allow_development_keys, ..Trust::default() }))
    }

    /// Calls to the service `id`. No other service gets the token.
    fn api(&self, id: Element) -> Result<Api> {
        let mut config = Config::new(&self.url, load_token(&self.token_file)?).pin(id);
        config.plain_http = self.plain_http;
        (config.ca_file, config.timeout) = (self.ca_file.clone(), TIMEOUT);
        Ok(config.api()?)
    }
}

struct Verified {
    bookmark: Bookmark,
    authority: Authority,
}

impl Verified {
    fn of(verifier: &Verifier<'_>) -> Arc<Self> {
        let (bookmark, authority) = (verifier.bookmark().clone(), verifier.authority().clone());
        Arc::new(Self { bookmark, authority })
    }
}

/// A request's sequence number and id, as its bank reports them.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub seq: u64,
    pub id: Element,
}

/// A bank's unchecked answer to one request.
pub type Answer = Result<(Sighting, Outcome)>;

/// The list of a batch that is final, kept for the notes that follow in it.
#[derive(Default)]
pub struct FinalList {
    epoch: u64,
    listings: Vec<Listing>,
}

impl FinalList {
    fn find(&self, note: Element, wanted: &[Event]) -> Option<(Event, u64)> {
        let from = self.listings.partition_point(|listing| listing.note.0 < note.0);
        let own = self.listings[from..].iter().take_while(|listing| listing.note == note);
        let event = own.map(|listing| listing.event).find(|event| wanted.contains(event))?;
        Some((event, self.epoch))
    }
}

/// One bank, and how far the relay has verified its trace.
pub struct Bank {
    /// The bank's service id.
    pub id: Element,
    access: Access,
    bookmark_file: PathBuf,
    api: Mutex<Option<Api>>,
    verified: Mutex<Option<Arc<Verified>>>,
    /// Where the evidence for its assets' decimals is kept, and those that have been checked.
    state: StateFolder,
    decimals: Mutex<BTreeMap<Name, u8>>,
}

impl Bank {
    /// Reads the bank's files, and its bookmark if the folder `state` has one. This makes no call.
    pub fn open(access: Access, state: &Path) -> Result<Self> {
        let (id, trust) = access.trust()?;
        let api = Mutex::new(Some(access.api(id)?));
        let bookmark_file = state.join(format!("{id}.json"));
        let resume = || {
            let bookmark: Bookmark = read_json(&bookmark_file)?;
            ensure!(bookmark.version == BOOKMARK_VERSION, "its bookmark has another format");
            Ok(Verified::of(&Verifier::resume(bookmark, &trust, APP)?))
        };
        let verified = Mutex::new(bookmark_file.exists().then(resume).transpose()?);
        let (state, decimals) = (StateFolder::new(state).service(id), Mutex::default());
        Ok(Self { id, access, bookmark_file, api, verified, state, decimals })
    }

    /// The bank's name in the log.
    pub fn name(&self) -> &str {
        &self.access.name
    }

    /// Whether the relay has a key with which to send requests to this bank.
    pub fn signs(&self) -> bool {
        self.access.key.is_some()
    }

    /// Runs `calls` on the bank's API. A failure rereads the bearer token, in case it was rotated.
    pub fn call<T>(&self, calls: impl FnOnce(&Api) -> Result<T, ClientError>) -> Result<T> {
        let known = self.api.lock().clone();
        let api = known.map_or_else(|| self.access.api(self.id), Ok)?;
        let result = calls(&api);
        *self.api.lock() = result.is_ok().then_some(api);
        let explain = |error| match error {
            ClientError::OtherService(id) => anyhow!("another service answers there: {id}"),
            error => error.into(),
        };
        result.map_err(explain).with_context(|| self.access.name.clone())
    }

    /// Returns an asset's decimals, as the bank's admin has signed them.
    pub fn decimals(&self, asset: &Name) -> Result<u8> {
        if let Some(&decimals) = self.decimals.lock().get(asset) {
            return Ok(decimals);
        }
        let decimals = self.call(|api| {
            let mut client = Client::connect(api.clone(), &Registry::of(APP))?;
            client.state = self.state.clone();
            let is_own = client.service == self.id;
            is_own.then_some(()).ok_or(ClientError::OtherService(client.service))?;
            client.decimals(asset)
        })?;
        self.decimals.lock().insert(asset.clone(), decimals);
        Ok(decimals)
    }

    fn verified(&self) -> Option<Arc<Verified>> {
        self.verified.lock().clone()
    }

    /// Returns the sequence number of the last request in the epochs that the relay has verified.
    pub fn final_up_to(&self) -> u64 {
        self.verified().map_or(0, |verified| verified.bookmark.progress.requests)
    }

    /// Verifies the entries that the bank's trace has gained since the bookmark.
    pub fn follow(&self) -> Result<()> {
        let health = self.call(Api::health)?;
        ensure!(health.service == self.id, "another service answers there: {}", health.service);
        if health.finalised <= self.final_up_to() {
            return Ok(());
        }
        let bookmark = self.verified().map(|verified| verified.bookmark.clone());
        let after = bookmark.as_ref().map_or(0, |bookmark| bookmark.progress.log.size());
        let trace = BufReader::new(self.call(|api| api.trace_to_verify(true, after))?);

        let ((id, trust), mut saved) = (self.access.trust()?, Ok(()));
        ensure!(id == self.id, "its pins now name another service");
        follow(trace, &trust, &Registry::of(APP), bookmark, &mut |verifier, entry, _| {
            if matches!(entry, Entry::Epoch(_) | Entry::Upgrade(_)) {
                saved = json_to(&self.bookmark_file, verifier.bookmark());
                *self.verified.lock() = Some(Verified::of(verifier));
                tracing::info!("verified up to epoch {}", verifier.progress().epochs);
            }
        })?;
        saved
    }

    /// Returns which of the `wanted` events the verified trace lists for `note`, and in which epoch. If
    /// `list` lacks the note, it is replaced by the list of the batch that holds `request`.
    pub fn evidence(
        &self,
        note: Element,
        wanted: &[Event],
        request: Sighting,
        list: &mut FinalList,
    ) -> Result<(Event, u64)> {
        if list.find(note, wanted).is_none() {
            *list = self.final_list(request.id)?;
        }
        let absent = || format!("request {} of {} does not list it", request.seq, self.name());
        list.find(note, wanted).with_context(absent)
    }

    fn final_list(&self, request: Element) -> Result<FinalList> {
        let report: ReceiptReport =
            self.call(|api| api.get(&format!("/receipts/{request}"), &[]))?;
        let verified = self.verified().context("no epoch is verified")?;
        report.check(&verified.authority, APP)?;
        let batch = report.batch.context("its receipt has no proof")?;
        let epoch = batch.epoch.context("its receipt is not final")?;

        let (own, log) =
            (verified.authority.open(&epoch.checkpoint)?, &verified.bookmark.progress.log);
        let (old, new) = ((own.size, own.root), (log.size(), log.root()));
        let proof = || -> Result<Vec<Hash>> {
            let query = [("from", &*old.0.to_string()), ("to", &*new.0.to_string())];
            self.call(|api| api.get("/consistency", &query))
        };
        let within = old == new || (old.0 < new.0 && log::is_consistent(old, new, &proof()?));
        ensure!(within, "its receipt is not in the history that was verified");
        let listings = listings(batch.statement.publication()).map_err(|reason| anyhow!(reason))?;
        Ok(FinalList { epoch: epoch.statement.number, listings })
    }

    /// Signs and sends operations, each under its reference. The answers are the bank's word.
    pub fn run(&self, operations: &[(Name, Operation)]) -> Result<Vec<Answer>> {
        let Some(key) = self.access.key.as_ref().filter(|_| !operations.is_empty()) else {
            return Ok(Vec::new());
        };
        let (mut nonces, mut requests, mut signed) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (reference, operation) in operations {
            let encoded = Payments::encode(operation)?;
            let next = match nonces.entry(encoded.home) {
                btree_map::Entry::Occupied(known) => known.into_mut(),
                btree_map::Entry::Vacant(new) => new.insert(self.next_nonce(encoded.home, key)?),
            };
            signed.push(next.is_some());
            let Some(nonce) = next else { continue };
            let terms =
                Terms { nonce: *nonce, reference: Some(reference.clone()), ..Terms::default() };
            let (_, request) = terms.sign_encoded(self.id.into(), operation, encoded, key)?;
            requests.push(to_raw_value(&request)?);
            *nonce += 1;
        }

        let bulk = Bulk { requests, stop_on_error: false };
        let answers: BulkResults = self.call(|api| api.send("POST", "/requests/bulk", &bulk))?;
        let mut answers = answers.results.into_iter();
        let answer = |signed: bool| {
            let name = self.name();
            ensure!(
                signed,
                "the relay's key does not own the link, or the relay's record, at {name}"
            );
            let receipt = match answers.next().context("the bank gave too few answers")? {
                BulkResult::Ok(report) => report.receipt,
                BulkResult::Error(problem) => Err(problem)?,
            };
            let outcome = Outcome::from_response(&scalars(&receipt.response));
            let request = Sighting { seq: receipt.seq, id: receipt.id };
            Ok((request, outcome.context("not a bank's receipt")?))
        };
        Ok(signed.into_iter().map(answer).collect())
    }

    /// The next nonce of a home record, if `key` owns it.
    fn next_nonce(&self, home: F, key: &SecretKey) -> Result<Option<u64>> {
        let home: Option<Home> =
            self.call(|api| api.find(&format!("/homes/{}", Element(home)), &[]))?;
        let next =
            home.filter(|home| home.owner == key.public().into()).map(|home| home.next_nonce);
        // A relay counts its nonces from 0, so a huge one can only be meant to use the rest up.
        if let Some(next) = next.filter(|&next| next > MAX_PLAUSIBLE_NONCE) {
            return Err(ClientError::UnfoundedNonce(next).into());
        }
        Ok(next)
    }
}
