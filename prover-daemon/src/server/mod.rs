//! The HTTP stack of a daemon, a replica and a worker: TLS, the limits on connections and on memory,
//! bearer tokens, reading calls and sending answers, liveness, and draining.
//!
//! A server listens before it has anything to serve. Making or loading keys takes minutes, and
//! meanwhile it is alive, but not ready.

mod answer;
mod connection;
mod crowd;
pub(crate) mod extract;
mod grant;
mod memory;
mod stream;

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::Router;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sumac_wire::Code;
use tokio::{
    net::TcpListener,
    runtime::Runtime,
    sync::{OwnedSemaphorePermit, Semaphore},
};

use crate::{Exit, Options, StartError, reloading::Reloading, stop::Stop};
use connection::{Connection, Listener};
use crowd::Crowd;

pub(crate) use answer::{Call, Held, JSON, to_json};
pub(crate) use connection::Traffic;
pub(crate) use grant::Grant;
pub use memory::MAX_BODY_BYTES_HELD;
pub(crate) use memory::{Allowance, blocking, panicked, take_place};
pub(crate) use stream::{TextQuery, TraceQuery, ended, streamed};

/// The most connections past the limit that are told so at once. Further ones are only closed.
const MAX_REFUSALS: usize = 256;

/// The files that a process needs besides its connections.
const SPARE_FILES: usize = 512;

/// How long calls in progress get to finish when the server stops.
const DRAIN: Duration = Duration::from_secs(10);

/// A listening socket. Dropping it stops it, once the calls in progress have their answers.
pub struct Server {
    address: SocketAddr,
    pub(crate) listener: Arc<Listener>,
    pub(crate) runtime: Runtime,
}

impl Server {
    /// Starts to listen as `options` says. Until it is given routes it answers only `/livez`.
    pub fn listen(options: &Options) -> Result<Self, StartError> {
        let tls =
            options.tls.clone().map(|tls| Reloading::new(move || tls.acceptor())).transpose()?;
        let max_connections = fit_to_file_limit(options.max_connections);
        let listener = Arc::new(Listener {
            stop: Stop::new(),
            routes: OnceLock::new(),
            tls,
            client_timeout: options.client_timeout,
            max_connections,
            connections: Arc::new(Semaphore::new(max_connections)),
            crowd: Arc::default(),
            memory: Arc::default(),
            traffic: Arc::default(),
        });
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        let socket = runtime.block_on(TcpListener::bind(options.listen));
        let socket = socket.map_err(|error| StartError::Listen(options.listen, error))?;
        let address = socket.local_addr()?;
        runtime.spawn(accept(socket, listener.clone()));
        Ok(Self { address, listener, runtime })
    }

    /// Returns the server's base URL.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.listener.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// From now on SIGINT and SIGTERM stop it, or end the process if it is not ready yet.
    pub fn stop_on_signal(&self) -> io::Result<()> {
        let listener = self.listener.clone();
        self.listener.stop.on_signal(&self.runtime, move || listener.routes.get().is_some())
    }

    pub(crate) fn open(&self, routes: Router) {
        self.listener.routes.get_or_init(|| routes);
    }

    pub(crate) fn drain(&self) {
        self.listener.stop.set(Exit::Signalled);
        let all = self.listener.connections.acquire_many(self.listener.max_connections as u32);
        if self.runtime.block_on(async { tokio::time::timeout(DRAIN, all).await }).is_err() {
            tracing::warn!("some calls were cut off after {DRAIN:?}");
        }
        self.listener.connections.close();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.drain();
    }
}

/// Answers whatever `routes` does not, with a problem.
pub(crate) fn with_fallbacks(routes: Router) -> Router {
    let advice = "there is no such route: see /v1/openapi.json. A base URL does not end in /v1";
    let no_route = async move || Code::NotFound.because(advice);
    let no_method = async || Code::MethodNotAllowed.because("see /v1/openapi.json");
    routes.fallback(no_route).method_not_allowed_fallback(no_method)
}

/// Raises the limit on open files as far as it goes. Connections never get those that a store needs.
fn fit_to_file_limit(connections: usize) -> usize {
    let limit = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let files = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |files| files as usize);
    let room = files.saturating_sub(MAX_REFUSALS + SPARE_FILES).clamp(16, 1 << 24);
    if room < connections {
        tracing::warn!("the limit of {files} open files leaves room for only {room} connections");
    }
    connections.min(room)
}

async fn accept(socket: TcpListener, listener: Arc<Listener>) {
    let refusals = Arc::new(Semaphore::new(MAX_REFUSALS));
    loop {
        let accepted = tokio::select! {
            accepted = socket.accept() => accepted,
            _ = listener.stop.wait() => return,
        };
        let Ok((stream, _)) = accepted.inspect_err(|error| tracing::warn!(%error, "cannot accept"))
        else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (place, crowd, refused) = if let Some(place) = admit(&listener).await {
            (place, listener.crowd.clone(), false)
        } else if let Ok(place) = refusals.clone().try_acquire_owned() {
            // It has no place to give up, so it stays out of the crowd.
            (place, Arc::<Crowd>::default(), true)
        } else {
            continue;
        };
        let connection = Connection { listener: listener.clone(), seat: crowd.join(), refused };
        tokio::spawn(connection.serve(stream, place));
    }
}

/// A place for a new connection. If there is none and strangers have over half, one gives its own up.
async fn admit(listener: &Listener) -> Option<OwnedSemaphorePermit> {
    match listener.connections.clone().try_acquire_owned() {
        Ok(place) => Some(place),
        Err(_) if listener.crowd.thin_out(listener.max_connections / 2) => {
            listener.connections.clone().acquire_owned().await.ok()
        }
        Err(_) => None,
    }
}
