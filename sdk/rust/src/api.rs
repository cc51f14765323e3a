//! Calls to a service's routes, with nothing checked but their form.

use std::{
    io::{BufReader, Read},
    path::Path,
    sync::{Arc, OnceLock, atomic::AtomicBool},
    time::Duration,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sumac_framework::app::Invalid;
use sumac_host::http::{self, Roots};
use sumac_protocol::{F, encoding::Element, service::ServiceId, signature::SecretKey};
use sumac_wire::{
    Code, EpochReport, Health, Problem,
    last_line::{LAST_LINE, LastLine},
    read::{READ_HEADER, SignedRead, Target},
};
use ureq::{
    Agent, Body,
    http::{Request, Response},
};

use crate::{
    ClientError, Result,
    deadline::{Deadline, Failure, Limited, retry_pauses},
};

/// The longest answer that is read into memory.
const MAX_ANSWER_BYTES: u64 = 1 << 30;

/// With a timeout, a service that starts no answer in this time is asked again.
const SILENCE: Duration = Duration::from_secs(10);

/// With a timeout, an answer that stops for this long is broken off.
const STALL: Duration = Duration::from_secs(60);

const NO_ANSWER: &str = "no answer came";

/// The parameters of a URL's query, as pairs of a name and a value.
pub type Query<'a> = &'a [(&'a str, &'a str)];

/// An HTTP client for a service's routes, which checks only the form of the answers.
#[derive(Clone)]
pub struct Api {
    agent: Agent,
    pub(crate) deadline: Deadline,
    base: String,
    bearer: Option<String>,
    plain_http: bool,
    recipient: Option<Arc<Recipient>>,
    pub(crate) reader: Option<Arc<Reader>>,
}

/// The only service that may be given the token.
struct Recipient {
    service: Element,
    /// Set once that service has answered at the URL.
    found: OnceLock<()>,
}

/// Who signs the reads from a confidential app.
pub(crate) struct Reader {
    pub service: ServiceId,
    pub home: F,
    pub key: SecretKey,
}

/// What is sent, the same at each try.
#[derive(Clone)]
pub(crate) struct Call<'a> {
    method: &'a str,
    target: String,
    body: Vec<u8>,
    /// Whether the timeout covers only the start of the answer.
    is_stream: bool,
}

impl<'a> Call<'a> {
    pub fn get(path: &str, query: impl Serialize) -> Self {
        Self { method: "GET", target: format!("{path}?"), body: Vec::new(), is_stream: false }
            .and(query)
    }

    pub fn with_body(method: &'a str, path: &str, body: &impl Serialize) -> Self {
        let body = serde_json::to_vec(body).expect("a body is JSON");
        Self { method, target: path.to_owned(), body, is_stream: false }
    }

    /// Adds parameters to the query.
    pub fn and(mut self, query: impl Serialize) -> Self {
        self.target += if self.target.ends_with('?') { "" } else { "&" };
        self.target += &serde_urlencoded::to_string(query).expect("a query is flat");
        self
    }
}

impl Api {
    /// Creates a client of the service at `url`, with an optional bearer token. Each call is tried once.
    ///
    /// A call fails if it would carry the token over plain HTTP to another host, unless
    /// `SUMAC_PLAIN_HTTP` or [`Self::with_plain_http`] allows that.
    pub fn new(url: &str, token: Option<String>) -> Self {
        Self {
            agent: http::agent(),
            deadline: Deadline::default(),
            base: http::base(url).to_owned(),
            bearer: token,
            plain_http: http::plain_http(),
            recipient: None,
            reader: None,
        }
    }

    /// Makes calls with this bearer token.
    #[must_use]
    pub fn with_token(self, token: String) -> Self {
        Self { bearer: Some(token), ..self }
    }

    /// Sets whether the bearer token may be sent over plain HTTP to another host.
    #[must_use]
    pub fn with_plain_http(self, plain_http: bool) -> Self {
        Self { plain_http, ..self }
    }

    /// Trusts the certificates in this PEM file, and no others.
    pub fn trusting(self, ca_file: &Path) -> Result<Self> {
        let roots = Roots::in_file(ca_file).map_err(ClientError::in_file(ca_file))?;
        Ok(self.with_roots(&roots))
    }

    /// Trusts these certificates, and no others.
    #[must_use]
    pub fn with_roots(self, roots: &Roots) -> Self {
        Self { agent: http::agent_trusting(roots), ..self }
    }

    /// Pins the service id. Before the first call, the client asks which service answers, without
    /// sending the bearer token, and fails unless it is `service`.
    #[must_use]
    pub fn only_for(self, service: Element) -> Self {
        Self { recipient: Some(Arc::new(Recipient { service, found: OnceLock::new() })), ..self }
    }

    /// Sets each call's timeout. Until the timeout, a call is retried with the same bytes after a broken
    /// connection or an answer that says to try again.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { deadline: Deadline { timeout: Some(timeout), began: None, ..self.deadline }, ..self }
    }

    /// Cancels calls once the flag is set. An attempt that is in progress still runs to its end.
    #[must_use]
    pub fn cancelled_by(self, cancelled: Arc<AtomicBool>) -> Self {
        Self { deadline: Deadline { cancelled, ..self.deadline }, ..self }
    }

    /// Calls `GET /v1{path}` and parses the JSON answer.
    pub fn get<T: DeserializeOwned>(&self, path: &str, query: Query<'_>) -> Result<T> {
        self.json(&Call::get(path, query), &mut false)
    }

    /// Calls `GET /v1{path}` and parses the JSON answer. Returns `None` if the resource does not exist.
    pub fn find<T: DeserializeOwned>(&self, path: &str, query: Query<'_>) -> Result<Option<T>> {
        match self.get(path, query) {
            Err(ClientError::Problem(Problem { code: Code::NotFound, .. })) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Sends `body` as JSON to `/v1{path}`, and parses the JSON answer.
    pub fn send<T: DeserializeOwned>(
        &self,
        method: &str,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        self.json(&Call::with_body(method, path, body), &mut false)
    }

    /// Calls `GET /v1{path}` on a route that does not answer in JSON, and streams the body. The timeout
    /// covers only the start of the answer. A truncated body ends in an error, even behind a proxy.
    pub fn stream(&self, path: &str, query: impl Serialize) -> Result<Box<dyn Read + Send>> {
        let last_line = LastLine::random();
        let body = self.body(Call::get(path, query).and([(LAST_LINE, &last_line)]))?;
        Ok(Box::new(last_line.ending(BufReader::new(body))))
    }

    /// Streams the trace for a verifier, which detects truncation by the operator's signed end mark.
    /// Except for genesis, the entries that the checkpoint of size `after` covers are left out.
    pub fn trace_to_verify(&self, compact: bool, after: u64) -> Result<Box<dyn Read + Send>> {
        let query = [("compact", compact.to_string()), ("after", after.to_string())];
        self.body(Call::get("/trace", query))
    }

    /// Streams an answer as it arrives, with nothing to show that it is complete.
    pub(crate) fn body(&self, call: Call) -> Result<Box<dyn Read + Send>> {
        let call = Call { is_stream: true, ..call };
        let body = self.retry(&mut false, |left| self.open(&call, left))?.into_reader();
        let until_cancelled = Deadline { timeout: None, ..self.deadline.clone() };
        Ok(Box::new(Limited(body, until_cancelled, NO_ANSWER)))
    }

    /// Fetches the service's health report, even if the service is halted.
    pub fn health(&self) -> Result<Health> {
        self.retry(&mut false, |left| self.try_health(left))
    }

    /// Fetches the id that the service at the URL claims to have, without sending the token.
    pub fn service(&self) -> Result<Element> {
        let public = self.public();
        public.retry(&mut false, |left| public.try_service(left))
    }

    /// Seals the open epoch, and returns the latest sealed epoch, if there is one.
    pub fn seal(&self) -> Result<Option<EpochReport>> {
        self.json(&Call { method: "POST", ..Call::get("/seal", ()) }, &mut false)
    }

    /// Streams the service's trace, without leaves if `compact`. A truncated trace ends in an error.
    pub fn trace(&self, compact: bool) -> Result<Box<dyn Read + Send>> {
        self.stream("/trace", [("compact", compact)])
    }

    /// Makes a call, and sets `retried` if it took more than one try.
    pub(crate) fn json<T: DeserializeOwned>(&self, call: &Call, retried: &mut bool) -> Result<T> {
        self.retry(retried, |left| Ok(self.read(self.open(call, left)?)?))
    }

    pub(crate) fn unreachable(&self, error: ureq::Error) -> ClientError {
        ClientError::Transport(self.base.clone(), Box::new(error))
    }

    /// Fails if a call to `url` would expose the token.
    pub(crate) fn require_confidential(&self, url: &str) -> Result<()> {
        let is_allowed = self.plain_http || self.bearer.is_none();
        Ok(http::require_confidential(url, is_allowed)
            .map_err(|error| Invalid(error.to_string()))?)
    }

    fn public(&self) -> Self {
        Self { bearer: None, recipient: None, reader: None, ..self.clone() }
    }

    fn try_health<T: DeserializeOwned>(&self, left: Option<Duration>) -> Result<T, Failure> {
        let response = self.exchange(&Call::get("/health", ()), left)?;
        match response.body().mime_type() {
            Some("application/json") => Ok(self.read(response.into_body())?),
            _ => Err(self.failure(response)),
        }
    }

    fn try_service(&self, left: Option<Duration>) -> Result<Element, Failure> {
        /// What a daemon's health has in common with a replica's.
        #[derive(Deserialize)]
        struct Named {
            service: Element,
        }
        self.try_health(left).map(|Named { service }| service)
    }

    fn require_recipient(&self, left: Option<Duration>) -> Result<(), Failure> {
        let Some(Recipient { service, found }) = self.recipient.as_deref() else { return Ok(()) };
        if found.get().is_none() {
            let answering = self.public().try_service(left)?;
            if answering != *service {
                return Err(ClientError::OtherService(answering).into());
            }
            _ = found.set(());
        }
        Ok(())
    }

    fn retry<T>(
        &self,
        retried: &mut bool,
        attempt: impl Fn(Option<Duration>) -> Result<T, Failure>,
    ) -> Result<T> {
        let (deadline, mut next_pause) = (self.deadline.begin(), retry_pauses());
        let left = || deadline.left(NO_ANSWER);
        loop {
            match self.require_recipient(left()?).and_then(|()| attempt(left()?)) {
                Ok(answer) => return Ok(answer),
                Err(failure) => deadline.back_off(failure, next_pause())?,
            }
            *retried = true;
        }
    }

    fn open(&self, call: &Call, left: Option<Duration>) -> Result<Body, Failure> {
        let response = self.exchange(call, left)?;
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

    /// Makes one try of a call that has this much time `left`.
    fn exchange(&self, call: &Call, left: Option<Duration>) -> Result<Response<Body>> {
        let Call { method, target, body, is_stream } = call;
        let url = format!("{}/v1{target}", self.base);
        let mut request = Request::builder().method(*method).uri(&url);
        if let Some(bearer) = &self.bearer {
            self.require_confidential(&url)?;
            request = request.header("Authorization", format!("Bearer {bearer}"));
        }
        // Each try is signed afresh, since a signature soon expires.
        if let (Some(Reader { service, home, key }), "GET") = (self.reader.as_deref(), *method) {
            let (path, query) = target.split_once('?').unwrap_or((target, ""));
            let read = SignedRead::new(Target { service: *service, path, query }, *home, key);
            request = request.header(READ_HEADER, read.to_header());
        }
        // A `POST` without a length is sent in chunks. A server that has no use for its body then
        // closes the connection, under the next call.
        let response = if *method == "GET" {
            self.run(request.body(()), left, *is_stream)
        } else {
            let request = request.header("Content-Type", "application/json");
            self.run(request.body(&body[..]), left, *is_stream)
        };
        response.map_err(|error| self.unreachable(error))
    }

    fn run(
        &self,
        request: ureq::http::Result<Request<impl ureq::AsSendBody>>,
        left: Option<Duration>,
        is_stream: bool,
    ) -> Result<Response<Body>, ureq::Error> {
        let Some(left) = left else { return self.agent.run(request?) };
        let (silence, whole) = (Some(left.min(SILENCE)), (!is_stream).then_some(left));
        let limits = self.agent.configure_request(request?).timeout_global(whole);
        let limits = limits.timeout_connect(silence).timeout_recv_response(silence);
        self.agent.run(limits.timeout_per_read(Some(STALL)).build())
    }

    fn read<T: DeserializeOwned>(&self, body: Body) -> Result<T> {
        let bytes = body.into_with_config().limit(MAX_ANSWER_BYTES).read_to_vec();
        let bytes = bytes.map_err(|error| self.unreachable(error))?;
        serde_json::from_slice(&bytes).map_err(|error| ClientError::Answer(error.to_string()))
    }
}
