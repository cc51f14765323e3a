//! The stream of receipts and of their changes of status. It needs the application token.
//!
//! Nothing is queued for a reader. A stream is three sequence numbers, which trail the service's
//! own, and each chunk is read from the store once the one before it has been sent. So a slow reader
//! costs one chunk, and a restart loses nothing.
//!
//! In a confidential app a stream has only its reader's requests, and ends when its signature expires.

use std::{sync::Arc, time::Duration};

use axum::{
    http::HeaderMap,
    response::{
        IntoResponse, Sse,
        sse::{self, KeepAlive},
    },
};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use sumac_protocol::{encoding::Bytes, receipt::Status};
use sumac_wire::{
    Code, Problem,
    events::{Event, EventId, MAX_EVENT_STREAMS},
    last_line::LastLine,
};
use tokio::sync::OwnedSemaphorePermit;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    api::{Api, Call, Routes},
    audience::Audience,
};
use crate::{
    server::{blocking, ended, extract::Query},
    service::Service,
};

/// A chunk ends with the event that takes it past this size.
const CHUNK_BYTES: usize = 64 << 10;

/// How often a stream looks at the store unasked: a write that is retried tells nobody.
const POLL: Duration = Duration::from_secs(1);

const MAX_KEEP_ALIVE_SECONDS: u64 = 60;

pub(super) fn routes() -> Routes {
    Routes::default().routes(routes!(events))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Subscription {
    /// Resume after the event with this id.
    after: Option<EventId>,
    /// Without an id to resume after, begin with the request that has this sequence number. The
    /// default is the first.
    since: Option<u64>,
    /// If false, end once all that had happened at the time of the call is sent.
    #[param(default = true)]
    follow: Option<bool>,
    /// The seconds of silence after which a comment is sent.
    #[param(minimum = 1, maximum = 60, default = 15)]
    keep_alive: Option<u64>,
    #[param(inline)]
    last_line: Option<LastLine>,
}

/// Receipts and their changes of status, as server-sent events
///
/// Each request has three events, of the types `executed`, `proven` and `final`, in that order. The
/// data of each is an `Event`, as JSON. Under protocol 2 the last two both come once its epoch is closed.
#[utoipa::path(get, path = "/events", security(("token" = [])),
    params(Subscription, ("Last-Event-ID" = Option<EventId>, Header, nullable = false,
        description = "The same as `after`, and read in its place")),
    responses((status = 200, description = "The stream", content_type = "text/event-stream")))]
async fn events(
    Call { api, .. }: Call,
    audience: Audience,
    headers: HeaderMap,
    Query(Subscription { after, since, follow, keep_alive, last_line }): Query<Subscription>,
) -> Result<impl IntoResponse, Problem> {
    let header = headers.get("last-event-id").map(|id| id.to_str().unwrap_or_default().parse());
    let header = header.transpose();
    let after =
        header.map_err(|e| Code::Malformed.because(format!("Last-Event-ID: {e}")))?.or(after);
    let keep_alive = keep_alive.unwrap_or(15);
    if !(1..=MAX_KEEP_ALIVE_SECONDS).contains(&keep_alive) {
        let detail = format!("keep_alive must be from 1 to {MAX_KEEP_ALIVE_SECONDS} seconds");
        return Err(Code::Malformed.because(detail));
    }
    let _permit = api.event_streams.clone().try_acquire_owned().map_err(|_| {
        Code::Busy.because(format!("a service has at most {MAX_EVENT_STREAMS} streams of events"))
    })?;

    let sent = [since.unwrap_or(1).saturating_sub(1).max(api.service.inherited()); 3];
    let at = match after {
        Some(id) => api.private(move |api| require_known(&api.service, audience, id)).await?,
        None => EventId { sent, tag: Bytes([0; 8]) },
    };
    let goal = (follow == Some(false)).then(|| reached(&api.service));
    let reader = Reader { api, audience, at, passed: at.sent, goal, _permit };
    // What goes wrong at the stream's very start can still be its answer.
    let (first, reader) = match reader.next_status()? {
        Some(_) => blocking(|| reader.read_chunk()).await?,
        None => (Vec::new(), reader),
    };

    // Some proxies hold the headers back until a body begins.
    let opening = stream::iter([Ok(sse::Event::default().retry(Duration::from_secs(1)))]);
    let chunks = stream::iter([Ok(first)]).chain(stream::try_unfold(reader, Reader::next_chunk));
    let events = chunks.map_ok(|chunk| stream::iter(chunk).map(Ok::<_, Problem>)).try_flatten();
    let keep_alive = KeepAlive::new().interval(Duration::from_secs(keep_alive));
    let response = Sse::new(opening.chain(events)).keep_alive(keep_alive).into_response();
    Ok(([("x-accel-buffering", "no")], response.map(|body| ended(body, last_line))))
}

/// The last request that is executed, that is proven, and that is final.
fn reached(service: &Service) -> [u64; 3] {
    let (proven, finalised) = service.marks(|marks| (marks.proven, marks.finalised));
    [service.store.durable().0, proven, finalised]
}

/// Refuses an id that this history cannot have led to. One that says more is proven than is, as
/// after a restore, is kept: its stream waits for the proofs to catch up, and repeats nothing.
fn require_known(service: &Service, audience: Audience, id: EventId) -> Result<EventId, Problem> {
    let ([executed, proven, finalised], [durable, ..]) = (id.sent, reached(service));
    let problem = if executed == 0 || proven > executed || finalised > proven {
        "no stream has sent this id".to_owned()
    } else if executed <= service.inherited() || finalised < service.inherited() {
        "the id is from an earlier operator's stream".to_owned()
    } else if executed > durable {
        format!(
            "the id is at request {executed}, and the service at {durable}: it is another \
             service's, or this one has lost requests"
        )
    } else if !audience.sees(service, executed)?
        || EventId::tag(service.entry(executed)?.id) != id.tag
    {
        format!("the id is another service's, or this one has had another request {executed}")
    } else {
        return Ok(id);
    };
    Err(Code::NotFound.because(problem))
}

/// One open stream.
struct Reader {
    api: Arc<Api>,
    audience: Audience,
    at: EventId,
    /// The last requests that it has either sent, or found to be none of its reader's.
    passed: [u64; 3],
    /// Where it ends, unless it follows the service.
    goal: Option<[u64; 3]>,
    _permit: OwnedSemaphorePermit,
}

impl Reader {
    /// The type of the next event if one may be due, and the last request that may have it. It is an
    /// error if none will be sent.
    fn next_status(&self) -> Result<Option<(Status, u64)>, Problem> {
        let service = &self.api.service;
        let (stopping, halted) = service.marks(|marks| (marks.stopping, marks.halted.clone()));
        let [executed, proven, finalised] = self.passed;
        let goal = self.goal.unwrap_or_else(|| reached(service));
        match halted {
            _ if stopping => Err(Code::Unavailable.because("the service is stopping")),
            _ if self.audience.has_expired() => Err(Code::UnsignedRead.because("it has expired")),
            _ if finalised < goal[2].min(proven) => Ok(Some((Status::Final, goal[2].min(proven)))),
            _ if proven < goal[1].min(executed) => {
                Ok(Some((Status::Proven, goal[1].min(executed))))
            }
            _ if executed < goal[0] => Ok(Some((Status::Executed, goal[0]))),
            Some(reason) if self.goal.is_none() => Err(Code::Halted.because(reason)),
            _ => Ok(None),
        }
    }

    /// Waits for events, unless the stream is over.
    async fn next_chunk(self) -> Result<Option<(Vec<sse::Event>, Self)>, Problem> {
        let (follows, mut news) = (self.goal.is_none(), self.api.service.stream_news.subscribe());
        loop {
            match self.next_status() {
                Ok(Some(_)) => return blocking(|| self.read_chunk()).await.map(Some),
                Ok(None) if follows => {}
                // Whoever asked to catch up must not take a stream that is cut short for a whole one.
                Err(problem) if !follows => return Err(problem),
                Ok(None) | Err(_) => return Ok(None),
            }
            _ = tokio::time::timeout(POLL, news.changed()).await;
        }
    }

    /// An event that cannot be read ends a chunk, and is an error only once it comes first.
    /// It takes no turn: streams have a limit of their own, so an open one is never refused a thread.
    fn read_chunk(mut self) -> Result<(Vec<sse::Event>, Self), Problem> {
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        while let (..CHUNK_BYTES, Ok(Some((status, last)))) = (bytes, self.next_status()) {
            let next = self.audience.next(&self.api.service, self.passed[status as usize] + 1)?;
            let next = next.filter(|&seq| seq <= last);
            let event = match next.map(|seq| self.advance(status, seq)).transpose() {
                Err(_) if !chunk.is_empty() => break,
                event => event?,
            };
            self.passed[status as usize] = next.unwrap_or(last);
            let Some(event) = event else { continue };
            let data = serde_json::to_string(&event).expect("an event is JSON");
            bytes += data.len();
            let event = sse::Event::default().id(self.at.to_string()).event(status.to_string());
            chunk.push(event.data(data));
        }
        Ok((chunk, self))
    }

    fn advance(&mut self, status: Status, seq: u64) -> Result<Event, Problem> {
        let service = &self.api.service;
        let report = (status == Status::Executed).then(|| service.receipt(seq)).transpose()?;
        let id = match &report {
            Some(report) => report.receipt.id,
            None => service.entry(seq)?.id,
        };
        self.at.sent[status as usize] = seq;
        if report.is_some() {
            self.at.tag = EventId::tag(id);
        }
        Ok(Event::new(self.at, status, id, report))
    }
}
