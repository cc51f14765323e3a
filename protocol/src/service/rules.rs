//! What the verifier has to know of a service's app. See docs/protocol.md#the-circuits.

use crate::{F, encoding::Element};

/// What an app sees of a batch. Nothing here belongs to a memory check, so an app serves under any.
#[derive(Clone, Copy, Debug)]
pub struct Publication<'a> {
    /// The number of requests in the batch.
    pub count: u32,
    /// The root of the batch's receipt tree, which commits to every request and response.
    pub receipts: Element,
    /// The data that the batch publishes in the trace.
    pub data: &'a [Element],
}

/// The app-specific rules that the verifier needs.
pub trait AppRules: Send + Sync {
    /// Checks what a batch publishes, and derives the app's own public inputs, such as a Fiat–Shamir
    /// challenge.
    fn inputs(&self, batch: Publication<'_>) -> Result<Vec<F>, String>;

    /// The number of fields in a record's value. With `None`, published services of the app are
    /// rejected.
    fn value_fields(&self) -> Option<usize>;
}

/// The rules of a private service whose app publishes nothing.
pub struct NothingPublished;

impl AppRules for NothingPublished {
    fn inputs(&self, batch: Publication<'_>) -> Result<Vec<F>, String> {
        batch.data.is_empty().then(Vec::new).ok_or_else(|| "it publishes no data".to_owned())
    }

    fn value_fields(&self) -> Option<usize> {
        None
    }
}
