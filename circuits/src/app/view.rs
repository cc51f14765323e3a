//! An app's read-only routes. What they return is the operator's word: it is not proved.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use sumac_protocol::F;
use utoipa::{
    IntoParams, ToSchema,
    openapi::path::{Parameter, ParameterIn},
};

use super::{Schemas, erased::add_schema};

/// The most items in a page.
const MAX_PAGE: usize = 1000;

/// A key of an app's index, and its value.
pub type IndexEntry = (Vec<u8>, Vec<u8>);

/// The store could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StateError(pub String);

/// A service's durable state.
pub trait State {
    /// The fields of a record, unless it is absent.
    fn record(&self, key: F) -> Result<Option<Vec<F>>, StateError>;

    /// An entry of the app's index.
    fn entry(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError>;

    /// Up to `limit` entries, in order, whose keys are `prefix` followed by more than `after`.
    /// The keys come back without the prefix.
    fn entries(
        &self,
        prefix: &[u8],
        after: &[u8],
        limit: usize,
    ) -> Result<Vec<IndexEntry>, StateError>;
}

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

/// Part of a list.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    /// The items.
    pub items: Vec<T>,
    /// The `cursor` that asks for the next page, unless this is the last.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// A page of at most `limit` out of `items`, which holds one more if the list goes on.
    pub fn new(mut items: Vec<T>, limit: usize, cursor: impl Fn(&T) -> String) -> Self {
        let next = (items.len() > limit).then(|| cursor(&items[limit - 1]));
        items.truncate(limit);
        Self { items, next }
    }
}

/// The size of a page, given what a query asked for.
pub fn page_limit(asked: Option<usize>) -> Result<usize, ViewError> {
    let limit = Some(asked.unwrap_or(100)).filter(|limit| (1..=MAX_PAGE).contains(limit));
    limit.ok_or_else(|| ViewError::BadQuery(format!("limit must be from 1 to {MAX_PAGE}")))
}

type Answer = dyn Fn(&dyn State, &str) -> Result<Value, ViewError> + Send + Sync;

/// A `GET` route under `/v1`.
pub struct View {
    /// Its path, such as `/accounts`.
    pub path: &'static str,
    /// What it returns.
    pub summary: &'static str,
    /// Its query parameters.
    pub parameters: Vec<Parameter>,
    /// The schema of its answer, followed by those that this refers to.
    pub schemas: Schemas,
    answer: Box<Answer>,
}

impl View {
    /// The route that `answer` serves.
    pub fn new<Query, Reply>(
        path: &'static str,
        summary: &'static str,
        answer: fn(&dyn State, Query) -> Result<Reply, ViewError>,
    ) -> Self
    where
        Query: DeserializeOwned + IntoParams + 'static,
        Reply: Serialize + ToSchema + 'static,
    {
        let mut schemas = Vec::new();
        add_schema::<Reply>(&Reply::name(), &mut schemas);
        let answer = Box::new(move |state: &dyn State, query: &str| {
            let query = serde_urlencoded::from_str(query);
            let reply = answer(state, query.map_err(|e| ViewError::BadQuery(e.to_string()))?)?;
            Ok(serde_json::to_value(reply).expect("a reply is JSON"))
        });
        let parameters = Query::into_params(|| Some(ParameterIn::Query));
        Self { path, summary, parameters, schemas, answer }
    }

    /// The route that `answer` serves, a page at a time.
    pub fn paged<Query, Item>(
        path: &'static str,
        summary: &'static str,
        answer: fn(&dyn State, Query) -> Result<Page<Item>, ViewError>,
    ) -> Self
    where
        Query: DeserializeOwned + IntoParams + 'static,
        Item: Serialize + ToSchema + 'static,
        Page<Item>: ToSchema,
    {
        let mut view = Self::new(path, summary, answer);
        add_schema::<Item>(&Item::name(), &mut view.schemas);
        view
    }

    /// Answers a query string.
    pub fn answer(&self, state: &dyn State, query: &str) -> Result<Value, ViewError> {
        (self.answer)(state, query)
    }
}
