//! A real daemon on loopback, over preloaded records, in a temporary folder.

use std::{
    io::BufReader,
    os::unix::fs::symlink,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use sumac_apps::built_in;
use sumac_framework::app::AnyApp;
use sumac_groth16::{ProvingKey, StageTimes};
use sumac_host::http::agent;
use sumac_keys::{Secrets, Sizes};
use sumac_protocol::{
    keys::{KeySet, Protocol, Role},
    service::{AppRules, Mode, ServiceId},
    verifier::{Trust, verify_trace},
};
use sumac_prover_daemon::{Daemon, Options, folder::Folder, preload::preload};
use sumac_testkit::test_key;
use sumac_wire::Health;
use tempfile::TempDir;
use ureq::{Agent, Body, http::Response};

use crate::{measure::timed, workload::Population};

/// How often a service's health is read, and so how finely its progress is timed.
const POLL: Duration = Duration::from_millis(10);

/// A service that neither runs a request nor computes for this long has stopped.
const STALL: Duration = Duration::from_secs(600);

/// A seal interval that no run outlasts.
const NEVER: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// A temporary folder, under `TMPDIR`.
pub fn scratch() -> Result<TempDir> {
    Ok(tempfile::Builder::new().prefix("sumac-bench-").tempdir()?)
}

/// The capacities of the largest Ψ_req, of Ψ_audit and of Ψ_combine in a published service of `app`.
pub fn published_capacities(app: &dyn AnyApp, sizes: Sizes) -> Result<[usize; 3]> {
    let request = sizes.request.iter().max().copied().into_iter().collect();
    let circuits = Sizes { request, ..sizes }.in_mode(Mode::Published).circuits(app)?;
    Ok([0, 1, 2].map(|index| circuits[index].1.capacity))
}

/// The options of a daemon that proves nothing until it is resumed, and never has too large a backlog.
pub fn paused() -> Options {
    let mut options = Options::default();
    (options.service.paused, options.service.max_backlog) = (true, Some(u64::MAX));
    options
}

/// Changes `options` so that not even protocol 2 seals unasked, unless its backlog is full.
pub fn sealed_on_demand(mut options: Options) -> Options {
    options.service.seal_interval = NEVER;
    options
}

/// Makes or loads the proving key of the request circuit of size `2^log_size`.
pub fn request_key(
    secrets: &Secrets,
    app: &'static dyn AnyApp,
    protocol: Protocol,
    log_size: u8,
) -> Result<Arc<ProvingKey>> {
    let sizes = Sizes { request: vec![log_size], ..Sizes::smallest(app) }.under(protocol);
    let Keys { set, folder, .. } = Keys::generate(secrets, app, &sizes)?;
    let circuit = set.circuits.iter().find(|key| key.role == Role::Request).context("no key")?;
    Ok(Arc::new(sumac_keys::load(folder.path(), circuit)?))
}

/// An app's keys, for any number of services.
pub struct Keys {
    pub app: &'static dyn AnyApp,
    pub set: KeySet,
    /// The proving keys' files. The daemon of a farm reads none of them.
    pub folder: TempDir,
}

impl Keys {
    pub fn generate(secrets: &Secrets, app: &'static dyn AnyApp, sizes: &Sizes) -> Result<Self> {
        let Sizes { request, audit, .. } = sizes;
        progress!(
            "Making or loading {}'s keys: requests 2^{request:?}, audit 2^{audit}",
            app.name()
        );
        let folder = scratch()?;
        let set = sumac_keys::generate(app, sizes, secrets, folder.path(), &|_, _, _, _| ())?;
        Ok(Self { app, set, folder })
    }

    /// The size and the capacity of the largest circuit for `role`.
    pub fn largest(&self, role: Role) -> (u8, u64) {
        let circuits = self.set.circuits.iter().filter(|key| key.role == role);
        circuits.map(|key| (key.size, key.capacity.into())).max().unwrap_or_default()
    }
}

/// A running service. Under protocol 1 it seals an epoch only when told to.
pub struct Service {
    pub id: ServiceId,
    protocol: Protocol,
    pub population: Population,
    app_bearer: String,
    admin_bearer: String,
    agent: Agent,
    /// The options of the daemon's next start.
    pub options: Options,
    // Stopped before its folder is removed.
    pub daemon: Daemon,
    pub folder: TempDir,
}

impl Service {
    /// Founds a service with `size` items or accounts, and starts it.
    pub fn start(keys: &Keys, size: u64, mut options: Options) -> Result<Self> {
        let (temporary, population) = (scratch()?, Population::new(keys.app, size));
        let folder = Folder::new(temporary.path());
        progress!("Preloading {} records, and starting the daemon", population.records());
        symlink(keys.folder.path(), folder.keys())?;
        let (protocol, record) = (keys.set.protocol(), |index| population.record(index));
        let state = preload(&folder, keys.app, protocol, population.records(), record)?;
        let genesis =
            folder.create(keys.set.clone(), test_key("admin").public(), Some(state), Vec::new())?;

        options.listen = ([127, 0, 0, 1], 0).into();
        (options.service.epoch_interval, options.service.epoch_requests) =
            (Duration::MAX, u64::MAX);
        options.service.epoch_accesses = Some(u64::MAX);
        let bearer = |name| folder.secret(name).map(|s| format!("Bearer {}", s.expose_as_token()));
        Ok(Self {
            id: genesis.id(),
            protocol,
            population,
            app_bearer: bearer("app.token")?,
            admin_bearer: bearer("admin.token")?,
            agent: agent(),
            daemon: Daemon::start(&folder, &built_in(), &options)?,
            folder: temporary,
            options,
        })
    }

    /// Stops the daemon, runs `meanwhile`, and starts another. Returns the seconds of that start too.
    pub fn restart(mut self, meanwhile: impl FnOnce(&Folder) -> Result<()>) -> Result<(Self, f64)> {
        let folder = Folder::new(self.folder.path());
        drop(self.daemon);
        meanwhile(&folder)?;
        let (daemon, seconds) = timed(|| Ok(Daemon::start(&folder, &built_in(), &self.options)?))?;
        self.daemon = daemon;
        Ok((self, seconds))
    }

    /// Posts JSON as an application does, on the caller's own connection.
    pub fn post(&self, connection: &Agent, route: &str, body: &str) -> Result<Response<Body>> {
        let call = connection.post(self.url(route)).header("authorization", &self.app_bearer);
        Ok(call.content_type("application/json").send(body)?)
    }

    /// Reads the service's health until `done` is content with it. The first proof that fails or is
    /// rejected is an error, since the daemon's retries would spoil every figure.
    pub fn watch(&self, mut done: impl FnMut(&Health) -> bool) -> Result<()> {
        let (mut seen, mut since) = (None, Instant::now());
        loop {
            // A fault may be why the call failed, so the fault is reported first.
            let health = self.health();
            if let Some(fault) = self.daemon.fault() {
                bail!("a proof failed: {fault}");
            }
            let health = health?;
            if let Some(reason) = &health.halted {
                bail!("the service halted: {reason}");
            }
            if done(&health) {
                return Ok(());
            }
            let now = Some((health.executed, health.proven, self.busy()));
            if now != seen {
                (seen, since) = (now, Instant::now());
            }
            ensure!(since.elapsed() < STALL, "the service has done nothing for {STALL:?}");
            thread::sleep(POLL);
        }
    }

    /// Whether requests get their proofs without anyone asking for a seal.
    pub fn proves_unasked(&self) -> bool {
        self.protocol == Protocol::SetHash || self.options.service.seal_interval < NEVER
    }

    /// Starts the proofs of a service that was paused.
    pub fn resume(&self) -> Result<()> {
        let call = self.agent.put(self.url("/proving")).header("authorization", &self.admin_bearer);
        let status = call.send(r#"{"paused":false}"#)?.status();
        ensure!(status.is_success(), "resuming was answered with {status}");
        Ok(())
    }

    /// Seals the open epoch.
    pub fn seal(&self) -> Result<()> {
        let call = self.agent.post(self.url("/seal")).header("authorization", &self.admin_bearer);
        let status = call.send_empty()?.status();
        ensure!(status.is_success(), "sealing was answered with {status}");
        Ok(())
    }

    /// Seals the open epoch, and waits until it is audited and closed.
    pub fn close_epoch(&self) -> Result<()> {
        self.seal()?;
        self.watch(|health| health.finalised == health.executed)
    }

    /// Fetches the trace and verifies it, as an auditor would but for the preloaded records and the
    /// development keys. It has to show `requests` requests, all proved by `backend`.
    pub fn verify(&self, requests: u64, backend: &str) -> Result<()> {
        progress!("Verifying the trace");
        let trace = self.agent.get(self.url("/trace")).call()?.into_body().into_reader();
        let trust =
            Trust { allow_development_keys: true, allow_preloaded_state: true, ..Trust::default() };
        let rules = self.population.app as &dyn AppRules;
        let report = verify_trace(BufReader::new(trace), &trust, |_| Some(rules))?;
        ensure!(report.is_complete(), "the trace is incomplete");
        let shown = report.progress.requests;
        ensure!(shown == requests, "the trace shows {shown} requests, and {requests} were sent");
        ensure!(report.proofs.keys().eq([backend]), "not every proof came from {backend}");
        Ok(())
    }

    /// The seconds for which a device has computed, on average.
    pub fn busy(&self) -> f64 {
        let usage = self.daemon.usage();
        usage.iter().map(|device| device.busy.as_secs_f64()).sum::<f64>()
            / usage.len().max(1) as f64
    }

    /// Each device's time so far, by stage.
    pub fn stages(&self) -> Vec<StageTimes> {
        self.daemon.usage().iter().map(|device| device.stages).collect()
    }

    /// The most memory that any card has had in use.
    pub fn card_bytes(&self) -> Option<u64> {
        self.daemon.usage().iter().filter_map(|device| device.memory_bytes).max()
    }

    fn health(&self) -> Result<Health> {
        let body = self.agent.get(self.url("/health")).call()?.into_body().read_to_vec()?;
        Ok(serde_json::from_slice(&body)?)
    }

    fn url(&self, route: &str) -> String {
        format!("{}/v1{route}", self.daemon.url())
    }
}
