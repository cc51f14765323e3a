//! The pipeline under Spice's memory check, which proves first and seals afterwards.
//!
//! A batch is proved as soon as it is cut, whether or not its epoch is sealed. Once the epoch is sealed,
//! its snapshot is audited. Once its batches and chunks all have proofs, it is closed.

mod closer;
pub(crate) mod statement;

use std::io;

use sumac_circuits::request::{BatchOutput, RequestCircuit};
use sumac_protocol::{encoding::elements, keys::Role, service::EpochNumber};
use sumac_storage::StoreError;

use super::{
    Pool, cut, sealer,
    stage::{self, Failure},
    store,
};
use crate::{
    ServiceOptions,
    service::stored::{Cut, ProvenBatch, StoredBatch},
};

/// Starts the stages that lead from the journal to closed epochs.
pub(super) fn start(pool: &Pool, options: &ServiceOptions) -> io::Result<()> {
    let ServiceOptions { batch_deadline, epoch_interval, epoch_requests, .. } = *options;
    let (service, batches, epochs) = (&pool.service, pool.clone(), pool.clone());
    stage::start("batcher", service, move |service| {
        cut::run(service, batch_deadline, |cut| prove_batch(&batches, cut))
    })?;
    stage::start("sealer", service, move |service| {
        sealer::run(service, epoch_interval, epoch_requests)
    })?;
    stage::start("closer", service, move |_| closer::run(&epochs))
}

fn prove_batch(pool: &Pool, cut: Cut) -> Result<(), Failure> {
    let (service, Cut { epoch, first, size, .. }) = (&pool.service, cut);
    let steps = store::entries(service, cut)?.into_iter().map(|entry| entry.step).collect();
    let key = service.circuits(Role::Request).find(|key| key.size == size);
    let key = key.ok_or(StoreError::Damaged("a batch of a size that has no key"))?;
    let (app, identity, blinder) = (service.app, service.identity, service.blinder.clone());
    let capacity = key.capacity as usize;
    let circuit = RequestCircuit {
        app,
        size,
        capacity,
        identity,
        blinder,
        epoch: EpochNumber(epoch),
        first,
        steps,
    };
    let name = format!("the batch from request {first}");
    pool.submit(name, key, circuit, cut.count.into(), move |service, output, proof| {
        let BatchOutput { statement, delta, tree } = output;
        let levels = tree.levels.iter().map(|level| elements(level)).collect();
        let proven = ProvenBatch { statement: statement.clone(), proof, delta: *delta, levels };
        Ok(store::save_batch(service, &StoredBatch { cut, proven: Some(proven) })?)
    })
}
