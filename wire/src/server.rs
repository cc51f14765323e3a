//! How the daemon comes by problems, and sends them.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use sumac_framework::app::{StateError, ViewError};
use sumac_storage::StoreError;

use crate::{Code, Problem};

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        // The errors that are passed on name no file.
        match error {
            StoreError::Pruned(_) => Code::Pruned.because(error),
            _ if error.halts() => Code::Halted.because(error),
            _ => StateError(error.to_string()).into(),
        }
    }
}

impl From<StateError> for Problem {
    fn from(error: StateError) -> Self {
        // The cause may name files, so it goes to the log alone.
        tracing::error!(%error, "the store failed");
        Code::Storage.because("see the daemon's log")
    }
}

impl From<ViewError> for Problem {
    fn from(error: ViewError) -> Self {
        match error {
            ViewError::BadQuery(detail) => Code::Malformed.because(detail),
            ViewError::NotFound(detail) => Code::NotFound.because(detail),
            ViewError::State(error) => error.into(),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, Json(&self)).into_response();
        let mut set =
            |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
        set(header::CONTENT_TYPE, "application/problem+json");
        if self.retryable {
            set(header::RETRY_AFTER, "1");
        }
        if self.code == Code::Unauthorized {
            set(header::WWW_AUTHENTICATE, "Bearer");
        }
        response
    }
}
