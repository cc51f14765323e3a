//! The HTTP API: who may call which route, and the limits on a call.

pub(crate) mod answer;
mod audience;
mod bulk;
mod events;
pub(crate) mod extract;
mod grant;
mod operations;
mod private;
mod public;
mod requests;
mod schema;
mod singles;
pub(crate) mod stream;
mod views;

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Bytes,
    extract::{Request, State},
    http::HeaderMap,
    middleware::{self, Next},
    response::Response,
    routing::{get, post, put},
};
use parking_lot::Mutex;
use serde::Serialize;
use sumac_wire::{Code, Problem};
use tokio::sync::Semaphore;

use crate::{execute::Executor, server::Allowance, service::Service, tokens::Bearer};
use answer::Held;
use requests::panicked;
use singles::Singles;

pub(crate) use grant::Grant;
pub use schema::openapi;

/// The longest request.
pub const MAX_REQUEST_BYTES: usize = 1 << 20;
/// The longest bulk call.
pub const MAX_BULK_BYTES: usize = 8 << 20;
/// The most JSON values in a request. A parser takes far more memory for a value than its text does.
pub const MAX_REQUEST_VALUES: usize = 4096;
/// The most requests in a bulk call.
pub const MAX_BULK_ITEMS: usize = 1000;
/// The longest that a call may wait for a proof.
pub const MAX_WAIT_SECONDS: u64 = 300;

/// The most calls with a token that run requests, or look something up, at once.
const MAX_PRIVATE_CALLS: usize = 1024;

pub(crate) struct Api {
    pub executor: Arc<Executor>,
    admin_token: Arc<Bearer>,
    app_token: Arc<Bearer>,
    singles: Mutex<Singles>,
    backend: &'static str,
    openapi: Bytes,
    private_calls: Arc<Semaphore>,
    long_answers: Arc<Semaphore>,
}

#[derive(Clone, Copy)]
enum Caller {
    Admin,
    App,
}

type Shared = State<Arc<Api>>;
type Routes = Router<Arc<Api>>;

impl Api {
    pub fn new(
        executor: Arc<Executor>,
        admin_token: Arc<Bearer>,
        app_token: Arc<Bearer>,
        backend: &'static str,
    ) -> Self {
        let openapi = openapi(executor.service.app).to_string().into();
        let [private_calls, long_answers] =
            [MAX_PRIVATE_CALLS, bulk::MAX_LONG_ANSWERS].map(|n| Arc::new(Semaphore::new(n)));
        Self {
            executor,
            admin_token,
            app_token,
            singles: Mutex::default(),
            backend,
            openapi,
            private_calls,
            long_answers,
        }
    }

    /// Whose bearer token a call has, and the call's grant.
    fn caller(&self, headers: &HeaderMap) -> Result<(Caller, Grant), Problem> {
        let tokens = [(Caller::Admin, &self.admin_token), (Caller::App, &self.app_token)];
        Grant::among(&tokens, headers)
    }

    fn service(&self) -> &Service {
        &self.executor.service
    }

    /// Runs `work` where it may block, for a caller with a token. Nothing counts what it returns, so
    /// an answer that can be long comes from [`Self::read`].
    async fn private<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Problem> + Send + 'static,
    ) -> Result<Json<T>, Problem> {
        let (api, permit) = (self.clone(), self.private_calls.clone().try_acquire_owned());
        let permit = permit.map_err(busy)?;
        blocking(move || (work(&api), permit).0).await.map(Json)
    }

    /// Answers with what `read` finds in the service, within the call's allowance.
    async fn read<T: Serialize>(
        &self,
        allowance: &Allowance,
        read: impl FnOnce(&Service) -> Result<T, Problem> + Send + 'static,
    ) -> Result<Held, Problem> {
        let service = self.executor.service.clone();
        Held::read(allowance, move || read(&service)).await
    }
}

/// Runs `work` where it may block.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work).await.map_err(|_| panicked())?
}

pub(crate) fn busy<E>(_: E) -> Problem {
    Code::Busy.because("too many calls of this kind are in progress")
}

pub(crate) fn router(api: Api) -> Router {
    let api = Arc::new(api);
    let public = Router::new()
        .route("/health", get(public::health))
        .route("/openapi.json", get(public::document))
        .route("/genesis", get(public::genesis))
        .route("/keys", get(public::keys))
        .route("/checkpoint", get(public::checkpoint))
        .route("/consistency", get(public::consistency))
        .route("/upgrades", get(public::upgrades))
        .route("/trace", get(public::trace))
        .route("/batches", get(public::batches))
        .route("/batches/{seq}", get(public::batch))
        .route("/epochs", get(public::epochs))
        .route("/epochs/{number}", get(public::epoch));

    let private = private::routes().merge(events::routes()).merge(views::routes(api.service().app));

    let operations = Router::new()
        .route("/seal", post(operations::seal))
        .route("/proving", put(operations::proving));

    let public = public.route_layer(middleware::from_fn_with_state(api.clone(), recognise));
    let guard = |admin| middleware::from_fn_with_state((api.clone(), admin), authorise);
    let routes =
        public.merge(private.route_layer(guard(false))).merge(operations.route_layer(guard(true)));
    Router::new().nest("/v1", routes).with_state(api.clone())
}

/// Answers whatever `routes` does not, with a problem.
pub(crate) fn with_fallbacks(routes: Router) -> Router {
    routes
        .fallback(async || {
            Code::NotFound.because(
                "there is no such route: see /v1/openapi.json. A base URL does not end in /v1",
            )
        })
        .method_not_allowed_fallback(async || {
            Code::MethodNotAllowed.because("see /v1/openapi.json")
        })
}

/// Notes a valid token on a route that needs none, so that its bearer does not queue with strangers.
async fn recognise(State(api): Shared, request: Request, next: Next) -> Response {
    if api.caller(request.headers()).is_ok() {
        Allowance::of(request.extensions()).note_token();
    }
    next.run(request).await
}

/// Checks the bearer token, before the body is read. The admin's opens every route.
async fn authorise(
    State((api, admin_only)): State<(Arc<Api>, bool)>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    match api.caller(request.headers())? {
        (Caller::App, _) if admin_only => {
            Err(Code::Forbidden.because("this route does not take the application token"))
        }
        (_, grant) => grant.serve(request, next).await,
    }
}
