//! Reading a batch's requests, and storing the batch.

use sumac_circuits::request::RequestCircuit;
use sumac_protocol::{
    keys::{CircuitKey, Role},
    service::EpochNumber,
};
use sumac_storage::{StoreError, Table};

use crate::service::{
    Service,
    stored::{Cut, JournalEntry, StoredBatch, Tables, decode},
};

pub(super) const MISSING: StoreError = StoreError::Damaged("part of an epoch is missing");

/// A batch's key, and its circuit over the requests in the journal.
pub(super) fn batch_circuit(
    service: &Service,
    cut: Cut,
) -> Result<(&CircuitKey, RequestCircuit<'static>), StoreError> {
    let Cut { epoch, first, size, .. } = cut;
    let key = service.circuits(Role::Request).find(|key| key.size == size);
    let key = key.ok_or(StoreError::Damaged("a batch of a size that has no key"))?;
    let entries = service.store.entries(first..=cut.last())?;
    let steps = entries.iter().map(|bytes| decode::<JournalEntry>(bytes).map(|entry| entry.step));
    let circuit = RequestCircuit {
        app: service.app,
        size,
        capacity: key.capacity as usize,
        identity: service.identity,
        blinder: service.blinder.clone(),
        epoch: EpochNumber(epoch),
        first,
        steps: steps.collect::<Result<_, _>>()?,
    };
    Ok((key, circuit))
}

/// Stores a batch that has just been cut or has just been proved, and then announces that.
pub(super) fn save_batch(service: &Service, batch: &StoredBatch) -> Result<(), StoreError> {
    let StoredBatch { cut, proven } = batch;
    service.store.save(Table::Batches, &cut.first.to_be_bytes(), batch)?;
    service.mark(|marks| if proven.is_some() { marks.prove(cut) } else { marks.count(cut) });
    Ok(())
}
