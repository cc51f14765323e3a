//! A worker: it fetches its daemon's proving keys, and then proves whatever it is given.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use axum::{Router, routing::get};
use backon::{BlockingRetryable, ConstantBuilder};
use sumac_framework::app::Registry;
use sumac_groth16::ProvingKey;
use sumac_host::{
    draft::Draft,
    files::{ORDINARY, naming},
};
use sumac_keys::load_file;
use sumac_protocol::encoding::scalars;

use crate::{
    Exit, Server, StartError,
    epochs::{epoch_sum, set_hash},
    provers::{
        farm::{Lease, Link, Task, WorkerError, WorkerOptions},
        job::{Input, Job, Outcome, Unproved},
        keyring::{Key, Keyring},
        local::{Devices, Solved},
        status::Usage,
    },
    server::with_fallbacks,
    service::find_app,
    stop::Stop,
};

/// The pause after the daemon or the broker has failed.
const RETRY: Duration = Duration::from_secs(1);

/// How often a finished proof is offered to a daemon that cannot be reached.
const DELIVERIES: usize = 5;

/// How long a worker that is stopping goes on with the jobs that it holds.
const DRAIN: Duration = Duration::from_secs(30);

/// Works until SIGINT or SIGTERM. It waits for a daemon or a broker that is down, and fails only on
/// what needs its operator. `probes` becomes ready once the keys are on the devices.
pub fn work(
    options: &WorkerOptions,
    registry: &Registry,
    probes: Option<&Server>,
) -> Result<Exit, WorkerError> {
    let (stop, working) = (Stop::new(), Arc::new(AtomicBool::new(false)));
    let signals =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    stop.on_signal(&signals, {
        let working = working.clone();
        move || working.load(Ordering::SeqCst)
    })?;
    loop {
        let link = until_it_works(|| Link::open(options))?;
        let keyring = keyring(&link, registry, options)?;
        let fetch = |key| until_it_works(|| fetch(&link, key, options)).map(Arc::new);
        let keys = keyring.keys.iter().map(fetch).collect::<Result<Vec<_>, _>>()?;

        let faults = Stop::new();
        let devices = Devices::open(&options.devices, &keys, &faults)?;
        if let Some(server) = probes {
            server.open(with_fallbacks(Router::new().route("/readyz", get(async || "ready\n"))));
        }
        tracing::info!(name = options.name, daemon = options.daemon, "taking jobs");
        working.store(true, Ordering::SeqCst);
        let shift = Shift { link, keyring, devices, faults: &faults, stop: &stop };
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
fn until_it_works<T>(attempt: impl FnMut() -> Result<T, WorkerError>) -> Result<T, WorkerError> {
    let (pauses, mut trouble) = (ConstantBuilder::new().with_delay(RETRY), Trouble::default());
    let attempts = attempt.retry(pauses.without_max_times()).when(WorkerError::is_transient);
    attempts.notify(|error, _| trouble.note(error)).call()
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

/// The keys of the daemon's services, whose apps this build has to have in the same versions.
fn keyring(
    link: &Link,
    registry: &Registry,
    options: &WorkerOptions,
) -> Result<Keyring, StartError> {
    let mut keyring = Keyring::default();
    for set in link.keys() {
        let app = find_app(registry, &set.app)?;
        if app.version() != set.version {
            return Err(StartError::Version { keys: set.version, build: app.version() });
        }
        keyring.add(app, set, |_, fingerprint| options.keys.join(format!("{fingerprint}.key")));
    }
    Ok(keyring)
}

/// A proving key from the worker's folder, or from the daemon if it is missing there or damaged.
fn fetch(link: &Link, key: &Key, options: &WorkerOptions) -> Result<ProvingKey, WorkerError> {
    let Key { fingerprint, app, circuit, file } = key;
    if let Ok(key) = load_file(file.clone(), circuit) {
        return Ok(key);
    }
    tracing::info!("fetching {}'s {} key of size 2^{}", app.name(), circuit.role, circuit.size);
    fs_err::create_dir_all(&options.keys)?;
    let draft = Draft::new(file, ORDINARY)?;
    let copied = io::copy(&mut link.download(fingerprint)?, &mut draft.file());
    copied.map_err(|error| match error.kind() {
        io::ErrorKind::StorageFull => WorkerError::Io(naming(&options.keys)(error)),
        _ => WorkerError::Unreachable(error.to_string()),
    })?;
    draft.publish()?;
    let unfit = |error| WorkerError::Unfit(format!("the daemon's copy of a key is unfit: {error}"));
    load_file(file.clone(), circuit).map_err(unfit)
}

/// Makes what a device needs for a task. The task's key tells which protocol it is of.
fn solve(task: &Task, key: &Key, proving_key: &ProvingKey) -> Result<Input, String> {
    if key.circuit.key.eta.is_some() {
        return epoch_sum::statement::input(task, key, proving_key);
    }
    set_hash::statement::witness(task, key.app, &key.circuit).map(Input::Plain)
}

/// A worker's time with one set of keys.
struct Shift<'a> {
    link: Arc<Link>,
    keyring: Keyring,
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

    /// Takes jobs, each only when a thread can start on it, so that the worker hoards none.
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
        let Some(key) = self.keyring.position(&task.key) else { return };
        let (entry, proving_key, id) =
            (self.keyring.keys[key].clone(), self.devices.key(key), hold.id);
        let give_up =
            move |reason: &str| tracing::error!(job = id, reason, "the job is left to others");
        let finish = Box::new(move |outcome: Result<Outcome, Unproved>| {
            let tell = || match &outcome {
                Ok(Outcome::Proof(proof)) => hold.complete(proof.clone()),
                Ok(Outcome::Commitment(commitment)) => hold.commit(*commitment),
                Ok(Outcome::WrongCommitment) => hold.dispute(),
                Err(Unproved::Exhausted(cause)) => hold.surrender(false, cause),
                Err(Unproved::DeviceLost(cause)) => hold.surrender(true, cause),
                Err(Unproved::Unfit(_)) => Ok(()),
            };
            if let Err(why) = &outcome {
                give_up(&format!("it {why}"));
            }
            let pauses = ConstantBuilder::new().with_delay(RETRY).with_max_times(DELIVERIES - 1);
            let told = tell.retry(pauses).when(WorkerError::is_transient).call();
            told.unwrap_or_else(|error| give_up(&error.to_string()));
        });
        _ = self.devices.submit(task.queue(), move || {
            let input = solve(&task, &entry, &proving_key).map_err(|why| give_up(&why)).ok()?;
            if input.public() != scalars(&task.inputs) {
                give_up(
                    "its statement comes out otherwise than the daemon's: is this the same build?",
                );
                return None;
            }
            let job = Job { name: format!("job {id}"), key, operations: 0, finish };
            // The daemon leases a suspect only to a worker that holds no other job.
            Some(Solved { job, input, suspect: false })
        });
    }
}
