//! Reading a request back from the journal.

use sumac_protocol::{encoding::scalars, receipt_tree};
use sumac_storage::StoreError;
use sumac_wire::Reported;

use super::{
    Service,
    stored::{JournalEntry, decode},
};

impl JournalEntry {
    /// The request as a receipt shows it.
    pub fn reported(&self) -> Result<Reported, StoreError> {
        let request = serde_json::from_str(&self.request).map_err(|_| UNREADABLE)?;
        Ok(Reported { signature: self.step.call.signature, ..request })
    }
}

pub(crate) const UNREADABLE: StoreError =
    StoreError::Damaged("a journal entry whose request cannot be read");

impl Service {
    /// The entry of a durable request.
    pub fn entry(&self, seq: u64) -> Result<JournalEntry, StoreError> {
        self.checked_entry(seq).inspect_err(|error| {
            if self.is_pruned(seq) && !error.halts() {
                self.mark(|marks| marks.archive_misses += 1);
            }
        })
    }

    /// Nothing scrubs the archive. So an entry from there also has to be the one that its batch has
    /// proved, and not one that another copy of the service wrote under the same key.
    fn checked_entry(&self, seq: u64) -> Result<JournalEntry, StoreError> {
        let entry: JournalEntry = decode(&self.store.entries(seq..=seq)?[0])?;
        if self.is_pruned(seq) {
            let (id, response) = (entry.id.0, scalars(&entry.response));
            let leaf = receipt_tree::leaf(seq, id, &response, self.blinder.salt(seq, id));
            let proved = self.batch_of(seq)?.and_then(|batch| {
                batch.proven?.levels.first()?.get((seq - batch.cut.first) as usize).copied()
            });
            if proved.is_none_or(|proved| proved.0 != leaf) {
                tracing::error!(seq, "the archive holds a request of another history");
                return Err(StoreError::Pruned(seq));
            }
        }
        Ok(entry)
    }

    /// Whether a request is only in the archive.
    pub fn is_pruned(&self, seq: u64) -> bool {
        seq <= self.store.pruned().requests()
    }
}
