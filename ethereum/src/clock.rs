//! The time by which calls to a node are paced.

use std::{
    thread,
    time::{Duration, Instant},
};

/// A source of time. A daemon's clock wakes when the daemon is stopped, and a test's never sleeps.
pub trait Clock: Send + Sync {
    /// Returns the present moment.
    fn now(&self) -> Instant;

    /// Lets `pause` pass. Returns false if the caller should give up what it is waiting for.
    fn sleep(&self, pause: Duration) -> bool;
}

pub(crate) struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn sleep(&self, pause: Duration) -> bool {
        thread::sleep(pause);
        true
    }
}
