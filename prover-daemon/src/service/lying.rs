//! For tests: a store that lies.

use sumac_storage::{Key, Record};

/// Stands between the store and the rest of the daemon, to show that no lie gets past an audit.
pub trait RecordFilter: Send + Sync {
    /// What a request is told is under `key`.
    fn read(&self, _key: &Key, record: Option<Record>) -> Option<Record> {
        record
    }

    /// What an audit is told is under `key`. Protocol 2's audit asks only about the keys that its
    /// epoch touched.
    fn audit(&self, _key: &Key, record: Record) -> Vec<Record> {
        vec![record]
    }
}
