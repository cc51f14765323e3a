//! What the apps share to keep their indexes, which no proof covers.

use std::collections::BTreeMap;

use serde::{Serialize, de::DeserializeOwned};
use sumac_circuits::execute::{Change, Execution};
use sumac_framework::app::{Amendment, IndexEntry, Lookup};
use sumac_protocol::{F, field::low_u128};

use crate::layout::AMOUNT;

/// An app's index, with the changes that one step has made so far.
pub(crate) struct Index<'a> {
    entry: &'a mut Lookup<'a>,
    changed: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
}

impl<'a> Index<'a> {
    pub fn over(entry: &'a mut Lookup<'_>) -> Self {
        Self { entry, changed: BTreeMap::new() }
    }

    /// Returns the changes that `step` makes to the index that `entry` reads.
    pub fn amend(entry: &'a mut Lookup<'_>, step: impl FnOnce(&mut Self)) -> Vec<Amendment> {
        let mut index = Self::over(entry);
        step(&mut index);
        index.changed.into_iter().collect()
    }

    pub fn get(&mut self, key: &[u8]) -> Option<Vec<u8>> {
        self.changed.get(key).cloned().unwrap_or_else(|| (self.entry)(key))
    }

    /// Writes the entry `key`, or removes it if `value` is `None`.
    pub fn set(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) {
        self.changed.insert(key, value);
    }

    pub fn extend(&mut self, entries: impl IntoIterator<Item = IndexEntry>) {
        self.changed.extend(entries.into_iter().map(|(key, value)| (key, Some(value))));
    }

    pub fn get_json<Row: DeserializeOwned>(
        &mut self,
        key: &[u8],
    ) -> Option<serde_json::Result<Row>> {
        self.get(key).map(|bytes| serde_json::from_slice(&bytes))
    }

    pub fn set_json(&mut self, key: Vec<u8>, row: Option<&impl Serialize>) {
        self.set(key, row.map(|row| serde_json::to_vec(row).expect("a row is JSON")));
    }
}

/// Whether a step's verdict is `ok`. In every app a response begins with a status, which is 0 for `ok`.
pub(crate) fn took_effect(execution: &Execution) -> bool {
    execution.response.first() == Some(&F::default())
}

/// What a step did to the record `key`, if the step accessed that record.
pub(crate) fn change(execution: &Execution, key: F) -> Option<&Change> {
    execution.changes.iter().find(|change| change.key == key)
}

/// A record's amount before and after a step.
pub(crate) fn amounts(change: &Change) -> [u128; 2] {
    [&change.before, &change.after].map(|value| low_u128(value[AMOUNT]))
}
