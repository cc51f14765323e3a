//! What devices and farms both do about a wrong commitment, which shows only in its second round and
//! then voids every proof of its epoch. See docs/farm.md#wrong-commitments.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use sumac_protocol::proof::Commitment;

/// The number of commitments whose authors are remembered.
const MAX_AUTHORS: usize = 1 << 16;

/// How long the author of a wrong commitment makes none. Each further offence doubles that.
const FIRST_BAR: Duration = Duration::from_secs(600);
const MAX_DOUBLINGS: u32 = 10;

/// Who made each of the latest commitments.
pub(super) struct Authors<T>(VecDeque<(Commitment, T)>);

impl<T> Default for Authors<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T: Clone> Authors<T> {
    pub fn note(&mut self, commitment: Commitment, author: T) {
        if self.0.len() == MAX_AUTHORS {
            self.0.pop_back();
        }
        self.0.push_front((commitment, author));
    }

    /// The author of `commitment`, unless an earlier process asked for it or it has been forgotten.
    pub fn of(&self, commitment: Commitment) -> Option<T> {
        self.0.iter().find(|(made, _)| *made == commitment).map(|(_, author)| author.clone())
    }
}

/// Keeps a device or a worker from committing. A good proof does not lift it, or whoever proves well
/// and commits badly could void every attempt at an epoch.
#[derive(Default)]
pub(super) struct Bar {
    offences: u32,
    until: Option<Instant>,
}

impl Bar {
    pub fn is_in_force(&self) -> bool {
        self.until.is_some_and(|until| until > Instant::now())
    }

    /// Starts the bar. Returns false if it is in force, and so the commitment was made before it began.
    pub fn impose(&mut self) -> bool {
        if self.is_in_force() {
            return false;
        }
        self.until = Some(Instant::now() + FIRST_BAR * (1 << self.offences.min(MAX_DOUBLINGS)));
        self.offences += 1;
        true
    }
}
