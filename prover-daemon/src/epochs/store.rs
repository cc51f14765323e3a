//! Reading a batch's requests, and storing the batch.

use sumac_storage::{StoreError, Table};

use crate::service::{
    Service,
    stored::{Cut, JournalEntry, StoredBatch, Tables, decode},
};

/// The journal's entries for the requests of a batch.
pub(super) fn entries(service: &Service, cut: Cut) -> Result<Vec<JournalEntry>, StoreError> {
    service.store.entries(cut.first..=cut.last())?.iter().map(|bytes| decode(bytes)).collect()
}

/// Stores a batch that has just been cut or has just been proved, and then announces that.
pub(super) fn save_batch(service: &Service, batch: &StoredBatch) -> Result<(), StoreError> {
    let StoredBatch { cut, proven } = batch;
    service.store.save(Table::Batches, &cut.first.to_be_bytes(), batch)?;
    service.mark(|marks| if proven.is_some() { marks.prove(cut) } else { marks.count(cut) });
    Ok(())
}
