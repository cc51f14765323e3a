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
//! ordered in that time are weighed by the writer, as are replayed frames and all other changes but
//! edits. An edit is weighed before it is queued too, because only one edit is queued at a time.

use std::{panic::resume_unwind, sync::LazyLock, thread};

use super::Database;
use crate::{
    Result,
    layout::{Family, Sums, Values, Weighed, add_gains},
};

/// The most threads that weigh one edit: one for each core, up to 16.
static MAX_THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from).min(16));

/// The fewest values that are worth a thread.
const MIN_SHARE: usize = 512;

/// An entry of [`Values`].
type Value<'a> = (&'a (Family, Vec<u8>), &'a mut Option<Vec<u8>>);

impl Database {
    /// Weighs `values`. Each replaces what `queued` has under its key, or else what is stored there.
    pub fn weigh(&self, mut values: Values, queued: &Values) -> Result<Weighed> {
        let gains = self.tag(&mut values, queued)?;
        Ok(Weighed { values, gains })
    }

    /// Weighs `values`, each of which replaces what is stored, on several threads if they are many.
    ///
    /// The threads are its own. The caller holds the database's lock, which a pool's tasks may wait for.
    pub fn weigh_in_parallel(&self, mut values: Values) -> Result<Weighed> {
        let share_length = values.len().div_ceil(*MAX_THREADS).max(MIN_SHARE);
        let tag = |share: Vec<Value<'_>>| self.tag(share, &Values::new());
        let mut rest = values.iter_mut();
        let gains = thread::scope(|scope| -> Result<Sums> {
            let mut threads = Vec::new();
            while rest.len() > share_length {
                let share = rest.by_ref().take(share_length).collect();
                threads.push(thread::Builder::new().spawn_scoped(scope, move || tag(share))?);
            }
            let mut gains = tag(rest.collect())?;
            for thread in threads {
                let more = thread.join().unwrap_or_else(|panic| resume_unwind(panic))?;
                add_gains(&mut gains, &more);
            }
            Ok(gains)
        })?;
        Ok(Weighed { values, gains })
    }

    /// Appends its tag to each of `values`, and returns what they add to the sums.
    fn tag<'a>(
        &self,
        values: impl IntoIterator<Item = Value<'a>>,
        queued: &Values,
    ) -> Result<Sums> {
        let mut gains = Sums::default();
        for (name @ (family, key), value) in values {
            let weigh = |value: &[u8]| self.key.weigh(*family, key, value);
            let replaced = match queued.get(name) {
                Some(old) => old.as_deref().map_or(0, |old| weigh(old).1),
                None => match self.db.get_pinned_cf(self.handle(family.name()), key)? {
                    Some(stored) => self.authentic(*family, key, &stored)?.1,
                    None => 0,
                },
            };
            let gain = &mut gains[family.number()];
            *gain = gain.wrapping_sub(replaced);
            if let Some(value) = value {
                let (tag, weight) = weigh(value);
                *gain = gain.wrapping_add(weight);
                value.extend(&tag[..self.tag_bytes]);
            }
        }
        Ok(gains)
    }
}
