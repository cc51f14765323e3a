//! The routes that workers call, under `/farm/v1`. All need the workers' token.

use std::{io, sync::Arc};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{Request, State},
    http::header::CONTENT_LENGTH,
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post, put},
};
use sumac_framework::app::StateError;
use sumac_protocol::encoding::Hash;
use sumac_wire::{Code, Problem};
use tokio::sync::Semaphore;

use super::{
    Board,
    messages::{Applicant, Committed, Completion, Offer},
};
use crate::{
    provers::keyring::Keyring,
    server::{
        Grant, blocking,
        extract::{Path, Text},
        streamed, take_place,
    },
    tokens::Bearer,
};

/// The most proving keys that are sent at once.
const MAX_DOWNLOADS: usize = 16;

/// The body of a call, which is short.
type Message = Text<{ 16 << 10 }>;

struct Farm {
    board: Arc<Board>,
    offer: Offer,
    digest: Hash,
    keyring: Arc<Keyring>,
    bearer: Arc<Bearer>,
    downloads: Arc<Semaphore>,
}

type Shared = State<Arc<Farm>>;

pub(super) fn router(
    board: Arc<Board>,
    offer: Offer,
    keyring: Arc<Keyring>,
    bearer: Bearer,
) -> Router {
    let (digest, downloads) = (offer.digest(), Arc::new(Semaphore::new(MAX_DOWNLOADS)));
    let farm =
        Arc::new(Farm { board, offer, digest, keyring, bearer: Arc::new(bearer), downloads });
    let routes = Router::new()
        .route("/keys", get(async |State(farm): Shared| Json(farm.offer.clone())))
        .route("/keys/{fingerprint}", get(key))
        .route("/heartbeat", post(heartbeat))
        .route("/jobs/{id}/lease", post(lease))
        .route("/jobs/{id}/proof", put(proof))
        .route("/jobs/{id}/commitment", put(commitment))
        .route("/jobs/{id}/dispute", post(dispute))
        .route("/jobs/{id}/failure", post(failure))
        .route_layer(middleware::from_fn_with_state(farm.clone(), authorise));
    Router::new().nest("/farm/v1", routes).with_state(farm)
}

async fn authorise(State(farm): Shared, request: Request, next: Next) -> Result<Response, Problem> {
    let ((), grant) = Grant::among(&[((), &farm.bearer)], request.headers())?;
    grant.serve(request, next).await
}

async fn key(State(farm): Shared, Path(fingerprint): Path<Hash>) -> Result<Response, Problem> {
    let position = farm.keyring.position(&fingerprint);
    let position = position.ok_or_else(|| Code::NotFound.because("no service has this key"))?;
    let permit = take_place(&farm.downloads)?;
    let opened = fs_err::File::open(&farm.keyring.keys[position].file);
    let opened = opened.and_then(|file| Ok((file.metadata()?.len(), file)));
    let (length, mut file) = opened.map_err(|error| StateError(error.to_string()))?;
    let body = streamed(move |output| (io::copy(&mut file, output).map(drop), permit).0);
    // With its length, a download that is cut is seen to be through any proxy.
    Ok(([(CONTENT_LENGTH, length)], body).into_response())
}

async fn heartbeat(State(farm): Shared, body: Message) -> Result<Json<Hash>, Problem> {
    farm.board.hear(body.json()?).map(|()| Json(farm.digest))
}

async fn lease(State(farm): Shared, Path(id): Path<u64>, body: Message) -> Result<Bytes, Problem> {
    let Applicant { worker } = body.json()?;
    farm.board.lease(id, &worker)
}

async fn failure(State(farm): Shared, Path(id): Path<u64>, body: Message) -> Result<(), Problem> {
    farm.board.take_back(id, body.json()?)
}

async fn commitment(
    State(farm): Shared,
    Path(id): Path<u64>,
    body: Message,
) -> Result<(), Problem> {
    let Committed { worker, commitment } = body.json()?;
    blocking(move || farm.board.commit(id, &worker, commitment)).await
}

async fn dispute(State(farm): Shared, Path(id): Path<u64>, body: Message) -> Result<(), Problem> {
    let Applicant { worker } = body.json()?;
    farm.board.dispute(id, &worker)
}

async fn proof(State(farm): Shared, Path(id): Path<u64>, body: Message) -> Result<(), Problem> {
    let Completion { worker, proof } = body.json()?;
    blocking(move || farm.board.complete(id, &worker, proof)).await
}
