//! A service's durable state, as an app's views read it.

use sumac_circuits::app::{Order, Reported, State, StateError, Walk};
use sumac_protocol::{
    F,
    encoding::{Element, scalars},
};
use sumac_storage::{StoreError, Table};

use crate::{
    service::Service,
    stored::{self, JournalEntry, app_key, decode},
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

    fn walk(&self, prefix: &[u8], start: &[u8], order: Order) -> Walk<'_> {
        let prefix = app_key(prefix);
        let start = [&prefix, start].concat();
        let entries: Box<dyn Iterator<Item = _>> = match order {
            Order::Oldest => Box::new(self.store.scan(Table::Index, &start)),
            Order::Newest => Box::new(self.store.scan_back(Table::Index, &start)),
        };
        let within = entries.map_while(move |entry| match entry {
            Ok((key, value)) => Some(Ok((key.strip_prefix(&prefix[..])?.to_vec(), value))),
            Err(error) => Some(Err(unreadable(error))),
        });
        Box::new(within.fuse())
    }

    fn executed(&self) -> u64 {
        self.store.durable().0
    }

    fn request(&self, seq: u64) -> Result<(Element, Reported), StateError> {
        let entries = self.store.entries(seq..=seq).map_err(unreadable)?;
        let JournalEntry { id, request, .. } = decode(&entries[0]).map_err(unreadable)?;
        let damaged = |_| StateError(format!("request {seq} cannot be read from the journal"));
        Ok((id, serde_json::from_str(&request).map_err(damaged)?))
    }
}

fn unreadable(error: StoreError) -> StateError {
    StateError(error.to_string())
}
