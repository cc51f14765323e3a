//! Sealing epochs by time and by count.

use std::time::Duration;

use sumac_circuits::sizes::accesses;
use sumac_protocol::{memory::set_hash::changes::Changes, service::Mode};
use sumac_storage::{StoreError, Table};

use super::stage::Failure;
use crate::service::{Service, stored::Tables};

/// How often the sealer looks unasked at the clock, which a test may move, and at whether the store
/// has failed or has found damage, of which the store tells nobody.
const TICK: Duration = Duration::from_millis(100);

/// The most unclosed epochs that the daemon seals unasked. If audits lag, epochs grow longer.
const MAX_UNCLOSED_BY_ITSELF: u64 = 2;

/// An epoch of this many batches is sealed whatever else holds, to keep its line in the trace short.
const MAX_BATCHES: u64 = 200_000;

/// An epoch is sealed once its Δ could take this many bytes, which are twice as many in the trace.
const MAX_CHANGES_BYTES: usize = 256 << 20;

/// The number of requests whose Δ could take [`MAX_CHANGES_BYTES`].
fn max_requests(service: &Service) -> u64 {
    if service.keys.mode == Mode::Private {
        return u64::MAX;
    }
    let record = Changes::max_record_bytes(service.app.shape().value_fields);
    (MAX_CHANGES_BYTES / (accesses(service.app) * record)) as u64
}

/// When `epoch`, which has a request, has been open for `interval`, as a reading of the clock's
/// `elapsed`. The time of its first request is noted in the store, so that it goes on over a restart.
fn due_at(service: &Service, epoch: u64, interval: Duration) -> Result<Duration, StoreError> {
    let (now, elapsed) = (service.clock.now(), service.clock.elapsed());
    let age = match service.store.load::<(u64, Duration)>(Table::Notes, b"opened")? {
        Some((stored, opened)) if stored == epoch && opened <= now => now - opened,
        // A new epoch, or a clock that has been set back.
        _ => service.store.save(Table::Notes, b"opened", &(epoch, now)).map(|()| Duration::ZERO)?,
    };
    Ok(elapsed.saturating_add(interval.saturating_sub(age)))
}

pub(super) fn run(service: &Service, interval: Duration, requests: u64) -> Result<(), Failure> {
    let max_requests = max_requests(service);
    let (mut timed_epoch, mut deadline) = (0, Duration::ZERO);
    let (mut seen, mut pause) = (0, Duration::ZERO);
    while service.wait_for_news(&mut seen, pause) {
        pause = TICK;
        // A write that failed stays queued, and must not depend on its client coming back.
        service.store.sync_if_failing()?;

        let position = service.store.position();
        let count = position.seq - 1 - position.last_seal;
        if count == 0 {
            continue;
        }
        if timed_epoch != position.epoch {
            (timed_epoch, deadline) = (position.epoch, due_at(service, position.epoch, interval)?);
        }
        let left = deadline.saturating_sub(service.clock.elapsed());
        if !left.is_zero() {
            pause = TICK.min(left);
        }
        let (closed, cutting) = service.marks(|marks| (marks.epochs_closed, marks.cutting));
        let unclosed = (position.epoch - 1).saturating_sub(closed);
        let due = (count >= requests || left.is_zero()) && unclosed < MAX_UNCLOSED_BY_ITSELF;
        let full = count >= max_requests || cutting >= (position.epoch, MAX_BATCHES);
        if due || full {
            service.seal()?;
        }
    }
    Ok(())
}
