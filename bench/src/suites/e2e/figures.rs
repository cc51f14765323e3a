//! The figures of `e2e`, with their tables and their chart.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use sumac_host::json::read_json;
use sumac_protocol::keys::Protocol;

use super::spice;
use crate::{
    Conditions, Distribution, Workload, chart,
    measure::Percentiles,
    report::{Findings, Table, count, mebibytes, number, optional},
    stages::Stages,
};

/// The epoch that an audit is amortised over.
const EPOCH_SECONDS: f64 = 600.0;

#[derive(Serialize, Deserialize)]
pub struct Figures {
    /// Whether the rates include the audit, as they do under protocol 2.
    #[serde(default)]
    audit_included: bool,
    /// For each device, with uniform keys: the slower of gets and puts, at 16
    /// a request. An emulated card has none.
    kv_ops_per_second: Option<f64>,
    /// For each device, with uniform keys: transfers.
    transfers_per_second: Option<f64>,
    /// For each device, with uniform keys: the slower of debits and credits.
    debits_or_credits_per_second: Option<f64>,
    /// The rate of orders. Their matches are proved in the same time, and are not counted.
    orders_per_second: Option<f64>,
    /// Whether every workload's trace has been verified.
    verified: bool,
    records: u64,
    workloads: Vec<Measurement>,
}

/// One workload's run. Rates are for each device.
#[derive(Clone, Serialize, Deserialize)]
pub struct Measurement {
    pub workload: Workload,
    pub distribution: Distribution,
    pub log_size: u8,
    pub requests: u64,
    /// The matches and refunds that the requests forced.
    #[serde(default)]
    pub forced_steps: u64,
    pub operations: u64,
    /// The calls that were told to try again.
    pub retries: u64,
    /// From the first request to the last proof.
    pub seconds: f64,
    /// Whether the epoch has been closed and its trace verified. Until then it has no figure that
    /// depends on the audit.
    pub verified: bool,
    /// Under protocol 1, from the seal to the checkpoint.
    pub audit_seconds: Option<f64>,
    pub ops_per_second: f64,
    pub ops_per_second_amortised: Option<f64>,
    /// Spice's rate on 512 cores.
    pub spice_ops_per_second: Option<f64>,
    pub latency_seconds: Latencies,
    /// The share of `seconds` for which a device computed.
    pub busy_share: f64,
    /// A proof of requests on a card, by stage.
    #[serde(default)]
    pub stages: Stages,
    pub peak_host_bytes: Option<u64>,
    pub peak_card_bytes: Option<u64>,
}

/// From the moment that a request is first sent.
#[derive(Clone, Serialize, Deserialize)]
pub struct Latencies {
    pub receipt: Percentiles,
    pub proven: Percentiles,
    #[serde(rename = "final")]
    pub finalised: Option<Percentiles>,
}

/// The rate that is left when every epoch spends `audit_seconds` on its audit, if that fits.
pub fn amortise(rate: f64, audit_seconds: f64) -> Option<f64> {
    (audit_seconds < EPOCH_SECONDS).then(|| rate * (1.0 - audit_seconds / EPOCH_SECONDS))
}

impl Measurement {
    pub fn label(&self) -> String {
        format!("{}, {}", self.workload, self.distribution)
    }

    /// The label in a table or a chart.
    fn caption(&self) -> String {
        self.label() + if self.verified { "" } else { " (not verified)" }
    }
}

impl Figures {
    /// Of two measurements of one workload, a verified one is kept, or else the first.
    pub fn new(conditions: &Conditions, records: u64, mut workloads: Vec<Measurement>) -> Self {
        workloads.sort_by_key(|one| (one.workload, one.distribution, !one.verified));
        workloads.dedup_by_key(|one| (one.workload, one.distribution));
        let slowest = |among: &[Workload]| {
            let uniform = workloads.iter().filter(|one| one.distribution == Distribution::Uniform);
            let rates = uniform.filter(|one| among.contains(&one.workload));
            let rate = rates.map(|one| one.ops_per_second).reduce(f64::min);
            rate.filter(|_| !conditions.hardware.emulated)
        };
        Self {
            audit_included: conditions.protocol == Protocol::EpochSum,
            kv_ops_per_second: slowest(&[Workload::KvGet, Workload::KvPut]),
            transfers_per_second: slowest(&[Workload::Transfer]),
            debits_or_credits_per_second: slowest(&[Workload::Debit, Workload::Credit]),
            orders_per_second: slowest(&[Workload::Order]),
            verified: workloads.iter().all(|one| one.verified),
            records,
            workloads,
        }
    }

    /// What earlier runs saved in `folder`, under the same conditions and with as many records.
    pub fn saved(folder: &Path, conditions: &Conditions, records: u64) -> Vec<Measurement> {
        let path = folder.join(conditions.file_stem()).with_extension("json");
        let is_alike = read_json::<Conditions>(&path).is_ok_and(|saved| saved == *conditions);
        match read_json::<Self>(&path) {
            Ok(saved) if is_alike && saved.records == records => saved.workloads,
            _ => Vec::new(),
        }
    }

    pub fn describe(&self, conditions: &Conditions) -> Result<Findings> {
        let device = if conditions.hardware.gpus.is_empty() { "" } else { " per GPU" };
        let title =
            format!("Proved operations per second{device}, over {} records", count(self.records));
        let audits = if self.audit_included {
            "The daemon sealed by itself, and every audit is included."
        } else {
            "Amortised: with one such audit in every ten minutes."
        };
        let notes = format!(
            "{audits} Latencies are at full load.\n\
             Spice: 512 cores, 1,000,000 records, audit excluded. Its audit takes {} s on 1,024 cores.",
            spice::AUDIT_SECONDS
        );
        let stages = self.workloads.iter().filter_map(|one| one.stages.table(&one.caption()));
        let stages = Vec::from_iter(stages).join("\n\n");
        let (rates, latencies) = (self.rates(), self.latencies());
        let mut findings = Findings::new(self, &[&title, &rates, &latencies, &stages, &notes])?;

        let bars = |one: &Measurement| {
            let [excluded, included] = self.without_and_with_audit(one);
            (one.caption(), [excluded, included, one.spice_ops_per_second])
        };
        let series = [
            "Sumac, audit excluded",
            if self.audit_included {
                "Sumac, audit included"
            } else {
                "Sumac, an audit every ten minutes"
            },
            "Spice on 512 cores, audit excluded",
        ];
        let groups: Vec<_> = self.workloads.iter().map(bars).collect();
        findings.chart = Some(chart::svg(&title, &conditions.to_string(), series, &groups));
        Ok(findings)
    }

    /// A workload's rate with the audit excluded, and its rate with the audit included or amortised.
    fn without_and_with_audit(&self, one: &Measurement) -> [Option<f64>; 2] {
        if self.audit_included {
            [None, Some(one.ops_per_second)]
        } else {
            [Some(one.ops_per_second), one.ops_per_second_amortised]
        }
    }

    fn rates(&self) -> Table<&Measurement> {
        let with_audit = if self.audit_included { "audit included" } else { "amortised" };
        Table::new(&self.workloads, "", |one| one.caption())
            .column("audit excluded", |one| optional(self.without_and_with_audit(one)[0]))
            .column(with_audit, |one| optional(self.without_and_with_audit(one)[1]))
            .column("Spice", |one| optional(one.spice_ops_per_second))
            .column("audit, s", |one| optional(one.audit_seconds))
            .column("busy", |one| format!("{:.0}%", 100.0 * one.busy_share))
            .column("host, MiB", |one| mebibytes(one.peak_host_bytes))
            .column("card, MiB", |one| mebibytes(one.peak_card_bytes))
    }

    fn latencies(&self) -> Table<&Measurement> {
        let show = |p: Percentiles| [p.p50, p.p90, p.p99].map(number).join(" / ");
        Table::new(&self.workloads, "p50 / p90 / p99, s", |one| one.caption())
            .column("receipt", |one| show(one.latency_seconds.receipt))
            .column("proven", |one| show(one.latency_seconds.proven))
            .column("final", |one| one.latency_seconds.finalised.map_or("-".to_owned(), show))
    }
}

#[cfg(test)]
mod tests {
    use super::amortise;

    #[test]
    fn an_audit_takes_its_share_of_an_epoch_or_does_not_fit() {
        assert_eq!(amortise(1000.0, 150.0), Some(750.0));
        assert_eq!(amortise(1000.0, 600.0), None);
    }
}
