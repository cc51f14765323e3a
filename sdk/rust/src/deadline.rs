//! A call's timeout and cancellation, and the pauses between its tries.

use std::{
    io::{self, Read},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::{ClientError, Result};

/// How soon a thread that waits notices that its call is cancelled.
pub(crate) const TICK: Duration = Duration::from_millis(50);

/// The pauses between tries. The first is 12.5 to 25 ms, and they double until they are 1 to 2 seconds.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_micros(12_500))
    .with_max_delay(Duration::from_secs(1))
    .with_jitter();

/// When a call has to end. The default has no timeout, which also means that a call is tried only once.
#[derive(Clone, Default)]
pub(crate) struct Deadline {
    pub timeout: Option<Duration>,
    /// Set once a call has begun, so that all its parts share one timeout.
    pub began: Option<Instant>,
    pub cancelled: Arc<AtomicBool>,
}

impl Deadline {
    /// Starts the clock, unless it is already running.
    pub fn begin(&self) -> Self {
        Self { began: self.began.or_else(|| Some(Instant::now())), ..self.clone() }
    }

    /// The time that is left, if it is limited. Fails if there is none, for the reason given.
    pub fn left(&self, reason: impl ToString) -> Result<Option<Duration>> {
        let spent = self.began.map_or(Duration::ZERO, |began| began.elapsed());
        match self.timeout.map(|timeout| timeout.saturating_sub(spent)) {
            _ if self.cancelled.load(Ordering::Relaxed) => Err(ClientError::Cancelled),
            Some(Duration::ZERO) => Err(ClientError::Timeout(reason.to_string())),
            left => Ok(left),
        }
    }

    /// Sleeps, or fails at once if there is no time to sleep that long.
    pub fn pause(&self, length: Duration, reason: &str) -> Result<()> {
        let start = Instant::now();
        while let Some(rest) = length.checked_sub(start.elapsed()) {
            if self.left(reason)?.is_some_and(|left| left <= rest) {
                return Err(ClientError::Timeout(reason.to_owned()));
            }
            thread::sleep(rest.min(TICK));
        }
        Ok(())
    }

    /// Pauses before the next try of a call that failed, or fails if there is to be no other try.
    pub fn back_off(&self, failure: Failure, pause: Duration) -> Result<()> {
        if self.timeout.is_none() || !failure.error.is_transient() {
            return Err(failure.error);
        }
        self.pause(pause.saturating_add(failure.retry_after), &failure.error.to_string())
    }
}

/// Returns a function that gives the length of the pause before each further try.
pub(crate) fn retry_pauses() -> impl FnMut() -> Duration {
    let mut pauses = RETRIES.without_max_times().build();
    move || pauses.next().expect("their number has no limit")
}

/// One try that failed.
pub(crate) struct Failure {
    pub error: ClientError,
    pub retry_after: Duration,
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        Self { error, retry_after: Duration::ZERO }
    }
}

/// A reader that fails once its call is cancelled, or has run out of time for the reason given.
pub(crate) struct Limited<R>(pub R, pub Deadline, pub &'static str);

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.left(self.2).map_err(io::Error::other)?;
        self.0.read(buffer)
    }
}
