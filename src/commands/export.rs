//! `export`.

use std::{
    io::{self, BufWriter, Seek, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use sumac_auditor::snarkjs;
use sumac_framework::app::Registry;
use sumac_host::{
    output::{is_stdout, write_to},
    say, text,
};

use super::connection::Connection;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// JSON lines, for `sumac verify`
    Trace,
    /// Every key, proof and list of inputs in a file of its own, for other Groth16 verifiers
    Snarkjs,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// What to write
    #[arg(long, default_value = "trace", requires_if("snarkjs", "output"))]
    format: Format,
    /// The file to write, or for snarkjs the folder [default: -, which is standard output]
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Leave out the receipts' leaves
    #[arg(long)]
    compact: bool,
    /// Read the service's folder, while no daemon has it open
    #[arg(long)]
    offline: bool,
    /// Read this trace file, and not a service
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
            connection.require_service(connection.directory.folder().genesis()?.service)?;
            sumac_prover_daemon::export(
                &connection.directory.folder(),
                registry,
                *compact,
                output,
            )?;
        } else {
            let mut trace = connection.public()?.trace(*compact)?;
            io::copy(&mut trace, output).context("the trace is cut short")?;
        }
        Ok(())
    };
    match output {
        Some(folder) if *format == Format::Snarkjs => {
            ensure!(!is_stdout(folder), "the snarkjs format is a folder, and cannot be printed");
            let mut trace = BufWriter::new(tempfile::tempfile()?);
            write(&mut trace)?;
            let mut trace = trace.into_inner()?;
            trace.rewind()?;
            say!(
                "wrote {} proofs to {}",
                snarkjs::export(trace, registry, folder)?,
                folder.display()
            );
            Ok(())
        }
        path => replace(path.as_deref().unwrap_or("-".as_ref()), write),
    }
}

/// Writes something public to the place that a user has named, as [`write_to`] does.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    write_to(path, 0o666, write)
}
