//! The status, for Prometheus. `docs/operations.md` says what each metric is for.

use std::{collections::BTreeMap, sync::atomic::AtomicU64};

use axum::{http::header::CONTENT_TYPE, response::IntoResponse};
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use super::{ServiceStatus, Status, WorkerState, WorkerStatus};
use crate::server::Traffic;

/// Every value is a number, a version, or a name that has passed [`crate::check_name`].
type Labels = Vec<(&'static str, String)>;

#[derive(Clone, Copy)]
enum Kind {
    /// It only grows, and its name gets `_total`.
    Count,
    Level,
}

use Kind::{Count, Level};

/// A name, its kind, what it means, and how to read it.
type Metric<T> = (&'static str, Kind, &'static str, fn(&T) -> Option<f64>);

fn whole(count: impl Into<u64>) -> Option<f64> {
    Some(count.into() as f64)
}

#[rustfmt::skip]
const SERVICE: &[Metric<ServiceStatus>] = &[
    ("oldest_unproved_age_seconds", Level, "The age of the oldest receipt with no proof", |s| Some(s.now.unproved_age_seconds)),
    ("oldest_unfinal_age_seconds", Level, "The age of the oldest receipt that is not final", |s| Some(s.now.unfinal_age_seconds)),
    ("executed_requests", Count, "Requests that are durable", |s| whole(s.now.executed)),
    ("proven_requests", Count, "Requests that are proven, with all before them", |s| whole(s.now.proven)),
    ("final_requests", Count, "Requests that are final", |s| whole(s.now.finalised)),
    ("unproved_requests", Level, "Requests that wait for a proof", |s| whole(s.now.executed.saturating_sub(s.now.proven))),
    ("closed_epochs", Count, "Epochs that are closed", |s| whole(s.epochs_closed)),
    ("unclosed_epochs", Level, "Epochs that are sealed and not closed", |s| whole(s.epochs_sealed.saturating_sub(s.epochs_closed))),
    ("protocol", Level, "The service's protocol, 1 or 2", |s| whole(u8::from(s.protocol))),
    ("wrong_commitments", Count, "Commitments that were wrong, and cost their epochs a new attempt", |s| whole(s.wrong_commitments)),
    ("halted", Level, "1 if the service has stopped taking requests", |s| whole(s.halted.is_some())),
    ("storage_failing", Level, "1 while the store cannot be written", |s| whole(s.storage_failure.is_some())),
    ("pruned_requests", Level, "Requests that are only in the archive", |s| whole(s.pruned)),
    ("pruning_failing", Level, "1 if the latest attempt to prune the store has failed", |s| whole(s.pruning_fails)),
    ("archive_misses", Count, "Reads of a pruned request that the archive could not show", |s| whole(s.archive_misses)),
    ("paused", Level, "1 if proving is paused", |s| whole(s.paused)),
    ("disk_free_bytes", Level, "The room on the service's disk", |s| whole(s.disk_free_bytes?)),
    ("disk_bytes", Level, "The size of the service's disk", |s| whole(s.disk_bytes?)),
];

#[rustfmt::skip]
const WORKER: &[Metric<WorkerStatus>] = &[
    ("worker_up", Level, "1 unless the worker is silent", |w| whole(w.state != WorkerState::Silent)),
    ("worker_devices", Level, "The worker's GPUs, or 1 for a CPU", |w| whole(w.usage.devices)),
    ("worker_jobs", Level, "The jobs that the worker holds", |w| whole(w.tally.jobs)),
    ("worker_proofs", Count, "The proofs that the worker has made", |w| whole(w.tally.proofs)),
    ("worker_operations", Count, "The requests that the worker has proved", |w| whole(w.tally.operations)),
    ("worker_rejected_proofs", Count, "The worker's proofs that did not hold", |w| whole(w.tally.rejected)),
    ("worker_busy_seconds", Count, "How long the worker's devices have computed", |w| Some(w.usage.busy_seconds)),
    ("worker_card_memory_bytes", Level, "The most memory in use on any of its cards", |w| whole(w.usage.memory_bytes?)),
];

#[rustfmt::skip]
const DAEMON: &[Metric<Status>] = &[
    ("uptime_seconds", Level, "How long the daemon has run", |d| Some(d.uptime_seconds)),
    ("queued_jobs", Level, "Jobs that wait for a device or a worker", |d| whole(d.fleet.queued)),
    ("rejected_proofs", Count, "Proofs that did not hold", |d| whole(d.fleet.rejected)),
    ("lost_jobs", Count, "Jobs done again after a device failed or a worker fell silent", |d| whole(d.fleet.lost)),
    ("broker_connected", Level, "1 if a farm's broker works", |d| whole(d.fleet.broker_connected?)),
    ("resident_memory_bytes", Level, "The daemon's memory", |_| whole(resident_bytes()?)),
];

pub(super) fn render(status: &Status, traffic: &Traffic) -> impl IntoResponse + use<> {
    let mut registry = Registry::with_prefix("sumac");
    let services = status.services.iter().map(|s| (vec![("service", s.name.clone())], s));
    add(&mut registry, SERVICE, services.clone());
    let mut gauges = BTreeMap::<_, Vec<_>>::new();
    for (labels, service) in services {
        for (name, help, value) in &service.gauges {
            gauges.entry((*name, *help)).or_default().push((labels.clone(), value));
        }
    }
    for ((name, help), values) in gauges {
        add(&mut registry, &[(name, Level, help, |value| Some(*value))], values);
    }
    let workers = status.fleet.workers.iter().map(|w| (vec![("worker", w.name.clone())], w));
    add(&mut registry, WORKER, workers);
    add(&mut registry, DAEMON, [(Vec::new(), status)]);

    let counts = traffic.responses.iter().map(|(code, n)| (vec![("status", code.to_string())], n));
    add(&mut registry, &[("http_responses", Count, "Responses, by status", |n| whole(*n))], counts);
    let open = [(Vec::new(), &traffic.connections)];
    add(&mut registry, &[("http_connections", Level, "Open connections", |n| whole(*n))], open);
    let version = [(vec![("version", status.version.clone())], &())];
    add(&mut registry, &[("build_info", Level, "The daemon's version", |()| Some(1.0))], version);

    let mut text = String::new();
    encode(&mut text, &registry).expect("a string takes any text");
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}

fn add<'a, T: 'a>(
    registry: &mut Registry,
    metrics: &[Metric<T>],
    subjects: impl IntoIterator<Item = (Labels, &'a T)>,
) {
    let subjects: Vec<_> = subjects.into_iter().collect();
    for &(name, kind, help, read) in metrics {
        let values = subjects.iter().filter_map(|(labels, subject)| Some((labels, read(subject)?)));
        match kind {
            Count => {
                let family = Family::<Labels, Counter<f64, AtomicU64>>::default();
                values.for_each(|(labels, value)| _ = family.get_or_create(labels).inc_by(value));
                registry.register(name, help, family);
            }
            Level => {
                let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
                values.for_each(|(labels, value)| _ = family.get_or_create(labels).set(value));
                registry.register(name, help, family);
            }
        }
    }
}

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}
