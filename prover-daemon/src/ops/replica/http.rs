//! A replica's routes. All that it holds is public, so none needs a token.

use std::{
    cell::Cell,
    io, mem,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    extract::RawQuery,
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
    routing::get,
};
use serde::{Deserialize, Serialize};
use sumac_framework::app::{self, Answer, Order, Page, StateError, View, Walk, page_limit};
use sumac_protocol::{
    F,
    encoding::{Element, scalars},
    verifier::{Bookmark, TraceError},
};
use sumac_wire::{Code, Problem};

use super::{Replica, ReplicaError, Trouble};
use crate::{
    Server,
    clock::now,
    server::{
        self, Allowance, Held, TextQuery, TraceQuery,
        extract::{Path, Query},
    },
};

/// How long a round of following gets to finish when the replica stops.
const FOLLOWER_GRACE: Duration = Duration::from_secs(2);

/// How a replica stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReplicaHealth {
    /// The id of the service that the replica follows.
    pub service: Element,
    /// The name of the service's app.
    pub app: String,
    /// The number of epochs that the replica has verified and applied.
    pub epochs: u64,
    /// The number of requests in the verified epochs.
    pub requests: u64,
    /// The commitment to the replica's records.
    pub state: Element,
    /// When the replica last read its source to the end, in seconds since 1970.
    pub followed_at: Option<u64>,
    /// Why the attempts to follow the source have failed since then, if they have.
    pub trouble: Option<String>,
    /// Whether following has failed because the source has sent something invalid.
    pub rejected: bool,
}

type Call = server::Call<Replica>;

impl Replica {
    /// Returns how far the replica has come, and whether it can follow its source.
    pub fn health(&self) -> ReplicaHealth {
        let (progress, trouble) = (self.progress(), self.trouble.lock());
        ReplicaHealth {
            service: self.genesis.service,
            app: self.app.name().to_owned(),
            epochs: progress.epochs,
            requests: progress.requests,
            state: progress.state,
            followed_at: trouble.followed_at,
            trouble: trouble.reason.clone(),
            rejected: trouble.rejected,
        }
    }

    /// Returns a verifier's place after all that the replica has verified.
    pub fn bookmark(&self) -> Bookmark {
        self.history.read().bookmark.clone()
    }

    /// Serves reads until a signal comes, and meanwhile calls `follow`, with `pause` between calls.
    /// Whatever goes wrong there, it goes on serving the last epoch that it verified. The process
    /// should end once this returns.
    pub fn serve(
        self,
        server: Server,
        pause: Duration,
        mut follow: impl FnMut(&Self) -> Result<(), ReplicaError> + Send + 'static,
    ) -> io::Result<()> {
        let (replica, stop) = (Arc::new(self), server.listener.stop.clone());
        server.stop_on_signal()?;
        server.open(routes(replica.clone()));
        let following = replica.clone();
        let follower = thread::Builder::new().name("follower".to_owned()).spawn(move || {
            following.note(follow(&following));
            while stop.sleep(pause) {
                following.note(follow(&following));
            }
        })?;
        server.runtime.block_on(server.listener.stop.wait());
        drop(server);

        let deadline = Instant::now() + FOLLOWER_GRACE;
        while !follower.is_finished() && Instant::now() < deadline {
            thread::sleep(FOLLOWER_GRACE / 100);
        }
        if !follower.is_finished() {
            // It is waiting for its source, or verifying. It must not be in RocksDB as the process ends.
            mem::forget(replica.history.write());
        }
        Ok(())
    }

    fn note(&self, outcome: Result<(), ReplicaError>) {
        let mut trouble = self.trouble.lock();
        let Err(error) = outcome else {
            *trouble = Trouble { followed_at: Some(now()), ..Trouble::default() };
            return;
        };
        // A source that has lied and then gone silent has still lied.
        let rejected = matches!(error, ReplicaError::Trace(TraceError::Invalid(_)));
        let reason = Some(error.to_string());
        if (rejected || !trouble.rejected) && reason != trouble.reason {
            tracing::error!(%error, "cannot follow; the last verified epoch is still served");
            (trouble.reason, trouble.rejected) = (reason, rejected);
        }
    }
}

fn routes(replica: Arc<Replica>) -> Router {
    let mut routes = Router::new()
        .route("/health", get(health))
        .route("/genesis", get(genesis))
        .route("/checkpoint", get(checkpoint))
        .route("/trace", get(trace))
        .route("/records", get(records))
        .route("/records/{key}", get(record));
    for view in replica.app.replica_views().into_iter().map(Arc::new) {
        let path = view.path;
        let answer = move |call: Call, RawQuery(query): RawQuery| {
            read(call, move |replica| answer(replica, &view, &query.unwrap_or_default()))
        };
        routes = routes.route(path, get(answer));
    }
    let absent = async |method: Method| match method {
        Method::GET | Method::HEAD => Code::NotFound.because("a replica has no such route"),
        _ => Code::ReadOnly.because("this is a replica: send requests to the service's operator"),
    };
    let routes = Router::new().nest("/v1", routes).with_state(replica);
    routes.fallback(absent).method_not_allowed_fallback(absent)
}

/// Answers from the records of one epoch, and says in a header which.
async fn read<T: Serialize>(
    Call { api: replica, allowance }: Call,
    work: impl FnOnce(&Replica) -> Result<T, Problem> + Send + 'static,
) -> Result<Response, Problem> {
    let answer = move |allowance: &Allowance| {
        let history = replica.history.read();
        let epoch = [("sumac-epoch", history.bookmark.progress.epochs.to_string())];
        Ok((epoch, work(&replica).and_then(|found| Held::new(allowance, &found))).into_response())
    };
    allowance.in_turn(answer).await
}

async fn health(call: Call) -> Result<impl IntoResponse, Problem> {
    let health = call.allowance.in_turn(move |_| Ok(call.api.health())).await?;
    let status = if health.rejected { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
    Ok((status, Json(health)))
}

async fn genesis(call: Call) -> Result<Held, Problem> {
    Held::new(&call.allowance, &call.api.genesis)
}

async fn checkpoint(call: Call, Query(query): Query<TextQuery>) -> Result<String, Problem> {
    let note = move || call.api.history.read().bookmark.checkpoint.clone();
    call.allowance.in_turn(move |_| Ok(query.answer(note()))).await
}

async fn trace(call: Call, Query(query): Query<TraceQuery>) -> Result<Response, Problem> {
    let open = move |compact, from| call.api.trace(compact, from);
    // Opening it waits for any epoch that is being applied.
    call.allowance.in_turn(move |allowance| Ok(query.answer(allowance.clone(), open))).await
}

async fn record(call: Call, Path(key): Path<Element>) -> Result<Response, Problem> {
    let absent = || Code::NotFound.because("there is no record under this key");
    read(call, move |replica| replica.record(key)?.ok_or_else(absent)).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Paging {
    cursor: Option<Element>,
    limit: Option<usize>,
}

async fn records(
    call: Call,
    Query(Paging { cursor, limit }): Query<Paging>,
) -> Result<Response, Problem> {
    read(call, move |replica| {
        let (limit, after) = (page_limit(limit)?, cursor.map(|key| key.0.to_bytes_be()));
        let records = replica.store.records(&after.unwrap_or_default());
        let later = records.filter(|record| !matches!(record, Ok((key, _)) if Some(*key) == after));
        let page = later.take(limit + 1).map(|record| replica.shown(record?));
        let page = page.collect::<Result<_, _>>()?;
        Ok(Page::new(page, limit, |record| record.key.to_string()))
    })
    .await
}

/// A view's answer, unless it looks past the records. It would then take an empty index for the truth.
fn answer(replica: &Replica, view: &View, query: &str) -> Result<serde_json::Value, Problem> {
    let state = Records { replica, strayed: Cell::new(false) };
    let reason = "it needs the operator's index, which is not published";
    match (view.answer(&state, query), state.strayed.get()) {
        (Ok(Answer::Json(reply)), false) => Ok(reply),
        (Err(error), false) => Err(error.into()),
        _ => Err(Code::NotReplicated.because(reason)),
    }
}

/// A state that has only records, and notes whether anything else is asked of it.
struct Records<'a> {
    replica: &'a Replica,
    strayed: Cell<bool>,
}

impl Records<'_> {
    fn stray<T>(&self) -> Result<T, StateError> {
        self.strayed.set(true);
        Err(StateError("a replica has only records".to_owned()))
    }
}

impl app::State for Records<'_> {
    fn record(&self, key: F) -> Result<Option<Vec<F>>, StateError> {
        let record = self.replica.record(Element(key)).map_err(|e| StateError(e.to_string()))?;
        Ok(record.map(|record| scalars(&record.value)))
    }

    fn entry(&self, _: &[u8]) -> Result<Option<Vec<u8>>, StateError> {
        self.stray()
    }

    fn walk(&self, _: &[u8], _: &[u8], _: Order) -> Walk<'_> {
        Box::new([self.stray()].into_iter())
    }

    fn executed(&self) -> u64 {
        self.replica.store.durable().0
    }

    fn request(&self, _: u64) -> Result<(Element, app::Reported), StateError> {
        self.stray()
    }

    fn reader(&self) -> Result<F, StateError> {
        self.stray()
    }
}
