//! How long a call may take, and how it waits between tries.

use std::{
    io::{self, Read},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use sumac_protocol::encoding::Bytes;

use crate::{ClientError, Result};

/// How soon a thread that waits notices that its call is cancelled.
pub(crate) const TICK: Duration = Duration::from_millis(50);

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// The default tries a call once, and takes as long as that takes.
#[derive(Clone, Default)]
pub(crate) struct Patience {
    pub timeout: Option<Duration>,
    /// Set once a call has begun, so that all its parts share one timeout.
    pub began: Option<Instant>,
    pub cancelled: Arc<AtomicBool>,
}

impl Patience {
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

    /// Pauses before the next try, or fails if there is to be none.
    pub fn back_off(&self, failure: Failure, earlier_failures: u32) -> Result<()> {
        if self.timeout.is_none() || !failure.error.is_transient() {
            return Err(failure.error);
        }
        let length = pause_after(earlier_failures);
        self.pause(length.saturating_add(failure.retry_after), &failure.error.to_string())
    }
}

/// A pause of random length, which doubles with each earlier failure up to a limit.
pub(crate) fn pause_after(earlier_failures: u32) -> Duration {
    let longest = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(earlier_failures));
    let jitter = 0.5 + f32::from(Bytes::<1>::random().0[0]) / 512.0;
    longest.min(LONGEST_PAUSE).mul_f32(jitter)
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

/// A reader that fails once its flag is set.
pub(crate) struct Cancellable<R>(pub R, pub Arc<AtomicBool>);

impl<R: Read> Read for Cancellable<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.1.load(Ordering::Relaxed) {
            true => Err(io::Error::other(ClientError::Cancelled)),
            false => self.0.read(buffer),
        }
    }
}
