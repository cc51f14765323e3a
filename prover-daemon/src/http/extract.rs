//! Reading a call's path, query and body, with a [`Problem`] for whatever is wrong.

use std::time::Duration;

use axum::{
    body::HttpBody,
    extract::{self, FromRequest, FromRequestParts, Request},
    http::request::Parts,
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;
use sumac_circuits::app::from_json;

use super::{Grant, MAX_WAIT_SECONDS};
use crate::{Code, Problem, server::Allowance};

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

/// A body of at most `LIMIT` bytes of UTF-8, whatever its content type says.
pub(crate) struct Text<const LIMIT: usize>(pub String);

impl<const LIMIT: usize, S: Send + Sync> FromRequest<S> for Text<LIMIT> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let too_large =
            || Code::TooLarge.because(format!("the body cannot be longer than {LIMIT} bytes"));
        let size = request.body().size_hint();
        if size.lower() > LIMIT as u64 {
            return Err(too_large());
        }
        let allowance = request.extensions().get::<Allowance>().expect("the server gives one");
        allowance.reserve(size.exact().unwrap_or(LIMIT as u64) as u32)?;
        let (time, grant) = (allowance.time, request.extensions().get::<Grant>().cloned());
        let body = tokio::time::timeout(time, Limited::new(request.into_body(), LIMIT).collect());
        let too_slow = |_| Code::Timeout.because(format!("the body took more than {time:?}"));
        let body = body.await.map_err(too_slow)?;
        grant.as_ref().map(Grant::require).transpose()?;
        match body {
            Ok(body) => String::from_utf8(body.to_bytes().into())
                .map(Self)
                .map_err(|e| Code::Malformed.because(e)),
            Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
            Err(error) => Err(Code::Malformed.because(error)),
        }
    }
}

pub(crate) fn json<T: DeserializeOwned>(text: &str) -> Result<T, Problem> {
    Ok(from_json(text)?)
}

/// How long to wait, given a query's `timeout`.
pub(crate) fn patience(seconds: Option<u64>) -> Result<Duration, Problem> {
    let seconds = Some(seconds.unwrap_or(30)).filter(|&seconds| seconds <= MAX_WAIT_SECONDS);
    let too_long = || {
        Code::Malformed.because(format!("timeout cannot be more than {MAX_WAIT_SECONDS} seconds"))
    };
    seconds.map(Duration::from_secs).ok_or_else(too_long)
}
