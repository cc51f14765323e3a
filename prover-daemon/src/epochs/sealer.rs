//! Sealing epochs by time and by count.

use std::time::Duration;

use sumac_circuits::sizes::accesses;
use sumac_protocol::{changes::Changes, service::Mode};
use sumac_storage::{StoreError, Table};

use super::{Failure, POLL};
use crate::service::{Service, stored::Tables};

/// The most epochs that may be sealed and not closed. Each holds a snapshot on the disk.
pub(crate) const MAX_UNCLOSED_EPOCHS: u64 = 8;

/// The most that the daemon seals of its own accord. If audits cannot keep up, epochs grow longer.
const MAX_UNCLOSED_BY_ITSELF: u64 = 2;

/// An epoch of this many batches is sealed whatever else holds, to keep its line in the trace short.
const MAX_BATCHES: u64 = 200_000;

/// So is an epoch whose Δ could take this many bytes, which are twice as many in that line.
const MAX_CHANGES_BYTES: usize = 256 << 20;

/// The requests that could change that much.
fn max_requests(service: &Service) -> u64 {
    if service.keys.mode == Mode::Private {
        return u64::MAX;
    }
    let record = Changes::max_record_bytes(service.app.shape().value_fields);
    (MAX_CHANGES_BYTES / (accesses(service.app) * record)) as u64
}

/// The timer of an epoch that has a request. It goes on over a restart.
struct Timer {
    epoch: u64,
    /// The epoch's age when the clock had run for `read_at`.
    age: Duration,
    read_at: Duration,
}

impl Timer {
    const KEY: &[u8] = b"opened";

    /// Takes up the timer of `epoch` from the store, or starts it there.
    fn resume(service: &Service, epoch: u64) -> Result<Self, StoreError> {
        let (now, read_at) = (service.clock.now(), service.clock.elapsed());
        let age = match service.store.load::<(u64, Duration)>(Table::Notes, Self::KEY)? {
            Some((stored, opened)) if stored == epoch && opened <= now => now - opened,
            // A new epoch, or a clock that has been set back.
            _ => {
                service.store.save(Table::Notes, Self::KEY, &(epoch, now))?;
                Duration::ZERO
            }
        };
        Ok(Self { epoch, age, read_at })
    }

    fn age(&self, service: &Service) -> Duration {
        self.age + (service.clock.elapsed() - self.read_at)
    }
}

pub(super) fn run(service: &Service, interval: Duration, requests: u64) -> Result<(), Failure> {
    let max_requests = max_requests(service);
    let mut running: Option<Timer> = None;
    while service.wait(POLL, |_| false) {
        // A write that failed stays queued, and must not depend on its client coming back.
        service.store.sync_if_failing()?;

        let position = service.store.position();
        let count = position.seq - 1 - position.last_seal;
        if count == 0 {
            continue;
        }
        let timer = match running.take() {
            Some(timer) if timer.epoch == position.epoch => timer,
            _ => Timer::resume(service, position.epoch)?,
        };
        let age = running.insert(timer).age(service);
        let unclosed =
            (position.epoch - 1).saturating_sub(service.marks(|marks| marks.epochs_closed));
        let due = (count >= requests || age >= interval) && unclosed < MAX_UNCLOSED_BY_ITSELF;
        let full = count >= max_requests
            || service.marks(|marks| marks.cutting >= (position.epoch, MAX_BATCHES));
        if due || full {
            service.seal()?;
        }
    }
    Ok(())
}
