//! Key locks: a fixed table of mutexes, which keys share by their hash.

use std::hash::{BuildHasher, RandomState};

use parking_lot::{Mutex, MutexGuard};

use crate::Key;

const STRIPES: usize = 1 << 14;

pub(crate) struct Locks {
    stripes: Vec<Mutex<()>>,
    hasher: RandomState,
}

/// Holds some keys' locks until it is dropped. The default holds none.
#[derive(Default)]
#[must_use]
pub struct KeyGuard<'a> {
    _held: Vec<MutexGuard<'a, ()>>,
}

impl Default for Locks {
    fn default() -> Self {
        Self { stripes: (0..STRIPES).map(|_| Mutex::new(())).collect(), hasher: RandomState::new() }
    }
}

impl Locks {
    /// Everyone takes stripes in rising order, and each only once.
    pub fn lock<'k>(&self, keys: impl IntoIterator<Item = &'k Key>) -> KeyGuard<'_> {
        let stripe = |key| self.hasher.hash_one(key) as usize % STRIPES;
        let mut stripes: Vec<usize> = keys.into_iter().map(stripe).collect();
        stripes.sort_unstable();
        stripes.dedup();
        KeyGuard { _held: stripes.into_iter().map(|stripe| self.stripes[stripe].lock()).collect() }
    }
}
