//! The user's record of the keys that they pinned on purpose. See "Whose keys count" in
//! `docs/auditing.md`.
//!
//! The record is in the state folder. It cannot be in the pin file, which anyone may have written.

use std::io;

use sumac_host::state::StateFolder;
use sumac_protocol::{encoding::Element, keys::Pin};

use crate::memory::lock;

const CHOSEN: &str = "pinned.json";
const LOCK: &str = "pinned.lock";

/// Reads the keys that the user has pinned on purpose, from a service's folder in the state folder.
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

/// Adds those of `wanted` that `list` lacks. Returns whether there were any.
pub fn add(list: &mut Vec<Pin>, wanted: &[Pin]) -> bool {
    let new: Vec<_> = wanted.iter().filter(|pin| !list.contains(pin)).cloned().collect();
    list.extend_from_slice(&new);
    !new.is_empty()
}
