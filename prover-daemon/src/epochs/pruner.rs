//! Pruning the store of the epochs that are closed, and older than the retention.

use std::time::Duration;

use sumac_storage::StoreError;

use super::stage::Failure;
use crate::service::Service;

/// How often it looks at the clock.
const TICK: Duration = Duration::from_secs(1);

/// The time from a failure to the next try.
const RETRY: Duration = Duration::from_secs(60);

pub(super) fn run(service: &Service, retention: Duration) -> Result<(), Failure> {
    // The number of epochs that have expired, and the last request in them.
    let (mut expired, mut last) = (0, 0);
    let mut next_try = Duration::ZERO;
    loop {
        let closed = service.marks(|marks| marks.epochs_closed);
        while expired < closed {
            // A service that was taken over may lack its first seals.
            if let Some(seal) = service.store.seal_of(expired + 1)? {
                let expiry = Duration::from_secs(seal.sealed_at).saturating_add(retention);
                if expiry > service.clock.now() {
                    break;
                }
                last = seal.last;
            }
            expired += 1;
        }
        if service.clock.elapsed() >= next_try && !try_to_prune(service, last)? {
            next_try = service.clock.elapsed() + RETRY;
        }
        if !service.wait(TICK, |marks| marks.epochs_closed > closed) {
            return Ok(());
        }
    }
}

/// Returns whether it has succeeded. A fault of the archive's stops only the pruning.
fn try_to_prune(service: &Service, last: u64) -> Result<bool, StoreError> {
    let result = prune(service, last);
    service.store.require_trusted()?;
    if let Err(error) = &result {
        let advice = "if the archive lacks a part of the journal, `sumac archive start` a new one";
        tracing::error!(%error, "nothing more is pruned: {advice}");
    }
    if service.marks(|marks| marks.pruning_fails) != result.is_err() {
        service.mark(|marks| marks.pruning_fails = result.is_err());
    }
    Ok(result.is_ok())
}

fn prune(service: &Service, last: u64) -> Result<(), StoreError> {
    let before = service.store.pruned();
    while service.store.prune(last)? && !service.marks(|marks| marks.is_over()) {}
    if service.store.pruned() != before {
        tracing::info!(last = service.store.pruned().requests(), "pruned to the archive");
    }
    Ok(())
}
