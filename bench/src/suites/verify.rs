//! `verify`: the time for a proof in a trace, and the memory for a trace ten times as long.

use std::io::{BufReader, BufWriter, Seek, Write};

use anyhow::{Result, ensure};
use serde::Serialize;
use sumac_protocol::{
    keys::Protocol,
    memory::set_hash::changes::Changes,
    service::{Mode, NothingPublished},
    trace::Entry,
    verifier::{Trust, verify_trace},
};
use sumac_testkit::{Simulator, forgery::Forger};

use crate::{
    Bench, Workload, host,
    measure::timed,
    report::{Findings, Table, count, mebibytes, number},
};

#[derive(Serialize)]
struct Figures {
    /// In the long trace, on all cores, with reading and parsing.
    seconds_per_proof: f64,
    seconds_per_proof_on_one_core: f64,
    /// In a trace with its leaves, on all cores.
    requests_per_second: f64,
    /// The peak memory for the long trace, over that for one a tenth as long.
    memory_growth: Option<f64>,
    traces: Vec<Trace>,
}

#[derive(Serialize)]
struct Trace {
    name: &'static str,
    threads: usize,
    epochs: u64,
    proofs: u64,
    requests: u64,
    bytes: u64,
    seconds: f64,
    peak_host_bytes: Option<u64>,
}

impl Trace {
    fn seconds_per_proof(&self) -> f64 {
        self.seconds / self.proofs as f64
    }
}

/// What each epoch of a trace holds. Under protocol 1 it has a proof for each of its two trees too.
#[derive(Clone, Copy)]
struct Shape {
    protocol: Protocol,
    batches: usize,
    /// Under protocol 2, as many proofs of nodes and as many of leaves take their place.
    chunks: usize,
    /// The requests in a batch.
    slots: usize,
    /// Whether a batch lists its receipts' leaves.
    leaves: bool,
}

pub fn run(bench: &Bench) -> Result<Findings> {
    let (batches, slots) = bench.pick([(4, 8), (256, 512), (1024, 512)]);
    let (protocol, epochs) = (bench.conditions.protocol, bench.pick([1, 4, 4]));
    let compact = Shape { protocol, batches, chunks: batches / 4, slots, leaves: false };
    let short = measure("compact", compact, epochs)?;
    let long = measure("compact, ten times as long", compact, 10 * epochs)?;
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    let serial = one_thread.install(|| measure("compact, on one core", compact, epochs))?;
    let full = measure("with every receipt's leaf", Shape { leaves: true, ..compact }, 1)?;

    let peaks = long.peak_host_bytes.zip(short.peak_host_bytes);
    let figures = Figures {
        seconds_per_proof: long.seconds_per_proof(),
        seconds_per_proof_on_one_core: serial.seconds_per_proof(),
        requests_per_second: full.requests as f64 / full.seconds,
        memory_growth: peaks.map(|(long, short)| long as f64 / short as f64),
        traces: vec![short, long, serial, full],
    };
    let table = Table::new(&figures.traces, "trace", |trace| trace.name)
        .column("proofs", |trace| count(trace.proofs))
        .column("MiB", |trace| mebibytes(Some(trace.bytes)))
        .column("ms a proof", |trace| number(1e3 * trace.seconds_per_proof()))
        .column("requests/s", |trace| number(trace.requests as f64 / trace.seconds))
        .column("memory, MiB", |trace| mebibytes(trace.peak_host_bytes));
    Findings::new(&figures, &[&table])
}

fn measure(name: &'static str, shape: Shape, epochs: u64) -> Result<Trace> {
    progress!("Writing and verifying a trace: {name}");
    let mut file = tempfile::tempfile()?;
    write_trace(shape, epochs, BufWriter::new(&file))?;
    let bytes = file.stream_position()?;
    file.rewind()?;

    let trust = Trust { allow_development_keys: true, ..Trust::default() };
    let verify = || Ok(verify_trace(BufReader::new(&file), &trust, |_| Some(&NothingPublished))?);
    let ((report, seconds), peak_host_bytes) = host::peak_memory(|| timed(verify))?;
    ensure!(report.is_complete() && report.progress.epochs == epochs, "the trace is incomplete");
    Ok(Trace {
        name,
        threads: rayon::current_num_threads(),
        epochs,
        proofs: report.proofs.values().sum(),
        requests: report.progress.requests,
        bytes,
        seconds,
        peak_host_bytes,
    })
}

/// Writes a complete trace of `epochs` epochs, holding one at a time.
fn write_trace(shape: Shape, epochs: u64, mut output: impl Write) -> Result<()> {
    let (Shape { protocol, batches, chunks, slots, leaves }, app) =
        (shape, Workload::Transfer.app());
    let forger = match protocol {
        Protocol::SetHash => Forger::new(app, Mode::Private, [slots, 1, 1 + batches + chunks]),
        Protocol::EpochSum => Forger::in_two_rounds(app, [slots, 1, 1]),
    };
    let mut service = Simulator::new(forger, Vec::new());
    service.lists_leaves = leaves;
    let mut write = |entry| -> Result<()> {
        serde_json::to_writer(&mut output, &entry)?;
        Ok(writeln!(output)?)
    };
    write(Entry::Genesis(Box::new(service.genesis.clone())))?;
    let counts = vec![slots as u32; batches];
    let batches: Vec<_> = counts.iter().map(|&count| (count, Vec::new())).collect();
    for _ in 0..epochs {
        write(Entry::Epoch(match protocol {
            Protocol::SetHash => service.epoch(&batches, vec![Changes(Vec::new()); chunks]),
            Protocol::EpochSum => service.summed_epoch(&counts, chunks, chunks),
        }))?;
    }
    write(Entry::End(service.end()))?;
    Ok(output.flush()?)
}
