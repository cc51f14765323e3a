//! A service's durable state, as an app's views read it.

use sumac_circuits::app::{Order, Reported, State, StateError, Walk};
use sumac_protocol::{
    F,
    encoding::{Element, scalars},
};
use sumac_storage::{Reading, StoreError, Table};

use crate::{
    service::Service,
    stored::{self, JournalEntry, app_key, decode},
};

/// A service's state at one moment that its store keeps, or else at the time of each read.
pub(crate) struct Durable<'s> {
    service: &'s Service,
    at: Option<u64>,
}

impl Service {
    /// The state at the time of each read.
    pub fn state(&self) -> Durable<'_> {
        self.state_at(None)
    }

    pub fn state_at(&self, at: Option<u64>) -> Durable<'_> {
        Durable { service: self, at }
    }
}

impl Durable<'_> {
    fn store(&self) -> Reading<'_> {
        self.service.store.reading(self.at)
    }
}

impl State for Durable<'_> {
    fn record(&self, key: F) -> Result<Option<Vec<F>>, StateError> {
        let live = self.store().record(&key.to_bytes_be()).map_err(unreadable)?;
        let live = live.filter(|record| record.outlives(u64::MAX));
        let record =
            live.map(|record| stored::record(&record, self.service.app.shape().value_fields));
        Ok(record.transpose().map_err(unreadable)?.map(|record| scalars(&record.value)))
    }

    fn entry(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError> {
        self.store().get(Table::Index, &app_key(key)).map_err(unreadable)
    }

    fn walk(&self, prefix: &[u8], start: &[u8], order: Order) -> Walk<'_> {
        let prefix = app_key(prefix);
        let start = [&prefix, start].concat();
        let entries = self.store().scan(Table::Index, &start, order == Order::Newest);
        let within = entries.map_while(move |entry| match entry {
            Ok((key, value)) => Some(Ok((key.strip_prefix(&prefix[..])?.to_vec(), value))),
            Err(error) => Some(Err(unreadable(error))),
        });
        Box::new(within.fuse())
    }

    fn executed(&self) -> u64 {
        self.at.unwrap_or_else(|| self.service.store.durable().0)
    }

    fn request(&self, seq: u64) -> Result<(Element, Reported), StateError> {
        let entries = self.service.store.entries(seq..=seq).map_err(unreadable)?;
        let JournalEntry { id, request, .. } = decode(&entries[0]).map_err(unreadable)?;
        let damaged = |_| StateError(format!("request {seq} cannot be read from the journal"));
        Ok((id, serde_json::from_str(&request).map_err(damaged)?))
    }
}

fn unreadable(error: StoreError) -> StateError {
    StateError(error.to_string())
}
