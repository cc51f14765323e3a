//! A linked list of increasing numbers in the index, which stays fast to read after many removals.
//!
//! A range scan would have to step over the tombstone of every removed entry until the store compacts.
//! Instead, each number's entry holds the previous number and the next, in 8 bytes each, and the entry
//! of 0 joins the two ends.

use std::iter;

use sumac_framework::app::{State, StateError};

use crate::index::Index;

/// The list whose entries have this prefix.
pub(super) struct Ring(pub Vec<u8>);

impl Ring {
    /// Adds `number`, which is above all others.
    pub fn push(&self, index: &mut Index<'_>, number: u64) {
        let [last, _] = self.neighbours(index, 0);
        self.join(index, [last, 0], [number, number]);
        self.set(index, number, [last, 0]);
    }

    /// Removes `number`, which is in the list.
    pub fn remove(&self, index: &mut Index<'_>, number: u64) {
        let [before, after] = self.neighbours(index, number);
        self.join(index, [before, after], [after, before]);
        index.set(self.key(number), None);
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
    fn join(&self, index: &mut Index<'_>, [left, right]: [u64; 2], [follower, leader]: [u64; 2]) {
        let [before, _] = self.neighbours(index, left);
        self.set(index, left, [before, follower]);
        let [_, after] = self.neighbours(index, right);
        self.set(index, right, [leader, after]);
    }

    fn neighbours(&self, index: &mut Index<'_>, number: u64) -> [u64; 2] {
        numbers(&index.get(&self.key(number)).unwrap_or_default())
    }

    fn set(&self, index: &mut Index<'_>, number: u64, neighbours: [u64; 2]) {
        index.set(self.key(number), Some(neighbours.map(u64::to_be_bytes).concat()));
    }

    fn key(&self, number: u64) -> Vec<u8> {
        [&self.0[..], &number.to_be_bytes()].concat()
    }
}

/// The first two numbers in `bytes`, with 0 for any that is not there.
pub(super) fn numbers(bytes: &[u8]) -> [u64; 2] {
    [0, 1].map(|index| bytes.as_chunks().0.get(index).copied().map_or(0, u64::from_be_bytes))
}
