//! A value that comes from files, and follows them while the process runs.

use std::{
    io,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// The longest that a change to the files goes unseen.
pub const MAX_STALENESS: Duration = Duration::from_secs(1);

pub(crate) struct Reloading<T> {
    load: Box<dyn Fn() -> io::Result<T> + Send + Sync>,
    last: Mutex<Last<T>>,
}

struct Last<T> {
    value: T,
    tried: Instant,
    failed: bool,
}

impl<T: Clone> Reloading<T> {
    /// The files have to be fit now. If later they are not, the last good value stands.
    pub fn new(load: impl Fn() -> io::Result<T> + Send + Sync + 'static) -> io::Result<Self> {
        let last = Mutex::new(Last { value: load()?, tried: Instant::now(), failed: false });
        Ok(Self { load: Box::new(load), last })
    }

    pub fn get(&self) -> T {
        self.no_older_than(MAX_STALENESS)
    }

    pub fn no_older_than(&self, age: Duration) -> T {
        let mut last = self.last.lock();
        if last.tried.elapsed() >= age {
            last.tried = Instant::now();
            let loaded = (self.load)();
            let was_logged = std::mem::replace(&mut last.failed, loaded.is_err());
            match loaded {
                Ok(value) => last.value = value,
                Err(_) if was_logged => {}
                Err(error) => tracing::error!(%error, "what the file held before stays in force"),
            }
        }
        last.value.clone()
    }
}
