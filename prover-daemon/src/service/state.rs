//! A service's durable state, as an app's views read it.

use std::sync::OnceLock;

use sumac_framework::app::{Order, Reported, State, StateError, ViewError, Walk};
use sumac_protocol::{
    F,
    encoding::{Element, scalars},
};
use sumac_storage::{Reading, StoreError, Table};
use sumac_wire::Problem;

use crate::service::{
    Service,
    stored::{self, app_key},
};

/// A service's state at one moment that its store keeps, or else at the time of each read.
pub(crate) struct Durable<'s> {
    service: &'s Service,
    at: Option<u64>,
    /// A pruned request that was asked for, and that the archive could not show.
    missed: OnceLock<u64>,
}

impl Service {
    /// The state at the time of each read.
    pub fn state(&self) -> Durable<'_> {
        Durable { service: self, at: None, missed: OnceLock::new() }
    }

    /// Runs a view on the state at the moment `at`. An app passes on only the text of the store's
    /// errors, so this tells a pruned request from a failure that may pass.
    pub fn view<T>(
        &self,
        at: Option<u64>,
        view: impl FnOnce(&dyn State) -> Result<T, ViewError>,
    ) -> Result<T, Problem> {
        let state = Durable { at, ..self.state() };
        view(&state).map_err(|error| match (error, state.missed.get()) {
            (ViewError::State(_), Some(&seq)) => StoreError::Pruned(seq).into(),
            (error, _) => error.into(),
        })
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
        let entries = self.store().scan(Table::Index, &prefix, &start, order == Order::Newest);
        Box::new(entries.map(move |entry| {
            let (key, value) = entry.map_err(unreadable)?;
            Ok((key[prefix.len()..].to_vec(), value))
        }))
    }

    fn executed(&self) -> u64 {
        self.at.unwrap_or_else(|| self.service.store.durable().0)
    }

    fn request(&self, seq: u64) -> Result<(Element, Reported), StateError> {
        let entry = self.service.entry(seq).inspect_err(|error| {
            if let StoreError::Pruned(seq) = error {
                self.missed.get_or_init(|| *seq);
            }
        });
        entry.and_then(|entry| Ok((entry.id, entry.reported()?))).map_err(unreadable)
    }
}

fn unreadable(error: StoreError) -> StateError {
    StateError(error.to_string())
}
