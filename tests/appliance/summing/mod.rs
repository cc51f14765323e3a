//! Protocol 2's pipeline: commit, seal, challenge, prove, verify.

mod attempts;
mod sealing;
mod upgrading;

use serde_json::Value;
use sumac_prover_daemon::{Options, ops::monitor::Status};

use crate::harness::*;

/// An empty ledger on protocol 2.
fn ledger(change: impl FnOnce(&mut Options)) -> Service {
    use_protocol(Protocol::EpochSum);
    Service::with(&LEDGER_KEYS, change)
}

fn status(service: &Service) -> Status {
    service.daemon.as_ref().unwrap().status()
}

/// The number of proofs that this daemon's devices have made.
fn proofs_made(service: &Service) -> u64 {
    status(service).fleet.workers.iter().map(|worker| worker.tally.proofs).sum()
}

/// The number of proofs in the service's trace, which has to verify.
fn proofs_served(service: &Service) -> u64 {
    let trace = service.trace();
    verify(&trace).unwrap();
    let entries = trace.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let lists = ["/epoch/batches", "/epoch/tree/nodes", "/epoch/tree/leaves"];
    let length =
        |entry: &Value, list| entry.pointer(list).map_or(0, |l| l.as_array().unwrap().len());
    entries.flat_map(|entry| lists.map(|list| length(&entry, list) as u64)).sum()
}
