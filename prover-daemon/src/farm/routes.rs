//! The routes that workers call, under `/farm/v1`. All need the workers' token.

use std::{fs::File, io, sync::Arc};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{Request, State},
    middleware::{self, Next},
    response::Response,
    routing::{get, post, put},
};
use sumac_protocol::encoding::Hash;
use tokio::sync::Semaphore;

use super::{
    Board,
    messages::{Applicant, Completion, Offer, Surrender},
};
use crate::{
    Code, Problem,
    http::{
        Grant, blocking, busy,
        extract::{Path, Text, json},
        stream::streamed,
    },
    keyring::Keyring,
    tokens::Token,
};

/// The most proving keys that are sent at once.
const MAX_DOWNLOADS: usize = 16;

const MAX_MESSAGE_BYTES: usize = 16 << 10;

struct Farm {
    board: Arc<Board>,
    offer: Offer,
    digest: Hash,
    keyring: Keyring,
    tokens: [Arc<Token>; 1],
    downloads: Arc<Semaphore>,
}

type Shared = State<Arc<Farm>>;

pub(super) fn router(board: Arc<Board>, offer: Offer, keyring: Keyring, token: Token) -> Router {
    let tokens = [Arc::new(token)];
    let (digest, downloads) = (offer.digest(), Arc::new(Semaphore::new(MAX_DOWNLOADS)));
    let farm = Arc::new(Farm { board, offer, digest, keyring, tokens, downloads });
    let routes = Router::new()
        .route("/keys", get(async |State(farm): Shared| Json(farm.offer.clone())))
        .route("/keys/{fingerprint}", get(key))
        .route("/heartbeat", post(heartbeat))
        .route("/jobs/{id}/lease", post(lease))
        .route("/jobs/{id}/proof", put(proof))
        .route("/jobs/{id}/failure", post(failure))
        .route_layer(middleware::from_fn_with_state(farm.clone(), authorise));
    Router::new().nest("/farm/v1", routes).with_state(farm)
}

async fn authorise(State(farm): Shared, request: Request, next: Next) -> Result<Response, Problem> {
    let (_, grant) = Grant::among(&farm.tokens, request.headers())?;
    grant.serve(request, next).await
}

async fn key(State(farm): Shared, Path(fingerprint): Path<Hash>) -> Result<Body, Problem> {
    let position = farm.keyring.position(&fingerprint);
    let position = position.ok_or_else(|| Code::NotFound.because("no service has this key"))?;
    let permit = farm.downloads.clone().try_acquire_owned().map_err(busy)?;
    Ok(streamed(move |output| {
        let (_permit, path) = (permit, &farm.keyring.keys[position].file);
        io::copy(&mut File::open(path).map_err(crate::secret::naming(path))?, output).map(drop)
    }))
}

async fn heartbeat(
    State(farm): Shared,
    Text(body): Text<MAX_MESSAGE_BYTES>,
) -> Result<Json<Hash>, Problem> {
    farm.board.hear(json(&body)?).map(|()| Json(farm.digest))
}

async fn lease(
    State(farm): Shared,
    Path(id): Path<u64>,
    Text(body): Text<MAX_MESSAGE_BYTES>,
) -> Result<Bytes, Problem> {
    let Applicant { worker } = json(&body)?;
    farm.board.lease(id, &worker)
}

async fn failure(
    State(farm): Shared,
    Path(id): Path<u64>,
    Text(body): Text<MAX_MESSAGE_BYTES>,
) -> Result<(), Problem> {
    farm.board.take_back(id, json::<Surrender>(&body)?)
}

async fn proof(
    State(farm): Shared,
    Path(id): Path<u64>,
    Text(body): Text<MAX_MESSAGE_BYTES>,
) -> Result<(), Problem> {
    let Completion { worker, proof } = json(&body)?;
    blocking(move || farm.board.complete(id, &worker, proof)).await
}
