//! An answer in JSON that counts against the limit on memory until it has been sent.

use axum::{
    body::Bytes,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use serde::Serialize;
use sumac_wire::{Code, Problem};

use crate::server::Allowance;

pub(super) const JSON: &str = "application/json";

/// The JSON of an answer, which [`Allowance::hold`] has counted or which all calls share.
pub(crate) struct Held(pub Bytes);

impl Held {
    pub fn new(allowance: &Allowance, answer: &impl Serialize) -> Result<Self, Problem> {
        allowance.hold(to_json(answer)).map(Self)
    }

    /// What `read` returns, which runs in the call's turn.
    pub async fn read<T: Serialize>(
        allowance: &Allowance,
        read: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<Self, Problem> {
        allowance.in_turn(|allowance| Self::new(allowance, &read()?)).await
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

/// The problem to report once a request has run. A client may take 429 to mean that nothing did.
pub(super) fn after_running(problem: Problem) -> Problem {
    if problem.code != Code::Busy {
        return problem;
    }
    Code::Unavailable
        .because("the request has run, but there is no room for its receipt: send it again")
}
