//! The routes that anyone may call. They show nothing that the trace does not.

use axum::{
    Json,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
};
use serde::Deserialize;
use sumac_framework::app::{Page, page_limit};
use sumac_protocol::{
    checkpoint::verifier_key,
    encoding::Hash,
    keys::KeySet,
    trace::{Entry, Genesis},
    upgrade::Upgrade,
};
use sumac_wire::{BatchReport, Code, EpochReport, Health, Problem, last_line::LastLine};
use utoipa::IntoParams;

use super::{
    Shared,
    answer::Held,
    extract::{Path, Query, wait_limit},
    stream::{TextQuery, ended, pulled},
};
use crate::{
    server::Allowance,
    service::{reports::batch_report, trace::pieces},
};

/// A place in a list. It fits the `int64` that the document says it is.
#[derive(Default, Deserialize)]
#[serde(try_from = "i64")]
struct Position(u64);

impl TryFrom<i64> for Position {
    type Error = std::num::TryFromIntError;

    fn try_from(number: i64) -> Result<Self, Self::Error> {
        number.try_into().map(Self)
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Paging {
    /// The `next` of the page before.
    #[param(value_type = Option<u64>)]
    cursor: Option<Position>,
    /// From 1 to 1,000. The default is 100.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Closing {
    /// Seconds to wait for the epoch to close, at most 300. The default is not to wait.
    #[param(maximum = 300)]
    timeout: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Form {
    /// Leave out the receipts' leaves.
    compact: Option<bool>,
    /// After genesis, leave out the statements under the checkpoint of this size.
    #[param(value_type = Option<u64>)]
    after: Option<Position>,
    #[param(inline)]
    last_line: Option<LastLine>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Span {
    /// The size of the earlier checkpoint.
    from: u64,
    /// The size of the later one.
    to: u64,
}

/// How the service stands
#[utoipa::path(get, path = "/v1/health", responses(
    (status = 200, description = "It takes requests", body = Health),
    (status = 503, description = "It is halted", body = Health)))]
pub(super) async fn health(State(api): Shared) -> (StatusCode, Json<Health>) {
    let service = api.service();
    let halted = service.outage();
    let mut health = service.marks(|marks| Health {
        service: service.genesis.service,
        app: service.app.name().to_owned(),
        log_key: verifier_key(service.identity.id, &service.operator.public()),
        backend: api.backend.to_owned(),
        paused: marks.paused,
        halted,
        executed: 0,
        proven: marks.proven,
        finalised: marks.finalised,
        epochs_sealed: 0,
        epochs_closed: marks.epochs_closed,
    });
    // Read last, so that they are never behind the others.
    (health.executed, health.epochs_sealed) = service.store.durable();
    (
        if health.halted.is_some() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK },
        Json(health),
    )
}

/// This document
#[utoipa::path(get, path = "/v1/openapi.json", responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
pub(super) async fn document(State(api): Shared) -> impl IntoResponse {
    Held(api.openapi.clone())
}

/// The trace's first entry
#[utoipa::path(get, path = "/v1/genesis", responses((status = 200, description = "Genesis", body = Genesis)))]
pub(super) async fn genesis(State(api): Shared, allowance: Allowance) -> Result<Held, Problem> {
    Held::new(&allowance, &api.service().genesis)
}

/// The verifying keys in use
#[utoipa::path(get, path = "/v1/keys", responses((status = 200, description = "The keys", body = KeySet)))]
pub(super) async fn keys(State(api): Shared, allowance: Allowance) -> Result<Held, Problem> {
    Held::new(&allowance, &api.service().keys)
}

/// The latest checkpoint
#[utoipa::path(get, path = "/v1/checkpoint", params(TextQuery),
    responses((status = 200, description = "A signed note", body = String, content_type = "text/plain")))]
pub(super) async fn checkpoint(
    State(api): Shared,
    allowance: Allowance,
    Query(query): Query<TextQuery>,
) -> Result<String, Problem> {
    allowance.in_turn(move |_| Ok(query.answer(api.service().checkpoint()?.1))).await
}

/// The proof that one checkpoint extends another
#[utoipa::path(get, path = "/v1/consistency", params(Span),
    responses((status = 200, description = "The hashes of RFC 6962", body = Vec<Hash>)))]
pub(super) async fn consistency(
    State(api): Shared,
    allowance: Allowance,
    Query(Span { from, to }): Query<Span>,
) -> Result<Held, Problem> {
    let missing = || Code::NotFound.because("the log has not had these two sizes in this order");
    api.read(&allowance, move |service| service.consistency(from, to)?.ok_or_else(missing)).await
}

/// Every change of keys since genesis
#[utoipa::path(get, path = "/v1/upgrades", responses((status = 200, description = "The upgrades", body = Vec<Upgrade>)))]
pub(super) async fn upgrades(State(api): Shared, allowance: Allowance) -> Result<Held, Problem> {
    api.read(&allowance, |service| Ok(service.history.read().bookmark.upgrades.clone())).await
}

/// The batches, in order
#[utoipa::path(get, path = "/v1/batches", params(Paging),
    responses((status = 200, description = "A page", body = Page<BatchReport>)))]
pub(super) async fn batches(
    State(api): Shared,
    allowance: Allowance,
    Query(Paging { cursor, limit }): Query<Paging>,
) -> Result<Held, Problem> {
    api.read(&allowance, move |service| {
        Ok(service.batches(cursor.unwrap_or_default().0, page_limit(limit)?)?)
    })
    .await
}

/// The batch that holds a request
#[utoipa::path(get, path = "/v1/batches/{seq}", params(("seq" = u64, Path)),
    responses((status = 200, description = "The batch", body = BatchReport)))]
pub(super) async fn batch(
    State(api): Shared,
    allowance: Allowance,
    Path(seq): Path<u64>,
) -> Result<Held, Problem> {
    api.read(&allowance, move |service| {
        let batch = service.batch_of(seq)?.map(|batch| batch_report(batch, false));
        batch.ok_or_else(|| Code::NotFound.because(format!("no batch holds request {seq} yet")))
    })
    .await
}

/// The sealed epochs, in order
#[utoipa::path(get, path = "/v1/epochs", params(Paging),
    responses((status = 200, description = "A page", body = Page<EpochReport>)))]
pub(super) async fn epochs(
    State(api): Shared,
    allowance: Allowance,
    Query(Paging { cursor, limit }): Query<Paging>,
) -> Result<Held, Problem> {
    api.read(&allowance, move |service| {
        Ok(service.epochs(cursor.unwrap_or_default().0, page_limit(limit)?)?)
    })
    .await
}

/// A sealed epoch, with its proofs once it is closed
#[utoipa::path(get, path = "/v1/epochs/{number}", params(("number" = u64, Path), Closing),
    responses((status = 200, description = "The epoch", body = EpochReport)))]
pub(super) async fn epoch(
    State(api): Shared,
    allowance: Allowance,
    Path(number): Path<u64>,
    Query(Closing { timeout }): Query<Closing>,
) -> Result<Held, Problem> {
    let (limit, sealed) = (wait_limit(timeout.or(Some(0)))?, api.service().store.durable().1);
    api.service().until(limit, |marks| number <= marks.epochs_closed || number > sealed).await;
    api.read(&allowance, move |service| {
        let missing = || Code::NotFound.because(format!("epoch {number} is not sealed"));
        let report = service.epoch_report(number)?.ok_or_else(missing)?;
        let entry = service.epoch_entry(number, true)?;
        Ok(EpochReport { closed: report.closed || entry.is_some(), entry, ..report })
    })
    .await
}

/// The trace, as a stream
///
/// One entry a line: genesis, each closed epoch or upgrade, and a signed end mark.
#[utoipa::path(get, path = "/v1/trace", params(Form),
    responses((status = 200, description = "JSON lines", body = Entry, content_type = "application/jsonl")))]
pub(super) async fn trace(
    State(api): Shared,
    allowance: Allowance,
    Query(Form { compact, after, last_line }): Query<Form>,
) -> impl IntoResponse {
    let pieces =
        pieces(&api.executor.service, compact.unwrap_or(false), after.unwrap_or_default().0);
    ([(CONTENT_TYPE, "application/jsonl")], ended(pulled(allowance, pieces), last_line))
}
