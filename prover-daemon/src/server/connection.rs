//! One connection: how long a client may take, and how the connection ends.

use std::{
    convert::Infallible,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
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
use socket2::SockRef;
use sumac_wire::Code;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    sync::OwnedSemaphorePermit,
    time::timeout,
};
use tokio_io_timeout::TimeoutWriter;

use super::{Allowance, Listener, crowd::Seat};

/// The longest request line and headers.
const MAX_HEAD_BYTES: usize = 64 << 10;

/// A client may read nothing for this many of its timeouts. An auditor stops reading the trace
/// while it checks an epoch.
const STALLED_READER: u32 = 6;

/// The time that is spent on a client that is only being turned away.
const COURTESY: Duration = Duration::from_secs(2);

/// How a conversation has ended.
#[derive(PartialEq, Eq)]
enum Ending {
    /// The client can tell whether it has all of its last answer.
    Clear,
    /// An answer was broken off, and a closed connection could pass for its end.
    Cut,
}

/// Serves a connection while it holds its `place`. If it is `refused`, its first call gets 429.
pub(super) async fn serve(
    mut stream: TcpStream,
    front: Arc<Listener>,
    seat: Arc<Seat>,
    place: OwnedSemaphorePermit,
    refused: bool,
) {
    _ = stream.set_nodelay(true);
    // In HTTP/1.0, which many proxies speak, a stream ends when its connection is closed. So until the
    // ending is clear, to close this socket resets it. That holds if the process is killed, too.
    _ = SockRef::from(&stream).set_linger(Some(Duration::ZERO));

    front.traffic.lock().connections += 1;
    let ending = tokio::select! {
        ending = secure(&mut stream, &front, &seat, refused) => ending,
        () = seat.closed() => Ending::Cut,
    };
    if ending == Ending::Clear {
        _ = SockRef::from(&stream).set_linger(None);
    }
    front.traffic.lock().connections -= 1;
    seat.leave();
    drop((stream, place));
}

/// Converses over TLS, if the server has a certificate.
async fn secure(
    stream: &mut TcpStream,
    front: &Arc<Listener>,
    seat: &Arc<Seat>,
    refused: bool,
) -> Ending {
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(front.client_timeout * STALLED_READER));
    let stream = Box::pin(stream);
    let client_timeout = if refused { COURTESY } else { front.client_timeout };
    let Some(acceptor) = front.tls.as_ref().map(|acceptor| acceptor.get()) else {
        return converse(stream, front, seat, client_timeout, refused).await;
    };
    match timeout(client_timeout, acceptor.accept(stream)).await {
        Ok(Ok(stream)) => converse(stream, front, seat, client_timeout, refused).await,
        _ => Ending::Clear,
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    front: &Arc<Listener>,
    seat: &Arc<Seat>,
    client_timeout: Duration,
    refused: bool,
) -> Ending {
    let is_unframed = AtomicBool::new(false);
    let service = service_fn(|call: Request<Incoming>| {
        is_unframed.store(call.version() == Version::HTTP_10, Relaxed);
        answer(front.clone(), seat.clone(), call, refused).boxed()
    });
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(client_timeout)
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
    if is_unframed.load(Relaxed) && ended.as_ref().is_err_and(|error| !error.is_timeout()) {
        return Ending::Cut;
    }

    let parts = connection.into_parts();
    let mut stream = parts.io.into_inner();
    // The same timer ends a connection that is idle, and that one is owed no answer.
    let too_slow = ended.is_err_and(|error| error.is_timeout()) && !parts.read_buf.is_empty();
    let part = async {
        if too_slow {
            *front.traffic.lock().responses.entry(408).or_default() += 1;
            stream.write_all(headers_too_slow(client_timeout).as_bytes()).await?;
        }
        stream.shutdown().await?;
        // To close on unread bytes resets the connection, and the client could miss its answer.
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
        io::Result::Ok(())
    };
    let linger = if front.stop.is_set() { COURTESY / 20 } else { COURTESY };
    _ = timeout(linger, part).await;
    Ending::Clear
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
    front: Arc<Listener>,
    seat: Arc<Seat>,
    call: Request<Incoming>,
    refused: bool,
) -> Result<Response, Infallible> {
    seat.begin_call();
    let mut response = match front.routes.get() {
        _ if call.uri().path() == "/livez" => "alive\n".into_response(),
        _ if refused => Code::Busy
            .because(format!("all {} connections are in use", front.max_connections))
            .into_response(),
        None => Code::Unavailable
            .because("it is starting, and its log says how far it has come")
            .into_response(),
        Some(routes) => {
            let (time, memory) = (front.client_timeout, front.memory.clone());
            let mut call = call.map(Body::new);
            call.extensions_mut().insert(Allowance { time, memory, seat });
            TowerToHyperService::new(routes.clone()).call(call).await?
        }
    };
    response
        .headers_mut()
        .insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    *front.traffic.lock().responses.entry(response.status().as_u16()).or_default() += 1;
    Ok(response)
}
