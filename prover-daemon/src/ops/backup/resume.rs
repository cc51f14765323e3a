//! What a restored or copied service has to do before it goes on.

use sumac_protocol::keys::Protocol;

use crate::{
    StartError,
    folder::{Folder, guard},
    service::{Service, stored::forget_unclosed},
};

/// Prepares the first start of a service since it was confirmed. Any other start needs nothing.
pub(crate) fn resume(folder: &Folder, service: &Service) -> Result<(), StartError> {
    if !guard::is_newly_confirmed(folder) || service.halted().is_some() {
        return Ok(());
    }
    pin_upgrades(folder, service);
    if service.keys.protocol() == Protocol::EpochSum {
        // The original may have shown sums under these attempts' masks, for other challenges.
        forget_unclosed(&service.store)?;
    }
    Ok(guard::mark_resumed(folder)?)
}

/// Adds to the service's pin file the keys of each upgrade in its log, since a backup's pin file lacks
/// those that came from the archive. A service runs without that file, so a failure is only logged.
fn pin_upgrades(folder: &Folder, service: &Service) {
    let history = service.history.read();
    let sets = history.bookmark.upgrades.iter().flat_map(|upgrade| &upgrade.keys);
    if let Err(error) = folder.add_pins(sets) {
        tracing::warn!(%error, "the pin file may lack an upgrade's keys: add them with `sumac pin`");
    }
}
