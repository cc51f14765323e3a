//! Full batches of real transfers, proved on all of a device's lanes at once, as the daemon does.

use std::{slice, thread};

use anyhow::Result;
use serde::Serialize;
use sumac_apps::ledger::Ledger;
use sumac_groth16::Prover;
use sumac_keys::Sizes;

use crate::{
    Bench, Workload,
    batch::FullBatch,
    measure::{joined, timed},
    report::{count, number},
    service::request_key,
    stages::Stages,
};

#[derive(Serialize)]
pub struct Figures {
    log_size: u8,
    constraints: usize,
    transfers: u32,
    lanes: usize,
    proofs: usize,
    /// From the first witness, in the host's memory, to the last verified proof, over `proofs`.
    /// Under protocol 2 it includes the commitments.
    seconds_per_proof: f64,
    constraints_per_second: f64,
    transfers_per_second: f64,
    pub stages: Stages,
}

impl Figures {
    pub fn summary(&self) -> String {
        format!(
            "The ledger at 2^{}, {} transfers a proof, on {} lane(s): {} s a proof, \
             {} constraints/s, {} transfers/s.",
            self.log_size,
            count(self.transfers.into()),
            self.lanes,
            number(self.seconds_per_proof),
            number(self.constraints_per_second),
            number(self.transfers_per_second),
        )
    }
}

/// Proves at `2^log_size`, or at the ledger's smallest size if that is larger.
pub fn measure(bench: &Bench, log_size: u8) -> Result<Figures> {
    let (app, device) = (Workload::Transfer.app(), &bench.platform.devices[0]);
    let (protocol, log_size) =
        (bench.conditions.protocol, log_size.max(Sizes::smallest(app).request[0]));
    let key = request_key(&bench.platform.secrets, app, protocol, log_size)?;
    let batch = FullBatch::new::<Ledger>(Workload::Transfer, protocol, log_size)?;
    let (solved, transfers) = (batch.solve()?, batch.requests() as u32);

    progress!("The ledger's proofs on {device}");
    let prover = Prover::new(device, slice::from_ref(&key))?;
    let (lanes, before) = (prover.lanes(), prover.usage().stages);
    let turns = if bench.has_card() { bench.pick([1, 5, 20]) } else { 1 };
    let ((), seconds) = timed(|| {
        thread::scope(|scope| {
            let lane = || (0..turns).try_for_each(|_| solved.prove(&prover, 0));
            let running: Vec<_> = (0..lanes).map(|_| scope.spawn(lane)).collect();
            running.into_iter().try_for_each(joined)
        })
    })?;

    let (proofs, constraints) = (lanes * turns, key.r1cs().constraints());
    let seconds_per_proof = seconds / proofs as f64;
    Ok(Figures {
        log_size,
        constraints,
        transfers,
        lanes,
        proofs,
        seconds_per_proof,
        constraints_per_second: constraints as f64 / seconds_per_proof,
        transfers_per_second: f64::from(transfers) / seconds_per_proof,
        stages: Stages::between(&[before], &[prover.usage().stages]),
    })
}
