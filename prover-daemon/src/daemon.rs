//! Starting and stopping.

use std::{io, sync::Arc, thread::JoinHandle, time::Duration};

use axum::Router;
use sumac_framework::app::Registry;
use sumac_groth16::{Prover, StageTimes};
use sumac_protocol::keys::Role;
use sumac_storage::SerialTimes;

use crate::{
    Exit, Options, Server, ServiceOptions, StartError, companion,
    epochs::{self, Pool, Provers},
    execute::Executor,
    folder::Folder,
    http::{self, Api},
    ops::monitor::{self, Monitor, Status, Watched},
    provers::{farm, keyring::Keyring, local::Devices},
    service::Service,
    tokens::Bearer,
};

/// The name of a daemon's only service, unless it is given one.
pub const DEFAULT_NAME: &str = "default";

/// The batches that may wait for a proof, by default: for each device, and on a farm.
const BACKLOG_BATCHES_PER_DEVICE: u64 = 64;
const BACKLOG_BATCHES_ON_A_FARM: u64 = 1024;

/// Fails unless `name` can name a service or a worker: in a path, a folder and a metric's label.
pub fn check_name(name: &str) -> Result<(), String> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let fit =
        name.len() <= 64 && name.starts_with(char::is_alphanumeric) && name.chars().all(plain);
    fit.then_some(()).ok_or_else(|| {
        format!("{name:?} is not a name: use up to 64 of a-z, A-Z, 0-9, `.`, `_` and `-`, from a letter or digit")
    })
}

/// One of a daemon's services.
#[derive(Clone)]
pub struct Tenant {
    /// Its routes are under `/services/NAME`.
    pub name: String,
    /// Its folder.
    pub folder: Folder,
    /// Its settings.
    pub options: ServiceOptions,
}

/// What a device has done since the daemon started.
#[derive(Clone, Debug)]
pub struct DeviceUsage {
    /// Its name.
    pub device: String,
    /// How long it has computed.
    pub busy: Duration,
    /// That time by stage, if it is a CUDA card.
    pub stages: StageTimes,
    /// The most of its own memory that was in use, if it has any.
    pub memory_bytes: Option<u64>,
}

/// Running services. Dropping it stops them, and waits for the proofs that are on a device.
pub struct Daemon {
    monitor: Arc<Monitor>,
    threads: Vec<JoinHandle<()>>,
    server: Server,
}

impl Daemon {
    /// Opens the service in `folder`, resumes its proofs, and starts to listen.
    pub fn start(
        folder: &Folder,
        registry: &Registry,
        options: &Options,
    ) -> Result<Self, StartError> {
        let (name, folder) = (DEFAULT_NAME.to_owned(), folder.clone());
        let tenant = Tenant { name, folder, options: options.service.clone() };
        options.require_confidential()?;
        Self::host(Server::listen(options)?, &[tenant], registry, options)
    }

    /// The same for several services, which share the devices or the farm, on a server that is
    /// listening already. The first is served at the root too.
    pub fn host(
        server: Server,
        tenants: &[Tenant],
        registry: &Registry,
        options: &Options,
    ) -> Result<Self, StartError> {
        options.require_confidential()?;
        check_names(tenants).map_err(StartError::Setting)?;
        let (mut keyring, mut services, mut keys) = (Keyring::default(), Vec::new(), Vec::new());
        for tenant in tenants {
            let service = open(tenant, registry).map_err(|error| match tenants {
                [_] => error,
                _ => StartError::Service { name: tenant.name.clone(), source: error.into() },
            })?;
            let since = service.history.read().latest(|upgrade| upgrade.keys.is_some());
            // One that opens halted is only served, and needs no keys.
            keys.push(
                (!is_halted(&service))
                    .then(|| keyring.add(&service.keys, &tenant.folder.keys_since(since))),
            );
            services.push(Watched::new(tenant, Arc::new(service)));
        }

        let mut threads = Vec::new();
        let (provers, mut routes) = match &options.farm {
            None => {
                let devices =
                    Devices::open(&options.devices, &keyring.load()?, &server.front.stop)?;
                (Provers::Here(devices), Router::new())
            }
            Some(settings) => {
                let first = (&tenants[0].folder, services[0].service.genesis.service);
                let (board, routes) = farm::start(settings, first, keyring, &server, &mut threads)?;
                (Provers::Farm(board), routes)
            }
        };
        let monitor =
            Arc::new(Monitor::new(services, Arc::new(provers), server.front.traffic.clone()));
        // From here on, a failure stops what has been started.
        let mut daemon = Self { monitor: monitor.clone(), threads, server };

        for (index, (tenant, keys)) in tenants.iter().zip(keys).enumerate() {
            let (service, provers) =
                (monitor.services[index].service.clone(), monitor.provers.clone());
            let api = api(tenant, &service, &provers)?;
            let (executor, own) = (api.executor.clone(), http::router(api));
            routes = routes.nest(&format!("/services/{}", tenant.name), own.clone());
            routes = if index == 0 { routes.merge(own) } else { routes };

            let Some(keys) = keys else { continue };
            let pool = Pool { service, provers, keys };
            let _span = tracing::error_span!("service", name = tenant.name).entered();
            epochs::start(pool, &tenant.options, &mut daemon.threads)?;
            daemon.threads.extend(companion::start(tenant, executor)?);
        }
        daemon.threads.push(monitor.clone().watch(daemon.server.front.stop.clone())?);
        daemon
            .server
            .open(http::with_fallbacks(routes.merge(monitor::routes(&monitor, options.plain))));
        Ok(daemon)
    }

    /// The base URL of its first service's API.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// How its services and workers stand.
    pub fn status(&self) -> Status {
        self.monitor.status(false)
    }

    /// What each of its own devices has done.
    pub fn usage(&self) -> Vec<DeviceUsage> {
        let Provers::Here(devices) = &*self.monitor.provers else { return Vec::new() };
        let usage = |prover: &Prover| DeviceUsage {
            device: prover.device().to_string(),
            busy: prover.busy(),
            stages: prover.stages(),
            memory_bytes: prover.memory_bytes(),
        };
        devices.provers().map(usage).collect()
    }

    /// Runs `work`, and returns the CPU time that its first service spent in each serial stage
    /// meanwhile. At other times those stages are not timed.
    pub fn time_serial_stages<T>(&self, work: impl FnOnce() -> T) -> (T, SerialTimes) {
        self.monitor.services[0].service.store.time_serial_stages(work)
    }

    /// A failure of one of its devices, or a wrong proof from a worker, if there has been one.
    pub fn fault(&self) -> Option<String> {
        self.monitor.provers.fault()
    }

    /// Why it has stopped answering, if it has.
    pub fn exit(&self) -> Option<Exit> {
        self.server.front.stop.reason()
    }

    /// Serves until there is a reason to stop, such as a signal, and then stops.
    pub fn run(self) -> io::Result<Exit> {
        self.server.stop_on_signal()?;
        let exit = self.server.runtime.block_on(self.server.front.stop.wait());
        tracing::info!("stopping, once the calls and the proofs in progress are done");
        Ok(exit)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        for Watched { service, .. } in &self.monitor.services {
            service.mark(|marks| marks.stopping = true);
        }
        self.server.drain();
        // A thread that panicked has said so already.
        self.threads.drain(..).for_each(|thread| _ = thread.join());
        if let Provers::Here(devices) = &*self.monitor.provers {
            devices.join();
        }
        if self.exit() != Some(Exit::DeviceLost) {
            for Watched { service, .. } in &self.monitor.services {
                // If the store cannot be written, the counts stand until the next stop.
                _ = epochs::faults::forget(&service.store);
            }
        }
    }
}

/// Fails unless there is a service, and each has a name of its own.
pub fn check_names(tenants: &[Tenant]) -> Result<(), String> {
    for (index, Tenant { name, .. }) in tenants.iter().enumerate() {
        check_name(name)?;
        if tenants[..index].iter().any(|other| other.name.eq_ignore_ascii_case(name)) {
            return Err(format!("two services are named {name:?}"));
        }
    }
    if tenants.is_empty() { Err("a daemon needs a service".to_owned()) } else { Ok(()) }
}

fn open(
    Tenant { name, folder, options }: &Tenant,
    registry: &Registry,
) -> Result<Service, StartError> {
    let _span = tracing::error_span!("service", name).entered();
    let mut service = Service::open(folder, registry)?;
    let (keys, build) = (service.keys.version, service.app.version());
    if keys != build && !is_halted(&service) {
        return Err(StartError::Version { keys, build });
    }
    if !is_halted(&service) {
        options.check_retention(folder.archive()?.is_some())?;
    }
    service.clock.clone_from(&options.clock);
    #[cfg(feature = "testing")]
    service.filter.clone_from(&options.filter);
    service.mark(|marks| marks.paused = options.paused);
    Ok(service)
}

fn is_halted(service: &Service) -> bool {
    service.marks(|marks| marks.halted.is_some())
}

fn api(tenant: &Tenant, service: &Arc<Service>, provers: &Provers) -> Result<Api, StartError> {
    let (backend, batches) = match provers {
        Provers::Farm(_) => ("farm", BACKLOG_BATCHES_ON_A_FARM),
        Provers::Here(devices) => {
            let backends: Vec<_> =
                devices.provers().map(|prover| prover.device().backend()).collect();
            (backends[0], BACKLOG_BATCHES_PER_DEVICE * backends.len() as u64)
        }
    };
    let circuits = service.keys.circuits.iter().filter(|key| key.role == Role::Request);
    let slots = circuits.map(|key| u64::from(key.capacity)).max().unwrap_or(0);
    let max_backlog = tenant.options.max_backlog.unwrap_or((batches * slots).max(1000));
    let threads = rayon::ThreadPoolBuilder::new().build().map_err(io::Error::other)?;
    let executor = Arc::new(Executor::new(service.clone(), max_backlog, threads));
    let token = |name| Bearer::open(tenant.folder.secret_path(name)).map(Arc::new);
    Ok(Api::new(executor, token("admin.token")?, token("app.token")?, backend))
}
