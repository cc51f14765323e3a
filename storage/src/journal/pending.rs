//! What the requests that are ordered and not yet durable will write. Later requests read it.

use std::{collections::HashMap, io};

use crate::{
    Commit, Key, Record, Result, Table,
    frame::Mark,
    layout::{Family, Values},
};

/// Each key's latest value, with the sequence number that wrote it. It is filled under the ordering
/// lock, so records have a map of their own, whose keys need no allocation.
#[derive(Default)]
pub(crate) struct Pending {
    pub records: HashMap<Key, Record>,
    pub index: HashMap<Vec<u8>, (u64, Option<Vec<u8>>)>,
    /// Everything up to this mark is in the database, and nothing of it is here.
    pub durable: Mark,
    /// Why the last write failed, if it did and may yet succeed.
    pub failure: Option<String>,
}

impl Pending {
    /// Adds the requests of one frame, from the sequence number `first` on. Returns the values of
    /// earlier frames that they replace here.
    pub fn add<T>(&mut self, first: u64, commits: &[Commit<T>]) -> Values {
        let mut replaced = Values::new();
        for (seq, Commit { records, index, removed, .. }) in (first..).zip(commits) {
            for (key, value) in records {
                let old = self.records.insert(*key, Record { time: seq, value: value.clone() });
                if let Some(old) = old.filter(|old| old.time < first) {
                    let old = Record::encode(old.time, &old.value);
                    replaced.insert((Family::Records, key.to_vec()), Some(old));
                }
            }
            let entries = index.iter().map(|(key, value)| (key, Some(value.clone())));
            for (key, value) in entries.chain(removed.iter().map(|key| (key, None))) {
                let old = self.index.insert(key.clone(), (seq, value));
                if let Some((_, old)) = old.filter(|(time, _)| *time < first) {
                    replaced.insert((Family::Table(Table::Index), key.clone()), old);
                }
            }
        }
        replaced
    }

    /// Returns the queued writes to a request that is about to be ordered, unless writes are failing.
    pub fn unless_failing(&self) -> Result<&Self> {
        self.failure.clone().map_or(Ok(self), |failure| Err(io::Error::other(failure).into()))
    }

    /// Drops what the database holds, now that it has reached `durable`.
    pub fn advance(&mut self, durable: Mark) {
        self.records.retain(|_, record| record.time > durable.seq);
        self.index.retain(|_, (seq, _)| *seq > durable.seq);
        self.durable = durable;
    }
}
