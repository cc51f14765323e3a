//! Starting and stopping.

use std::{io, sync::Arc, thread::JoinHandle, time::Instant};

use axum::Router;
use sumac_framework::app::Registry;
use sumac_groth16::{Prover, Usage};
use sumac_protocol::keys::Protocol;
use sumac_storage::SerialTimes;

use crate::{
    DEFAULT_NAME, Exit, Options, Server, StartError, Tenant, check_names,
    companion::Handle,
    epochs::{self, Pool},
    execute::Executor,
    folder::{ADMIN_TOKEN, APP_TOKEN, Folder},
    http::{self, Bearers},
    memory::memory_bytes,
    ops::monitor::{self, Monitor, Status, Watched},
    provers::{Provers, farm, keyring::Keyring, local::Devices},
    server::with_fallbacks,
    service::{
        Service,
        limit::{EpochLimit, default_accesses},
    },
    tokens::Bearer,
};

/// The batches that may wait for a proof, by default: for each device, and on a farm.
const BACKLOG_BATCHES_PER_DEVICE: u64 = 64;
const BACKLOG_BATCHES_ON_A_FARM: u64 = 1024;

/// Protocol 2's default backlog is this many times as long. It has to hold two whole epochs, and the
/// longer an epoch is, the less its audit costs for each request.
const BACKLOG_FACTOR_OF_PROTOCOL_2: u64 = 4;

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

    /// Opens several services, which share the devices or the farm, on a server that is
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
            let folder = tenant.folder.keys_since(service.history.read().keys_since());
            let add = || {
                keyring.add(service.app, &service.keys, |key, _| {
                    sumac_keys::file(&folder, key.role, key.size)
                })
            };
            // One that opens halted is only served, and needs no keys.
            keys.push(service.halted().is_none().then(add));
            services.push(Watched::new(tenant, Arc::new(service)));
        }

        let (mut threads, stop) = (Vec::new(), server.listener.stop.clone());
        let (provers, mut routes) = match &options.farm {
            None => {
                let devices = Devices::open(&options.devices, &keyring.load()?, &stop)?;
                (Provers::Here(devices), Router::new())
            }
            Some(settings) => {
                let first = (&tenants[0].folder, services[0].service.genesis.service);
                let (board, routes) = farm::start(settings, first, keyring, &server, &mut threads)?;
                (Provers::Farm(board), routes)
            }
        };
        let (provers, traffic) = (Arc::new(provers), server.listener.traffic.clone());
        let monitor = Arc::new(Monitor { services, provers, traffic, started: Instant::now() });
        // From here on, a failure stops what has been started.
        let mut daemon = Self { monitor: monitor.clone(), threads, server };

        let protocols = monitor.services.iter().map(|watched| watched.service.keys.protocol());
        let planners = protocols.filter(|protocol| *protocol == Protocol::EpochSum).count();
        let accesses = default_accesses(memory_bytes(), planners);
        for (index, (tenant, keys)) in tenants.iter().zip(keys).enumerate() {
            let (service, provers) =
                (monitor.services[index].service.clone(), monitor.provers.clone());
            let max_accesses = tenant.options.epoch_accesses.unwrap_or(accesses);
            let limit = EpochLimit::new(service.app, &service.keys, max_accesses);
            let (executor, own) = api(tenant, &service, &provers, limit)?;
            routes = routes.nest(&format!("/services/{}", tenant.name), own.clone());
            routes = if index == 0 { routes.merge(own) } else { routes };

            let Some(keys) = keys else { continue };
            let _span = tracing::error_span!("service", name = tenant.name).entered();
            let pool = Pool { service, provers, keys };
            epochs::start(&pool, &tenant.options, executor.max_backlog, limit)?;
            if let Some(companion) = &tenant.options.companion
                && let Some(work) = companion.prepare(&tenant.folder, Handle(executor))?
            {
                pool.service.spawn("companion", |_| work())?;
            }
        }
        daemon.threads.push(monitor.clone().watch(stop)?);
        daemon.server.open(with_fallbacks(routes.merge(monitor::routes(&monitor, options.plain))));
        Ok(daemon)
    }

    /// Returns the base URL of the first service's API.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Returns the status of the daemon's services and workers.
    pub fn status(&self) -> Status {
        self.monitor.status(false)
    }

    /// Returns what each of the daemon's own devices has done.
    pub fn usage(&self) -> Vec<Usage> {
        let Provers::Here(devices) = &*self.monitor.provers else { return Vec::new() };
        devices.provers().map(Prover::usage).collect()
    }

    /// Runs `work`, and returns the CPU time that its first service spent in each serial stage
    /// meanwhile. At other times those stages are not timed.
    pub fn time_serial_stages<T>(&self, work: impl FnOnce() -> T) -> (T, SerialTimes) {
        self.monitor.services[0].service.store.time_serial_stages(work)
    }

    /// Describes a device's failure or a worker's wrong proof, if there has been one.
    pub fn fault(&self) -> Option<String> {
        self.monitor.provers.fault()
    }

    /// Returns why the daemon has stopped answering, if it has.
    pub fn exit(&self) -> Option<Exit> {
        self.server.listener.stop.reason()
    }

    /// Serves until there is a reason to stop, such as a signal, and then stops.
    pub fn run(self) -> io::Result<Exit> {
        self.server.stop_on_signal()?;
        let exit = self.server.runtime.block_on(self.server.listener.stop.wait());
        tracing::info!("stopping, once the calls and the proofs in progress are done");
        Ok(exit)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        for Watched { service, .. } in &self.monitor.services {
            service.mark(|marks| marks.stopping = true);
            self.threads.append(&mut service.threads.lock());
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

fn open(
    Tenant { name, folder, options }: &Tenant,
    registry: &Registry,
) -> Result<Service, StartError> {
    let _span = tracing::error_span!("service", name).entered();
    let mut service = Service::open(folder, registry)?;
    if service.halted().is_none() {
        let (keys, build) = (service.keys.version, service.app.version());
        if keys != build {
            return Err(StartError::Version { keys, build });
        }
        options.check_retention(folder.archive()?.is_some())?;
    }
    crate::ops::backup::resume(folder, &service)?;
    service.clock.clone_from(&options.clock);
    #[cfg(feature = "testing")]
    service.filter.clone_from(&options.filter);
    service.mark(|marks| marks.paused = options.paused);
    Ok(service)
}

/// Makes a service's executor, and the routes that lead to it.
fn api(
    tenant: &Tenant,
    service: &Arc<Service>,
    provers: &Provers,
    limit: EpochLimit,
) -> Result<(Arc<Executor>, Router), StartError> {
    let (backend, batches) = match provers {
        Provers::Farm(_) => ("farm", BACKLOG_BATCHES_ON_A_FARM),
        Provers::Here(devices) => {
            let backends: Vec<_> =
                devices.provers().map(|prover| prover.device().backend()).collect();
            (backends[0], BACKLOG_BATCHES_PER_DEVICE * backends.len() as u64)
        }
    };
    let batches = match service.keys.protocol() {
        Protocol::SetHash => batches,
        Protocol::EpochSum => batches * BACKLOG_FACTOR_OF_PROTOCOL_2,
    };
    let slots = u64::from(service.largest_batch());
    let max_backlog = tenant.options.max_backlog.unwrap_or((batches * slots).max(1000));
    let threads = rayon::ThreadPoolBuilder::new().build().map_err(io::Error::other)?;
    let executor = Arc::new(Executor::new(service.clone(), max_backlog, limit, threads));
    let bearer = |name| Bearer::open(tenant.folder.secret_path(name)).map(Arc::new);
    let bearers = Bearers { admin: bearer(ADMIN_TOKEN)?, app: bearer(APP_TOKEN)? };
    Ok((executor.clone(), http::router(executor, bearers, backend)))
}
