//! One connection: how long a client may take, and how much it may make the daemon hold.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use axum::{
    body::Body,
    http::{HeaderValue, Request, header},
    response::{IntoResponse, Response},
};
use futures_util::FutureExt;
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_io_timeout::TimeoutWriter;

use super::Front;
use crate::{Code, Problem};

/// The longest request line and headers.
const MAX_HEAD_BYTES: usize = 64 << 10;

/// A client may read nothing for this many of its timeouts. An auditor stops reading the trace
/// while it checks an epoch.
const STALLED_READER: u32 = 6;

/// The time that is spent on a client that is only being turned away.
const COURTESY: Duration = Duration::from_secs(2);

/// What a call may take to send its body. The bytes stay reserved until the call has its answer.
#[derive(Clone)]
pub(crate) struct Allowance {
    pub time: Duration,
    bytes: Arc<Semaphore>,
    held: Arc<Mutex<Option<OwnedSemaphorePermit>>>,
}

impl Allowance {
    pub fn reserve(&self, bytes: u32) -> Result<(), Problem> {
        let permit = self.bytes.clone().try_acquire_many_owned(bytes);
        *self.held.lock() =
            Some(permit.map_err(|_| Code::Busy.because("too many bytes are on their way in"))?);
        Ok(())
    }
}

/// Serves a connection while it holds its `place`. If it is `refused`, its first call gets 429.
pub(super) async fn serve(
    stream: TcpStream,
    front: Arc<Front>,
    place: OwnedSemaphorePermit,
    refused: bool,
) {
    _ = stream.set_nodelay(true);
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(front.client_timeout * STALLED_READER));
    let stream = Box::pin(stream);
    let patience = if refused { COURTESY } else { front.client_timeout };

    front.traffic.lock().connections += 1;
    match front.tls.as_ref().map(|acceptor| acceptor.get()) {
        None => converse(stream, &front, patience, refused).await,
        Some(acceptor) => {
            if let Ok(Ok(stream)) = timeout(patience, acceptor.accept(stream)).await {
                converse(stream, &front, patience, refused).await;
            }
        }
    }
    front.traffic.lock().connections -= 1;
    drop(place);
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    front: &Arc<Front>,
    patience: Duration,
    refused: bool,
) {
    let service = service_fn(|call| answer(front.clone(), call, refused).boxed());
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(patience)
        .max_buf_size(MAX_HEAD_BYTES)
        .keep_alive(!refused)
        .serve_connection(TokioIo::new(stream), service);
    let ended = tokio::select! {
        ended = &mut connection => ended,
        _ = front.stop.wait() => {
            std::pin::Pin::new(&mut connection).graceful_shutdown();
            (&mut connection).await
        }
    };

    let parts = connection.into_parts();
    let mut stream = parts.io.into_inner();
    // The same timer ends a connection that is idle, and that one is owed no answer.
    let too_slow = ended.is_err_and(|error| error.is_timeout()) && !parts.read_buf.is_empty();
    let part = async {
        if too_slow {
            *front.traffic.lock().responses.entry(408).or_default() += 1;
            stream.write_all(headers_too_slow(patience).as_bytes()).await?;
        }
        stream.shutdown().await?;
        // To close on unread bytes resets the connection, and the client could miss its answer.
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
        io::Result::Ok(())
    };
    let linger = if front.stop.is_set() { COURTESY / 20 } else { COURTESY };
    _ = timeout(linger, part).await;
}

fn headers_too_slow(limit: Duration) -> String {
    let problem = Code::Timeout.because(format!("the headers took more than {limit:?}"));
    let body = serde_json::to_string(&problem).expect("a problem is JSON");
    format!(
        "HTTP/1.1 408 Request Timeout\r\nconnection: close\r\nretry-after: 1\r\n\
         content-type: application/problem+json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

async fn answer(
    front: Arc<Front>,
    call: Request<Incoming>,
    refused: bool,
) -> Result<Response, Infallible> {
    let mut response = match front.routes.get() {
        _ if call.uri().path() == "/livez" => "alive\n".into_response(),
        _ if refused => Code::Busy
            .because(format!("all {} connections are in use", front.max_connections))
            .into_response(),
        None => Code::Unavailable
            .because("it is starting, and its log says how far it has come")
            .into_response(),
        Some(routes) => {
            let bytes = front.body_bytes.clone();
            let allowance = Allowance { time: front.client_timeout, bytes, held: Arc::default() };
            let mut call = call.map(Body::new);
            call.extensions_mut().insert(allowance.clone());
            TowerToHyperService::new(routes.clone()).call(call).await?
        }
    };
    response
        .headers_mut()
        .insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    *front.traffic.lock().responses.entry(response.status().as_u16()).or_default() += 1;
    Ok(response)
}
