//! A service's HTTP API, and who may call which route.

mod api;
mod audience;
mod bulk;
mod events;
mod operations;
mod private;
mod public;
mod requests;
mod schema;
mod singles;
mod views;

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    middleware::{Next, from_fn_with_state},
    response::Response,
};
use sumac_wire::{Code, Problem, events::MAX_EVENT_STREAMS};
use tokio::sync::Semaphore;

use crate::{
    execute::Executor,
    server::{Allowance, Grant},
    tokens::Bearer,
};
use api::Api;

pub use schema::openapi;

/// The most calls with a token that run requests, or look something up, at once.
const MAX_PRIVATE_CALLS: usize = 1024;

/// A service's two bearer tokens.
#[derive(Clone)]
pub(crate) struct Bearers {
    pub admin: Arc<Bearer>,
    pub app: Arc<Bearer>,
}

#[derive(Clone, Copy)]
enum Caller {
    Admin,
    App,
}

impl Bearers {
    /// Whose bearer token a call has, and the call's grant.
    fn caller(&self, call: &Request) -> Result<(Caller, Grant), Problem> {
        Grant::among(&[(Caller::Admin, &self.admin), (Caller::App, &self.app)], call.headers())
    }
}

/// The routes under `/v1` of the executor's service, which proves on `backend`.
pub(crate) fn router(executor: Arc<Executor>, bearers: Bearers, backend: &'static str) -> Router {
    let (app, places) = (executor.service.app, |count| Arc::new(Semaphore::new(count)));
    let api = Api {
        singles: singles::Singles::new(executor.clone()),
        service: executor.service.clone(),
        executor,
        backend,
        openapi: openapi(app).to_string().into(),
        private_calls: places(MAX_PRIVATE_CALLS),
        long_answers: places(bulk::MAX_LONG_ANSWERS),
        event_streams: places(MAX_EVENT_STREAMS),
        downloads: places(views::MAX_DOWNLOADS),
    };
    let needs = |least| from_fn_with_state((bearers.clone(), least), authorise);
    let private = private::routes().merge(events::routes()).merge(views::routes(app));
    let routes = public::routes()
        .route_layer(from_fn_with_state(bearers.clone(), recognise))
        .merge(private.route_layer(needs(Caller::App)))
        .merge(operations::routes().route_layer(needs(Caller::Admin)));
    Router::new().nest("/v1", routes.into()).with_state(Arc::new(api))
}

/// Notes a valid token on a route that needs none, so that its bearer does not queue with strangers.
async fn recognise(State(bearers): State<Bearers>, request: Request, next: Next) -> Response {
    if bearers.caller(&request).is_ok() {
        Allowance::of(request.extensions()).note_bearer();
    }
    next.run(request).await
}

/// Checks the bearer token, before the body is read. The admin's opens every route.
async fn authorise(
    State((bearers, least)): State<(Bearers, Caller)>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    match (bearers.caller(&request)?, least) {
        ((Caller::App, _), Caller::Admin) => {
            Err(Code::Forbidden.because("this route does not take the application token"))
        }
        ((_, grant), _) => grant.serve(request, next).await,
    }
}
