//! `audit`: from the seal of an epoch of one request to its checkpoint, for a store and for a tenth
//! of it.

use anyhow::Result;
use serde::Serialize;
use sumac_keys::Sizes;
use sumac_protocol::keys::Role;
use sumac_prover_daemon::Options;

use super::e2e::spice;
use crate::{
    Bench, Distribution, Workload, host,
    load::{Clients, Load},
    measure::timed,
    report::{Findings, Table, count, mebibytes, number},
    service::{Keys, Service},
};

/// The three key-value apps have the same records and the same audit. This one's keys are smallest.
const WORKLOAD: Workload = Workload::Kv1Get;

#[derive(Serialize)]
struct Figures {
    log_size: u8,
    /// Those of the larger store.
    records: u64,
    seconds: f64,
    /// The time for a record in the larger store, over that in the smaller.
    records_growth: f64,
    audits: [Audit; 2],
}

#[derive(Serialize)]
struct Audit {
    records: u64,
    chunks: u64,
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
    let keys = Keys::generate(
        &bench.platform.secrets,
        WORKLOAD.app(),
        &Sizes { audit: log_size, combine, ..least },
    )?;
    let (small, large) = (audit(bench, &keys, records / 10)?, audit(bench, &keys, records)?);

    let rows = [&small, &large].map(|audit| {
        [
            count(audit.records),
            audit.chunks.to_string(),
            number(audit.seconds),
            number(audit.records_per_second),
            format!("{:.0}%", 100.0 * audit.busy_share),
            mebibytes(audit.peak_host_bytes),
            mebibytes(audit.peak_card_bytes),
        ]
    });
    let header = ["records", "chunks", "seconds", "records/s", "busy", "host, MiB", "card, MiB"];
    let summary =
        format!("Spice audits 1,000,000 records in {} s on 1,024 cores.", spice::AUDIT_SECONDS);
    let figures = Figures {
        log_size,
        records: large.records,
        seconds: large.seconds,
        records_growth: small.records_per_second / large.records_per_second,
        audits: [small, large],
    };
    Findings::new(figures, &[&Table::new(header, rows), &summary])
}

fn audit(bench: &Bench, keys: &Keys, items: u64) -> Result<Audit> {
    let mut options = Options::default();
    options.devices.clone_from(&bench.platform.devices);
    let mut service = Service::start(keys, items, options)?;
    let client = Clients { connections: 1, per_call: 1 };
    Load::sign(&mut service, (WORKLOAD, Distribution::Uniform), 1, client)?.send(&service)?;

    progress!("Auditing");
    let busy_before = service.busy();
    let (closed, peak_host_bytes) = host::peak_memory(|| timed(|| service.close_epoch()));
    let (((), seconds), records) = (closed?, service.population.records());
    service.verify(1, &bench.conditions.backend)?;
    Ok(Audit {
        records,
        chunks: records.div_ceil(keys.largest(Role::Audit).1),
        seconds,
        records_per_second: records as f64 / seconds,
        busy_share: (service.busy() - busy_before) / seconds,
        peak_host_bytes,
        peak_card_bytes: service.card_bytes(),
    })
}
