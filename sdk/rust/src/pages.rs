//! Lists that come in pages.

use std::iter;

use serde::{Serialize, de::DeserializeOwned};
use sumac_circuits::app::Page;

use crate::{Api, ClientError, Query, Result, api::Call};

/// The items of a list, whose pages are fetched as they are needed. It ends after an error.
pub type Items<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

impl Api {
    /// Every item of a list that comes in pages.
    pub fn list<T: DeserializeOwned + Send + 'static>(
        &self,
        path: &str,
        query: Query<'_>,
    ) -> Result<Vec<T>> {
        self.items(path, query).collect()
    }

    /// The same, one at a time.
    pub fn items<T: DeserializeOwned + Send + 'static, Q: Serialize>(
        &self,
        path: &str,
        query: Q,
    ) -> Items<T> {
        let (api, first) = (self.clone(), Call::get(path, query).target + "&limit=1000");
        let mut next = Some(first.clone());
        let page = move || {
            let call = Call { method: "GET", target: next.take()?, body: Vec::new() };
            Some(api.json(&call, &mut false).and_then(|page: Page<T>| {
                let encode = |cursor| serde_urlencoded::to_string([("cursor", cursor)]);
                next = page.next.map(|c| format!("{first}&{}", encode(c).expect("it is text")));
                match next.take_if(|next| *next == call.target) {
                    Some(_) => Err(ClientError::Answer("the list does not advance".to_owned())),
                    None => Ok(page.items),
                }
            }))
        };
        Box::new(iter::from_fn(page).flat_map(|page| match page {
            Ok(items) => items.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }))
    }
}
