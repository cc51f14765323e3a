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

/// Who made each of the latest commitments, and for which `Proof`. The value alone would not name its
/// author, because anyone can send a copy of it for another proof.
pub(super) struct Authors<Proof, Author>(VecDeque<((Proof, Commitment), Author)>);

impl<Proof, Author> Default for Authors<Proof, Author> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<Proof: PartialEq, Author: Clone> Authors<Proof, Author> {
    pub fn note(&mut self, proof: Proof, commitment: Commitment, author: Author) {
        if self.0.len() == MAX_AUTHORS {
            self.0.pop_back();
        }
        self.0.push_front(((proof, commitment), author));
    }

    /// Who made `commitment` for `proof`, unless an earlier process asked for it or it is forgotten.
    pub fn of(&self, proof: Proof, commitment: Commitment) -> Option<Author> {
        let wanted = (proof, commitment);
        self.0.iter().find(|(made, _)| *made == wanted).map(|(_, author)| author.clone())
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
