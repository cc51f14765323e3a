//! The flags that several of the auditor's commands share.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use sumac_host::json::read_json;
use sumac_protocol::{encoding::Element, trace::upgrade::Takeover, verifier::Trust};
use sumac_verdict::{Grounds, ReadQueue};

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
    /// Returns grounds that have the node, if one is named and this program can `read` from it.
    pub fn grounds(&self, read: Option<ReadQueue>) -> Grounds {
        let mut grounds = Grounds::default();
        grounds.chain = self.ethereum_rpc.clone().filter(|url| !url.is_empty()).zip(read);
        grounds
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
    /// Reads what the user trusts of one service.
    pub fn read(&self) -> Result<Trust> {
        ensure!(self.pins.len() <= 1, "one trace takes one --pins");
        Ok(self.read_each()?.swap_remove(0))
    }

    /// Reads what the user trusts of each pinned service or, without pin files, of any service.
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

/// What is trusted of `service`, whose trace is one of `traces`. If each trace has a pin file, another
/// service's pins make it invalid, as they would alone. If there are fewer, its own are missing.
pub(crate) fn trust_for(trusts: &[Trust], traces: usize, service: Element) -> Trust {
    match trusts.iter().find(|trust| pinned(trust) == Some(service)) {
        Some(own) => own.clone(),
        None if trusts.len() < traces => Trust { pins: None, ..trusts[0].clone() },
        None => trusts[0].clone(),
    }
}

pub(crate) fn pinned(trust: &Trust) -> Option<Element> {
    trust.pins.as_ref().map(|pins| pins.service)
}
