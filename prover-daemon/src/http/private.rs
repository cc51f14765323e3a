//! The routes that show requests, receipts or state. They need the application token, and to read
//! from a confidential app a signature too.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    response::Response,
    routing::{get, post},
};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use sumac_framework::app::{Page, State as _, page_limit};
use sumac_protocol::{encoding::Element, name::Name, receipt::Status};
use sumac_wire::{
    Bulk, BulkResults, Code, Group, GroupReceipts, Home, Problem, ReceiptReport, Snapshot,
};
use utoipa::{IntoParams, OpenApi};

use super::{
    Api, MAX_BULK_BYTES, MAX_BULK_ITEMS, MAX_REQUEST_BYTES, Routes, Shared,
    answer::{Held, after_running},
    audience::Audience,
    bulk, busy,
    extract::{Path, Query, Text, json, wait_limit},
    requests::parse,
};
use crate::{
    execute::Place,
    server::Allowance,
    service::{
        journal::Lookup,
        stored::{nonce_key, reference_key},
    },
};

#[derive(OpenApi)]
#[openapi(paths(
    submit,
    submit_bulk,
    submit_group,
    receipt,
    receipt_by_home,
    home,
    history,
    snapshot
))]
pub(super) struct Document;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/requests", post(submit))
        .route("/requests/bulk", post(submit_bulk))
        .route("/groups", post(submit_group))
        .route("/receipts", get(receipt_by_home))
        .route("/receipts/{id}", get(receipt))
        .route("/homes/{key}", get(home))
        .route("/homes/{key}/receipts", get(history))
        .route("/snapshot", get(snapshot))
}

#[derive(Clone, Copy, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Wait {
    /// Answer once the receipt has this status, or the time is up. The answer says which it has.
    wait: Option<Status>,
    /// Seconds to wait, at most 300. The default is 30.
    #[param(maximum = 300)]
    timeout: Option<u64>,
}

impl Wait {
    fn is_for_a_proof(self) -> bool {
        self.wait > Some(Status::Executed)
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct ByHome {
    /// The key of the request's home record, as an account or an asset shows it.
    home: Element,
    /// Its reference. Give this or `nonce`.
    reference: Option<Name>,
    /// Its nonce.
    nonce: Option<u64>,
    /// Answer once the receipt has this status, or the time is up.
    wait: Option<Status>,
    /// Seconds to wait, at most 300. The default is 30.
    #[param(maximum = 300)]
    timeout: Option<u64>,
}

/// Run a signed request
///
/// The receipt comes once the request is durable. A refusal, such as for insufficient funds, has a
/// receipt too. The same request again gets its first receipt, marked as a `repeat`.
#[utoipa::path(post, path = "/v1/requests", params(Wait), security(("token" = [])),
    request_body(content = ref("#/components/schemas/SignedRequest"), content_type = "application/json"),
    responses((status = 200, description = "The receipt", body = ReceiptReport)))]
pub(super) async fn submit(
    State(api): Shared,
    allowance: Allowance,
    Query(wait): Query<Wait>,
    Text(body): Text<MAX_REQUEST_BYTES>,
) -> Result<Held, Problem> {
    wait_limit(wait.timeout)?;
    let permit = api.private_calls.clone().try_acquire_owned().map_err(busy)?;
    let (place, receipt) = api.submit_single(body, allowance.clone(), permit).await?;
    if !wait.is_for_a_proof() {
        return receipt.map_err(after_running);
    }
    drop(receipt);
    wait_and_report(&api, &allowance, place, wait).await.map_err(after_running)
}

/// Run several, in the order given
///
/// Each has its own result. Once one gets an error that a retry can cure, the rest get it too.
#[utoipa::path(post, path = "/v1/requests/bulk", request_body = Bulk, security(("token" = [])),
    responses((status = 200, description = "A result for each", body = BulkResults)))]
pub(super) async fn submit_bulk(
    State(api): Shared,
    allowance: Allowance,
    Text(body): Text<MAX_BULK_BYTES>,
) -> Result<Response, Problem> {
    let run = move |api: &Api| {
        let Bulk { requests, stop_on_error } = listed(&body)?;
        let requests = api.executor.each(requests, |request| parse(api.service(), request.get()));
        let placed = api.executor.submit(requests, stop_on_error).into_iter();
        Ok((placed.map(|placed| Ok(placed?)).collect(), body))
    };
    let Json((placed, body)) = api.private(run).await?;
    bulk::answer(api, &allowance, placed, body).await
}

/// Run a group, all or nothing
///
/// Each leg has a receipt, also if the group is refused. An error is the whole group's, and changes
/// nothing. The same legs again get their first receipts.
#[utoipa::path(post, path = "/v1/groups", params(Wait), request_body = Group, security(("token" = [])),
    responses((status = 200, description = "A receipt for each leg", body = GroupReceipts)))]
pub(super) async fn submit_group(
    State(api): Shared,
    allowance: Allowance,
    Query(wait): Query<Wait>,
    Text(body): Text<MAX_REQUEST_BYTES>,
) -> Result<Held, Problem> {
    wait_limit(wait.timeout)?;
    let run = move |api: &Api| {
        let Group { requests } = listed(&body)?;
        let legs = requests.iter().map(|leg| parse(api.service(), leg.get()));
        Ok((api.executor.submit_group(legs)?, body))
    };
    let Json((legs, body)) = api.private(run).await?;
    let executor = api.executor.clone();
    let answer = if wait.is_for_a_proof() {
        let places: Vec<_> = legs.into_iter().map(|leg| leg.place()).collect();
        drop(body);
        // The legs are in one batch, so they reach each status together.
        wait_for(&api, places[0].seq, wait).await?;
        let read = move || receipts(places.into_iter().map(|leg| leg.report(&executor.service)));
        Held::read(&allowance, read).await
    } else {
        let sign =
            move || (receipts(executor.each(legs, |leg| leg.report(&executor.service))), body).0;
        Held::read(&allowance, sign).await
    };
    answer.map_err(after_running)
}

fn receipts(
    legs: impl IntoIterator<Item = Result<ReceiptReport, Problem>>,
) -> Result<GroupReceipts, Problem> {
    Ok(GroupReceipts { receipts: legs.into_iter().collect::<Result<_, _>>()? })
}

/// Reads a body that has a list of `requests`. They are counted before any is kept.
fn listed<T: DeserializeOwned>(body: &str) -> Result<T, Problem> {
    #[derive(Deserialize)]
    struct Counted {
        requests: Vec<IgnoredAny>,
    }

    if json::<Counted>(body)?.requests.len() > MAX_BULK_ITEMS {
        return Err(Code::TooLarge.because(format!("a call has at most {MAX_BULK_ITEMS} requests")));
    }
    json(body)
}

/// A receipt, by its request's id
#[utoipa::path(get, path = "/v1/receipts/{id}", params(("id" = Element, Path), Wait), security(("token" = [])),
    responses((status = 200, description = "The receipt", body = ReceiptReport)))]
pub(super) async fn receipt(
    State(api): Shared,
    audience: Audience,
    allowance: Allowance,
    Path(id): Path<Element>,
    Query(wait): Query<Wait>,
) -> Result<Held, Problem> {
    find_and_report(&api, &allowance, audience, Lookup::Id(id.0), wait).await
}

/// A receipt, by its request's reference or nonce
#[utoipa::path(get, path = "/v1/receipts", params(ByHome), security(("token" = [])),
    responses((status = 200, description = "The receipt", body = ReceiptReport)))]
pub(super) async fn receipt_by_home(
    State(api): Shared,
    audience: Audience,
    allowance: Allowance,
    Query(ByHome { home, reference, nonce, wait, timeout }): Query<ByHome>,
) -> Result<Held, Problem> {
    let key = match (reference, nonce) {
        (Some(reference), None) => reference_key(home.0, &reference),
        (None, Some(nonce)) => nonce_key(home.0, nonce),
        _ => return Err(Code::Malformed.because("give either `reference` or `nonce`")),
    };
    find_and_report(&api, &allowance, audience, Lookup::Key(key), Wait { wait, timeout }).await
}

/// A home record's owner and next nonce
#[utoipa::path(get, path = "/v1/homes/{key}", params(("key" = Element, Path)), security(("token" = [])),
    responses((status = 200, description = "The home record", body = Home)))]
pub(super) async fn home(
    State(api): Shared,
    audience: Audience,
    Path(key): Path<Element>,
) -> Result<Json<Home>, Problem> {
    api.private(move |api| {
        let (owner, nonces) =
            api.executor.home(key.0, api.service().state().record(key.0)?.as_deref());
        let home = Some(Home { owner: Element(owner), next_nonce: nonces.next() });
        let is_shown = audience.home().is_none_or(|own| own == key.0);
        let home = home.filter(|home| is_shown && home.owner != Element::default());
        home.ok_or_else(|| Code::NotFound.because("there is no such home record"))
    })
    .await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct History {
    /// Only the requests whose references begin with this, in the order of their references.
    prefix: Option<Name>,
    /// The `next` of the page before.
    cursor: Option<String>,
    /// The most items to return.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

/// A home record's receipts, in the order of their nonces
///
/// They come without the evidence for a status past `executed`. A page of long requests may end early.
#[utoipa::path(get, path = "/v1/homes/{key}/receipts", params(("key" = Element, Path), History), security(("token" = [])),
    responses((status = 200, description = "A page", body = inline(Page<ReceiptReport>))))]
pub(super) async fn history(
    State(api): Shared,
    audience: Audience,
    allowance: Allowance,
    Path(key): Path<Element>,
    Query(History { prefix, cursor, limit }): Query<History>,
) -> Result<Held, Problem> {
    if audience.home().is_some_and(|own| own != key.0) {
        return Err(Code::NotFound.because("there is no such home record"));
    }
    let limit = page_limit(limit)?;
    api.read(&allowance, move |service| {
        service.history(key.0, prefix.as_ref(), cursor.as_deref(), limit)
    })
    .await
}

/// Keep a snapshot of the present
///
/// It lasts ten minutes from its last use, and not past a restart.
#[utoipa::path(get, path = "/v1/snapshot", security(("token" = [])),
    responses((status = 200, description = "The snapshot", body = Snapshot)))]
pub(super) async fn snapshot(State(api): Shared) -> Result<Json<Snapshot>, Problem> {
    api.private(|api| {
        let as_of = api.service().store.keep_moment()?;
        api.service().store.renew_moment(as_of)?;
        Ok(Snapshot { as_of })
    })
    .await
}

async fn find_and_report(
    api: &Arc<Api>,
    allowance: &Allowance,
    audience: Audience,
    lookup: Lookup,
    wait: Wait,
) -> Result<Held, Problem> {
    wait_limit(wait.timeout)?;
    // One answer for both causes, so that it does not tell what others have asked for.
    let find = move |api: &Api| {
        Ok(api.service().find(&lookup, |seq| audience.sees(api.service(), seq))?)
    };
    let Json(seq) = api.private(find).await?;
    let seq = seq.ok_or_else(|| Code::NotFound.because("no such request has run"))?;
    wait_and_report(api, allowance, Place { seq, repeat: false }, wait).await
}

async fn wait_and_report(
    api: &Api,
    allowance: &Allowance,
    place: Place,
    wait: Wait,
) -> Result<Held, Problem> {
    wait_for(api, place.seq, wait).await?;
    api.read(allowance, move |service| place.report(service)).await
}

async fn wait_for(api: &Api, seq: u64, wait: Wait) -> Result<(), Problem> {
    let reached = |marks: &crate::service::Watermarks| match wait.wait {
        None | Some(Status::Executed) => true,
        Some(Status::Proven) => marks.is_proven(seq),
        Some(Status::Final) => seq <= marks.finalised,
    };
    api.service().until(wait_limit(wait.timeout)?, reached).await;
    Ok(())
}
