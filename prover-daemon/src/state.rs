//! A service's durable state, as an app's views read it.

use sumac_circuits::app::{IndexEntry, State, StateError};
use sumac_protocol::{F, encoding::scalars};
use sumac_storage::{StoreError, Table};

use crate::{
    service::Service,
    stored::{self, app_key},
};

impl State for Service {
    fn record(&self, key: F) -> Result<Option<Vec<F>>, StateError> {
        let live = self.store.record(&key.to_bytes_be()).map_err(unreadable)?;
        let live = live.filter(|record| record.outlives(u64::MAX));
        let record = live.map(|record| stored::record(&record, self.app.shape().value_fields));
        Ok(record.transpose().map_err(unreadable)?.map(|record| scalars(&record.value)))
    }

    fn entry(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError> {
        self.store.get(Table::Index, &app_key(key)).map_err(unreadable)
    }

    fn entries(
        &self,
        prefix: &[u8],
        after: &[u8],
        limit: usize,
    ) -> Result<Vec<IndexEntry>, StateError> {
        let (prefix, mut entries) = (app_key(prefix), Vec::new());
        for entry in self.store.scan(Table::Index, &[&prefix, after, &[0]].concat()).take(limit) {
            let (key, value) = entry.map_err(unreadable)?;
            let Some(rest) = key.strip_prefix(&prefix[..]) else { break };
            entries.push((rest.to_vec(), value));
        }
        Ok(entries)
    }
}

fn unreadable(error: StoreError) -> StateError {
    StateError(error.to_string())
}
