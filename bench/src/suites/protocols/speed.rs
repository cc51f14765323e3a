//! Operations a second at one circuit size, from requests that have run to a verified proof.

use std::thread;

use anyhow::Result;
use serde::Serialize;
use sumac_framework::app::App;
use sumac_groth16::Prover;
use sumac_protocol::keys::Protocol;

use crate::{
    Bench, Workload,
    batch::FullBatch,
    measure::{joined, timed},
    service::request_key,
};

/// The most witnesses that are in the making at once. At the largest size each takes 128 MiB.
const MAX_THREADS: usize = 16;

#[derive(Serialize)]
pub struct Speed {
    pub workload: Workload,
    pub protocol: Protocol,
    /// The requests in a batch.
    pub requests: usize,
    /// The time of a batch's witness on one core, with both its passes under protocol 2.
    pub witness_seconds: f64,
    /// The time of the fastest round over its proofs. It includes witnesses and commitments.
    pub seconds_per_proof: f64,
    pub ops_per_second: f64,
}

/// Measures `workload`, which is for the app `A`, under protocol 1 and under protocol 2.
pub fn measure<A: App>(bench: &Bench, workload: Workload, log_size: u8) -> Result<[Speed; 2]> {
    let protocols = [Protocol::SetHash, Protocol::EpochSum];
    let (mut batches, mut keys) = (Vec::new(), Vec::new());
    for protocol in protocols {
        batches.push(FullBatch::new::<A>(workload, protocol, log_size)?);
        keys.push(request_key(&bench.platform.secrets, workload.app(), protocol, log_size)?);
    }
    let prover = Prover::new(&bench.platform.devices[0], &keys)?;

    // The protocols take turns, so that a machine whose speed drifts favours neither.
    let mut fastest = [[f64::MAX; 2]; 2];
    for _ in 0..bench.pick([1, 2, 3]) {
        for (key, [witness, proof]) in fastest.iter_mut().enumerate() {
            progress!("{workload}: proving under protocol {}", protocols[key]);
            *witness = witness.min(timed(|| batches[key].solve())?.1);
            *proof = proof.min(round(bench, &prover, key, &batches[key])?);
        }
    }
    Ok([0, 1].map(|key| {
        let (requests, [witness_seconds, seconds_per_proof]) =
            (batches[key].requests(), fastest[key]);
        let ops_per_second = (requests * workload.operations()) as f64 / seconds_per_proof;
        let protocol = protocols[key];
        Speed { workload, protocol, requests, witness_seconds, seconds_per_proof, ops_per_second }
    }))
}

/// Solves and proves `batch` on enough threads to keep the device busy. Returns the seconds a proof.
fn round(bench: &Bench, prover: &Prover, key: usize, batch: &FullBatch) -> Result<f64> {
    let (threads, turns) = if bench.has_card() {
        let cores = bench.conditions.hardware.cores.min(MAX_THREADS);
        (cores.max(prover.lanes()), bench.pick([1, 2, 5]))
    } else {
        (prover.lanes(), 1)
    };
    let work = || (0..turns).try_for_each(|_| batch.solve()?.prove(prover, key));
    let ((), seconds) = timed(|| {
        thread::scope(|scope| {
            let running: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            running.into_iter().try_for_each(joined)
        })
    })?;
    Ok(seconds / (threads * turns) as f64)
}
