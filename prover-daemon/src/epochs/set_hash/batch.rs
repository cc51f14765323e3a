//! Having one batch proved.

use std::sync::Arc;

use sumac_circuits::request::{BatchOutput, RequestCircuit};
use sumac_protocol::{encoding::elements, keys::Role};
use sumac_storage::Table;

use crate::{
    epochs::{Failure, pool::Pool},
    service::{
        Service,
        stored::{Cut, JournalEntry, ProvenBatch, StoredBatch, Tables, decode},
    },
};

pub(in crate::epochs) fn prove(
    service: &Arc<Service>,
    pool: &Pool,
    cut: Cut,
) -> Result<(), Failure> {
    let entries = service.store.entries(cut.first..=cut.last())?;
    let steps = entries.iter().map(|bytes| decode(bytes).map(|entry: JournalEntry| entry.step));
    let circuit = RequestCircuit {
        app: service.app,
        size: cut.size,
        capacity: service
            .keys
            .circuits
            .iter()
            .find(|key| (key.role, key.size) == (Role::Request, cut.size))
            .map_or(0, |key| key.capacity as usize),
        identity: service.identity,
        blinder: service.blinder.clone(),
        epoch: cut.epoch,
        first: cut.first,
        steps: steps.collect::<Result<_, _>>()?,
    };
    let (name, service) = (format!("the batch from request {}", cut.first), service.clone());
    pool.submit(name, (Role::Request, cut.size), circuit, move |output, proof| {
        let BatchOutput { statement, delta, tree } = output;
        let levels = tree.levels.iter().map(|level| elements(level)).collect();
        let proven =
            Some(ProvenBatch { statement: statement.clone(), proof, delta: *delta, levels });
        service.store.save(
            Table::Batches,
            &cut.first.to_be_bytes(),
            &StoredBatch { cut, proven },
        )?;
        service.mark(|marks| marks.prove(&cut));
        Ok(())
    })
}
