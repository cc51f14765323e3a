//! What to run, and at which size.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::{ValueEnum, value_parser};
use serde::{Deserialize, Serialize};
use strum::Display;
use sumac_protocol::keys::Protocol;

use crate::{Distribution, Hardware, Workload};

/// One of the benchmarks that `sumac bench` can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "kebab-case")]
pub enum Suite {
    /// The MSMs in G1 and G2, and the NTT
    Kernels,
    /// FP64 limbs and batch-affine additions on a GPU, beside the methods that proofs use
    Arithmetic,
    /// One proof and its setup, beside bellman and arkworks, and the ledger's proofs
    Prover,
    /// Making the ledger's keys, taking them from the cache, and loading them
    Keys,
    /// Witness generation, beside bellman's synthesis
    Witness,
    /// Durable requests over HTTP with proving paused, and how that bears growth
    Execute,
    /// The audit of a store
    Audit,
    /// The verifier's time and memory
    Verify,
    /// A replica's CPU time for a transfer, beside one Ed25519 check
    Replica,
    /// Signed requests over HTTP until they are final
    E2e,
    /// Protocol 2 beside protocol 1: operations a second, and the time from a seal to final
    Protocols,
    /// Dispatch to 64 workers, whose proving times are simulated. It needs nats-server
    Farm,
    /// Memory under five times the load that can be proved
    Overload,
    /// A month of epochs on a fast clock, with simulated proofs. It needs nats-server
    Soak,
    /// The token's gas and bytes on an EVM, for Piperine's workload
    Ethereum,
}

/// How much a suite does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "kebab-case")]
pub enum Size {
    /// The suite does only enough to show that it runs.
    Tiny,
    /// The suite takes about a minute on two cores.
    Quick,
    /// The suite runs at the size for which the targets are set.
    Full,
}

/// The command line of `sumac bench`, except for the back end and the form of the output.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "BenchOptions")]
pub struct Options {
    /// What to measure
    pub suite: Suite,
    /// Take about a minute on two cores [the default for audit and e2e without a GPU]
    #[arg(long, group = "size")]
    pub quick: bool,
    /// Run the full size, even where that takes hours without a GPU
    #[arg(long, group = "size")]
    pub full: bool,
    /// Only show that the suite runs
    #[arg(long, group = "size")]
    pub tiny: bool,
    /// The protocol to measure, except in kernels, arithmetic, replica, ethereum and protocols [default: 1]
    #[arg(long, value_name = "1|2")]
    pub protocol: Option<Protocol>,
    /// The records to preload, in execute, audit, e2e and protocols
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(20..=1_000_000_000))]
    pub records: Option<u64>,
    /// The largest circuit or MSM, as a power of two
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(4..=24))]
    pub log_size: Option<u8>,
    /// The most requests that may wait for a proof in e2e, which then sends at least as many. Under
    /// protocol 2 this bounds the length of an epoch [default: the daemon's]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=100_000_000))]
    pub backlog: Option<u64>,
    /// Only these workloads of e2e
    #[arg(long, value_delimiter = ',', value_name = "NAME,..")]
    pub workload: Vec<Workload>,
    /// Only this choice of keys in e2e
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    pub distribution: Vec<Distribution>,
    /// Leave bellman and arkworks out of prover
    #[arg(long)]
    pub alone: bool,
    /// Also write the JSON, and e2e's chart, to this folder. Runs of e2e add up in one file
    #[arg(long, value_name = "DIR")]
    pub save: Option<PathBuf>,
}

impl Options {
    /// Refuses a flag that the suite would ignore.
    pub(crate) fn check(&self) -> Result<()> {
        use Suite::{Audit, E2e, Execute, Kernels, Keys, Protocols, Prover, Witness};
        let sized = [Kernels, Prover, Keys, Witness, Audit, E2e, Protocols];
        let flags: [(&str, bool, &[Suite]); 6] = [
            ("records", self.records.is_some(), &[Execute, Audit, E2e, Protocols]),
            ("log-size", self.log_size.is_some(), &sized),
            ("backlog", self.backlog.is_some(), &[E2e]),
            ("workload", !self.workload.is_empty(), &[E2e]),
            ("distribution", !self.distribution.is_empty(), &[E2e]),
            ("alone", self.alone, &[Prover]),
        ];
        for (flag, given, suites) in flags {
            ensure!(!given || suites.contains(&self.suite), "{} takes no --{flag}", self.suite);
        }
        self.check_protocol()
    }

    fn check_protocol(&self) -> Result<()> {
        use Suite::{Arithmetic, Ethereum, Kernels, Protocols, Replica};
        let reason = match (self.suite, self.protocol) {
            (Protocols, Some(_)) => bail!("protocols takes no --protocol: it measures both"),
            (_, None | Some(Protocol::SetHash)) => return Ok(()),
            (Kernels | Arithmetic, _) => "both protocols use the same kernels",
            (Replica | Ethereum, _) => "a published service runs on protocol 1",
            _ => return Ok(()),
        };
        bail!("{} takes no --protocol 2: {reason}", self.suite)
    }

    pub(crate) fn size(&self, hardware: &Hardware) -> Size {
        let slow = hardware.gpus.is_empty() && matches!(self.suite, Suite::Audit | Suite::E2e);
        match self {
            Self { tiny: true, .. } => Size::Tiny,
            Self { quick: true, .. } => Size::Quick,
            Self { full: true, .. } => Size::Full,
            _ if hardware.emulated => Size::Tiny,
            _ if slow => {
                progress!("With no GPU the full size takes hours, so it runs only with --full.");
                Size::Quick
            }
            _ => Size::Full,
        }
    }
}
