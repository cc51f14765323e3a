//! Reading a call's path, query and body, with a [`Problem`] for whatever is wrong.

use std::time::Duration;

use axum::{
    body::HttpBody,
    extract::{self, FromRequest, FromRequestParts, Request},
    http::request::Parts,
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;

use super::MAX_WAIT_SECONDS;
use crate::{Code, Problem};

/// How long a client has to send a body.
const BODY_TIME: Duration = Duration::from_secs(30);

pub(super) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|error| Code::Malformed.because(error.body_text()))
    }
}

pub(super) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|error| Code::Malformed.because(error.body_text()))
    }
}

/// A body of at most `LIMIT` bytes of UTF-8, whatever its content type says.
pub(super) struct Text<const LIMIT: usize>(pub String);

impl<const LIMIT: usize, S: Send + Sync> FromRequest<S> for Text<LIMIT> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let too_large =
            || Code::TooLarge.because(format!("the body cannot be longer than {LIMIT} bytes"));
        if request.body().size_hint().lower() > LIMIT as u64 {
            return Err(too_large());
        }
        let body =
            tokio::time::timeout(BODY_TIME, Limited::new(request.into_body(), LIMIT).collect());
        match body.await.map_err(|_| Code::Timeout.because("the body took more than 30 seconds"))? {
            Ok(body) => String::from_utf8(body.to_bytes().into())
                .map(Self)
                .map_err(|e| Code::Malformed.because(e)),
            Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
            Err(error) => Err(Code::Malformed.because(error)),
        }
    }
}

pub(super) fn json<T: DeserializeOwned>(text: &str) -> Result<T, Problem> {
    serde_json::from_str(text).map_err(|error| Code::Malformed.because(error))
}

/// How long to wait, given a query's `timeout`.
pub(super) fn patience(seconds: Option<u64>) -> Result<Duration, Problem> {
    let seconds = Some(seconds.unwrap_or(30)).filter(|&seconds| seconds <= MAX_WAIT_SECONDS);
    let too_long = || {
        Code::Malformed.because(format!("timeout cannot be more than {MAX_WAIT_SECONDS} seconds"))
    };
    seconds.map(Duration::from_secs).ok_or_else(too_long)
}
