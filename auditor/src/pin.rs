//! `pin`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use sumac_protocol::{
    encoding::Element,
    keys::{KeySet, PINS_VERSION, Pins},
};

use crate::{
    say,
    source::{read_json, write_json},
    verdict::Verdict,
};

/// The arguments.
#[derive(clap::Args)]
pub struct Arguments {
    /// The pin file. If it exists, the keys are added to it
    file: PathBuf,
    /// The service's id. A new file needs it
    #[arg(long, value_name = "ID")]
    service: Option<Element>,
    /// The keys.json of your own setup, or of a ceremony that you verified; or its folder
    #[arg(long, value_name = "PATH")]
    keys: PathBuf,
}

pub(crate) fn run(arguments: &Arguments) -> ExitCode {
    pin(arguments).map_or_else(|error| Verdict::from(error).print(false), |()| ExitCode::SUCCESS)
}

fn pin(Arguments { file, service, keys }: &Arguments) -> Result<()> {
    let keys: KeySet =
        read_json(&if keys.is_dir() { keys.join("keys.json") } else { keys.clone() })?;
    let mut pins = if file.exists() {
        read_json(file)?
    } else {
        let service = service.context("a new pin file needs --service")?;
        Pins { version: PINS_VERSION, service, keys: Vec::new() }
    };
    ensure!(
        pins.version == PINS_VERSION,
        "the file has format {}, which this build does not read",
        pins.version
    );
    ensure!(
        service.is_none_or(|id| id == pins.service),
        "the file pins the service {}",
        pins.service
    );
    for pin in keys.pins() {
        if !pins.keys.contains(&pin) {
            say!("pinned {:>8} 2^{:<2} {}", pin.role, pin.size, pin.fingerprint);
            pins.keys.push(pin);
        }
    }
    write_json(file, &pins)
}
