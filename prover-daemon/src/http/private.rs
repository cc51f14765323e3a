//! The routes that show requests, receipts or state. They need the application token.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    routing::{get, post},
};
use serde::Deserialize;
use sumac_circuits::{app::State as _, slot::Record};
use sumac_protocol::{
    encoding::{Element, elements},
    name::Name,
    receipt::Status,
};
use utoipa::{IntoParams, OpenApi};

use super::{
    Api, MAX_BULK_BYTES, MAX_BULK_ITEMS, MAX_REQUEST_BYTES, Routes, Shared,
    extract::{Path, Query, Text, json, patience},
};
use crate::{
    Code, Problem,
    stored::{id_key, reference_key},
    wire::{Bulk, BulkResult, BulkResults, Home, ReceiptReport},
};

#[derive(OpenApi)]
#[openapi(paths(submit, submit_bulk, receipt, receipt_by_reference, home))]
pub(super) struct Document;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/requests", post(submit))
        .route("/requests/bulk", post(submit_bulk))
        .route("/receipts", get(receipt_by_reference))
        .route("/receipts/{id}", get(receipt))
        .route("/homes/{key}", get(home))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Wait {
    /// Answer once the receipt has this status, or the time is up. The answer says which it has.
    wait: Option<Status>,
    /// Seconds to wait, at most 300. The default is 30.
    timeout: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct ByReference {
    /// The request's reference.
    reference: Name,
    /// The key of its home record, as an account or an asset shows it.
    home: Element,
    /// Answer once the receipt has this status, or the time is up.
    wait: Option<Status>,
    /// Seconds to wait, at most 300. The default is 30.
    timeout: Option<u64>,
}

/// Run a signed request
///
/// The receipt comes once the request is durable. A refusal, such as for insufficient funds, has a
/// receipt too. The same request again gets its first receipt.
#[utoipa::path(post, path = "/v1/requests", params(Wait), security(("token" = [])),
    request_body(content = ref("#/components/schemas/SignedRequest"), content_type = "application/json"),
    responses((status = 200, description = "The receipt", body = ReceiptReport)))]
pub(super) async fn submit(
    State(api): Shared,
    Query(wait): Query<Wait>,
    Text(body): Text<MAX_REQUEST_BYTES>,
) -> Result<Json<ReceiptReport>, Problem> {
    patience(wait.timeout)?;
    let report = api.private(move |api| api.executor.submit(&[&body], false).remove(0)).await?;
    if wait.wait.is_none_or(|wanted| report.status >= wanted) {
        return Ok(report);
    }
    wait_and_report(&api, report.receipt.seq, wait).await
}

/// Run several, in the order given
///
/// Each has its own result. Once one gets an error that a retry can cure, the rest get it too.
#[utoipa::path(post, path = "/v1/requests/bulk", request_body = Bulk, security(("token" = [])),
    responses((status = 200, description = "A result for each", body = BulkResults)))]
pub(super) async fn submit_bulk(
    State(api): Shared,
    Text(body): Text<MAX_BULK_BYTES>,
) -> Result<Json<BulkResults>, Problem> {
    api.private(move |api| {
        let Bulk { requests, stop_on_error } = json(&body)?;
        if requests.len() > MAX_BULK_ITEMS {
            return Err(
                Code::TooLarge.because(format!("a call has at most {MAX_BULK_ITEMS} requests"))
            );
        }
        let results = api
            .executor
            .submit(&requests.iter().map(|raw| raw.get()).collect::<Vec<_>>(), stop_on_error);
        let result = |result: Result<_, _>| {
            result.map(Box::new).map_or_else(BulkResult::Error, BulkResult::Ok)
        };
        Ok(BulkResults { results: results.into_iter().map(result).collect() })
    })
    .await
}

/// A receipt, by its request's id
#[utoipa::path(get, path = "/v1/receipts/{id}", params(("id" = Element, Path), Wait), security(("token" = [])),
    responses((status = 200, description = "The receipt", body = ReceiptReport)))]
pub(super) async fn receipt(
    State(api): Shared,
    Path(id): Path<Element>,
    Query(wait): Query<Wait>,
) -> Result<Json<ReceiptReport>, Problem> {
    find_and_report(&api, id_key(id.0), wait).await
}

/// A receipt, by its request's reference
#[utoipa::path(get, path = "/v1/receipts", params(ByReference), security(("token" = [])),
    responses((status = 200, description = "The receipt", body = ReceiptReport)))]
pub(super) async fn receipt_by_reference(
    State(api): Shared,
    Query(ByReference { reference, home, wait, timeout }): Query<ByReference>,
) -> Result<Json<ReceiptReport>, Problem> {
    find_and_report(&api, reference_key(home.0, &reference), Wait { wait, timeout }).await
}

/// A home record's owner and next nonce
#[utoipa::path(get, path = "/v1/homes/{key}", params(("key" = Element, Path)), security(("token" = [])),
    responses((status = 200, description = "The home record", body = Home)))]
pub(super) async fn home(
    State(api): Shared,
    Path(key): Path<Element>,
) -> Result<Json<Home>, Problem> {
    api.private(move |api| {
        let record =
            api.service().record(key.0)?.map(|value| Record { time: 0, value: elements(&value) });
        let (owner, nonces) = api.executor.home(key.0, record.as_ref());
        let home = Some(Home { owner: Element(owner), next_nonce: nonces.next() });
        let home = home.filter(|home| home.owner != Element::default());
        home.ok_or_else(|| Code::NotFound.because("there is no such home record"))
    })
    .await
}

async fn find_and_report(
    api: &Arc<Api>,
    key: Vec<u8>,
    wait: Wait,
) -> Result<Json<ReceiptReport>, Problem> {
    patience(wait.timeout)?;
    let Json(seq) = api.private(move |api| Ok(api.service().find(&key)?)).await?;
    let seq = seq.ok_or_else(|| Code::NotFound.because("no such request has run"))?;
    wait_and_report(api, seq, wait).await
}

async fn wait_and_report(
    api: &Arc<Api>,
    seq: u64,
    wait: Wait,
) -> Result<Json<ReceiptReport>, Problem> {
    let reached = |marks: &crate::service::Marks| match wait.wait {
        None | Some(Status::Executed) => true,
        Some(Status::Proven) => marks.is_proven(seq),
        Some(Status::Final) => seq <= marks.finalised,
    };
    api.service().until(patience(wait.timeout)?, reached).await;
    api.private(move |api| api.service().report(seq)).await
}
