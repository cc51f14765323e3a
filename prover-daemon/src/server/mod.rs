//! Listening: TLS, the limit on connections, liveness, and draining.
//!
//! A server listens before it has anything to serve. Making or loading keys takes minutes, and
//! meanwhile it is alive, but not ready.

mod connection;
mod crowd;
mod memory;
mod tls;

use std::{
    collections::BTreeMap,
    io,
    net::SocketAddr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::Router;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::TcpListener,
    runtime::Runtime,
    sync::{OwnedSemaphorePermit, Semaphore},
};
use tokio_rustls::TlsAcceptor;

use crate::{Exit, Options, StartError, reloading::Reloading, stop::Stop};
use crowd::Crowd;
use memory::Memory;

pub(crate) use memory::Allowance;
pub use memory::MAX_BODY_BYTES_HELD;

/// The most connections past the limit that are told so at once. Further ones are only closed.
const MAX_REFUSALS: usize = 256;

/// The files that a process needs besides its connections.
const SPARE_FILES: usize = 512;

/// How long calls in progress get to finish when the server stops.
const DRAIN: Duration = Duration::from_secs(10);

/// A listening socket. Dropping it stops it, once the calls in progress have their answers.
pub struct Server {
    address: SocketAddr,
    pub(crate) front: Arc<Listener>,
    pub(crate) runtime: Runtime,
}

/// What the connections share.
pub(crate) struct Listener {
    pub stop: Stop,
    routes: OnceLock<Router>,
    tls: Option<Reloading<TlsAcceptor>>,
    client_timeout: Duration,
    max_connections: usize,
    connections: Arc<Semaphore>,
    crowd: Arc<Crowd>,
    memory: Arc<Memory>,
    pub traffic: Arc<Mutex<Traffic>>,
}

/// What a server has seen.
#[derive(Clone, Default)]
pub(crate) struct Traffic {
    pub connections: u64,
    /// The number of responses with each status.
    pub responses: BTreeMap<u16, u64>,
}

impl Server {
    /// Starts to listen as `options` says. Until it is given routes it answers only `/livez`.
    pub fn listen(options: &Options) -> Result<Self, StartError> {
        let tls =
            options.tls.clone().map(|tls| Reloading::new(move || tls.acceptor())).transpose()?;
        let max_connections = fit_to_file_limit(options.max_connections);
        let front = Arc::new(Listener {
            stop: Stop::default(),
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
        let listener = runtime.block_on(TcpListener::bind(options.listen));
        let listener = listener.map_err(|error| StartError::Listen(options.listen, error))?;
        let address = listener.local_addr()?;
        runtime.spawn(accept(listener, front.clone()));
        Ok(Self { address, front, runtime })
    }

    /// Its base URL.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.front.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// From now on SIGINT and SIGTERM stop it, or end the process if it is not ready yet.
    pub fn stop_on_signal(&self) -> io::Result<()> {
        let front = self.front.clone();
        self.front.stop.on_signal(&self.runtime, move || front.routes.get().is_some())
    }

    pub(crate) fn open(&self, routes: Router) {
        self.front.routes.get_or_init(|| routes);
    }

    pub(crate) fn drain(&self) {
        self.front.stop.set(Exit::Signalled);
        let all = self.front.connections.acquire_many(self.front.max_connections as u32);
        if self.runtime.block_on(async { tokio::time::timeout(DRAIN, all).await }).is_err() {
            tracing::warn!("some calls were cut off after {DRAIN:?}");
        }
        self.front.connections.close();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.drain();
    }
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

async fn accept(listener: TcpListener, front: Arc<Listener>) {
    let refusals = Arc::new(Semaphore::new(MAX_REFUSALS));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = front.stop.wait() => return,
        };
        let Ok((stream, _)) = accepted.inspect_err(|error| tracing::warn!(%error, "cannot accept"))
        else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        if let Some(place) = admit(&front).await {
            tokio::spawn(connection::serve(
                stream,
                front.clone(),
                front.crowd.join(),
                place,
                false,
            ));
        } else if let Ok(place) = refusals.clone().try_acquire_owned() {
            // It has no place to give up, so it stays out of the crowd.
            let seat = Arc::<Crowd>::default().join();
            tokio::spawn(connection::serve(stream, front.clone(), seat, place, true));
        }
    }
}

/// A place for a new connection. If there is none and strangers have over half, one gives its own up.
async fn admit(front: &Listener) -> Option<OwnedSemaphorePermit> {
    match front.connections.clone().try_acquire_owned() {
        Ok(place) => Some(place),
        Err(_) if front.crowd.thin_out(front.max_connections / 2) => {
            front.connections.clone().acquire_owned().await.ok()
        }
        Err(_) => None,
    }
}
