//! A worker: it fetches its daemon's proving keys, and then proves whatever it is given.

use std::{
    fs, io,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use axum::{Router, routing::get};
use sumac_framework::app::{AnyApp, Registry};
use sumac_groth16::ProvingKey;
use sumac_host::{draft::Draft, files::ORDINARY};
use sumac_keys::load_file;
use sumac_protocol::{
    encoding::{Hash, scalars},
    keys::CircuitKey,
    trace::Attestation,
};

use super::{Lease, Link, WorkerError, WorkerOptions};
use crate::{
    Exit, Server, StartError,
    http::with_fallbacks,
    ops::monitor::Usage,
    provers::local::{Devices, Solved, Unproved},
    stop::Stop,
};

/// The pause after the daemon or the broker has failed.
const RETRY: Duration = Duration::from_secs(1);

/// How often a finished proof is offered to a daemon that cannot be reached.
const DELIVERIES: usize = 5;

/// How long a worker that is stopping goes on with the jobs that it holds.
const DRAIN: Duration = Duration::from_secs(30);

/// A key, at its position among those on the devices.
struct Circuit {
    fingerprint: Hash,
    app: &'static dyn AnyApp,
    key: CircuitKey,
}

/// Works until SIGINT or SIGTERM. It waits for a daemon or a broker that is down, and fails only on
/// what needs its operator. `probes` becomes ready once the keys are on the devices.
pub fn work(
    options: &WorkerOptions,
    registry: &Registry,
    probes: Option<&Server>,
) -> Result<Exit, WorkerError> {
    let (stop, working) = (Stop::default(), Arc::new(AtomicBool::new(false)));
    let signals =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    stop.on_signal(&signals, {
        let working = working.clone();
        move || working.load(Ordering::SeqCst)
    })?;
    loop {
        let link = patiently(|| Link::open(options))?;
        let circuits = circuits(&link, registry)?;
        let fetch = |circuit| patiently(|| fetch(&link, circuit, &options.keys)).map(Arc::new);
        let keys = circuits.iter().map(fetch).collect::<Result<Vec<_>, _>>()?;

        let faults = Stop::default();
        let devices = Devices::open(&options.devices, &keys, &faults)?;
        if let Some(server) = probes {
            server.open(with_fallbacks(Router::new().route("/readyz", get(async || "ready\n"))));
        }
        tracing::info!(name = options.name, daemon = options.daemon, "taking jobs");
        working.store(true, Ordering::SeqCst);
        let shift = Shift { link, circuits, devices, faults: &faults, stop: &stop };
        shift.run();
        working.store(false, Ordering::SeqCst);

        if let Some(exit) = stop.reason() {
            return Ok(exit);
        }
        // A kernel may also have faulted after the devices were told to stop for another reason.
        if shift.devices.is_lost() {
            return Ok(Exit::DeviceLost);
        }
        tracing::info!("the daemon has other keys or settings now: starting over");
    }
}

/// Repeats `attempt` while it fails for a reason that may pass.
fn patiently<T>(mut attempt: impl FnMut() -> Result<T, WorkerError>) -> Result<T, WorkerError> {
    let mut trouble = Trouble::default();
    loop {
        match attempt() {
            Err(error) if error.is_transient() => trouble.note(&error),
            result => return result,
        }
        thread::sleep(RETRY);
    }
}

/// Logs an error, unless it is the same as the one before.
#[derive(Default)]
struct Trouble(String);

impl Trouble {
    fn note(&mut self, error: &WorkerError) {
        if std::mem::replace(&mut self.0, error.to_string()) != self.0 {
            tracing::warn!(%error, "trying again");
        }
    }

    /// Notes an attempt that has succeeded.
    fn end(&mut self) {
        if !std::mem::take(&mut self.0).is_empty() {
            tracing::info!("going on again");
        }
    }
}

fn circuits(link: &Link, registry: &Registry) -> Result<Vec<Circuit>, WorkerError> {
    let mut circuits = Vec::<Circuit>::new();
    for set in link.keys() {
        let app = registry.find(&set.app).ok_or_else(|| StartError::UnknownApp(set.app.clone()))?;
        if app.version() != set.version {
            Err(StartError::Version { keys: set.version, build: app.version() })?;
        }
        for (key, pin) in set.circuits.iter().zip(set.pins()) {
            if circuits.iter().all(|circuit| circuit.fingerprint != pin.fingerprint) {
                circuits.push(Circuit { fingerprint: pin.fingerprint, app, key: key.clone() });
            }
        }
    }
    Ok(circuits)
}

/// A proving key from `folder`, or from the daemon if it is missing there or damaged.
fn fetch(
    link: &Link,
    Circuit { fingerprint, app, key }: &Circuit,
    folder: &Path,
) -> Result<ProvingKey, WorkerError> {
    let path = folder.join(format!("{fingerprint}.key"));
    if let Ok(key) = load_file(path.clone(), key) {
        return Ok(key);
    }
    tracing::info!("fetching {}'s {} key of size 2^{}", app.name(), key.role, key.size);
    fs::create_dir_all(folder).map_err(sumac_host::files::naming(folder))?;
    let draft = Draft::new(&path, ORDINARY)?;
    io::copy(&mut link.download(fingerprint)?, &mut draft.file()).map_err(|error| {
        match error.kind() {
            io::ErrorKind::StorageFull => WorkerError::Io(sumac_host::files::naming(folder)(error)),
            _ => WorkerError::Unreachable(error.to_string()),
        }
    })?;
    draft.publish()?;
    load_file(path, key).map_err(|error| {
        WorkerError::Unfit(format!("the daemon's copy of a key is unfit: {error}"))
    })
}

/// A worker's time with one set of keys.
struct Shift<'a> {
    link: Arc<Link>,
    circuits: Vec<Circuit>,
    devices: Devices,
    /// The devices' own switch, which stays off while the worker drains.
    faults: &'a Stop,
    stop: &'a Stop,
}

impl Shift<'_> {
    fn run(&self) {
        thread::scope(|scope| {
            scope.spawn(|| self.beat());
            self.take_jobs();
            let stopping = Instant::now();
            while !self.devices.is_idle()
                && stopping.elapsed() < DRAIN
                && self.faults.sleep(RETRY / 50)
            {}
            self.devices.join();
        });
    }

    fn beat(&self) {
        let mut trouble = Trouble::default();
        loop {
            match self.link.beat(Usage::of(self.devices.provers())) {
                Ok(true) => trouble.end(),
                Ok(false) => self.faults.set(Exit::Signalled),
                Err(error) => trouble.note(&error),
            }
            if !self.faults.sleep(self.link.pulse()) {
                return;
            }
        }
    }

    /// It takes a job only when it can start on it, and so hoards none.
    fn take_jobs(&self) {
        let mut trouble = Trouble::default();
        while !self.stop.is_set() && !self.faults.is_set() {
            if !self.devices.has_room() {
                thread::sleep(Duration::from_millis(2));
                continue;
            }
            match self.link.next() {
                Ok(lease) => {
                    trouble.end();
                    lease.into_iter().for_each(|lease| self.start(lease));
                }
                Err(error) => {
                    trouble.note(&error);
                    _ = self.stop.sleep(RETRY);
                }
            }
        }
    }

    fn start(&self, Lease { hold, task }: Lease) {
        // If there is no such key, the next heartbeat finds the daemon changed.
        let Some(position) =
            self.circuits.iter().position(|circuit| circuit.fingerprint == task.key)
        else {
            return;
        };
        let Circuit { app, ref key, .. } = self.circuits[position];
        let (key, id) = (key.clone(), hold.id);
        let give_up =
            move |reason: &str| tracing::error!(job = id, reason, "the job is left to others");
        _ = self.devices.submit(move || {
            let inputs = scalars(&task.inputs);
            let witness = task.solve(app, &key).map_err(|rule| give_up(&rule.to_string())).ok()?;
            if witness.inputs() != inputs {
                give_up(
                    "its statement comes out otherwise than the daemon's: is this the same build?",
                );
                return None;
            }
            let finish = Box::new(move |proof: Result<Attestation, Unproved>| match proof {
                Ok(proof) => {
                    deliver(|| hold.complete(proof.clone())).unwrap_or_else(|why| give_up(&why));
                }
                Err(why) => {
                    give_up(&format!("it {why}"));
                    let told = match &why {
                        Unproved::Exhausted(cause) => deliver(|| hold.surrender(false, cause)),
                        Unproved::DeviceLost(cause) => deliver(|| hold.surrender(true, cause)),
                        Unproved::Unfit(_) => Ok(()),
                    };
                    told.unwrap_or_else(|why| give_up(&why));
                }
            });
            Some(Solved {
                name: format!("job {id}"),
                key: position,
                operations: 0,
                witness,
                // The daemon leases a suspect only to a worker that holds no other job.
                suspect: false,
                finish,
            })
        });
    }
}

fn deliver(send: impl Fn() -> Result<(), WorkerError>) -> Result<(), String> {
    for _ in 1..DELIVERIES {
        match send() {
            Err(error) if error.is_transient() => thread::sleep(RETRY),
            result => return result.map_err(|error| error.to_string()),
        }
    }
    send().map_err(|error| error.to_string())
}
