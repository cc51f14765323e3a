//! What the calls to one service share.

use std::sync::Arc;

use axum::body::Bytes;
use sumac_wire::Problem;
use tokio::sync::Semaphore;
use utoipa_axum::router::OpenApiRouter;

use super::singles::Singles;
use crate::{
    execute::Executor,
    server::{self, blocking, take_place},
    service::Service,
};

pub(super) struct Api {
    pub service: Arc<Service>,
    pub executor: Arc<Executor>,
    pub singles: Arc<Singles>,
    pub backend: &'static str,
    pub openapi: Bytes,
    /// The places for each kind of call that has a limit of its own.
    pub private_calls: Arc<Semaphore>,
    pub long_answers: Arc<Semaphore>,
    pub event_streams: Arc<Semaphore>,
    pub downloads: Arc<Semaphore>,
}

pub(super) type Call = server::Call<Api>;

/// Routes, with their part of the OpenAPI document. Their paths leave out `/v1`.
pub(super) type Routes = OpenApiRouter<Arc<Api>>;

impl Api {
    /// Runs `work` where it may block, for a caller with a token. Nothing counts what it returns, so
    /// an answer that can be long comes from [`Call::read`].
    pub async fn private<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let (api, place) = (self.clone(), take_place(&self.private_calls)?);
        blocking(move || (work(&api), place).0).await
    }
}
