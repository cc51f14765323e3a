//! The routes that show requests, receipts or state. They need the application token, and to read
//! from a confidential app a signature too.

use axum::{Json, response::Response};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use sumac_framework::app::{Page, State as _, page_limit};
use sumac_protocol::{F, encoding::Element, name::Name, receipt::Status};
use sumac_storage::Table;
use sumac_wire::{
    Bulk, BulkResults, Code, Group, GroupReceipts, Home, MAX_BULK_ITEMS, Problem, ReceiptReport,
    Snapshot,
};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    api::{Api, Call, Routes},
    audience::Audience,
    bulk,
    requests::parse_listed,
};
use crate::{
    server::{
        Held,
        extract::{MAX_BULK_BYTES, MAX_REQUEST_BYTES, Path, Query, Text, wait_limit},
        take_place,
    },
    service::{
        Watermarks,
        stored::{Found, id_keys, nonce_key, reference_key},
    },
};

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(submit))
        .routes(routes!(submit_bulk))
        .routes(routes!(submit_group))
        .routes(routes!(receipt))
        .routes(routes!(receipt_by_home))
        .routes(routes!(home))
        .routes(routes!(history))
        .routes(routes!(snapshot))
}

#[derive(Clone, Copy, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Wait {
    /// Answer once the receipt has this status, or the time is up. The answer says which it has.
    /// Under protocol 2 a wait for `proven` ends at `final`.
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
struct ByHome {
    /// The key of the request's home record, as an account or an asset shows it.
    home: Element,
    /// The request's reference. Give this or `nonce`.
    reference: Option<Name>,
    /// The request's nonce.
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
#[utoipa::path(post, path = "/requests", params(Wait), security(("token" = [])),
    request_body(content = ref("#/components/schemas/SignedRequest"), content_type = "application/json"),
    responses((status = 200, description = "The receipt", body = ReceiptReport)))]
async fn submit(
    call: Call,
    Query(wait): Query<Wait>,
    body: Text<MAX_REQUEST_BYTES>,
) -> Result<Held, Problem> {
    wait_limit(wait.timeout)?;
    let permit = take_place(&call.api.private_calls)?;
    let (place, receipt) = call.api.singles.submit(body, call.allowance.clone(), permit).await?;
    if !wait.is_for_a_proof() {
        return receipt.map_err(after_running);
    }
    drop(receipt);
    wait_for(&call.api, place.seq, wait).await?;
    call.read(move |api| place.report(&api.service)).await.map_err(after_running)
}

/// The problem to report once a request has run. A client may take 429 to mean that nothing did.
fn after_running(problem: Problem) -> Problem {
    if problem.code != Code::Busy {
        return problem;
    }
    Code::Unavailable
        .because("the request has run, but there is no room for its receipt: send it again")
}

/// Run several, in the order given
///
/// Each has its own result. Once one gets an error that a retry can cure, the rest get it too.
#[utoipa::path(post, path = "/requests/bulk", request_body = Bulk, security(("token" = [])),
    responses((status = 200, description = "A result for each", body = BulkResults)))]
async fn submit_bulk(call: Call, body: Text<MAX_BULK_BYTES>) -> Result<Response, Problem> {
    let run = move |api: &Api| {
        let Bulk { requests, stop_on_error } = listed(&body)?;
        let read = |request: Box<_>| parse_listed(&api.service, &request);
        Ok((api.executor.submit(requests, read, stop_on_error), body))
    };
    let (placed, body) = call.api.private(run).await?;
    bulk::answer(call, placed, body).await
}

/// Run a group, all or nothing
///
/// Each leg has a receipt, also if the group is refused. An error is the whole group's, and changes
/// nothing. The same legs again get their first receipts.
#[utoipa::path(post, path = "/groups", params(Wait), request_body = Group, security(("token" = [])),
    responses((status = 200, description = "A receipt for each leg", body = GroupReceipts)))]
async fn submit_group(
    call: Call,
    Query(wait): Query<Wait>,
    body: Text<MAX_REQUEST_BYTES>,
) -> Result<Held, Problem> {
    wait_limit(wait.timeout)?;
    let run = move |api: &Api| {
        let Group { requests } = listed(&body)?;
        let legs = requests.iter().map(|leg| parse_listed(&api.service, leg));
        Ok((api.executor.submit_group(legs)?, body))
    };
    let (legs, body) = call.api.private(run).await?;
    let answer = if wait.is_for_a_proof() {
        let places: Vec<_> = legs.into_iter().map(|leg| leg.place()).collect();
        drop(body);
        // The legs are in one batch, so they reach each status together.
        wait_for(&call.api, places[0].seq, wait).await?;
        call.read(|api| receipts(places.into_iter().map(|leg| leg.report(&api.service)))).await
    } else {
        let sign = |api: &Api| receipts(api.executor.each(legs, |leg| leg.report(&api.service)));
        call.read(|api| (sign(api), body).0).await
    };
    answer.map_err(after_running)
}

fn receipts(
    legs: impl IntoIterator<Item = Result<ReceiptReport, Problem>>,
) -> Result<GroupReceipts, Problem> {
    Ok(GroupReceipts { receipts: legs.into_iter().collect::<Result<_, _>>()? })
}

/// Reads a body that has a list of `requests`. They are counted before any is kept.
fn listed<T: DeserializeOwned, const LIMIT: usize>(body: &Text<LIMIT>) -> Result<T, Problem> {
    #[derive(Deserialize)]
    struct Counted {
        requests: Vec<IgnoredAny>,
    }

    if body.json::<Counted>()?.requests.len() > MAX_BULK_ITEMS {
        return Err(Code::TooLarge.because(format!("a call has at most {MAX_BULK_ITEMS} requests")));
    }
    body.json()
}

/// A receipt, by its request's id
#[utoipa::path(get, path = "/receipts/{id}", params(("id" = Element, Path), Wait), security(("token" = [])),
    responses((status = 200, description = "The receipt", body = ReceiptReport)))]
async fn receipt(
    call: Call,
    audience: Audience,
    Path(id): Path<Element>,
    Query(wait): Query<Wait>,
) -> Result<Held, Problem> {
    find_receipt(call, audience, id_keys(id.0).into(), Some(id), wait).await
}

/// A receipt, by its request's reference or nonce
#[utoipa::path(get, path = "/receipts", params(ByHome), security(("token" = [])),
    responses((status = 200, description = "The receipt", body = ReceiptReport)))]
async fn receipt_by_home(
    call: Call,
    audience: Audience,
    Query(ByHome { home, reference, nonce, wait, timeout }): Query<ByHome>,
) -> Result<Held, Problem> {
    let key = match (reference, nonce) {
        (Some(reference), None) => reference_key(home.0, &reference),
        (None, Some(nonce)) => nonce_key(home.0, nonce),
        _ => return Err(Code::Malformed.because("give either `reference` or `nonce`")),
    };
    find_receipt(call, audience, vec![key], None, Wait { wait, timeout }).await
}

/// A home record's owner and next nonce
#[utoipa::path(get, path = "/homes/{key}", params(("key" = Element, Path)), security(("token" = [])),
    responses((status = 200, description = "The home record", body = Home)))]
async fn home(
    Call { api, .. }: Call,
    audience: Audience,
    Path(key): Path<Element>,
) -> Result<Json<Home>, Problem> {
    let read = move |api: &Api| {
        let record = api.service.state().record(key.0)?;
        Ok(api.executor.home(key.0, record.as_deref()))
    };
    let (owner, nonces) = api.private(read).await?;
    if owner == F::default() || audience.home().is_some_and(|own| own != key.0) {
        return Err(Code::NotFound.because("there is no such home record"));
    }
    Ok(Json(Home { owner: Element(owner), next_nonce: nonces.next() }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct History {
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
#[utoipa::path(get, path = "/homes/{key}/receipts", params(("key" = Element, Path), History), security(("token" = [])),
    responses((status = 200, description = "A page", body = inline(Page<ReceiptReport>))))]
async fn history(
    call: Call,
    audience: Audience,
    Path(key): Path<Element>,
    Query(History { prefix, cursor, limit }): Query<History>,
) -> Result<Held, Problem> {
    if audience.home().is_some_and(|own| own != key.0) {
        return Err(Code::NotFound.because("there is no such home record"));
    }
    let limit = page_limit(limit)?;
    call.read(move |api| api.service.history(key.0, prefix.as_ref(), cursor.as_deref(), limit))
        .await
}

/// Keep a snapshot of the present
///
/// It lasts ten minutes from its last use, and not past a restart.
#[utoipa::path(get, path = "/snapshot", security(("token" = [])),
    responses((status = 200, description = "The snapshot", body = Snapshot)))]
async fn snapshot(Call { api, .. }: Call) -> Result<Json<Snapshot>, Problem> {
    api.private(|api| {
        let as_of = api.service.store.keep_moment()?;
        api.service.store.renew_moment(as_of)?;
        Ok(Json(Snapshot { as_of }))
    })
    .await
}

/// Answers, after the wait, with the receipt that is under one of the index `keys` and has any `id` given.
async fn find_receipt(
    call: Call,
    audience: Audience,
    keys: Vec<Vec<u8>>,
    id: Option<Element>,
    wait: Wait,
) -> Result<Held, Problem> {
    wait_limit(wait.timeout)?;
    let find = move |Api { service, .. }: &Api| {
        for key in keys {
            let Some(bytes) = service.store.get(Table::Index, &key)? else { continue };
            let seq = Found::decode(&bytes)?.seq;
            // The index has only half of an id.
            if audience.sees(service, seq)? && (id.is_none() || id == Some(service.entry(seq)?.id))
            {
                return Ok(seq);
            }
        }
        // A request that the caller may not see gets this too, so as not to tell that it has run.
        Err(Code::NotFound.because("no such request has run"))
    };
    let seq = call.api.private(find).await?;
    wait_for(&call.api, seq, wait).await?;
    call.read(move |api| api.service.report(seq)).await
}

async fn wait_for(api: &Api, seq: u64, wait: Wait) -> Result<(), Problem> {
    let reached = |marks: &Watermarks| match wait.wait {
        None | Some(Status::Executed) => true,
        Some(Status::Proven) => marks.is_proven(seq),
        Some(Status::Final) => seq <= marks.finalised,
    };
    api.service.until(wait_limit(wait.timeout)?, reached).await;
    Ok(())
}
