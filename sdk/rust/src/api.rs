//! Calls to a service's routes, with nothing checked but their form.

use std::{
    io::Read,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};
use sumac_auditor::http;
use sumac_protocol::{F, signature::SecretKey};
use sumac_wire::{
    Code, EpochReport, Health, Problem,
    read::{READ_HEADER, SignedRead, Target},
};
use ureq::{
    Agent, Body,
    http::{Request, Response},
};

use crate::{
    ClientError, Result,
    patience::{Cancellable, Failure, Patience},
};

/// The longest answer that is read into memory.
const MAX_ANSWER_BYTES: u64 = 1 << 30;

/// With a timeout, a service that starts no answer in this time is asked again.
const SILENCE: Duration = Duration::from_secs(10);

/// With a timeout, an answer that stops for this long is broken off.
const STALL: Duration = Duration::from_secs(60);

/// A query's parameters.
pub type Query<'a> = &'a [(&'a str, &'a str)];

/// Plain calls to a service.
#[derive(Clone)]
pub struct Api {
    pub(crate) agent: Agent,
    pub(crate) patience: Patience,
    base: String,
    token: Option<String>,
    pub(crate) reader: Option<Arc<Reader>>,
}

/// Who signs the reads from a confidential app.
pub(crate) struct Reader {
    pub service: F,
    pub home: F,
    pub key: SecretKey,
}

/// What is sent, the same each time.
pub(crate) struct Call<'a> {
    pub method: &'a str,
    pub target: String,
    pub body: Vec<u8>,
}

impl<'a> Call<'a> {
    pub fn get(path: &str, query: impl Serialize) -> Self {
        let query = serde_urlencoded::to_string(query).expect("a query is flat");
        Self { method: "GET", target: format!("{path}?{query}"), body: Vec::new() }
    }

    pub fn with_body(method: &'a str, path: &str, body: &impl Serialize) -> Self {
        let body = serde_json::to_vec(body).expect("a body is JSON");
        Self { method, target: path.to_owned(), body }
    }
}

impl Api {
    /// Calls the service at `url`, with this bearer token. Each call is tried once.
    pub fn new(url: &str, token: Option<String>) -> Self {
        let base = http::base(url).to_owned();
        Self { agent: http::agent(), patience: Patience::default(), base, token, reader: None }
    }

    /// Gives each call this long. In that time it is repeated, with the same bytes, after a broken
    /// connection or an answer that says to try again.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { patience: Patience { timeout: Some(timeout), began: None, ..self.patience }, ..self }
    }

    /// Makes calls give up once the flag is set. A try that is under way still runs to its end.
    #[must_use]
    pub fn cancelled_by(self, cancelled: Arc<AtomicBool>) -> Self {
        Self { patience: Patience { cancelled, ..self.patience }, ..self }
    }

    /// `GET /v1{path}`.
    pub fn get<T: DeserializeOwned>(&self, path: &str, query: Query<'_>) -> Result<T> {
        self.json(&Call::get(path, query), &mut false)
    }

    /// The same, where there may be no such thing.
    pub fn find<T: DeserializeOwned>(&self, path: &str, query: Query<'_>) -> Result<Option<T>> {
        match self.get(path, query) {
            Err(ClientError::Problem(Problem { code: Code::NotFound, .. })) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Sends JSON to `/v1{path}`.
    pub fn send<T: DeserializeOwned>(
        &self,
        method: &str,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        self.json(&Call::with_body(method, path, body), &mut false)
    }

    /// `GET /v1{path}`, with the body read as it comes. The timeout is only for its start.
    pub fn stream(&self, path: &str, query: impl Serialize) -> Result<Box<dyn Read + Send>> {
        let call = Call::get(path, query);
        let body = self.retry(&mut false, |left| self.open(&call, left, None))?;
        Ok(Box::new(Cancellable(body.into_reader(), self.patience.cancelled.clone())))
    }

    /// How the service stands, halted or not.
    pub fn health(&self) -> Result<Health> {
        let call = Call::get("/health", ());
        self.retry(&mut false, |left| {
            let response = self.exchange(&call, left, left)?;
            match response.body().mime_type() {
                Some("application/json") => Ok(self.read(response.into_body())?),
                _ => Err(self.failure(response)),
            }
        })
    }

    /// Seals the open epoch, and returns the latest sealed one.
    pub fn seal(&self) -> Result<Option<EpochReport>> {
        self.json(&Call { method: "POST", ..Call::get("/seal", ()) }, &mut false)
    }

    /// The trace.
    pub fn trace(&self, compact: bool) -> Result<Box<dyn Read + Send>> {
        self.stream("/trace", [("compact", compact)])
    }

    /// Makes a call, and sets `retried` if it took more than one try.
    pub(crate) fn json<T: DeserializeOwned>(&self, call: &Call, retried: &mut bool) -> Result<T> {
        self.retry(retried, |left| Ok(self.read(self.open(call, left, left)?)?))
    }

    pub(crate) fn unreachable(&self, error: ureq::Error) -> ClientError {
        ClientError::Transport(self.base.clone(), Box::new(error))
    }

    fn retry<T>(
        &self,
        retried: &mut bool,
        attempt: impl Fn(Option<Duration>) -> Result<T, Failure>,
    ) -> Result<T> {
        let (patience, mut failures) = (self.patience.begin(), 0);
        loop {
            match attempt(patience.left("no answer came")?) {
                Ok(answer) => return Ok(answer),
                Err(failure) => patience.back_off(failure, failures)?,
            }
            (*retried, failures) = (true, failures + 1);
        }
    }

    fn open(
        &self,
        call: &Call,
        to_start: Option<Duration>,
        to_end: Option<Duration>,
    ) -> Result<Body, Failure> {
        let response = self.exchange(call, to_start, to_end)?;
        if response.status().is_success() {
            Ok(response.into_body())
        } else {
            Err(self.failure(response))
        }
    }

    fn failure(&self, response: Response<Body>) -> Failure {
        let status = response.status();
        let seconds = response.headers().get("retry-after").and_then(|value| value.to_str().ok());
        let retry_after = Duration::from_secs(seconds.and_then(|s| s.parse().ok()).unwrap_or(0));
        let error = match self.read::<Problem>(response.into_body()) {
            Ok(problem) => problem.into(),
            // A proxy's errors have a form of their own.
            Err(ClientError::Answer(_)) => {
                let mut problem = Code::Unknown.because(format!("the service answered {status}"));
                problem.status = status.as_u16();
                problem.retryable = matches!(problem.status, 408 | 429 | 500..);
                problem.into()
            }
            Err(error) => error,
        };
        Failure { error, retry_after }
    }

    /// One try, with limits on the time until the answer starts and until it ends.
    fn exchange(
        &self,
        Call { method, target, body }: &Call,
        to_start: Option<Duration>,
        to_end: Option<Duration>,
    ) -> Result<Response<Body>> {
        let mut request =
            Request::builder().method(*method).uri(format!("{}/v1{target}", self.base));
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        // Each try is signed afresh, since a signature soon expires.
        if let (Some(Reader { service, home, key }), "GET") = (self.reader.as_deref(), *method) {
            let (path, query) = target.split_once('?').unwrap_or((target, ""));
            let read = SignedRead::new(Target { service: *service, path, query }, *home, key);
            request = request.header(READ_HEADER, read.to_header());
        }
        // A `POST` without a length is sent in chunks. A server that has no use for its body then
        // closes the connection, under the next call.
        let run = || match *method == "GET" {
            true => self.run(request.body(())?, to_start, to_end),
            false => {
                let request = request.header("Content-Type", "application/json");
                self.run(request.body(&body[..])?, to_start, to_end)
            }
        };
        run().map_err(|error| self.unreachable(error))
    }

    fn run(
        &self,
        request: Request<impl ureq::AsSendBody>,
        to_start: Option<Duration>,
        to_end: Option<Duration>,
    ) -> Result<Response<Body>, ureq::Error> {
        let Some(to_start) = to_start else { return self.agent.run(request) };
        let silence = Some(to_start.min(SILENCE));
        let limits = self.agent.configure_request(request).timeout_global(to_end);
        let limits = limits.timeout_connect(silence).timeout_recv_response(silence);
        self.agent.run(limits.timeout_per_read(Some(STALL)).build())
    }

    fn read<T: DeserializeOwned>(&self, body: Body) -> Result<T> {
        let bytes = body.into_with_config().limit(MAX_ANSWER_BYTES).read_to_vec();
        let bytes = bytes.map_err(|error| self.unreachable(error))?;
        serde_json::from_slice(&bytes).map_err(|error| ClientError::Answer(error.to_string()))
    }
}
