//! Lists that come in pages, and reading views as of one snapshot.

use std::iter;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sumac_protocol::{F, encoding::Element, name::Name};
use sumac_wire::{ReceiptReport, Snapshot};

use crate::{Api, Client, ClientError, Query, Result, api::Call};

/// An iterator over a list, which fetches pages as they are needed and ends after an error.
pub type Items<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

/// A type that a list can hold: any that can be read from JSON and sent to another thread.
pub trait Item: DeserializeOwned + Send + 'static {}

impl<T: DeserializeOwned + Send + 'static> Item for T {}

#[derive(Deserialize)]
struct Page<T> {
    items: Vec<T>,
    next: Option<String>,
    as_of: Option<u64>,
}

impl Api {
    /// Fetches all pages of a list. Each page shows the state at the time when that page is fetched.
    pub fn list<T: Item>(&self, path: &str, query: Query<'_>) -> Result<Vec<T>> {
        self.items(path, query).collect()
    }

    /// Iterates over a list. Each page shows the state at the time when that page is fetched.
    pub fn items<T: Item, Q: Serialize>(&self, path: &str, query: Q) -> Items<T> {
        self.pages(Call::get(path, query), None)
    }

    /// The items that `call` lists. If `as_of` is given, all pages are from the first one's snapshot.
    fn pages<T: Item>(&self, call: Call<'static>, as_of: Option<String>) -> Items<T> {
        let (api, mut next) = (self.clone(), Some((as_of, None::<String>)));
        let page = move || {
            let (as_of, cursor) = next.take()?;
            let paging = [("as_of", &as_of), ("cursor", &cursor)];
            let call = call.clone().and([("limit", 1000)]).and(paging);
            Some(api.json(&call, &mut false).and_then(|page: Page<T>| {
                if page.next.is_some() && page.next == cursor {
                    return Err(ClientError::Answer("the list does not advance".to_owned()));
                }
                let as_of = page.as_of.map(|seq| seq.to_string());
                next = page.next.map(|cursor| (as_of, Some(cursor)));
                Ok(page.items)
            }))
        };
        Box::new(iter::from_fn(page).flat_map(|page| match page {
            Ok(items) => items.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }))
    }
}

impl Client {
    /// Returns a clone whose views all show the service as it is now, after [`as_of`](Self::as_of)
    /// requests. The service keeps a snapshot for ten minutes after its last use.
    pub fn snapshot(&self) -> Result<Self> {
        let Snapshot { as_of } = self.api.get("/snapshot", &[])?;
        Ok(Self { as_of: Some(as_of), ..self.clone() })
    }

    /// Fetches the app's view at `path`. No proof covers the answer.
    pub fn view<T: DeserializeOwned>(&self, path: &str, query: Query<'_>) -> Result<T> {
        let as_of = self.as_of.map(|seq| seq.to_string());
        let as_of = as_of.as_deref().map(|seq| ("as_of", seq));
        self.api.get(path, &[query, as_of.as_slice()].concat())
    }

    /// Iterates over one of the app's lists, as of the moment when its first page was fetched.
    pub fn items<T: Item>(&self, path: &str, query: impl Serialize) -> Items<T> {
        let as_of = self.as_of.map_or("now".to_owned(), |seq| seq.to_string());
        self.api.pages(Call::get(path, query), Some(as_of))
    }

    /// Iterates over one of the app's lists whose items never change, such as a statement. Such a list
    /// needs no snapshot, so it can be read at any pace.
    pub fn history<T: Item>(&self, path: &str, query: impl Serialize) -> Items<T> {
        self.api.pages(Call::get(path, query), self.as_of.map(|seq| seq.to_string()))
    }

    /// Lists a home record's receipts, or only those whose references begin with `prefix`. The receipts
    /// are not checked, so pass each one that you rely on to [`check`](Self::check).
    pub fn unchecked_receipts(&self, home: F, prefix: Option<&Name>) -> Items<ReceiptReport> {
        self.api.items(&format!("/homes/{}/receipts", Element(home)), [("prefix", prefix)])
    }
}
