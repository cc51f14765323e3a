//! Pruning the store of the epochs that are closed, and older than the retention.

use std::time::Duration;

use sumac_protocol::keys::Protocol;
use sumac_storage::{Store, StoreError};

use super::stage::Failure;
use crate::service::Service;

/// How often it looks at the clock.
const TICK: Duration = Duration::from_secs(1);

/// The time from a failure to the next try.
const RETRY: Duration = Duration::from_secs(60);

/// Under protocol 2 a request may stay for this share of the retention longer, up to [`MAX_PAUSE`].
const PAUSES_PER_RETENTION: u32 = 16;
const MAX_PAUSE: Duration = Duration::from_secs(600);

/// The time from one pruning to the next. Each reads a segment of the archive and rewrites a file of
/// the journal, which is too much to do for every epoch when there is one a second.
fn pause(protocol: Protocol, retention: Duration) -> Duration {
    match protocol {
        Protocol::SetHash => Duration::ZERO,
        Protocol::EpochSum => MAX_PAUSE.min(retention / PAUSES_PER_RETENTION),
    }
}

/// The number of epochs that the store is pruned of already. A start then reads few of their seals.
fn pruned_epochs(store: &Store) -> Result<u64, StoreError> {
    let (pruned, mut low, mut high) = (store.pruned().requests(), 0, store.durable().1);
    while low < high {
        let middle = high - (high - low) / 2;
        // Only a service that was taken over lacks seals, and they are its first.
        if store.seal_of(middle)?.is_none_or(|seal| seal.last <= pruned) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    Ok(low)
}

pub(super) fn run(service: &Service, retention: Duration) -> Result<(), Failure> {
    // The number of epochs that have expired, and the last request in them.
    let (mut expired, mut last) = (pruned_epochs(&service.store)?, 0);
    let pause = pause(service.keys.protocol(), retention);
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
        let (now, before) = (service.clock.elapsed(), service.store.pruned());
        if now >= next_try {
            if !try_to_prune(service, last)? {
                next_try = service.clock.elapsed() + RETRY;
            } else if service.store.pruned() != before {
                next_try = now + pause;
            }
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
