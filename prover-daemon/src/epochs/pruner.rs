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
    let (mut expired, mut next_try) = (Expired::default(), Duration::ZERO);
    loop {
        expired.advance(service, retention)?;
        if service.clock.elapsed() >= next_try && !try_to_prune(service, expired.requests)? {
            next_try = service.clock.elapsed() + RETRY;
        }
        let closed = expired.closed;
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

/// The first epochs, as far as each is closed and was sealed at least the retention ago.
#[derive(Default)]
struct Expired {
    epochs: u64,
    requests: u64,
    /// How many epochs were closed when it last looked.
    closed: u64,
}

impl Expired {
    fn advance(&mut self, service: &Service, retention: Duration) -> Result<(), StoreError> {
        self.closed = service.marks(|marks| marks.epochs_closed);
        while self.epochs < self.closed {
            // A service that was taken over may lack its first seals.
            if let Some(seal) = service.store.seal_of(self.epochs + 1)? {
                let expiry = Duration::from_secs(seal.sealed_at).saturating_add(retention);
                if expiry > service.clock.now() {
                    break;
                }
                self.requests = seal.last;
            }
            self.epochs += 1;
        }
        Ok(())
    }
}
