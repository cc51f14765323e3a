//! Reading a call's path, query and body, with a [`Problem`] for whatever is wrong.

use std::time::Duration;

use axum::{
    body::HttpBody,
    extract::{self, FromRequest, FromRequestParts, Request},
    http::request::Parts,
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Buf;
use serde::{Deserialize, de::DeserializeOwned};
use sumac_framework::app::from_json;
use sumac_wire::{Code, Problem};
use tokio::sync::OwnedSemaphorePermit;

use super::{Allowance, grant::Grant};

/// The longest request.
pub const MAX_REQUEST_BYTES: usize = 1 << 20;
/// The longest bulk call.
pub const MAX_BULK_BYTES: usize = 8 << 20;
/// The most JSON values in a request. A parser takes far more memory for a value than its text does.
pub const MAX_REQUEST_VALUES: usize = 4096;
/// The longest that a call may wait for a proof.
pub const MAX_WAIT_SECONDS: u64 = 300;

/// How many times a request's text exists at once, at most: as the body and as a request in it, as
/// the operation parsed and written out again, and in the journal's entry, frame and write batch.
const FORMS: usize = 8;

/// The most that a parser takes for one JSON value, besides its text. A tree's node takes about 700
/// bytes, and the search for a member at fault has two trees.
const VALUE_BYTES: usize = 1536;

pub(crate) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|error| Code::Malformed.because(error.body_text()))
    }
}

pub(crate) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|error| Code::Malformed.because(error.body_text()))
    }
}

/// A body of at most `LIMIT` bytes of UTF-8, whatever its content type says. Until it is dropped, all
/// that is made from it counts against the limit on memory.
pub(crate) struct Text<const LIMIT: usize> {
    pub text: String,
    /// An upper bound on the number of JSON values in it.
    pub values: usize,
    _reserved: OwnedSemaphorePermit,
}

impl<const LIMIT: usize> Text<LIMIT> {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        // To name the member at fault takes a tree of the whole text.
        if self.values > MAX_REQUEST_VALUES {
            return serde_json::from_str(&self.text)
                .map_err(|error| Code::Malformed.because(error));
        }
        Ok(from_json(&self.text)?)
    }
}

impl<const LIMIT: usize, S: Send + Sync> FromRequest<S> for Text<LIMIT> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let too_large =
            || Code::TooLarge.because(format!("the body cannot be longer than {LIMIT} bytes"));
        let size = request.body().size_hint();
        if size.lower() > LIMIT as u64 {
            return Err(too_large());
        }
        let allowance = Allowance::of(request.extensions());
        let mut reserved = allowance.reserve(size.exact().map_or(LIMIT, |size| size as usize))?;
        let (time, grant) = (allowance.time, request.extensions().get::<Grant>().cloned());
        let body = tokio::time::timeout(time, Limited::new(request.into_body(), LIMIT).collect());
        let too_slow = |_| Code::Timeout.because(format!("the body took more than {time:?}"));
        let body = body.await.map_err(too_slow)?;
        grant.as_ref().map(Grant::require).transpose()?;
        let mut body = match body {
            Ok(body) => body.aggregate(),
            Err(error) if error.is::<LengthLimitError>() => return Err(too_large()),
            Err(error) => return Err(Code::Malformed.because(error)),
        };
        let forms = FORMS * body.remaining();
        reserved.merge(allowance.reserve(forms.saturating_sub(reserved.num_permits()))?);
        let text = String::from_utf8(body.copy_to_bytes(body.remaining()).into());
        let text = text.map_err(|error| Code::Malformed.because(error))?;
        let values = values(&text);
        reserved.merge(allowance.reserve(VALUE_BYTES * values.min(MAX_REQUEST_VALUES))?);
        Ok(Self { text, values, _reserved: reserved })
    }
}

/// An upper bound on the number of values in JSON: each but the first follows a bracket or a comma.
pub(crate) fn values(json: &str) -> usize {
    let (mut count, mut is_quoted, mut bytes) = (1, false, json.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' if is_quoted => _ = bytes.next(),
            b'[' | b'{' | b',' if !is_quoted => count += 1,
            _ => {}
        }
    }
    count
}

/// A place in a list. It fits the `int64` that the document says it is.
#[derive(Default, Deserialize)]
#[serde(try_from = "i64")]
pub(crate) struct ListPlace(pub u64);

impl TryFrom<i64> for ListPlace {
    type Error = std::num::TryFromIntError;

    fn try_from(number: i64) -> Result<Self, Self::Error> {
        number.try_into().map(Self)
    }
}

/// How long to wait, given a query's `timeout`.
pub(crate) fn wait_limit(seconds: Option<u64>) -> Result<Duration, Problem> {
    let seconds = Some(seconds.unwrap_or(30)).filter(|&seconds| seconds <= MAX_WAIT_SECONDS);
    let too_long = || {
        Code::Malformed.because(format!("timeout cannot be more than {MAX_WAIT_SECONDS} seconds"))
    };
    seconds.map(Duration::from_secs).ok_or_else(too_long)
}
