//! The pipeline under Spice's memory check, which proves first and seals afterwards.
//!
//! A batch is proved as soon as it is cut, whether or not its epoch is sealed. Once the epoch is sealed,
//! its snapshot is audited. Once its batches and chunks all have proofs, it is closed.

mod closer;
pub(crate) mod statement;

use std::io;

use sumac_circuits::request::BatchOutput;
use sumac_protocol::encoding::elements;

use super::{
    Pool, cut,
    sealer::{self, Schedule},
    stage::{self, Failure},
    store,
};
use crate::{
    ServiceOptions,
    service::{
        limit::EpochLimit,
        stored::{Cut, ProvenBatch, StoredBatch},
    },
};

/// Starts the stages that lead from the journal to closed epochs.
pub(super) fn start(pool: &Pool, options: &ServiceOptions, limit: EpochLimit) -> io::Result<()> {
    let (batch_deadline, schedule) = (options.batch_deadline, Schedule::of(options, limit));
    let (service, batches, epochs) = (&pool.service, pool.clone(), pool.clone());
    stage::start("batcher", service, move |service| {
        cut::run(service, batch_deadline, |cut| prove_batch(&batches, cut))
    })?;
    stage::start("sealer", service, move |service| sealer::run(service, schedule))?;
    stage::start("closer", service, move |_| closer::run(&epochs))
}

fn prove_batch(pool: &Pool, cut: Cut) -> Result<(), Failure> {
    let (key, circuit) = store::batch_circuit(&pool.service, cut)?;
    let name = format!("the batch from request {}", cut.first);
    pool.submit(name, key, circuit, cut.count.into(), move |service, output, proof| {
        let BatchOutput { statement, delta, tree } = output;
        let levels = tree.levels.iter().map(|level| elements(level)).collect();
        let proven = ProvenBatch { statement: statement.clone(), proof, delta: *delta, levels };
        Ok(store::save_batch(service, &StoredBatch { cut, proven: Some(proven) })?)
    })
}
