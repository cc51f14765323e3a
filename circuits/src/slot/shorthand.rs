//! The rest of Spice's operations, which are all made of `lock_if` and `unlock`.
//! See docs/protocol.md#records-and-accesses.

use super::{Lock, Slot, all_zero};
use crate::api::{Bit, Num, Uint};

impl<'c> Slot<'c, '_> {
    /// Locks several distinct keys, each if its bit is set.
    #[track_caller]
    pub fn begin(&mut self, keys: &[(Bit<'c>, Uint<'c>)]) -> Vec<Lock<'c>> {
        // A closure would hide the caller's line.
        let mut locks = Vec::with_capacity(keys.len());
        for &(enabled, key) in keys {
            locks.push(self.lock_if(enabled, key));
        }
        locks
    }

    /// Unlocks `locks`, writing their new values if `commit`, and otherwise the values that were read.
    #[track_caller]
    pub fn end(&mut self, commit: Bit<'c>, locks: Vec<Lock<'c>>) {
        for mut lock in locks {
            for (new, &old) in lock.value.iter_mut().zip(&self.accesses[lock.index].old) {
                *new = commit.select(*new, old);
            }
            self.unlock(lock);
        }
    }

    /// Reads a record.
    #[track_caller]
    pub fn get(&mut self, key: Uint<'c>) -> Vec<Num<'c>> {
        let lock = self.lock(key);
        let value = lock.value.clone();
        self.unlock(lock);
        value
    }

    /// Writes a record if `enabled`, and returns the fields that were read.
    #[track_caller]
    pub fn put(&mut self, enabled: Bit<'c>, key: Uint<'c>, value: &[Num<'c>]) -> Vec<Num<'c>> {
        let mut lock = self.lock_if(enabled, key);
        let old = std::mem::replace(&mut lock.value, value.to_vec());
        self.unlock(lock);
        old
    }

    /// Writes a record if `enabled` and the record is absent. Returns whether it was written.
    #[track_caller]
    pub fn insert(&mut self, enabled: Bit<'c>, key: Uint<'c>, value: &[Num<'c>]) -> Bit<'c> {
        let mut lock = self.lock_if(enabled, key);
        let written = enabled & all_zero(&lock.value);
        lock.value = value.to_vec();
        self.end(written, vec![lock]);
        written
    }

    /// Deletes a record if `enabled`, and returns the fields that were read.
    #[track_caller]
    pub fn delete(&mut self, enabled: Bit<'c>, key: Uint<'c>) -> Vec<Num<'c>> {
        self.put(enabled, key, &vec![self.cs().constant(0); self.shape.value_fields])
    }
}
