//! The routes that anyone may call. They show nothing that the trace does not.

use axum::{Json, http::StatusCode, response::Response};
use serde::Deserialize;
use sumac_framework::app::{Page, page_limit};
use sumac_protocol::{
    encoding::Hash,
    keys::KeySet,
    trace::{Entry, Genesis, checkpoint::verifier_key, upgrade::Upgrade},
};
use sumac_wire::{BatchReport, Code, EpochReport, Health, Problem};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::api::{Api, Call, Routes};
use crate::{
    server::{
        Held, TextQuery, TraceQuery,
        extract::{ListPlace, Path, Query, wait_limit},
    },
    service::{reports::batch_report, trace::pieces},
};

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(health))
        .routes(routes!(document))
        .routes(routes!(genesis))
        .routes(routes!(keys))
        .routes(routes!(checkpoint))
        .routes(routes!(consistency))
        .routes(routes!(upgrades))
        .routes(routes!(trace))
        .routes(routes!(batches))
        .routes(routes!(batch))
        .routes(routes!(epochs))
        .routes(routes!(epoch))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Paging {
    /// The `next` of the page before.
    #[param(value_type = Option<u64>)]
    cursor: Option<ListPlace>,
    /// From 1 to 1,000. The default is 100.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Closing {
    /// Seconds to wait for the epoch to close, at most 300. The default is not to wait.
    #[param(maximum = 300)]
    timeout: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Span {
    /// The size of the earlier checkpoint.
    from: u64,
    /// The size of the later one.
    to: u64,
}

/// How the service stands
#[utoipa::path(get, path = "/health", responses(
    (status = 200, description = "It takes requests", body = Health),
    (status = 503, description = "It is halted", body = Health)))]
async fn health(Call { api, .. }: Call) -> (StatusCode, Json<Health>) {
    let service = &api.service;
    let (halted, marks) = (service.outage(), service.marks(Clone::clone));
    // Read last, so that they are never behind the others.
    let (executed, epochs_sealed) = service.store.durable();
    let status = if halted.is_some() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
    let health = Health {
        service: service.genesis.service,
        app: service.app.name().to_owned(),
        log_key: verifier_key(service.identity.id, &service.operator.public()),
        backend: api.backend.to_owned(),
        paused: marks.paused,
        halted,
        executed,
        proven: marks.proven,
        finalised: marks.finalised,
        epochs_sealed,
        epochs_closed: marks.epochs_closed,
    };
    (status, Json(health))
}

/// This document
#[utoipa::path(get, path = "/openapi.json", responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
async fn document(Call { api, .. }: Call) -> Held {
    Held(api.openapi.clone())
}

/// The trace's first entry
#[utoipa::path(get, path = "/genesis", responses((status = 200, description = "Genesis", body = Genesis)))]
async fn genesis(call: Call) -> Result<Held, Problem> {
    Held::new(&call.allowance, &call.api.service.genesis)
}

/// The verifying keys in use
#[utoipa::path(get, path = "/keys", responses((status = 200, description = "The keys", body = KeySet)))]
async fn keys(call: Call) -> Result<Held, Problem> {
    Held::new(&call.allowance, &call.api.service.keys)
}

/// The latest checkpoint
#[utoipa::path(get, path = "/checkpoint", params(TextQuery),
    responses((status = 200, description = "A signed note", body = String, content_type = "text/plain")))]
async fn checkpoint(call: Call, Query(query): Query<TextQuery>) -> Result<String, Problem> {
    call.allowance.in_turn(move |_| Ok(query.answer(call.api.service.checkpoint()?.1))).await
}

/// The proof that one checkpoint extends another
#[utoipa::path(get, path = "/consistency", params(Span),
    responses((status = 200, description = "The hashes of RFC 6962", body = Vec<Hash>)))]
async fn consistency(call: Call, Query(Span { from, to }): Query<Span>) -> Result<Held, Problem> {
    let missing = || Code::NotFound.because("the log has not had these two sizes in this order");
    call.read(move |Api { service, .. }| service.consistency(from, to)?.ok_or_else(missing)).await
}

/// Every change of keys since genesis
#[utoipa::path(get, path = "/upgrades", responses((status = 200, description = "The upgrades", body = Vec<Upgrade>)))]
async fn upgrades(call: Call) -> Result<Held, Problem> {
    call.read(|Api { service, .. }| Ok(service.history.read().bookmark.upgrades.clone())).await
}

/// The batches, in order
#[utoipa::path(get, path = "/batches", params(Paging),
    responses((status = 200, description = "A page", body = Page<BatchReport>)))]
async fn batches(
    call: Call,
    Query(Paging { cursor, limit }): Query<Paging>,
) -> Result<Held, Problem> {
    let (after, limit) = (cursor.unwrap_or_default().0, page_limit(limit)?);
    call.read(move |Api { service, .. }| Ok(service.batches(after, limit)?)).await
}

/// The batch that holds a request
#[utoipa::path(get, path = "/batches/{seq}", params(("seq" = u64, Path)),
    responses((status = 200, description = "The batch", body = BatchReport)))]
async fn batch(call: Call, Path(seq): Path<u64>) -> Result<Held, Problem> {
    let missing = move || Code::NotFound.because(format!("no batch holds request {seq} yet"));
    call.read(move |api| Ok(batch_report(api.service.batch_of(seq)?.ok_or_else(missing)?, false)))
        .await
}

/// The sealed epochs, in order
#[utoipa::path(get, path = "/epochs", params(Paging),
    responses((status = 200, description = "A page", body = Page<EpochReport>)))]
async fn epochs(
    call: Call,
    Query(Paging { cursor, limit }): Query<Paging>,
) -> Result<Held, Problem> {
    let (after, limit) = (cursor.unwrap_or_default().0, page_limit(limit)?);
    call.read(move |Api { service, .. }| Ok(service.epochs(after, limit)?)).await
}

/// A sealed epoch, with its proofs once it is closed
#[utoipa::path(get, path = "/epochs/{number}", params(("number" = u64, Path), Closing),
    responses((status = 200, description = "The epoch", body = EpochReport)))]
async fn epoch(
    call: Call,
    Path(number): Path<u64>,
    Query(Closing { timeout }): Query<Closing>,
) -> Result<Held, Problem> {
    let (limit, sealed) = (wait_limit(timeout.or(Some(0)))?, call.api.service.store.durable().1);
    call.api.service.until(limit, |marks| number <= marks.epochs_closed || number > sealed).await;
    call.read(move |Api { service, .. }| {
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
/// A service that is restored, copied or damaged leaves out the end mark.
#[utoipa::path(get, path = "/trace", params(TraceQuery),
    responses((status = 200, description = "JSON lines", body = Entry, content_type = "application/jsonl")))]
async fn trace(call: Call, Query(query): Query<TraceQuery>) -> Response {
    query.answer(call.allowance, |compact, from| pieces(&call.api.service, compact, from))
}
