//! Making an answer in JSON, which counts against the limit on memory until it has been sent.

use std::sync::Arc;

use axum::{
    body::Bytes,
    extract::FromRequestParts,
    http::{header::CONTENT_TYPE, request::Parts},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use sumac_wire::Problem;

use super::Allowance;

pub(crate) const JSON: &str = "application/json";

/// A call to one of the routes that share `api`, and what the call may take.
pub(crate) struct Call<A> {
    pub api: Arc<A>,
    pub allowance: Allowance,
}

impl<A: Send + Sync> FromRequestParts<Arc<A>> for Call<A> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<A>) -> Result<Self, Problem> {
        Ok(Self { api: api.clone(), allowance: Allowance::of(&parts.extensions) })
    }
}

impl<A: Send + Sync + 'static> Call<A> {
    /// Answers with what `read` returns, which runs in the call's turn.
    pub async fn read<T: Serialize>(
        self,
        read: impl FnOnce(&A) -> Result<T, Problem> + Send + 'static,
    ) -> Result<Held, Problem> {
        let Self { api, allowance } = self;
        allowance.in_turn(move |allowance| Held::new(allowance, &read(&api)?)).await
    }
}

/// The JSON of an answer, which [`Allowance::hold`] has counted or which all calls share.
pub(crate) struct Held(pub Bytes);

impl Held {
    pub fn new(allowance: &Allowance, answer: &impl Serialize) -> Result<Self, Problem> {
        allowance.hold(to_json(answer)).map(Self)
    }
}

impl IntoResponse for Held {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, JSON)], self.0).into_response()
    }
}

pub(crate) fn to_json(answer: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(answer).expect("an answer is JSON")
}
