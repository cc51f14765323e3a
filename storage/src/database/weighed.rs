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
//! edits. An edit is weighed on its own thread too, because only one edit is queued at a time.

use super::Database;
use crate::{
    Result,
    layout::{Sums, Values, Weighed},
};

impl Database {
    /// Weighs `values`. Each replaces what `queued` has under its key, or else what is stored there.
    pub fn weigh(&self, mut values: Values, queued: &Values) -> Result<Weighed> {
        let mut gains = Sums::default();
        for (name @ (family, key), value) in &mut values {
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
        Ok(Weighed { values, gains })
    }
}
