//! `pin`, and the user's record of the keys that they have pinned on purpose.
//!
//! The record is in the state folder. It cannot be in the pin file, which anyone may have written.

use std::{io, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use sumac_protocol::{
    encoding::Element,
    keys::{KeySet, PINS_VERSION, Pin, Pins},
};
use sumac_wire::state::StateFolder;

use crate::{
    memory::lock,
    say,
    source::{read_json, write_json},
    verdict::Verdict,
};

const CHOSEN: &str = "pinned.json";
const LOCK: &str = "pinned.lock";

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

/// The keys that the user has pinned on purpose. `service` is a service's folder in the state folder.
pub fn chosen(service: &StateFolder) -> io::Result<Vec<Pin>> {
    Ok(service.read(CHOSEN)?.unwrap_or_default())
}

/// Records in the user's state folder that the user trusts these keys of a service.
pub fn choose(service: Element, keys: &[Pin]) -> io::Result<()> {
    let state = StateFolder::of_user()?.service(service);
    let _lock = lock(&state, LOCK)?;
    let mut record = chosen(&state)?;
    if add(&mut record, keys) { state.write(CHOSEN, &record) } else { Ok(()) }
}

pub(crate) fn run(arguments: &Arguments) -> ExitCode {
    pin(arguments).map_or_else(|error| Verdict::from(error).print(false), |()| ExitCode::SUCCESS)
}

fn pin(Arguments { file, service, keys }: &Arguments) -> Result<()> {
    let in_folder =
        |path: &PathBuf| if path.is_dir() { path.join("keys.json") } else { path.clone() };
    let keys: Option<KeySet> = keys.as_ref().map(|path| read_json(&in_folder(path))).transpose()?;
    let is_stdout = crate::output::is_stdout(file);
    let mut pins = if file.exists() && !is_stdout {
        read_json(file)?
    } else {
        let service = service.context("a new pin file needs --service")?;
        ensure!(keys.is_some(), "a new pin file needs --keys");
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

    // With --keys, whatever else the file holds does not become the user's choice.
    let wanted = keys.map_or_else(|| pins.keys.clone(), |keys| keys.pins());
    choose(pins.service, &wanted)?;
    if add(&mut pins.keys, &wanted) {
        write_json(file, &pins)?;
    }
    for pin in wanted.iter().filter(|_| !is_stdout) {
        say!("pinned {:>8} 2^{:<2} {}", pin.role, pin.size, pin.fingerprint);
    }
    Ok(())
}

/// Adds those of `wanted` that `list` lacks. Returns whether there were any.
fn add(list: &mut Vec<Pin>, wanted: &[Pin]) -> bool {
    let new: Vec<_> = wanted.iter().filter(|pin| !list.contains(pin)).cloned().collect();
    list.extend_from_slice(&new);
    !new.is_empty()
}
