//! Calls to a service's routes, with nothing checked but their form.

use std::io::Read;

use serde::{Serialize, de::DeserializeOwned};
use sumac_auditor::http;
use sumac_circuits::app::Page;
use sumac_prover_daemon::{
    Code, Problem,
    wire::{EpochReport, Health},
};
use ureq::{Agent, Body, http::Request};

use super::ClientError;

/// The longest answer that is read into memory.
const MAX_ANSWER_BYTES: u64 = 1 << 30;

/// A query's parameters.
pub type Query<'a> = &'a [(&'a str, &'a str)];

/// Plain calls to a service.
#[derive(Clone)]
pub struct Api {
    agent: Agent,
    base: String,
    token: Option<String>,
}

impl Api {
    /// Calls the service at `url`, with this bearer token.
    pub fn new(url: &str, token: Option<String>) -> Self {
        Self { agent: http::agent(), base: http::base(url).to_owned(), token }
    }

    /// `GET /v1{path}`.
    pub fn get<T: DeserializeOwned>(&self, path: &str, query: Query<'_>) -> Result<T, ClientError> {
        read(self.call("GET", path, query, Vec::new())?)
    }

    /// The same, where there may be no such thing.
    pub fn find<T: DeserializeOwned>(
        &self,
        path: &str,
        query: Query<'_>,
    ) -> Result<Option<T>, ClientError> {
        match self.get(path, query) {
            Err(ClientError::Problem(Problem { code: Code::NotFound, .. })) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Every item of a list that comes in pages.
    pub fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: Query<'_>,
    ) -> Result<Vec<T>, ClientError> {
        let (mut items, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let paging =
                [("limit", "1000")].into_iter().chain(cursor.as_deref().map(|c| ("cursor", c)));
            let page: Page<T> =
                self.get(path, &query.iter().copied().chain(paging).collect::<Vec<_>>())?;
            items.extend(page.items);
            cursor = page.next;
            if cursor.is_none() {
                return Ok(items);
            }
        }
    }

    /// Sends JSON to `/v1{path}`.
    pub fn send<T: DeserializeOwned>(
        &self,
        method: &str,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, ClientError> {
        read(self.call(method, path, &[], serde_json::to_vec(body).expect("a body is JSON"))?)
    }

    /// How the service stands, halted or not.
    pub fn health(&self) -> Result<Health, ClientError> {
        read(self.exchange("GET", "/health", &[], Vec::new())?.into_body())
    }

    /// Seals the open epoch, and returns the latest sealed one.
    pub fn seal(&self) -> Result<Option<EpochReport>, ClientError> {
        self.send("POST", "/seal", &())
    }

    /// The trace.
    pub fn trace(&self, compact: bool) -> Result<impl Read + use<>, ClientError> {
        Ok(self
            .call("GET", "/trace", &[("compact", &compact.to_string())], Vec::new())?
            .into_reader())
    }

    fn call(
        &self,
        method: &str,
        path: &str,
        query: Query<'_>,
        body: Vec<u8>,
    ) -> Result<Body, ClientError> {
        let response = self.exchange(method, path, query, body)?;
        if response.status().is_success() {
            Ok(response.into_body())
        } else {
            Err(read::<Problem>(response.into_body())?.into())
        }
    }

    fn exchange(
        &self,
        method: &str,
        path: &str,
        query: Query<'_>,
        body: Vec<u8>,
    ) -> Result<ureq::http::Response<Body>, ClientError> {
        let query = serde_urlencoded::to_string(query).expect("pairs of text");
        let mut request =
            Request::builder().method(method).uri(format!("{}/v1{path}?{query}", self.base));
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let run = || match body.is_empty() {
            true => self.agent.run(request.body(())?),
            false => self.agent.run(request.header("Content-Type", "application/json").body(body)?),
        };
        run().map_err(|error| ClientError::Transport(self.base.clone(), Box::new(error)))
    }
}

fn read<T: DeserializeOwned>(body: Body) -> Result<T, ClientError> {
    let bytes = body.into_with_config().limit(MAX_ANSWER_BYTES).read_to_vec();
    let bytes = bytes.map_err(|error| ClientError::Answer(error.to_string()))?;
    serde_json::from_slice(&bytes).map_err(|error| ClientError::Answer(error.to_string()))
}
