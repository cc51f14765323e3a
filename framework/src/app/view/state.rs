//! What an app can read of a service outside its transition.

use serde::{Deserialize, Serialize};
use sumac_protocol::{F, encoding::Element};
use utoipa::ToSchema;

use crate::app::Reported;

/// A key of an app's index, and its value.
pub type IndexEntry = (Vec<u8>, Vec<u8>);

/// Entries of an app's index, each read only when it is asked for.
pub type Walk<'s> = Box<dyn Iterator<Item = Result<IndexEntry, StateError>> + 's>;

/// The store could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StateError(pub String);

/// Why a view has no answer.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ViewError {
    #[error("{0}")]
    BadQuery(String),
    #[error("{0}")]
    NotFound(String),
    #[error(transparent)]
    State(#[from] StateError),
}

/// Which end of a history comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// The oldest entry comes first.
    #[default]
    Oldest,
    /// The newest entry comes first.
    Newest,
}

/// A service's durable state. Requests may run between two reads.
///
/// The provided methods are those of a state that keeps no requests and has no reader, and they fail.
pub trait State {
    /// The fields of a record, unless it is absent.
    fn record(&self, key: F) -> Result<Option<Vec<F>>, StateError>;

    /// An entry of the app's index.
    fn entry(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError>;

    /// The entries whose keys begin with `prefix`, from `prefix` followed by `start` on. The keys
    /// come back without the prefix.
    fn walk(&self, prefix: &[u8], start: &[u8], order: Order) -> Walk<'_>;

    /// Up to `limit` entries, in order, whose keys are `prefix` followed by more than `after`.
    /// The keys come back without the prefix.
    fn entries(
        &self,
        prefix: &[u8],
        after: &[u8],
        limit: usize,
    ) -> Result<Vec<IndexEntry>, StateError> {
        self.walk(prefix, &[after, &[0]].concat(), Order::Oldest).take(limit).collect()
    }

    /// A sequence number up to which every later read sees all that requests have written.
    fn executed(&self) -> u64;

    /// The request at `seq`, which has been executed, and its id.
    fn request(&self, seq: u64) -> Result<(Element, Reported), StateError> {
        Err(StateError(format!("there is no request {seq}")))
    }

    /// The home that has signed this read. A confidential app's views show only what is that home's.
    fn reader(&self) -> Result<F, StateError> {
        Err(StateError("this read is not signed".to_owned()))
    }
}

/// A state, as it is read for a home, if the read is signed for one.
pub struct ReadBy<'s>(pub &'s dyn State, pub Option<F>);

impl State for ReadBy<'_> {
    fn record(&self, key: F) -> Result<Option<Vec<F>>, StateError> {
        self.0.record(key)
    }

    fn entry(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError> {
        self.0.entry(key)
    }

    fn walk(&self, prefix: &[u8], start: &[u8], order: Order) -> Walk<'_> {
        self.0.walk(prefix, start, order)
    }

    fn executed(&self) -> u64 {
        self.0.executed()
    }

    fn request(&self, seq: u64) -> Result<(Element, Reported), StateError> {
        self.0.request(seq)
    }

    fn reader(&self) -> Result<F, StateError> {
        self.1.map_or_else(|| self.0.reader(), Ok)
    }
}
