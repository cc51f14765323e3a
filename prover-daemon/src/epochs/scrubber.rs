//! Reading the store's history in the background, to find damage that no request would meet.

use std::time::{Duration, Instant};

use super::stage::Failure;
use crate::service::Service;

/// The time from a start to the first scrub, in which the work that was left is taken up.
const FIRST: Duration = Duration::from_secs(10);

/// The time from the end of one scrub to the next.
const INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);

/// After each step it rests for this many times as long, and so takes at most a quarter of a core.
const REST_FACTOR: u32 = 3;

/// How often it looks at the clock.
const TICK: Duration = Duration::from_millis(200);

pub(super) fn run(service: &Service) -> Result<(), Failure> {
    let mut due = service.clock.elapsed() + FIRST;
    while service.wait(TICK, |_| false) {
        if service.clock.elapsed() < due {
            continue;
        }
        let mut step = Instant::now();
        service.store.scrub(|| {
            let go_on = service.wait(REST_FACTOR * step.elapsed(), |_| false);
            step = Instant::now();
            go_on
        })?;
        due = service.clock.elapsed() + INTERVAL;
    }
    Ok(())
}
