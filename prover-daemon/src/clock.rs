//! The time by which a service seals its epochs and scrubs its store.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use parking_lot::Mutex;

/// The system's clock, unless a test or a benchmark moves it. Clones move together.
#[derive(Clone, Debug)]
pub struct Clock {
    started: Instant,
    behind: Duration,
    skipped: Arc<Mutex<Duration>>,
}

impl Default for Clock {
    fn default() -> Self {
        Self::behind_by(Duration::ZERO)
    }
}

impl Clock {
    /// A clock that can skip this far before it shows a time in the future.
    pub fn behind_by(behind: Duration) -> Self {
        Self { started: Instant::now(), behind, skipped: Arc::default() }
    }

    /// Lets this much time pass at once.
    pub fn skip(&self, time: Duration) {
        *self.skipped.lock() += time;
    }

    /// The time since 1970. It jumps when the system's clock is set.
    pub(crate) fn now(&self) -> Duration {
        let system = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        (system + *self.skipped.lock()).saturating_sub(self.behind)
    }

    /// The time since the clock was made. It never goes backwards.
    pub(crate) fn elapsed(&self) -> Duration {
        self.started.elapsed() + *self.skipped.lock()
    }
}

/// The system's time, in seconds since 1970.
pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}
