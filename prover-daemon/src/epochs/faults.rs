//! Counting the kernel faults that a job has been through. Each ends the process, so the count is
//! kept in the store: without it, a job that always faults would restart its daemon for ever. Only
//! the operator's stop clears the counts, so a halt outlasts a restart that another job causes.

use serde::{Deserialize, Serialize};
use sumac_storage::{Store, StoreError, Table};

use super::stage::Failure;
use crate::{
    provers::job::{ATTEMPTS, FAULTS_OF_A_SUSPECT},
    service::stored::Tables,
};

/// Every count's key starts with the first of these, and is before the second.
const KEYS: [&[u8]; 2] = [b"faults", b"faultt"];

#[derive(Default, Serialize, Deserialize)]
struct Faults {
    count: u32,
    last_cause: String,
}

fn key(job: &str) -> Vec<u8> {
    [KEYS[0], job.as_bytes()].concat()
}

/// Notes that a kernel faulted while `job` was on a device.
pub(super) fn record(store: &Store, job: &str, cause: String) -> Result<(), StoreError> {
    let Faults { count, .. } = store.load(Table::Notes, &key(job))?.unwrap_or_default();
    store.save(Table::Notes, &key(job), &Faults { count: count + 1, last_cause: cause })
}

/// Whether `job` is a suspect. Fails if it has had all its attempts.
pub(super) fn check(store: &Store, job: &str) -> Result<bool, Failure> {
    let Faults { count, last_cause } = store.load(Table::Notes, &key(job))?.unwrap_or_default();
    if count >= ATTEMPTS {
        return Err(Failure::KeepsFaulting(job.to_owned(), last_cause));
    }
    Ok(count >= FAULTS_OF_A_SUSPECT)
}

/// Clears every count, so that each job is tried again after the next start.
pub(crate) fn forget(store: &Store) -> Result<(), StoreError> {
    store.remove(Table::Notes, KEYS[0], KEYS[1])
}
