//! `audit`: from the seal of an epoch of one request to its checkpoint, for a store and for a tenth
//! of it.

use anyhow::Result;
use serde::Serialize;
use sumac_keys::Sizes;
use sumac_protocol::keys::Role;

use super::e2e::spice;
use crate::{
    Bench, Distribution, Workload, host,
    load::{Clients, Load},
    measure::timed,
    report::{Findings, Table, count, mebibytes, number},
    service::{Keys, Service, sealed_on_demand},
};

/// The three key-value apps have the same records and the same audit. This one's keys are smallest.
const WORKLOAD: Workload = Workload::Kv1Get;

#[derive(Serialize)]
struct Figures {
    log_size: u8,
    /// The records of the larger store, and the seconds of its audit.
    records: u64,
    seconds: f64,
    /// The time for a record in the larger store, over that in the smaller.
    records_growth: f64,
    audits: [Audit; 2],
}

#[derive(Serialize)]
struct Audit {
    records: u64,
    /// Protocol 2 has no chunks.
    chunks: Option<u64>,
    seconds: f64,
    records_per_second: f64,
    busy_share: f64,
    peak_host_bytes: Option<u64>,
    peak_card_bytes: Option<u64>,
}

pub fn run(bench: &Bench) -> Result<Findings> {
    let (records, log_size) = (bench.records([20, 3_600, 1_000_000]), bench.log_size([14, 16, 22]));
    let least = Sizes::smallest(WORKLOAD.app());
    let combine = bench.pick([least.combine, least.combine, Sizes::production().combine]);
    let sizes = Sizes { audit: log_size, combine, ..least };
    let keys = bench.keys(WORKLOAD.app(), sizes)?;
    let (small, large) = (audit(bench, &keys, records / 10)?, audit(bench, &keys, records)?);

    let summary =
        format!("Spice audits 1,000,000 records in {} s on 1,024 cores.", spice::AUDIT_SECONDS);
    let figures = Figures {
        log_size,
        records: large.records,
        seconds: large.seconds,
        records_growth: small.records_per_second / large.records_per_second,
        audits: [small, large],
    };
    let table = Table::new(&figures.audits, "records", |audit| count(audit.records))
        .column("chunks", |audit| audit.chunks.map_or("-".to_owned(), count))
        .column("seconds", |audit| number(audit.seconds))
        .column("records/s", |audit| number(audit.records_per_second))
        .column("busy", |audit| format!("{:.0}%", 100.0 * audit.busy_share))
        .column("host, MiB", |audit| mebibytes(audit.peak_host_bytes))
        .column("card, MiB", |audit| mebibytes(audit.peak_card_bytes));
    Findings::new(&figures, &[&table, &summary])
}

fn audit(bench: &Bench, keys: &Keys, items: u64) -> Result<Audit> {
    let mut service = Service::start(keys, items, sealed_on_demand(bench.daemon_options()))?;
    let client = Clients { connections: 1, per_call: 1 };
    Load::sign(&mut service, (WORKLOAD, Distribution::Uniform), 1, client)?.send(&service)?;

    progress!("Auditing");
    let busy_before = service.busy();
    let (((), seconds), peak_host_bytes) = host::peak_memory(|| timed(|| service.close_epoch()))?;
    let records = service.population.records();
    service.verify(1, &bench.conditions.backend)?;
    let (_, capacity) = keys.largest(Role::Audit);
    Ok(Audit {
        records,
        chunks: (capacity > 0).then(|| records.div_ceil(capacity)),
        seconds,
        records_per_second: records as f64 / seconds,
        busy_share: (service.busy() - busy_before) / seconds,
        peak_host_bytes,
        peak_card_bytes: service.card_bytes(),
    })
}
