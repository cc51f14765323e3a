//! Sealing epochs by time and by count.

use std::time::{Duration, Instant};

use super::{Failure, POLL};
use crate::service::{Service, now};

/// The most epochs that may be sealed and not closed. Each holds a snapshot on the disk.
pub(crate) const MAX_UNCLOSED_EPOCHS: u64 = 8;

/// The most that the daemon seals of its own accord. If audits cannot keep up, epochs grow longer.
const MAX_UNCLOSED_BY_ITSELF: u64 = 2;

/// An epoch of this many batches is sealed whatever else holds, to keep its line in the trace short.
const MAX_BATCHES: u64 = 200_000;

pub(super) fn run(service: &Service, interval: Duration, requests: u64) -> Result<(), Failure> {
    let mut opened: Option<(u64, Instant)> = None;
    while service.wait(POLL, |_| false) {
        // A write that failed stays queued, and must not depend on its client coming back.
        service.store.sync_all()?;

        let position = service.store.position();
        let count = position.seq - 1 - position.last_seal;
        opened = opened.filter(|&(epoch, _)| epoch == position.epoch);
        if count == 0 {
            continue;
        }
        let (_, since) = *opened.get_or_insert_with(|| (position.epoch, Instant::now()));
        let unclosed =
            (position.epoch - 1).saturating_sub(service.marks(|marks| marks.epochs_closed));
        let due =
            (count >= requests || since.elapsed() >= interval) && unclosed < MAX_UNCLOSED_BY_ITSELF;
        if due || service.marks(|marks| marks.cutting >= (position.epoch, MAX_BATCHES)) {
            service.store.seal(now())?;
        }
    }
    Ok(())
}
