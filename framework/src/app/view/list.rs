//! Lists that come in pages.
//!
//! A cursor names the key of the last row sent, and never a count of rows. So a row whose key does
//! not change is sent once, whatever is written between two pages.
//!
//! It is base64url of: 8 bytes of the hash of the route and the filter, that key, and 4 bytes of the
//! hash of both. Neither hash is keyed. They catch mistakes, and a forged cursor is only another
//! place in a list that its sender may read.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sumac_protocol::encoding::Transcript;
use utoipa::{IntoParams, ToSchema};

use super::{State, StateError, ViewError};

/// The most items in a page.
const MAX_PAGE: usize = 1000;

/// A function that reads one page of the list that `Filter` selects.
pub type Lister<Filter, Item> = fn(&dyn State, Filter, &Paging) -> Result<Page<Item>, ViewError>;

/// Part of a list.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    /// The page's items, in the list's order.
    pub items: Vec<T>,
    /// The `cursor` that asks for the next page, unless this is the last.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// A page of at most `limit` out of `items`, which holds one more if the list goes on.
    pub fn new(mut items: Vec<T>, limit: usize, cursor: impl Fn(&T) -> String) -> Self {
        let goes_on = items.len() > limit;
        items.truncate(limit);
        Self { next: items.last().filter(|_| goes_on).map(cursor), items }
    }

    /// Applies `change` to each item, and keeps the cursor.
    pub fn map<U>(self, change: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(change).collect(), next: self.next }
    }
}

/// The size of a page, given what a query asked for.
pub fn page_limit(asked: Option<usize>) -> Result<usize, ViewError> {
    let limit = Some(asked.unwrap_or(100)).filter(|limit| (1..=MAX_PAGE).contains(limit));
    limit.ok_or_else(|| ViewError::BadQuery(format!("limit must be from 1 to {MAX_PAGE}")))
}

#[derive(Deserialize, IntoParams)]
pub(super) struct PagingQuery {
    /// The `next` of the page before. Every other parameter except `limit` has to stay the same.
    #[param(pattern = "^[A-Za-z0-9_-]{16,}$")]
    cursor: Option<String>,
    /// The most items to return.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

/// Which page of a list is wanted.
pub struct Paging {
    list: [u8; 8],
    after: Option<Vec<u8>>,
    limit: usize,
}

impl Paging {
    /// The key of the last row of the page before, unless this is the first.
    pub fn after(&self) -> Option<&[u8]> {
        self.after.as_deref()
    }

    /// The page that `rows` begin with. They are the keys that follow [`Self::after`], each with
    /// whatever `item` needs. A row that `item` does not find has gone meanwhile, and is left out.
    pub fn page<Row, Item>(
        &self,
        mut rows: impl Iterator<Item = Result<(Vec<u8>, Row), StateError>>,
        mut item: impl FnMut(&[u8], Row) -> Result<Item, ViewError>,
    ) -> Result<Page<Item>, ViewError> {
        let (mut items, mut last) = (Vec::new(), Vec::new());
        for row in rows.by_ref().take(self.limit) {
            let (key, row) = row?;
            match item(&key, row) {
                Err(ViewError::NotFound(_)) => {}
                found => items.push(found?),
            }
            last = key;
        }
        Ok(Page { items, next: rows.next().transpose()?.map(|_| self.cursor(&last)) })
    }

    /// Reads a page of the index entries under `prefix`. `item` gets a key's suffix and its value.
    pub fn index<Item>(
        &self,
        state: &dyn State,
        prefix: &[u8],
        mut item: impl FnMut(&[u8], &[u8]) -> Result<Item, ViewError>,
    ) -> Result<Page<Item>, ViewError> {
        let entries = state.entries(prefix, self.after().unwrap_or_default(), self.limit + 1)?;
        self.page(entries.into_iter().map(Ok), |key, value| item(key, &value))
    }

    /// Takes a query string apart into its filter and its page.
    pub(super) fn split<Filter: Serialize + DeserializeOwned>(
        path: &str,
        query: &str,
    ) -> Result<(Filter, Self), ViewError> {
        let mut pairs: Vec<(String, String)> = parse(query)?;
        pairs.retain(|(name, _)| name != "cursor" && name != "limit");
        let filter = parse(&serde_urlencoded::to_string(pairs).expect("pairs of text"))?;

        // The filter is hashed as it was understood, so its spelling makes no difference.
        let understood = serde_json::to_vec(&filter).expect("a filter is JSON");
        let list = digest(Transcript::new("sumac/list").bytes(path).bytes(understood));
        let PagingQuery { cursor, limit } = parse(query)?;
        let mut paging = Self { list, after: None, limit: page_limit(limit)? };
        cursor.map_or(Ok(()), |cursor| paging.resume(&cursor))?;
        Ok((filter, paging))
    }

    /// The first of the largest pages, for a caller that goes through them all itself.
    pub(super) fn largest() -> Self {
        Self { list: [0; 8], after: None, limit: MAX_PAGE }
    }

    /// Moves on to the page that `cursor` asks for.
    pub(super) fn resume(&mut self, cursor: &str) -> Result<(), ViewError> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(cursor).unwrap_or_default();
        let checked = bytes.split_last_chunk().filter(|(body, sum)| checksum(body) == **sum);
        let problem = match checked.and_then(|(body, _)| body.split_first_chunk()) {
            None => "the cursor is not the `next` of any page",
            Some((list, _)) if *list != self.list => {
                "the cursor is from another list: keep the route, and every parameter but `limit`"
            }
            Some((_, key)) => {
                self.after = Some(key.to_vec());
                return Ok(());
            }
        };
        Err(ViewError::BadQuery(problem.to_owned()))
    }

    fn cursor(&self, key: &[u8]) -> String {
        let body = [&self.list, key].concat();
        BASE64_URL_SAFE_NO_PAD.encode([&body[..], &checksum(&body)].concat())
    }
}

pub(super) fn parse<Query: DeserializeOwned>(query: &str) -> Result<Query, ViewError> {
    serde_urlencoded::from_str(query).map_err(|error| ViewError::BadQuery(error.to_string()))
}

fn checksum(body: &[u8]) -> [u8; 4] {
    digest(Transcript::new("sumac/cursor/1").bytes(body))
}

fn digest<const N: usize>(transcript: Transcript) -> [u8; N] {
    let hash = transcript.finish().0;
    std::array::from_fn(|i| hash[i])
}
