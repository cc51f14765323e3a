//! `replica`: the CPU time that a replica spends on a transfer, as a share of checking one signature.
//!
//! A real replica follows a trace of Piperine's workload, into a real RocksDB. The trace's proofs are
//! [simulated](Simulator), and each epoch changes every account.

use std::{
    fs::File,
    hint::black_box,
    io::{BufRead, BufReader, BufWriter, Read, Seek, Write},
};

use anyhow::{Context, Result, bail, ensure};
use ed25519_dalek::{Signer, SigningKey, Verifier as _};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde::Serialize;
use sumac_framework::app::{AnyApp, Registry};
use sumac_keys::Sizes;
use sumac_protocol::{
    F,
    encoding::Element,
    keys::Role,
    memory::set_hash::changes::Change,
    service::Mode,
    trace::{Entry, Genesis},
    verifier::{Trust, Verifier},
};
use sumac_prover_daemon::{
    folder::Folder,
    ops::replica::{Replica, Stage},
};
use sumac_testkit::{Simulator, forgery::Forger};

use crate::{
    Bench, Workload, host,
    measure::process_cpu,
    report::{Findings, Table, count, number},
    service::{published_capacities, scratch},
};

/// Piperine's figure: 42 µs against 117, in its Figure 7.
const PIPERINE: f64 = 0.36;

#[derive(Serialize)]
pub(crate) struct Figures {
    /// Computed: `seconds_per_transfer` over `ed25519_seconds`.
    pub share_of_ed25519: f64,
    piperine_share: f64,
    /// Measured: the CPU time of all threads, from the trace's bytes to a durable store.
    pub seconds_per_transfer: f64,
    /// Measured: one check, with the key already decoded.
    pub ed25519_seconds: f64,
    /// Measured, each for a transfer.
    parts: Parts,
    /// Computed: the sum of the parts.
    sum_of_parts_seconds: f64,
    /// In each of the epochs that are measured, which follow one that is not.
    transfers: u64,
    accounts: u64,
    proofs: usize,
    changes_bytes: usize,
    epochs: u64,
    file_system: Option<String>,
}

#[derive(Serialize)]
struct Parts {
    parse_seconds: f64,
    verify_proofs_seconds: f64,
    fold_changes_seconds: f64,
    apply_seconds: f64,
}

pub fn run(bench: &Bench) -> Result<Findings> {
    let figures = measure(bench, Workload::Transfer.app())?;
    let Figures { parts, ed25519_seconds: check, .. } = &figures;
    let rows = [
        ("read the JSON", parts.parse_seconds, "measured"),
        ("verify the proofs", parts.verify_proofs_seconds, "measured"),
        ("fold the changes", parts.fold_changes_seconds, "measured"),
        ("apply them to RocksDB", parts.apply_seconds, "measured"),
        ("the sum of these", figures.sum_of_parts_seconds, "computed"),
        ("the whole replica", figures.seconds_per_transfer, "measured"),
        ("one Ed25519 check", *check, "measured"),
    ];
    let table = Table::new(rows, "CPU time a transfer", |&(name, ..)| name)
        .column("µs", |(_, seconds, _)| number(1e6 * seconds))
        .column("of one check", |(_, seconds, _)| number(seconds / check))
        .column("", |&(.., how)| how);
    let workload = format!(
        "An epoch has {} transfers on {} accounts, and {} simulated proofs. Piperine reports {PIPERINE}.",
        count(figures.transfers),
        count(figures.accounts),
        count(figures.proofs as u64)
    );
    Findings::new(&figures, &[&table, &workload])
}

/// Measures a replica of a published service of `app`, whose accounts are home records.
pub(crate) fn measure(bench: &Bench, app: &'static dyn AnyApp) -> Result<Figures> {
    let (transfers, accounts) = bench.pick([(200, 70), (500_000, 175_000), (500_000, 175_000)]);
    let epochs = bench.pick([1, 1, 8]);
    let sizes = bench.pick([Sizes::smallest(app), Sizes::production(), Sizes::production()]);
    progress!("Simulating {} epochs of {} transfers", 1 + epochs, count(transfers));
    let forger = Forger::new(app, Mode::Published, published_capacities(app, sizes)?);
    let mut service = Simulator::new(forger, Vec::new());
    let (genesis, mut rng) = (service.genesis.clone(), StdRng::seed_from_u64(1));
    let mut keys: Vec<_> = (0..accounts).map(|_| random(&mut rng, app.shape().key_bits)).collect();
    keys.sort();

    let (file, mut records) = (tempfile::tempfile()?, Vec::new());
    for epoch in 0..=epochs {
        let mut account = |&key: &F| {
            // An owner, a full window of nonces, and amounts of the greatest width.
            let bits = [254, 112].into_iter().chain([128; 8]).take(app.shape().value_fields);
            let time = epoch * transfers + rng.random_range(1..=transfers);
            Change { key, time, value: bits.map(|bits| random(&mut rng, bits)).collect() }
        };
        records = keys.iter().map(&mut account).collect();
        let mut output = BufWriter::new(&file);
        serde_json::to_writer(&mut output, &Entry::Epoch(service.full_epoch(transfers, &records)))?;
        writeln!(output)?;
        output.flush()?;
    }

    progress!("Following them");
    let temporary = scratch()?;
    let folder = Folder::new(temporary.path().join("replica"));
    let (whole, apply) = follow(&folder, app, &genesis, &file, &records)?;
    progress!("Timing the parts, and Ed25519");
    let ([parse, verify, fold], proofs, changes_bytes) = parts(app, &genesis, &file)?;
    let each = |seconds: f64| seconds / (epochs * transfers) as f64;
    let all @ [parse_seconds, verify_proofs_seconds, fold_changes_seconds, apply_seconds] =
        [parse, verify, fold, apply].map(each);
    let ed25519_seconds = ed25519(bench.pick([100, 20_000, 50_000]))?;
    Ok(Figures {
        share_of_ed25519: each(whole) / ed25519_seconds,
        piperine_share: PIPERINE,
        seconds_per_transfer: each(whole),
        ed25519_seconds,
        sum_of_parts_seconds: all.iter().sum(),
        parts: Parts { parse_seconds, verify_proofs_seconds, fold_changes_seconds, apply_seconds },
        transfers,
        accounts,
        proofs,
        changes_bytes,
        epochs,
        file_system: host::file_system(temporary.path()),
    })
}

fn trust() -> Trust {
    Trust { allow_development_keys: true, ..Trust::default() }
}

/// The CPU seconds for the epochs after the first, in all and to apply them. The replica has to end
/// with `records`.
fn follow(
    folder: &Folder,
    app: &'static dyn AnyApp,
    genesis: &Genesis,
    mut epochs: &File,
    records: &[Change],
) -> Result<(f64, f64)> {
    let head = serde_json::to_string(&Entry::Genesis(Box::new(genesis.clone())))? + "\n";
    let replica = Replica::create(folder, &Registry::of(app), &trust(), head.as_bytes())?;
    epochs.rewind()?;
    let (mut started, mut verified, mut applying) = (None, 0.0, 0.0);
    let trace = BufReader::with_capacity(1 << 16, head.as_bytes().chain(epochs));
    replica.follow_watched(trace, &trust(), &mut |stage| match (stage, started) {
        (Stage::Verified, _) => verified = process_cpu(),
        (Stage::Applied, None) => started = Some(process_cpu()),
        (Stage::Applied, Some(_)) => applying += process_cpu() - verified,
    })?;
    for Change { key, time, value } in records.iter().step_by(1 + records.len() / 100) {
        let found = replica.record(Element(*key))?.context("the replica lacks a record")?;
        let same = found.time == *time && found.value.iter().map(|field| &field.0).eq(value);
        ensure!(same, "the replica has a wrong record");
    }
    // RocksDB finishes the flush that it has begun.
    drop(replica);
    Ok((process_cpu() - started.context("the replica applied nothing")?, applying))
}

/// The CPU seconds to parse, to verify and to fold, each done alone, for the epochs after the first;
/// and the proofs and the bytes of Δ in one of them.
fn parts(
    app: &'static dyn AnyApp,
    genesis: &Genesis,
    mut epochs: &File,
) -> Result<([f64; 3], usize, usize)> {
    let mut verifier = Verifier::new(genesis, &trust(), app)?;
    let [mut parsing, mut verifying, mut folding] = [0.0; 3];
    let keys =
        genesis.keys.circuits.iter().map(|circuit| Ok((circuit.role, circuit.key.prepare()?)));
    let keys = keys.collect::<Result<Vec<_>>>()?;
    let (mut proofs, mut bytes) = (0, 0);
    epochs.rewind()?;
    for line in BufReader::new(epochs).split(b'\n') {
        let (line, first) = (line?, verifier.progress().requests + 1);
        let Entry::Epoch(epoch) = spent(&mut parsing, || serde_json::from_slice(&line))? else {
            bail!("the simulator wrote something other than an epoch");
        };
        let checked = verifier.verify_epoch(&epoch)?;
        for checked in &checked {
            let (_, key) = keys.iter().find(|key| key.0 == checked.role).context("no such key")?;
            let failed = spent(&mut verifying, || key.first_false(&checked.claims));
            ensure!(failed.is_none(), "a proof does not hold");
            let audits = checked.claims.iter().filter(|_| checked.role == Role::Audit);
            for (claim, changes) in audits.zip(&epoch.changes) {
                let (commitments, expected) = claim.inputs.split_at(4);
                let fold = || changes.inputs(app.shape().value_fields, commitments, first);
                ensure!(spent(&mut folding, fold)? == expected, "a fold differs");
            }
        }
        proofs = checked.iter().map(|checked| checked.claims.len()).sum();
        bytes = epoch.changes.iter().map(|changes| changes.0.len()).sum();
        if first == 1 {
            [parsing, verifying, folding] = [0.0; 3];
        }
    }
    Ok(([parsing, verifying, folding], proofs, bytes))
}

/// The CPU seconds to check a signature on 128 bytes.
fn ed25519(checks: usize) -> Result<f64> {
    let sign = |index: u8| {
        let (key, message) = (SigningKey::from_bytes(&[index; 32]), [index; 128]);
        (key.verifying_key(), message, key.sign(&message))
    };
    let (signed, mut seconds): (Vec<_>, _) = ((0..100).map(sign).collect(), 0.0);
    let mut all = signed.iter().cycle().take(checks).map(black_box);
    let hold = || all.all(|(key, message, signature)| key.verify(message, signature).is_ok());
    ensure!(spent(&mut seconds, hold), "a signature does not hold");
    Ok(seconds / checks as f64)
}

/// Does `work`, and adds its CPU time to `seconds`.
fn spent<T>(seconds: &mut f64, work: impl FnOnce() -> T) -> T {
    let (started, output) = (process_cpu(), work());
    *seconds += process_cpu() - started;
    output
}

/// A number of at most `bits` bits, up to 254.
fn random(rng: &mut StdRng, bits: usize) -> F {
    let limb = |index: usize| {
        rng.random::<u64>() & !u64::MAX.unbounded_shl(bits.saturating_sub(64 * index) as u32)
    };
    F::from_u64s_le(&std::array::from_fn(limb)).expect("below 2^254")
}
