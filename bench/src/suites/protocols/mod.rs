//! `protocols`: the two protocols in one run, by the speed of a batch and by the time to close an epoch.

mod closing;
mod speed;

use anyhow::Result;
use serde::Serialize;
use sumac_apps::{kv::Kv, ledger::Ledger};
use sumac_protocol::keys::Protocol;

use crate::{
    Bench, Workload,
    report::{Findings, Table, count, number},
};
use closing::Closing;
use speed::Speed;

#[derive(Serialize)]
struct Figures {
    log_size: u8,
    /// Protocol 2's transfers a second over protocol 1's, with the audit excluded.
    transfer_speedup: f64,
    /// Protocol 2's key-value operations a second over protocol 1's, with the audit excluded.
    kv_speedup: f64,
    /// Under protocol 2, the time from a seal to `final` in the larger store over that in the smaller.
    close_growth: f64,
    /// That ratio under protocol 1, whose stores may be smaller: see `closings`.
    close_growth_protocol_1: f64,
    speeds: Vec<Speed>,
    closings: Vec<Closing>,
}

pub fn run(bench: &Bench) -> Result<Findings> {
    let log_size = bench.log_size([15, 17, if bench.has_card() { 22 } else { 20 }]);
    let transfers = speed::measure::<Ledger>(bench, Workload::Transfer, log_size)?;
    let puts = speed::measure::<Kv>(bench, Workload::KvPut, log_size)?;

    let records = bench.records([200, 100_000, 1_000_000]);
    // Without a card, protocol 1 takes an hour to audit a million records.
    let audited =
        if bench.has_card() { records } else { records.min(bench.pick([40, 2_000, 10_000])) };
    let set_hash = closing::measure(bench, Protocol::SetHash, audited)?;
    let epoch_sum = closing::measure(bench, Protocol::EpochSum, records)?;

    let speedup = |[first, second]: &[Speed; 2]| second.ops_per_second / first.ops_per_second;
    let growth = |[small, large]: &[Closing; 2]| large.seconds / small.seconds;
    describe(&Figures {
        log_size,
        transfer_speedup: speedup(&transfers),
        kv_speedup: speedup(&puts),
        close_growth: growth(&epoch_sum),
        close_growth_protocol_1: growth(&set_hash),
        speeds: transfers.into_iter().chain(puts).collect(),
        closings: set_hash.into_iter().chain(epoch_sum).collect(),
    })
}

fn describe(figures: &Figures) -> Result<Findings> {
    let heading = format!("at 2^{}, audit excluded", figures.log_size);
    let label = |speed: &&Speed| format!("{}, protocol {}", speed.workload, speed.protocol);
    let speeds = Table::new(&figures.speeds, &heading, label)
        .column("requests a proof", |speed| count(speed.requests as u64))
        .column("witness, s", |speed| number(speed.witness_seconds))
        .column("in all, s", |speed| number(speed.seconds_per_proof))
        .column("operations/s", |speed| number(speed.ops_per_second));
    let label = |closing: &&Closing| format!("protocol {}", closing.protocol);
    let closings = Table::new(&figures.closings, "from seal to final", label)
        .column("records", |closing| count(closing.records))
        .column("accesses", |closing| closing.accesses)
        .column("epochs", |closing| closing.epoch_seconds.len())
        .column("median, s", |closing| number(closing.seconds));
    let summary = format!(
        "Protocol 2 proves transfers {} times as fast, and key-value operations {} times.\n\
         An epoch takes {} times as long to close in its larger store, against {} under protocol 1.",
        number(figures.transfer_speedup),
        number(figures.kv_speedup),
        number(figures.close_growth),
        number(figures.close_growth_protocol_1),
    );
    Findings::new(figures, &[&speeds, &closings, &summary])
}
