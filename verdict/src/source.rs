//! Where a trace comes from: a file, standard input, or a live service. See "The trace" in
//! `docs/protocol.md`.

use std::{
    io::{self, BufRead, BufReader, Read},
    path::Path,
    sync::LazyLock,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use sumac_framework::app::Registry;
use sumac_host::{
    http,
    text::{self, MAX_SMALL_BYTES},
};
use sumac_protocol::{
    service::AppRules,
    verifier::{Bookmark, Observer, Report, TraceError, Trust, follow_trace},
};

/// How long a service may stay silent in the middle of an answer.
const STALL: Duration = Duration::from_secs(60);

/// One client for all calls, so that a replica keeps its connection from round to round.
static AGENT: LazyLock<ureq::Agent> = LazyLock::new(http::agent);

/// A trace file, `-` for standard input, or a service's URL.
pub struct Source<'a>(pub &'a str);

impl Source<'_> {
    /// Returns whether the source is a service's URL.
    pub fn is_live(&self) -> bool {
        self.0.starts_with("http://") || self.0.starts_with("https://")
    }

    /// Opens the trace. A live service leaves out what the checkpoint of size `after` covers.
    pub fn trace(&self, after: u64) -> Result<Box<dyn BufRead>> {
        self.open(&format!("trace?after={after}"))
    }

    /// Opens the trace as [`Self::trace`] does, but asks a live service to leave out the leaves too.
    pub fn compact_trace(&self, after: u64) -> Result<Box<dyn BufRead>> {
        self.open(&format!("trace?compact=true&after={after}"))
    }

    fn open(&self, route: &str) -> Result<Box<dyn BufRead>> {
        let input: Box<dyn Read> = match self.0 {
            _ if self.is_live() => Box::new(self.get(route)?),
            path if path.contains(':') && !Path::new(path).exists() => {
                bail!(
                    "there is no file {path}, and a service's address starts with http:// or https://"
                )
            }
            path => text::open(path.as_ref()).with_context(|| path.to_owned())?,
        };
        Ok(Box::new(BufReader::new(input)))
    }

    /// Fetches a short answer from one of a live service's routes.
    pub fn text(&self, route: &str) -> Result<String> {
        Ok(io::read_to_string(self.get(route)?.take(MAX_SMALL_BYTES))?)
    }

    fn get(&self, route: &str) -> Result<impl Read + use<>> {
        let url = format!("{}/v1/{route}", http::base(self.0));
        let request = AGENT.get(&url).config().timeout_per_read(Some(STALL)).build();
        let response =
            request.call().map_err(|error| anyhow!("{url}: {}", http::explain(&error)))?;
        ensure!(response.status().is_success(), "{url} answers {}", response.status());
        Ok(response.into_body().into_reader())
    }
}

/// Verifies a trace with [`follow_trace`], under the rules of its app in `registry`.
pub fn follow(
    input: impl BufRead,
    trust: &Trust,
    registry: &Registry,
    bookmark: Option<Bookmark>,
    observe: &mut Observer<'_>,
) -> Result<Report, TraceError> {
    let rules = |name: &str| registry.find(name).map(|app| app as &dyn AppRules);
    follow_trace(input, trust, rules, bookmark, observe)
}
