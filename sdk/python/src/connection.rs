//! A client, its stream of events, and the verifier.

use std::{
    fs::File,
    path::PathBuf,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use parking_lot::Mutex;
use pyo3::prelude::*;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{json, value::RawValue};
use sumac_sdk::{
    Client, ClientError, Config, Grounds, Options, Result, Start, Status, Trust,
    app::{Invalid, from_json},
    apps::{built_in, exchange},
    protocol::{
        F,
        encoding::{Amount, Element},
        keys::Pins,
        name::Name,
        verifier::Report,
    },
    unless_refused,
    wire::{AnyRequest, ReceiptReport, events::EventId},
};

use crate::{
    call::{blocking, raise, to_json},
    keys::Key,
};

/// The JSON text of a call's result, or its exception.
type Answer = PyResult<String>;

fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    Ok(from_json(json)?)
}

fn name(text: &str) -> PyResult<Name> {
    text.parse().map_err(|error| raise(ClientError::from(error)))
}

fn seconds(timeout: f64) -> Result<Duration> {
    let timeout =
        Duration::try_from_secs_f64(timeout.min(u32::MAX.into())).ok().filter(|_| timeout > 0.0);
    Ok(timeout.ok_or_else(|| Invalid("a timeout is a positive number of seconds".to_owned()))?)
}

#[derive(Deserialize)]
struct Settings {
    url: String,
    token: Option<String>,
    service: Option<Element>,
    ca_file: Option<PathBuf>,
    timeout: f64,
    trust_operator: bool,
    state_dir: Option<PathBuf>,
    pins: Option<Pins>,
    plain_http: bool,
}

/// An operation, or a group's list of them, with the terms of its request.
#[derive(Deserialize)]
struct Unsigned {
    operation: Box<RawValue>,
    reference: Option<Name>,
    memo: String,
    valid_until: Option<u64>,
}

fn read_unsigned<T: DeserializeOwned>(json: &str) -> Result<(T, Options)> {
    let Unsigned { operation, reference, memo, valid_until } = parse(json)?;
    let mut options = Options::default().memo(memo);
    options.reference = reference.map(|name| name.as_str().to_owned());
    options.valid_until = valid_until;
    Ok((parse(operation.get())?, options))
}

/// A payment to another bank.
#[derive(Deserialize)]
struct Debit {
    asset: String,
    from: String,
    bank: Element,
    to: String,
    amount: Amount,
}

#[derive(Deserialize)]
struct Audit {
    pins: Option<Pins>,
    allow_dev_keys: bool,
    receipts: Vec<ReceiptReport>,
    /// The traces and the pins of the banks that a bank's trace cites.
    banks: Vec<(String, Pins)>,
}

impl Audit {
    fn run(
        json: &str,
        verify: impl FnOnce(&Trust, Grounds, &[ReceiptReport]) -> Result<Report>,
    ) -> Result<String> {
        let Self { pins, allow_dev_keys, receipts, banks } = parse(json)?;
        let trust = Trust { pins, allow_development_keys: allow_dev_keys, ..Trust::default() };
        let mut grounds = Grounds::default();
        let pinned = |(trace, pins)| (trace, Trust { pins: Some(pins), ..trust.clone() });
        grounds.banks.extend(banks.into_iter().map(pinned));
        let Report { service, app, progress, checkpoint, ended_at, .. } =
            verify(&trust, grounds, &receipts)?;
        let (epochs, requests) = (progress.epochs, progress.requests);
        Ok(to_json(&json!({
            "service": service, "app": app, "epochs": epochs, "requests": requests,
            "checkpoint": checkpoint, "ended_at": ended_at,
        })))
    }
}

/// Verifies the trace in a file.
#[pyfunction]
pub fn verify_trace(py: Python<'_>, path: PathBuf, audit: String) -> Answer {
    blocking(py, &Arc::default(), move || {
        let trace = File::open(&path).map_err(|error| ClientError::File(path, error))?;
        Audit::run(&audit, |trust, grounds, receipts| {
            sumac_sdk::verify_with(trace, trust, &grounds, &built_in(), receipts)
        })
    })
}

/// A [`Client`] whose arguments and results are JSON text.
#[pyclass(frozen, module = "sumac._native")]
pub struct Connection(Client);

impl Connection {
    fn cancellable(&self, timeout: Option<f64>) -> PyResult<(Client, Arc<AtomicBool>)> {
        let timeout = timeout.map(seconds).transpose().map_err(raise)?;
        let mut client = timeout.map_or_else(|| self.0.clone(), |time| self.0.with_timeout(time));
        let cancelled = Arc::<AtomicBool>::default();
        client.api = client.api.cancelled_by(cancelled.clone());
        Ok((client, cancelled))
    }

    fn call<T: serde::Serialize>(
        &self,
        py: Python<'_>,
        timeout: Option<f64>,
        work: impl FnOnce(Client) -> Result<T> + Send + 'static,
    ) -> Answer {
        let (client, cancelled) = self.cancellable(timeout)?;
        blocking(py, &cancelled, move || work(client).map(|answer| to_json(&answer)))
    }
}

#[pymethods]
impl Connection {
    #[new]
    fn new(py: Python<'_>, settings: String) -> PyResult<Self> {
        blocking(py, &Arc::default(), move || {
            let settings: Settings = parse(&settings)?;
            let mut config = Config::new(settings.url, settings.token);
            (config.service, config.ca_file) = (settings.service, settings.ca_file);
            (config.state_dir, config.pins) = (settings.state_dir, settings.pins);
            config.trust_operator = settings.trust_operator;
            config.plain_http |= settings.plain_http;
            config.timeout = seconds(settings.timeout)?;
            config.connect(&built_in()).map(Self)
        })
    }

    #[getter]
    fn service(&self) -> String {
        self.0.service.to_string()
    }

    #[getter]
    fn app(&self) -> &'static str {
        self.0.app.name()
    }

    fn run(&self, py: Python<'_>, key: Key, unsigned: String, timeout: Option<f64>) -> Answer {
        self.call(py, timeout, move |client| {
            let (operation, options) = read_unsigned::<Box<RawValue>>(&unsigned)?;
            unless_refused(vec![client.run(&operation, options.terms()?, &key.0)?])
        })
    }

    /// Runs a group. `keys` has the signer of each operation in `legs`.
    fn group(&self, py: Python<'_>, keys: Vec<Key>, legs: String, timeout: Option<f64>) -> Answer {
        self.call(py, timeout, move |client| {
            let (moves, options) = read_unsigned::<Vec<Box<RawValue>>>(&legs)?;
            let legs = keys.iter().zip(moves).map(|(key, json)| Ok((&*key.0, parse(json.get())?)));
            let legs = legs.collect::<Result<Vec<_>>>()?;
            unless_refused(client.run_legs(&legs, &options)?.acknowledge())
        })
    }

    fn pay(&self, py: Python<'_>, key: Key, unsigned: String, timeout: Option<f64>) -> Answer {
        self.call(py, timeout, move |client| {
            let (Debit { asset, from, bank, to, amount }, options) = read_unsigned(&unsigned)?;
            let paid = client.pay(&key.0, (&asset, &from), (bank, &to), amount.0, &options)?;
            unless_refused(paid.acknowledge())
        })
    }

    /// Fails unless the admin has signed these decimals for the asset.
    fn check_decimals(&self, py: Python<'_>, asset: String, decimals: u8) -> Answer {
        self.call(py, None, move |client| client.check_decimals(&asset.parse()?, decimals))
    }

    /// Takes a snapshot, and returns the number of requests in it.
    fn snapshot(&self, py: Python<'_>) -> Answer {
        self.call(py, None, |client| Ok(client.snapshot()?.as_of))
    }

    fn prepare(&self, py: Python<'_>, key: Key, unsigned: String, timeout: Option<f64>) -> Answer {
        self.call(py, timeout, move |client| {
            let (operation, options) = read_unsigned::<Box<RawValue>>(&unsigned)?;
            client.prepare(&operation, options.terms()?, &key.0)
        })
    }

    fn send(&self, py: Python<'_>, signed: Vec<String>, timeout: Option<f64>) -> Answer {
        self.call(py, timeout, move |client| {
            let requests: Result<Vec<AnyRequest>> = signed.iter().map(|json| parse(json)).collect();
            unless_refused(client.send(&requests?)?)
        })
    }

    /// Returns a copy that signs its reads as a trader, as an asset's custodian, or else as the admin.
    fn reading_as(&self, key: &Key, trader: Option<&str>, asset: Option<&str>) -> PyResult<Self> {
        let home = match (trader, asset) {
            (Some(trader), _) => exchange::trader_key(&name(trader)?),
            (None, Some(asset)) => exchange::asset_key(&name(asset)?),
            (None, None) => F::default(),
        };
        Ok(Self(self.0.reading_as(home, &key.0)))
    }

    fn id_of(&self, signed: &str) -> PyResult<String> {
        let id = parse(signed).and_then(|request| Ok(self.0.id_of(&request)?));
        id.map(|id| id.to_string()).map_err(raise)
    }

    /// Returns a list with the receipt of the request `id`, or an empty list if there is no receipt.
    fn receipt(&self, py: Python<'_>, id: String, timeout: Option<f64>) -> Answer {
        self.call(py, timeout, move |client| {
            unless_refused(client.receipt_by_id(parse(&to_json(&id))?)?.into_iter().collect())
        })
    }

    fn wait_final(&self, py: Python<'_>, report: String, timeout: f64) -> Answer {
        self.call(py, None, move |client| {
            client.wait(&parse(&report)?, Status::Final, seconds(timeout)?)
        })
    }

    fn get(&self, py: Python<'_>, path: String, query: Vec<(String, String)>) -> Answer {
        self.call(py, None, move |client| {
            let query: Vec<_> = query.iter().map(|(name, value)| (&**name, &**value)).collect();
            client.api.get::<Box<RawValue>>(&path, &query)
        })
    }

    fn events(
        &self,
        after: Option<&str>,
        since: u64,
        follow: bool,
        timeout: Option<f64>,
    ) -> PyResult<Events> {
        let after =
            after.map(|cursor| parse::<EventId>(&to_json(&cursor))).transpose().map_err(raise)?;
        let (client, cancelled) = self.cancellable(timeout)?;
        let events = client.events(after.map_or(Start::Since(since), Start::After), follow);
        Ok(Events { events: Arc::new(Mutex::new(events)), cancelled })
    }

    fn verify(&self, py: Python<'_>, audit: String) -> Answer {
        let (client, cancelled) = self.cancellable(None)?;
        blocking(py, &cancelled, move || {
            Audit::run(&audit, |trust, grounds, receipts| {
                client.verify_with(trust, grounds, &built_in(), receipts)
            })
        })
    }
}

/// A stream of [`sumac_sdk::Events`], each as JSON text.
#[pyclass(frozen, module = "sumac._native")]
pub struct Events {
    events: Arc<Mutex<sumac_sdk::Events>>,
    cancelled: Arc<AtomicBool>,
}

#[pymethods]
impl Events {
    fn next(&self, py: Python<'_>) -> PyResult<Option<String>> {
        let events = self.events.clone();
        blocking(py, &self.cancelled, move || {
            Ok(events.lock().next().transpose()?.as_ref().map(to_json))
        })
    }
}
