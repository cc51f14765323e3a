//! `pin`: trusting a service's keys, and writing them into a pin file.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use sumac_host::{json::read_json, output::json_to, say};
use sumac_protocol::{
    encoding::Element,
    keys::{KeySet, PINS_VERSION, Pins},
};
use sumac_verdict::pinned::{add, choose};

/// The arguments.
#[derive(clap::Args)]
pub struct Arguments {
    /// The pin file. If it exists, the keys are added to it
    file: PathBuf,
    /// The service's id. A new file needs it
    #[arg(long, value_name = "ID")]
    service: Option<Element>,
    /// The keys.json of your own setup, or of a ceremony that you verified; or its folder. Without
    /// it, you trust whoever made the keys that the file has
    #[arg(long, value_name = "PATH")]
    keys: Option<PathBuf>,
}

pub(crate) fn pin(Arguments { file, service, keys }: &Arguments) -> Result<()> {
    let in_folder =
        |path: &PathBuf| if path.is_dir() { path.join("keys.json") } else { path.clone() };
    let keys: Option<KeySet> = keys.as_ref().map(|path| read_json(&in_folder(path))).transpose()?;
    let is_stdout = sumac_host::output::is_stdout(file);
    let mut pins = if file.exists() && !is_stdout {
        read_json(file)?
    } else {
        let service = service.context("a new pin file needs --service")?;
        ensure!(keys.is_some(), "a new pin file needs --keys");
        Pins { version: PINS_VERSION, service, keys: Vec::new() }
    };
    let Pins { version, service: pinned, .. } = pins;
    ensure!(
        version == PINS_VERSION,
        "the file has format {version}, which this build does not read"
    );
    ensure!(service.is_none_or(|id| id == pinned), "the file pins the service {pinned}");

    // With --keys, whatever else the file holds does not become the user's choice.
    let wanted = keys.map_or_else(|| pins.keys.clone(), |keys| keys.pins());
    choose(pins.service, &wanted)?;
    if add(&mut pins.keys, &wanted) {
        json_to(file, &pins)?;
    }
    for pin in wanted.iter().filter(|_| !is_stdout) {
        say!("pinned {:>8} 2^{:<2} {}", pin.role, pin.size, pin.fingerprint);
    }
    Ok(())
}
