//! One connection: how long a client may take, and how the connection ends.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    io,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
    Router,
    body::Body,
    http::{HeaderValue, Request, Version, header},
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
use socket2::SockRef;
use sumac_wire::Code;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;

use super::{
    crowd::{Crowd, Seat},
    memory::{Allowance, Memory},
};
use crate::{reloading::Reloading, stop::Stop};

/// The longest request line and headers.
const MAX_HEAD_BYTES: usize = 64 << 10;

/// A client may read nothing for this many of its timeouts. An auditor stops reading the trace
/// while it checks an epoch.
const STALLED_READER: u32 = 6;

/// The time that is spent on a client that is only being turned away.
const COURTESY: Duration = Duration::from_secs(2);

/// What the connections share.
pub(crate) struct Listener {
    pub stop: Stop,
    pub(super) routes: OnceLock<Router>,
    pub(super) tls: Option<Reloading<TlsAcceptor>>,
    pub(super) client_timeout: Duration,
    pub(super) max_connections: usize,
    pub(super) connections: Arc<Semaphore>,
    pub(super) crowd: Arc<Crowd>,
    pub(super) memory: Arc<Memory>,
    pub traffic: Arc<Mutex<Traffic>>,
}

/// What a server has seen.
#[derive(Clone, Default)]
pub(crate) struct Traffic {
    pub connections: u64,
    /// The number of responses with each status.
    pub responses: BTreeMap<u16, u64>,
}

#[derive(Clone)]
pub(super) struct Connection {
    pub listener: Arc<Listener>,
    pub seat: Arc<Seat>,
    /// Whether it is past the limit on connections. If so, its first call gets 429.
    pub refused: bool,
}

/// How a conversation has ended.
#[derive(PartialEq, Eq)]
enum Ending {
    /// The client can tell whether it has all of its last answer.
    Clear,
    /// An answer was broken off, and a closed connection could pass for its end.
    Cut,
}

impl Connection {
    /// Serves the connection while it holds its `place`.
    pub async fn serve(self, mut stream: TcpStream, place: OwnedSemaphorePermit) {
        let Self { listener, seat, .. } = &self;
        _ = stream.set_nodelay(true);
        // In HTTP/1.0, which many proxies speak, a stream ends when its connection is closed. So until the
        // ending is clear, to close this socket resets it. That holds if the process is killed, too.
        _ = SockRef::from(&stream).set_linger(Some(Duration::ZERO));

        listener.traffic.lock().connections += 1;
        let ending = tokio::select! {
            ending = self.secure(&mut stream) => ending,
            () = seat.closed() => Ending::Cut,
        };
        if ending == Ending::Clear {
            _ = SockRef::from(&stream).set_linger(None);
        }
        listener.traffic.lock().connections -= 1;
        seat.leave();
        drop((stream, place));
    }

    /// Converses over TLS, if the server has a certificate.
    async fn secure(&self, stream: &mut TcpStream) -> Ending {
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(self.listener.client_timeout * STALLED_READER));
        let stream = Box::pin(stream);
        let Some(acceptor) = self.listener.tls.as_ref().map(|acceptor| acceptor.get()) else {
            return self.converse(stream).await;
        };
        match timeout(self.client_timeout(), acceptor.accept(stream)).await {
            Ok(Ok(stream)) => self.converse(stream).await,
            _ => Ending::Clear,
        }
    }

    fn client_timeout(&self) -> Duration {
        if self.refused { COURTESY } else { self.listener.client_timeout }
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> Ending {
        let (listener, client_timeout) = (&self.listener, self.client_timeout());
        let is_unframed = AtomicBool::new(false);
        let service = service_fn(|call: Request<Incoming>| {
            is_unframed.store(call.version() == Version::HTTP_10, Relaxed);
            self.clone().answer(call).boxed()
        });
        let mut connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(client_timeout)
            .max_buf_size(MAX_HEAD_BYTES)
            .keep_alive(!self.refused)
            .serve_connection(TokioIo::new(stream), service);
        let ended = tokio::select! {
            ended = &mut connection => ended,
            _ = listener.stop.wait() => {
                std::pin::Pin::new(&mut connection).graceful_shutdown();
                (&mut connection).await
            }
        };
        if is_unframed.load(Relaxed) && ended.as_ref().is_err_and(|error| !error.is_timeout()) {
            return Ending::Cut;
        }

        let parts = connection.into_parts();
        let mut stream = parts.io.into_inner();
        // The same timer ends a connection that is idle, and that one is owed no answer.
        let too_slow = ended.is_err_and(|error| error.is_timeout()) && !parts.read_buf.is_empty();
        let part = async {
            if too_slow {
                *listener.traffic.lock().responses.entry(408).or_default() += 1;
                stream.write_all(headers_too_slow(client_timeout).as_bytes()).await?;
            }
            stream.shutdown().await?;
            // To close on unread bytes resets the connection, and the client could miss its answer.
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
            io::Result::Ok(())
        };
        let linger = if listener.stop.is_set() { COURTESY / 20 } else { COURTESY };
        _ = timeout(linger, part).await;
        Ending::Clear
    }

    async fn answer(self, call: Request<Incoming>) -> Result<Response, Infallible> {
        let Self { listener, seat, refused } = self;
        seat.begin_call();
        let mut response = match listener.routes.get() {
            _ if call.uri().path() == "/livez" => "alive\n".into_response(),
            _ if refused => Code::Busy
                .because(format!("all {} connections are in use", listener.max_connections))
                .into_response(),
            None => Code::Unavailable
                .because("it is starting, and its log says how far it has come")
                .into_response(),
            Some(routes) => {
                let (time, memory) = (listener.client_timeout, listener.memory.clone());
                let mut call = call.map(Body::new);
                call.extensions_mut().insert(Allowance { time, memory, seat });
                TowerToHyperService::new(routes.clone()).call(call).await?
            }
        };
        let nosniff = HeaderValue::from_static("nosniff");
        response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, nosniff);
        *listener.traffic.lock().responses.entry(response.status().as_u16()).or_default() += 1;
        Ok(response)
    }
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
