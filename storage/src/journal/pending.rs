//! What the requests that are ordered and not yet durable will write. Later requests read it.

use std::{
    collections::hash_map::{Entry, HashMap},
    io,
};

use crate::{
    Commit, Result,
    frame::{self, Mark},
    layout::{Address, Values},
};

#[derive(Default)]
pub(crate) struct Pending {
    /// Each key's latest value, with the last sequence number of the frame that wrote it.
    values: HashMap<Address, (u64, Option<Vec<u8>>)>,
    /// Everything up to this mark is in the database, and nothing of it is here.
    pub durable: Mark,
    /// Why the last write failed, if it did and may yet succeed.
    pub failure: Option<String>,
}

impl Pending {
    /// Adds the requests of one frame, from the sequence number `first` on. Returns the values of
    /// earlier frames that they replace here.
    pub fn add<T>(&mut self, first: u64, commits: &[Commit<T>]) -> Values {
        let (mut replaced, last) = (Values::new(), first + commits.len() as u64 - 1);
        for (address, value) in frame::written_by(first, commits) {
            match self.values.entry(address) {
                Entry::Vacant(entry) => _ = entry.insert((last, value)),
                Entry::Occupied(mut entry) => {
                    let (seq, old) = entry.insert((last, value));
                    replaced.extend((seq < first).then(|| (entry.key().clone(), old)));
                }
            }
        }
        replaced
    }

    /// What a queued request leaves at `address`, if one writes there. Fails for as long as writes do.
    pub fn get(&self, address: &Address) -> Result<Option<Option<Vec<u8>>>> {
        match &self.failure {
            Some(failure) => Err(io::Error::other(failure.clone()).into()),
            None => Ok(self.values.get(address).map(|(_, value)| value.clone())),
        }
    }

    /// Drops what the database holds, now that it has reached `durable`.
    pub fn advance(&mut self, durable: Mark) {
        self.values.retain(|_, (seq, _)| *seq > durable.seq);
        self.durable = durable;
    }
}
