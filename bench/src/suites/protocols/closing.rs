//! The time from a seal to `final` in a real daemon, for a store and for a hundredth of it.
//!
//! Under protocol 1 the epoch's batches have their proofs before the seal. Under protocol 2 they
//! cannot, so the time includes them.

use anyhow::Result;
use serde::Serialize;
use sumac_circuits::sizes::accesses;
use sumac_keys::Sizes;
use sumac_protocol::keys::Protocol;

use crate::{
    Bench, Distribution, Size, Workload,
    load::{Clients, Load},
    measure::timed,
    service::{Keys, Service, sealed_on_demand},
};

/// Its requests touch the most keys for their cost, so the audit is most of what is timed.
const WORKLOAD: Workload = Workload::KvPut;

/// The requests of an epoch. Each touches 16 items and its client's record: about 100 keys in all.
const REQUESTS: u64 = 6;

/// The fewest items among which a request can choose its 16.
const MIN_ITEMS: u64 = 20;

#[derive(Serialize)]
pub struct Closing {
    pub protocol: Protocol,
    pub records: u64,
    /// The accesses in an epoch. Two of them may be to one key.
    pub accesses: u64,
    /// The median of `epoch_seconds`.
    pub seconds: f64,
    pub epoch_seconds: Vec<f64>,
}

/// Times the epochs of a store of a hundredth of `items`, and then of a store of them all.
pub fn measure(bench: &Bench, protocol: Protocol, items: u64) -> Result<[Closing; 2]> {
    let app = WORKLOAD.app();
    let sizes = match (bench.conditions.size, bench.has_card()) {
        (Size::Tiny, _) => Sizes::smallest(app),
        (Size::Full, true) => Sizes { request: vec![18], ..Sizes::production() },
        _ => Sizes { audit: 16, ..Sizes::small(app) },
    };
    let keys = Keys::generate(&bench.platform.secrets, app, &sizes.under(protocol))?;
    Ok([close(bench, &keys, (items / 100).max(MIN_ITEMS))?, close(bench, &keys, items)?])
}

fn close(bench: &Bench, keys: &Keys, items: u64) -> Result<Closing> {
    let (protocol, requests) = (keys.set.protocol(), bench.pick([1, REQUESTS, REQUESTS]));
    // Protocol 1's audit is long, and is the same work in every epoch.
    let epochs = if protocol == Protocol::SetHash { 1 } else { bench.pick([1, 3, 5]) };
    let mut service = Service::start(keys, items, sealed_on_demand(bench.daemon_options()))?;
    let client = Clients { connections: 1, per_call: REQUESTS as usize };
    let mut epoch_seconds = Vec::new();
    for epoch in 1..=epochs {
        progress!("Closing epoch {epoch} under protocol {protocol}");
        let load = Load::sign(&mut service, (WORKLOAD, Distribution::Uniform), requests, client)?;
        load.send(&service)?;
        epoch_seconds.push(timed(|| service.close_epoch())?.1);
    }
    service.verify(epochs * requests, &bench.conditions.backend)?;

    let mut sorted = epoch_seconds.clone();
    sorted.sort_by(f64::total_cmp);
    Ok(Closing {
        protocol,
        records: service.population.records(),
        accesses: requests * accesses(keys.app) as u64,
        seconds: sorted[sorted.len() / 2],
        epoch_seconds,
    })
}
