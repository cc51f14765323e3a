//! An attempt at an epoch, and its commitments and proofs in the store.
//!
//! An attempt's masks hide the proofs' sums under one pair of challenges only. Three rules see to that.
//!
//! 1. An attempt is durable before anything is derived from it, and its nonce is random.
//! 2. The epoch's leaf, which gives the challenges, is stored with the attempt before any sum is
//!    computed. If the leaf ever comes out otherwise, for whatever reason, the attempt is over.
//! 3. A store that may be older than its service could lack that leaf, so it
//!    [forgets](crate::service::stored::forget_unclosed) its attempts.
//!
//! Each result is stored under its attempt's nonce, so one that comes late cannot enter a later attempt.
//! A stage that starts again can queue a job twice, so a result is never replaced: the challenges may
//! have been drawn from it.
//!
//! The store's one writer reads every result again to remove it, so results are small. A batch's receipt
//! tree is large and the same in every attempt, and is no result.
//!
//! See docs/protocol-2.md#hiding.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sumac_protocol::{
    encoding::{Hash, Transcript},
    memory::epoch_sum::{hiding::Attempt, terms::Challenges},
    proof::Commitment,
    service::EpochNumber,
    trace::BatchStatement,
};
use sumac_storage::{Store, StoreError, Table};

use crate::{
    epochs::store::MISSING,
    service::{
        Service,
        stored::{Cut, Put, Tables, chunk_key, encode},
    },
};

/// The attempt in force at an unclosed epoch.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct StoredAttempt {
    attempt: Attempt,
    /// The leaf from which its challenges were drawn, once they have been.
    drawn: Option<Hash>,
}

/// Begins and ends attempts. Its lock keeps two threads from each beginning one at the same epoch.
#[derive(Default)]
pub(super) struct Attempts(Mutex<()>);

impl Attempts {
    /// The attempt in force at `epoch`. If there is none, this begins one durably.
    pub fn current(&self, store: &Store, epoch: u64) -> Result<Attempt, StoreError> {
        let _alone = self.0.lock();
        if let Some(stored) = load(store, epoch)? {
            return Ok(stored.attempt);
        }
        let attempt = Attempt::fresh(EpochNumber(epoch));
        store.save(Table::Chunks, &key(epoch), &StoredAttempt { attempt, drawn: None })?;
        Ok(attempt)
    }

    /// Durably ties `attempt` to the epoch's `leaf`, and returns the challenges. Returns `None` if the
    /// attempt is over, or is tied to another leaf.
    pub fn draw(
        &self,
        service: &Service,
        attempt: Attempt,
        leaf: Hash,
    ) -> Result<Option<Challenges>, StoreError> {
        let (_alone, store, epoch) = (self.0.lock(), &service.store, attempt.epoch.0);
        match load(store, epoch)?.filter(|stored| stored.attempt == attempt) {
            Some(StoredAttempt { drawn: None, .. }) => {
                let tied = StoredAttempt { attempt, drawn: Some(leaf) };
                store.save(Table::Chunks, &key(epoch), &tied)?;
            }
            Some(StoredAttempt { drawn: Some(drawn), .. }) if drawn == leaf => {}
            _ => return Ok(None),
        }
        Ok(Some(Challenges::draw(service.identity.id, leaf)))
    }

    /// Ends the attempt at `epoch`, and removes all its results.
    pub fn abandon(&self, store: &Store, epoch: u64) -> Result<(), StoreError> {
        let _alone = self.0.lock();
        store.remove(Table::Chunks, &chunk_key(epoch, 0), &chunk_key(epoch + 1, 0))
    }
}

fn load(store: &Store, epoch: u64) -> Result<Option<StoredAttempt>, StoreError> {
    // A write that has failed may still be made, and must not change the attempt after it is read.
    store.sync_all()?;
    store.load(Table::Chunks, &key(epoch))
}

fn key(epoch: u64) -> Vec<u8> {
    [&epoch.to_be_bytes()[..], b"a"].concat()
}

/// One of an epoch's proofs.
#[derive(Clone, Copy, Serialize)]
pub(super) enum Subject {
    Batch(Cut),
    /// The audit's proof of this index. The node proofs come first.
    Audit(usize),
}

/// What is stored of a proof.
#[derive(Clone, Copy, Serialize)]
pub(super) enum Item {
    /// Its [`Committed`].
    Commitment,
    /// Its `Attestation`.
    Proof,
}

/// The result of a proof's first round.
#[derive(Serialize, Deserialize)]
pub(super) struct Committed {
    /// The statement of a batch. An audit's statement follows from its commitment.
    pub statement: Option<BatchStatement>,
    pub commitment: Commitment,
}

/// Where the results for one proof of one attempt are stored.
#[derive(Clone, Copy)]
pub(super) struct Results {
    pub attempt: Attempt,
    pub subject: Subject,
}

impl Results {
    /// Loads an item that is known to have been written.
    pub fn require<T: DeserializeOwned>(self, store: &Store, item: Item) -> Result<T, StoreError> {
        store.load(Table::Chunks, &self.key(item))?.ok_or(MISSING)
    }

    pub fn has(self, store: &Store, item: Item) -> Result<bool, StoreError> {
        Ok(store.get(Table::Chunks, &self.key(item))?.is_some())
    }

    /// Stores `value` as the `item`, in one write with `also`, unless the item is there already.
    pub fn keep_first(
        self,
        store: &Store,
        item: Item,
        value: &impl Serialize,
        also: Option<Put>,
    ) -> Result<(), StoreError> {
        let _alone = store.lock([&Transcript::new("results").bytes(self.key(item)).finish().0]);
        // A write that has failed may still be made, and would then be the first.
        store.sync_if_failing()?;
        if self.has(store, item)? {
            return Ok(());
        }
        let mut entries = vec![(Table::Chunks, self.key(item), encode(value))];
        entries.extend(also);
        store.put(&entries)
    }

    fn key(self, item: Item) -> Vec<u8> {
        let Attempt { epoch, nonce } = self.attempt;
        [&epoch.0.to_be_bytes()[..], b"r", &nonce.0, &encode(&(self.subject, item))].concat()
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use sumac_storage::StoreKey;

    use super::*;

    #[test]
    fn of_several_results_for_one_proof_only_the_first_is_ever_stored() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::create(folder.path(), &StoreKey::new(&[0; 32])).unwrap();
        let attempt = Attempt::fresh(EpochNumber(1));
        let results = Results { attempt, subject: Subject::Audit(0) };
        let keep = |value: u8| {
            let also = (Table::Notes, b"also".to_vec(), encode(&value));
            results.keep_first(&store, Item::Commitment, &value, Some(also)).unwrap();
            let also = store.load(Table::Notes, b"also").unwrap().unwrap();
            [results.require::<u8>(&store, Item::Commitment).unwrap(), also]
        };
        let seen = thread::scope(|scope| {
            [1, 2, 3, 4]
                .map(|value| scope.spawn(move || keep(value)))
                .map(|job| job.join().unwrap())
        });
        let first = [seen[0][0]; 2];
        assert_eq!((seen, keep(5)), ([first; 4], first));

        results.keep_first(&store, Item::Proof, &6u8, None).unwrap();
        assert_eq!(results.require::<u8>(&store, Item::Proof).unwrap(), 6);
    }
}
