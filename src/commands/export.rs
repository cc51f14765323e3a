//! `export`.

use std::{
    io::{self, BufWriter, Seek, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use sumac_auditor::snarkjs;
use sumac_framework::app::Registry;
use sumac_host::{
    files::ORDINARY,
    output::{is_stdout, write_to},
    say, text,
};
use sumac_protocol::keys::Protocol;

use super::Connection;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// JSON lines, for `sumac verify`
    Trace,
    /// Every key, proof and list of inputs in a file of its own, for other Groth16 verifiers
    Snarkjs,
    /// The like for protocol 2, whose proofs are not plain Groth16, for scripts/verify_two_rounds.py
    TwoRounds,
}

impl Format {
    /// The protocol whose proofs this format holds, if it is a folder of proofs.
    fn protocol(self) -> Option<Protocol> {
        match self {
            Self::Trace => None,
            Self::Snarkjs => Some(Protocol::SetHash),
            Self::TwoRounds => Some(Protocol::EpochSum),
        }
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The output's format
    #[arg(long, default_value = "trace", requires_ifs([("snarkjs", "output"), ("two-rounds", "output")]))]
    format: Format,
    /// The file to write, or for snarkjs and two-rounds the folder [default: -, which is standard output]
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Leave out the receipts' leaves
    #[arg(long)]
    compact: bool,
    /// Read the service's folder directly. No daemon may have it open
    #[arg(long)]
    offline: bool,
    /// Read this trace file instead of a service
    #[arg(long, value_name = "FILE", conflicts_with_all = ["offline", "compact"])]
    from: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let Arguments { format, output, compact, offline, from, connection } = arguments;
    let write = |output: &mut dyn Write| {
        if let Some(path) = from {
            io::copy(&mut text::open(path).with_context(|| path.display().to_string())?, output)?;
        } else if *offline {
            let folder = connection.directory.folder();
            connection.require_service(folder.genesis()?.service)?;
            sumac_prover_daemon::export(&folder, registry, *compact, output)?;
        } else {
            let mut trace = connection.public()?.trace(*compact)?;
            io::copy(&mut trace, output).context("the trace is cut short")?;
        }
        Ok(())
    };
    match (output, format.protocol()) {
        (Some(folder), Some(protocol)) => {
            ensure!(!is_stdout(folder), "this format is a folder, and cannot be printed");
            let mut trace = BufWriter::new(tempfile::tempfile()?);
            write(&mut trace)?;
            let mut trace = trace.into_inner()?;
            trace.rewind()?;
            let proofs = snarkjs::export(trace, protocol, registry, folder)?;
            say!("wrote {proofs} proofs to {}", folder.display());
            Ok(())
        }
        (path, _) => write_to(path.as_deref().unwrap_or("-".as_ref()), ORDINARY, write),
    }
}
