//! Seeing a daemon: readiness, its status, metrics and the console. None of it needs a token.

mod console;
mod lag;
mod metrics;
mod status;

use std::{
    collections::VecDeque,
    io,
    path::PathBuf,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use axum::{Json, Router, extract::State, routing::get};
use parking_lot::Mutex;
use serde::Deserialize;
use sumac_host::{
    files::PUBLIC,
    json::{read_json, write_json},
};
use sumac_protocol::keys::Protocol;
use sumac_wire::{Code, Problem};

use crate::{
    Plain, Tenant,
    provers::Provers,
    server::{Traffic, extract::Query},
    service::Service,
    stop::Stop,
};
use lag::Timeline;

pub use crate::provers::status::{Fleet, Tally, Usage, WorkerState, WorkerStatus};
pub use status::{Sample, ServiceStatus, Status};

/// How often the services are looked at. A sample is kept every second, and the lag saved every five.
const TICK: Duration = Duration::from_millis(100);
const TICKS_PER_SAMPLE: u64 = 10;
const TICKS_PER_SAVE: u64 = 50;

/// The samples that are kept for the console.
const HISTORY: usize = 300;

pub(crate) struct Monitor {
    pub services: Vec<Watched>,
    pub provers: Arc<Provers>,
    pub traffic: Arc<Mutex<Traffic>>,
    pub started: Instant,
}

pub(crate) struct Watched {
    pub service: Arc<Service>,
    name: String,
    folder: PathBuf,
    timeline: Mutex<Timeline>,
    saved: Mutex<Timeline>,
    history: Mutex<VecDeque<Sample>>,
}

impl Watched {
    pub fn new(tenant: &Tenant, service: Arc<Service>) -> Self {
        let (name, folder) = (tenant.name.clone(), tenant.folder.path().to_owned());
        let timeline =
            Timeline::resume(read_json(&folder.join("lag.json")).ok(), service.store.durable().0);
        let (saved, timeline) = (timeline.clone().into(), timeline.into());
        Self { service, name, folder, timeline, saved, history: Mutex::default() }
    }

    fn sample(&self, at: f64) -> Sample {
        let now = self.service.clock.now().as_secs_f64();
        let mut timeline = self.timeline.lock();
        let (proven, finalised) = self.service.marks(|marks| (marks.proven, marks.finalised));
        // Read last, so that it is never behind the others.
        let (executed, _) = self.service.store.durable();
        timeline.observe(now, executed, finalised);
        let [unproved_age_seconds, unfinal_age_seconds] =
            [proven, finalised].map(|seq| timeline.age_after(seq, now));
        Sample { at, executed, proven, finalised, unproved_age_seconds, unfinal_age_seconds }
    }

    fn save(&self) {
        let (timeline, mut saved) = (self.timeline.lock().to_save(), self.saved.lock());
        // If the disk is full, the store says so.
        if timeline != *saved
            && write_json(&self.folder.join("lag.json"), PUBLIC, &timeline).is_ok()
        {
            *saved = timeline;
        }
    }

    fn status(&self, at: f64, history: bool) -> ServiceStatus {
        let Self { service, name, .. } = self;
        let marks = service.marks(Clone::clone);
        // The cause may name files, so it goes to the log alone.
        let failure = |_| "The store cannot be written: see the log.".to_owned();
        let history = history.then(|| self.history.lock().iter().copied().collect());
        let disk = rustix::fs::statvfs(&self.folder).ok();
        let protocol = service.keys.protocol();
        ServiceStatus {
            name: name.clone(),
            base: format!("/services/{name}"),
            service: service.genesis.service,
            app: service.app.name().to_owned(),
            protocol,
            now: self.sample(at),
            committed: (protocol == Protocol::EpochSum).then_some(marks.committed),
            wrong_commitments: marks.wrong_commitments,
            proving_again: Some(marks.last_voided).filter(|&epoch| epoch > marks.epochs_closed),
            epochs_sealed: service.store.durable().1,
            epochs_closed: marks.epochs_closed,
            halted: marks.halted,
            storage_failure: service.store.failure().map(failure),
            scrub: service.store.scrubbed(),
            pruned: service.store.pruned().requests(),
            archive_misses: marks.archive_misses,
            pruning_fails: marks.pruning_fails,
            paused: marks.paused,
            disk_free_bytes: disk.as_ref().map(|disk| disk.f_bavail * disk.f_frsize),
            disk_bytes: disk.as_ref().map(|disk| disk.f_blocks * disk.f_frsize),
            companion: marks.companion.status,
            gauges: marks.companion.gauges,
            history: history.unwrap_or_default(),
        }
    }
}

impl Monitor {
    pub fn status(&self, history: bool) -> Status {
        let uptime_seconds = self.started.elapsed().as_secs_f64();
        let services = self.services.iter().map(|watched| watched.status(uptime_seconds, history));
        let (version, services) = (env!("CARGO_PKG_VERSION").to_owned(), services.collect());
        Status { version, uptime_seconds, services, fleet: self.provers.fleet() }
    }

    /// Starts the thread that takes the samples.
    pub fn watch(self: Arc<Self>, stop: Stop) -> io::Result<JoinHandle<()>> {
        thread::Builder::new().name("monitor".to_owned()).spawn(move || {
            for tick in 1.. {
                let going_on = stop.sleep(TICK);
                for watched in &self.services {
                    let sample = watched.sample(self.started.elapsed().as_secs_f64());
                    if tick % TICKS_PER_SAMPLE == 0 {
                        let mut history = watched.history.lock();
                        let excess = (history.len() + 1).saturating_sub(HISTORY);
                        history.drain(..excess);
                        history.push_back(sample);
                    }
                    if tick % TICKS_PER_SAVE == 0 || !going_on {
                        watched.save();
                    }
                }
                if !going_on {
                    return;
                }
            }
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Detail {
    #[serde(default)]
    history: bool,
}

type Shared = State<Arc<Monitor>>;

pub(crate) fn routes(monitor: &Arc<Monitor>, plain: Plain) -> Router {
    let status =
        async |State(monitor): Shared, Query(Detail { history })| Json(monitor.status(history));
    let metrics = async |State(monitor): Shared| {
        let traffic = monitor.traffic.lock().clone();
        metrics::render(&monitor.status(false), &traffic)
    };
    Router::new()
        .route("/readyz", get(ready))
        .route("/status", get(status))
        .route("/metrics", get(metrics))
        .with_state(monitor.clone())
        .merge(console::routes(plain))
}

/// Ready while any service takes requests: one that is halted must not take the others off the air.
async fn ready(State(monitor): Shared) -> Result<&'static str, Problem> {
    let mut problem = Code::Unavailable.because("it is stopping");
    for Watched { service, .. } in &monitor.services {
        match (service.outage(), service.marks(|marks| marks.stopping)) {
            (None, false) => return Ok("ready\n"),
            (Some(reason), _) => problem = Code::Halted.because(reason),
            (None, true) => {}
        }
    }
    Err(problem)
}
