//! Starting and stopping.

use std::{io, net::SocketAddr, sync::Arc, thread::JoinHandle, time::Duration};

use sumac_circuits::app::Registry;
use sumac_groth16::{BackendError, Prover};
use sumac_protocol::keys::Role;
use tokio::{
    net::TcpListener,
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
    sync::oneshot,
};

use crate::{
    Options, StartError,
    executor::Executor,
    folder::Folder,
    http::{self, Api},
    keys, pipeline,
    service::Service,
};

/// How long calls in progress get to finish when the daemon stops.
const DRAIN: Duration = Duration::from_secs(10);

/// Why [`Daemon::run`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It was sent SIGINT or SIGTERM.
    Signalled,
    /// A GPU faulted, and only a new process can use it again. Start one, and no work is lost.
    DeviceLost,
}

/// What a device has done since the daemon started.
#[derive(Clone, Debug)]
pub struct DeviceUsage {
    /// Its name.
    pub device: String,
    /// How long it has computed.
    pub busy: Duration,
    /// The most of its own memory that was in use, if it has any.
    pub memory_bytes: Option<u64>,
}

/// A running service. Dropping it stops it, and waits for the proofs that are on a device.
pub struct Daemon {
    address: SocketAddr,
    service: Arc<Service>,
    provers: Vec<Arc<Prover>>,
    threads: Vec<JoinHandle<()>>,
    server: Option<(oneshot::Sender<()>, tokio::task::JoinHandle<io::Result<()>>)>,
    runtime: Runtime,
}

impl Daemon {
    /// Opens the service in `folder`, resumes its proofs, and starts to listen.
    pub fn start(
        folder: &Folder,
        registry: &Registry,
        options: &Options,
    ) -> Result<Self, StartError> {
        let mut service = Service::open(folder, registry)?;
        let (keys, build) = (service.keys.version, service.app.version());
        if keys != build {
            return Err(StartError::Version { keys, build });
        }
        service.filter.clone_from(&options.filter);
        service.mark(|marks| marks.paused = options.paused);
        let service = Arc::new(service);

        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind(options.listen));
        let listener = listener.map_err(|error| StartError::Listen(options.listen, error))?;
        let provers = open_provers(folder, &service, options)?;

        let circuits = service.keys.circuits.iter().filter(|key| key.role == Role::Request);
        let slots = circuits.map(|key| u64::from(key.capacity)).max().unwrap_or(0);
        let executor = Executor::new(
            service.clone(),
            options.max_backlog.unwrap_or((64 * slots * provers.len() as u64).max(1000)),
            rayon::ThreadPoolBuilder::new().build().map_err(io::Error::other)?,
        );
        let tokens = [folder.secret("app.token")?, folder.secret("admin.token")?];
        let router = http::router(Api::new(executor, tokens, provers[0].device().backend()));

        let (address, (stop, stopped)) = (listener.local_addr()?, oneshot::channel());
        let listener =
            axum::serve::ListenerExt::tap_io(listener, |stream| _ = stream.set_nodelay(true));
        let server =
            axum::serve(listener, router).with_graceful_shutdown(async { _ = stopped.await });
        let server = Some((stop, runtime.spawn(server.into_future())));
        let mut daemon = Self { address, service, provers, threads: Vec::new(), server, runtime };
        daemon.threads = pipeline::start(&daemon.service, &daemon.provers, options)?;
        Ok(daemon)
    }

    /// The base URL of its API.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// What each device has done.
    pub fn usage(&self) -> Vec<DeviceUsage> {
        let usage = |prover: &Arc<Prover>| DeviceUsage {
            device: prover.device().to_string(),
            busy: prover.busy(),
            memory_bytes: prover.memory_bytes(),
        };
        self.provers.iter().map(usage).collect()
    }

    /// Serves until there is a reason to stop, and then stops.
    pub fn run(self) -> io::Result<Exit> {
        self.runtime.block_on(async {
            let mut interrupt = signal(SignalKind::interrupt())?;
            let mut terminate = signal(SignalKind::terminate())?;
            loop {
                let changed = self.service.notify.notified();
                if self.service.marks(|marks| marks.device_lost) {
                    return Ok(Exit::DeviceLost);
                }
                tokio::select! {
                    _ = interrupt.recv() => return Ok(Exit::Signalled),
                    _ = terminate.recv() => return Ok(Exit::Signalled),
                    () = changed => {}
                }
            }
        })
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.service.mark(|marks| marks.stopping = true);
        if let Some((stop, server)) = self.server.take() {
            drop(stop);
            _ = self.runtime.block_on(async { tokio::time::timeout(DRAIN, server).await });
        }
        // A thread that panicked has said so already.
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

/// A prover for each device that works. One broken card among several is only logged.
fn open_provers(
    folder: &Folder,
    service: &Service,
    options: &Options,
) -> Result<Vec<Arc<Prover>>, StartError> {
    let path = folder.keys_since(service.history.read().latest(|upgrade| upgrade.keys.is_some()));
    let circuits = service.keys.circuits.iter();
    let keys = circuits.map(|circuit| keys::load(&path, circuit).map(Arc::new));
    let keys = keys.collect::<Result<Vec<_>, _>>()?;

    let (mut provers, mut failure) = (Vec::new(), BackendError::Fault("none was given".to_owned()));
    std::thread::scope(|scope| {
        let open = |device| {
            (
                device,
                scope.spawn({
                    let keys = &keys;
                    move || Prover::new(device, keys)
                }),
            )
        };
        for (device, opening) in options.devices.iter().map(open).collect::<Vec<_>>() {
            match opening.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                Ok(prover) => provers.push(Arc::new(prover)),
                Err(error) => {
                    tracing::error!(%device, %error, "the device cannot be used");
                    failure = error;
                }
            }
        }
    });
    if provers.is_empty() { Err(failure.into()) } else { Ok(provers) }
}
