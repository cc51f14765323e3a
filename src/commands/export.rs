//! `export`.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Seek, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use sumac_auditor::{say, snarkjs};
use sumac_circuits::app::Registry;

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
    /// The file to write, or for snarkjs the folder [default: standard output]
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
            io::copy(&mut File::open(path).with_context(|| path.display().to_string())?, output)?;
        } else if *offline {
            connection.require_service(connection.directory.folder().genesis()?.service)?;
            sumac_prover_daemon::export(
                &connection.directory.folder(),
                registry,
                *compact,
                output,
            )?;
        } else {
            io::copy(&mut connection.public()?.trace(*compact)?, output)?;
        }
        Ok(())
    };
    match output {
        Some(folder) if *format == Format::Snarkjs => {
            let mut trace = tempfile::tempfile()?;
            write(&mut BufWriter::new(&trace))?;
            trace.rewind()?;
            say!(
                "wrote {} proofs to {}",
                snarkjs::export(trace, registry, folder)?,
                folder.display()
            );
            Ok(())
        }
        Some(path) => replace(path, write),
        None => write(&mut BufWriter::new(io::stdout())),
    }
}

/// Writes a file, and leaves any that was there alone unless that succeeds.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let partial = path.with_added_extension("partial");
    let mut file =
        BufWriter::new(File::create(&partial).with_context(|| path.display().to_string())?);
    let written = write(&mut file).and_then(|()| Ok(file.flush()?));
    written
        .and_then(|()| Ok(fs::rename(&partial, path)?))
        .inspect_err(|_| _ = fs::remove_file(&partial))
}
