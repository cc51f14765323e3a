//! `bench`.

use anyhow::Result;
use sumac_bench::{Options, Platform};
use sumac_host::say;
use sumac_keys::Secrets;

use super::{Backend, logging::Verbosity};
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    backend: Backend,
    #[command(flatten)]
    verbosity: Verbosity,
    /// Print one JSON object: the hardware, the back end and the figures
    #[arg(long)]
    json: bool,
}

pub fn run(
    Arguments { options, backend, verbosity, json }: &Arguments,
    version: String,
) -> Result<()> {
    verbosity.start();
    let selection = backend.select()?;
    sumac_host::remark!("{}", selection.reason);
    let platform =
        Platform { devices: selection.devices, secrets: Secrets::development(), version };
    let report = sumac_bench::run(options, &platform)?;
    if *json {
        output::json(&report);
    } else {
        say!("{report}");
    }
    Ok(())
}
