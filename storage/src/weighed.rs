//! Getting values ready for the database: their tags, and what they do to each family's sum.
//!
//! A sum gains the weight of each new value and loses that of the value it replaces, so this costs
//! a read and up to two hashes for each key. A request's own thread does it, outside every lock.
//! It finds the value that it replaces in one of two places:
//!
//! - If an earlier request that is still queued writes the key, the queue had that value when the
//!   request was ordered.
//! - If not, the database has it. No later frame can change it meanwhile, because none is written
//!   before the request's own.
//!
//! Both fail while any other kind of change to the records or the index is queued. Requests that are
//! ordered in that time are weighed by the writer, as are all other changes and replayed frames.

use std::collections::BTreeMap;

use crate::{
    Commit, Record, StoreError, Table,
    database::{Database, Family, Sums},
};

/// Values by family and key, with `None` for a key that has none.
pub(crate) type Values = BTreeMap<(Family, Vec<u8>), Option<Vec<u8>>>;

/// Values that are ready to be written.
pub(crate) struct Weighed {
    /// Each ends in its tag.
    pub values: Values,
    /// What they add to each sum.
    pub gains: Sums,
}

impl Weighed {
    /// Weighs `values`. Each replaces what `queued` has under its key, or else what `database` has.
    pub fn new(
        database: &Database,
        mut values: Values,
        queued: &Values,
    ) -> Result<Self, StoreError> {
        let mut gains = Sums::default();
        for (name @ (family, key), value) in &mut values {
            let weigh = |value: &[u8]| database.key.weigh(*family, key, value);
            let replaced = match queued.get(name) {
                Some(old) => old.as_deref().map_or(0, |old| weigh(old).1),
                None => database.weight(*family, key)?,
            };
            let gain = &mut gains[family.number()];
            *gain = gain.wrapping_sub(replaced);
            if let Some(value) = value {
                let (tag, weight) = weigh(value);
                *gain = gain.wrapping_add(weight);
                value.extend(&tag[..database.tag_bytes]);
            }
        }
        Ok(Self { values, gains })
    }
}

/// Adds to `values` what consecutive requests write, from the sequence number `first` on.
pub(crate) fn add_requests(values: &mut Values, first: u64, commits: &[Commit]) {
    let in_index = |key: &[u8]| (Family::Table(Table::Index), key.to_vec());
    for (time, Commit { records, index, removed, .. }) in (first..).zip(commits) {
        for (key, value) in records {
            let record = Record { time, value: value.clone() };
            values.insert((Family::Records, key.to_vec()), Some(record.encode()));
        }
        values.extend(index.iter().map(|(key, value)| (in_index(key), Some(value.clone()))));
        values.extend(removed.iter().map(|key| (in_index(key), None)));
    }
}
