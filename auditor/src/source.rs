//! Where an auditor's input comes from, and what they trust.

use std::{
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Serialize, de::DeserializeOwned};
use sumac_circuits::app::{Registry, from_json};
use sumac_protocol::{
    upgrade::Takeover,
    verifier::{AppRules, Bookmark, Observer, Report, TraceError, Trust, follow_trace},
};

use sumac_wire::text;

use crate::{grounds::ReadQueue, http, output};

/// The longest file or answer that is not a trace.
pub(crate) const MAX_SMALL_BYTES: u64 = 16 << 20;

/// How long a service may stay silent in the middle of an answer.
const STALL: Duration = Duration::from_secs(60);

/// One client for all calls, so that a replica keeps its connection from round to round.
static AGENT: LazyLock<ureq::Agent> = LazyLock::new(http::agent);

/// The new operators that a command's user follows.
#[derive(clap::Args)]
pub struct Takeovers {
    /// Follow this new operator of a published service, whom the old one did not name
    #[arg(long, env = "SUMAC_ACCEPT_TAKEOVER", value_delimiter = ',', value_name = "POSITION:KEY")]
    pub accept_takeover: Vec<Takeover>,
}

/// Where a command's user reads a token's queue.
#[derive(clap::Args)]
pub(crate) struct Chain {
    /// An Ethereum node's JSON-RPC, at which `sumac` matches a token's deposits and exits
    #[arg(long, env = "SUMAC_ETHEREUM_RPC", hide_env_values = true, value_name = "URL")]
    ethereum_rpc: Option<String>,
}

impl Chain {
    /// The node, if one is named and this program can `read` from it.
    pub fn with(&self, read: Option<ReadQueue>) -> Option<(String, ReadQueue)> {
        self.ethereum_rpc.clone().filter(|url| !url.is_empty()).zip(read)
    }
}

/// What a command's user trusts.
#[derive(clap::Args)]
pub struct TrustArguments {
    /// The service and the keys to trust. With several traces, give one for each
    #[arg(long, env = "SUMAC_PINS", value_name = "FILE")]
    pins: Vec<PathBuf>,
    /// Accept development keys, for which anyone can forge proofs
    #[arg(long)]
    allow_dev_keys: bool,
    #[command(flatten)]
    takeovers: Takeovers,
}

impl TrustArguments {
    /// What is trusted of one service.
    pub fn read(&self) -> Result<Trust> {
        ensure!(self.pins.len() <= 1, "one trace takes one --pins");
        Ok(self.read_each()?.swap_remove(0))
    }

    /// What is trusted of each pinned service; or, if there is none, of any service.
    pub fn read_each(&self) -> Result<Vec<Trust>> {
        let any = Trust {
            allow_development_keys: self.allow_dev_keys,
            takeovers: self.takeovers.accept_takeover.clone(),
            ..Trust::default()
        };
        let pinned = |path: &PathBuf| Ok(Trust { pins: Some(read_json(path)?), ..any.clone() });
        if self.pins.is_empty() { Ok(vec![any]) } else { self.pins.iter().map(pinned).collect() }
    }
}

/// A trace file, `-` for standard input, or a service's URL.
pub struct Source<'a>(pub &'a str);

impl Source<'_> {
    /// Whether it is a URL.
    pub fn is_live(&self) -> bool {
        self.0.starts_with("http://") || self.0.starts_with("https://")
    }

    /// The trace. A live service leaves out what the checkpoint of size `after` covers.
    pub fn trace(&self, after: u64) -> Result<Box<dyn BufRead>> {
        self.open(&format!("trace?after={after}"))
    }

    /// The same, and a live service leaves out the leaves too.
    pub fn compact_trace(&self, after: u64) -> Result<Box<dyn BufRead>> {
        self.open(&format!("trace?compact=true&after={after}"))
    }

    fn open(&self, route: &str) -> Result<Box<dyn BufRead>> {
        let input: Box<dyn Read> = match self.0 {
            _ if self.is_live() => Box::new(self.get(route)?),
            path => text::open(path.as_ref()).with_context(|| path.to_owned())?,
        };
        Ok(Box::new(BufReader::new(input)))
    }

    /// A short answer from a live service.
    pub fn text(&self, route: &str) -> Result<String> {
        Ok(io::read_to_string(self.get(route)?.take(MAX_SMALL_BYTES))?)
    }

    fn get(&self, route: &str) -> Result<impl Read + use<>> {
        let url = format!("{}/v1/{route}", http::base(self.0));
        let response = AGENT
            .get(&url)
            .config()
            .timeout_per_read(Some(STALL))
            .build()
            .call()
            .map_err(|error| anyhow!("{url}: {}", http::explain(&error)))?;
        ensure!(response.status().is_success(), "{url} answers {}", response.status());
        Ok(response.into_body().into_reader())
    }
}

/// [`follow_trace`], with the rules of an app in `registry`.
pub(crate) fn follow(
    input: impl BufRead,
    trust: &Trust,
    registry: &Registry,
    bookmark: Option<Bookmark>,
    observe: &mut Observer<'_>,
) -> Result<Report, TraceError> {
    follow_trace(
        input,
        trust,
        |name| registry.find(name).map(|app| app as &dyn AppRules),
        bookmark,
        observe,
    )
}

/// Reads a text file of at most 16 MiB.
pub fn read_text(path: &Path) -> Result<String> {
    text::read(path, MAX_SMALL_BYTES >> 20).with_context(|| path.display().to_string())
}

/// Reads a file of JSON of at most 16 MiB.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    from_json(&read_text(path)?).with_context(|| path.display().to_string())
}

/// Writes JSON to a place that a user has named, as [`output::write_to`] does.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(value)?;
    output::write_to(path, 0o666, |file| Ok(writeln!(file, "{json}")?))
}
