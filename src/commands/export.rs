//! `export`.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use sumac_circuits::app::Registry;

use super::connection::Connection;

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Leave out the receipts' leaves
    #[arg(long)]
    compact: bool,
    /// Read the service's folder, while no daemon has it open
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(
    Arguments { output, compact, offline, connection }: &Arguments,
    registry: &Registry,
) -> Result<()> {
    let write = |output: &mut dyn Write| {
        if *offline {
            sumac_prover_daemon::export(
                &connection.directory.folder(),
                registry,
                *compact,
                output,
            )?;
        } else {
            io::copy(&mut connection.public().trace(*compact)?, output)?;
        }
        Ok(())
    };
    match output {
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
