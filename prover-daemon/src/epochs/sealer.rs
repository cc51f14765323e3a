//! Sealing epochs by time, by count and, under protocol 2, when the provers need work.

use std::time::Duration;

use sumac_storage::{JournalPosition, StoreError, Table};

use super::stage::Failure;
use crate::{
    ServiceOptions,
    service::{Service, Watermarks, limit::EpochLimit, stored::Tables},
};

/// How often the sealer looks unasked at the clock, which a test may move, and at whether the store
/// has failed or has found damage, of which the store tells nobody.
const TICK: Duration = Duration::from_millis(100);

/// The most unclosed epochs that the daemon seals unasked. If audits lag, epochs grow longer.
const MAX_UNCLOSED_BY_ITSELF: u64 = 2;

/// An epoch of this many batches is sealed whatever else holds, to keep its line in the trace short.
const MAX_BATCHES: u64 = 200_000;

/// When epochs are sealed.
#[derive(Clone, Copy)]
pub(super) struct Schedule {
    /// An epoch is sealed this long after its first request.
    pub interval: Duration,
    /// An epoch is sealed once it has this many requests.
    pub requests: u64,
    /// An epoch of this many requests is sealed even if audits lag.
    pub max_requests: u64,
    pub demand: Option<Demand>,
}

/// The further reasons to seal under protocol 2, where nothing is proved before a seal.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    /// An epoch that is this old is sealed as soon as the provers are about to run dry.
    pub min_interval: Duration,
    /// An epoch is sealed once this many requests wait for a proof, because no more are taken.
    pub max_backlog: u64,
}

impl Schedule {
    /// The schedule by time and by count alone.
    pub fn of(options: &ServiceOptions, limit: EpochLimit) -> Self {
        Self {
            interval: options.epoch_interval,
            requests: options.epoch_requests,
            max_requests: limit.seal_at,
            demand: None,
        }
    }

    /// The age at which the open epoch is to be sealed, as things stand.
    fn due_age(&self, position: JournalPosition, marks: &Watermarks) -> Duration {
        let is_dry = !marks.paused && marks.running_dry + 1 >= position.epoch;
        match self.demand {
            _ if position.seq - 1 - position.last_seal >= self.requests => Duration::ZERO,
            Some(demand) if marks.is_full(position.seq, demand.max_backlog) => Duration::ZERO,
            Some(demand) if is_dry => demand.min_interval.min(self.interval),
            _ => self.interval,
        }
    }
}

/// How long `epoch`, which has a request, has been open. The time of its first request is noted in the
/// store, so that it goes on over a restart.
fn stored_age(service: &Service, epoch: u64) -> Result<Duration, StoreError> {
    let now = service.clock.now();
    match service.store.load::<(u64, Duration)>(Table::Notes, b"opened")? {
        Some((stored, opened)) if stored == epoch && opened <= now => Ok(now - opened),
        // A new epoch, or a clock that has been set back.
        _ => service.store.save(Table::Notes, b"opened", &(epoch, now)).map(|()| Duration::ZERO),
    }
}

pub(super) fn run(service: &Service, schedule: Schedule) -> Result<(), Failure> {
    // An epoch, a reading of the clock's `elapsed`, and the epoch's age at that reading.
    let (mut timed_epoch, mut timed_at, mut age_then) = (0, Duration::ZERO, Duration::ZERO);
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
            timed_at = service.clock.elapsed();
            (timed_epoch, age_then) = (position.epoch, stored_age(service, position.epoch)?);
        }
        let age = age_then.saturating_add(service.clock.elapsed() - timed_at);
        let (due_age, closed, cutting) = service
            .marks(|marks| (schedule.due_age(position, marks), marks.epochs_closed, marks.cutting));
        let left = due_age.saturating_sub(age);
        if !left.is_zero() {
            pause = TICK.min(left);
        }
        let unclosed = (position.epoch - 1).saturating_sub(closed);
        let due = left.is_zero() && unclosed < MAX_UNCLOSED_BY_ITSELF;
        let full = count >= schedule.max_requests || cutting >= (position.epoch, MAX_BATCHES);
        if due || full {
            service.seal()?;
        }
    }
    Ok(())
}
