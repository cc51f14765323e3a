//! A linked list of increasing numbers in the index, which stays fast to read after many removals.
//!
//! A range scan would have to step over the tombstone of every removed entry until the store compacts.
//! Instead, each number's entry holds the previous number and the next, in 8 bytes each, and the entry
//! of 0 joins the two ends.

use std::iter;

use sumac_framework::app::{Amendment, State, StateError};

/// The list whose entries have this prefix.
pub(super) struct Ring(pub Vec<u8>);

type Entries<'a> = dyn FnMut(&[u8]) -> Option<Vec<u8>> + 'a;

impl Ring {
    /// The changes that add `number`, which is above all others.
    pub fn push(&self, number: u64, entry: &mut Entries<'_>) -> Vec<Amendment> {
        let [last, _] = self.neighbours(0, entry);
        let mut changes = self.join([last, 0], [number, number], entry);
        changes.push(self.set(number, [last, 0]));
        changes
    }

    /// The changes that remove `number`, which is in the list.
    pub fn remove(&self, number: u64, entry: &mut Entries<'_>) -> Vec<Amendment> {
        let [before, after] = self.neighbours(number, entry);
        let mut changes = self.join([before, after], [after, before], entry);
        changes.push((self.key(number), None));
        changes
    }

    /// Iterates over the list's numbers that are greater than `number`, in increasing order.
    pub fn after<'a>(
        &'a self,
        state: &'a dyn State,
        mut number: u64,
    ) -> impl Iterator<Item = Result<u64, StateError>> + 'a {
        let mut step = move || {
            let next = match state.entry(&self.key(number))? {
                Some(entry) => numbers(&entry)[1],
                None if number == 0 => 0,
                // `number` has been removed from the list, so this one step needs a scan.
                None => {
                    let found = state.entries(&self.0, &number.to_be_bytes(), 1)?;
                    found.first().map_or(0, |(key, _)| numbers(key)[0])
                }
            };
            Ok((next > number).then(|| {
                number = next;
                next
            }))
        };
        iter::from_fn(move || step().transpose()).fuse()
    }

    /// Makes `follower` come after `left`, and `leader` before `right`.
    fn join(
        &self,
        [left, right]: [u64; 2],
        [follower, leader]: [u64; 2],
        entry: &mut Entries<'_>,
    ) -> Vec<Amendment> {
        if left == right {
            return vec![self.set(left, [leader, follower])];
        }
        let ([before, _], [_, after]) =
            (self.neighbours(left, entry), self.neighbours(right, entry));
        vec![self.set(left, [before, follower]), self.set(right, [leader, after])]
    }

    fn neighbours(&self, number: u64, entry: &mut Entries<'_>) -> [u64; 2] {
        numbers(&entry(&self.key(number)).unwrap_or_default())
    }

    fn set(&self, number: u64, neighbours: [u64; 2]) -> Amendment {
        (self.key(number), Some(neighbours.map(u64::to_be_bytes).concat()))
    }

    fn key(&self, number: u64) -> Vec<u8> {
        [&self.0[..], &number.to_be_bytes()].concat()
    }
}

/// The first two numbers in `bytes`, with 0 for any that is not there.
pub(super) fn numbers(bytes: &[u8]) -> [u64; 2] {
    [0, 1].map(|index| bytes.as_chunks().0.get(index).copied().map_or(0, u64::from_be_bytes))
}
