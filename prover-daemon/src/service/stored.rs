//! What the daemon keeps in the store, encoded with postcard. It is all part of the store's format,
//! so no field here may change without a new version and a migration.
//!
//! | Table | Key | Value |
//! |---|---|---|
//! | journal | sequence number | [`JournalEntry`] |
//! | index | `j`, the last 16 bytes of a request's id | [`Found`] |
//! | index | `r`, home key, reference | [`Found`] |
//! | index | `n`, home key, nonce | [`Found`] |
//! | index | `p`, home key, sequence number | nothing: in a confidential app, the home may see that request |
//! | index | `a`, the app's key | the app's value |
//! | index | `t`, and more | protocol 2's tree: see `epochs/epoch_sum/tree/format.rs` |
//! | batches | first sequence number | [`StoredBatch`] |
//! | chunks | epoch, position | [`StoredChunk`] |
//! | chunks | epoch, `a` | under protocol 2, the attempt at an unclosed epoch, and the leaf that gave its challenges |
//! | chunks | epoch, `r`, an attempt's nonce, a proof, an item | that proof's commitment, with a batch's statement, or its attestation: see `epochs/epoch_sum/attempt.rs` |
//! | chunks | a key after all those | [`Outline`], once this service has added to its log in format 2 |
//! | epochs | number | [`StoredEpoch`] |
//! | log | position, from 1 | [`LogEntry`] |
//! | notes | `audit`, an epoch | under protocol 2, the closed epoch's [`TreeAudit`] |
//! | notes | `cosignatures`, a checkpoint's size | cosigners' signature lines |
//! | notes | `changes`, an epoch, a chunk's position | the chunk's Δ, in a published service |
//! | notes | `faults`, a job's name | how many faults of a GPU it has been through, and the last one's cause |
//! | notes | `followed`, a number | an epoch that ran elsewhere, but for its Δ: see [`followed_entries`] |
//! | notes | `inherited` | [`Inheritance`], after a takeover |
//! | notes | `opened` | the latest epoch that has had a request, and the time of its first |
//! | notes | `receipts`, a batch's first sequence number | under protocol 2, the batch's receipt tree, from the leaves up |
//! | notes | `service` | the service's id |
//! | notes | `preloaded` | the opening of a declared starting state |
//!
//! Entries that format 1 wrote stay as they are. They have `i` and the whole id in place of `j` and half
//! of it, and each has a signer, and after that 32 bytes that nothing reads.

use std::{borrow::Borrow, collections::BTreeMap};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sumac_circuits::{execute::Step, slot::Record};
use sumac_protocol::{
    F,
    commitment::PointOpening,
    encoding::{Bytes, Element, Hash},
    memory::{epoch_sum::audit::TreeAudit, set_hash::changes::Changes},
    name::Name,
    trace::{
        Attestation, Batch, BatchStatement, Chunk, Combination, Epoch, EpochStatement,
        upgrade::Upgrade,
    },
    verifier::Progress,
};
use sumac_storage::{Key, Store, StoreError, Table};

const UNDECODABLE: StoreError = StoreError::Damaged("a value that cannot be decoded");

/// A table, a key and its new value.
pub type Put = (Table, Vec<u8>, Vec<u8>);

/// A request that has run.
#[derive(Serialize, Deserialize)]
pub struct JournalEntry {
    pub id: Element,
    pub step: Step,
    pub response: Vec<Element>,
    /// The request as a receipt shows it, in JSON. Since format 2 its signature is only in `step`.
    pub request: String,
    /// Whether its slot passes something on, so that the next request has to be in its batch.
    pub carries: bool,
}

impl From<JournalEntry> for Vec<u8> {
    fn from(entry: JournalEntry) -> Self {
        encode(&entry)
    }
}

/// Where the index says that a request is.
pub struct Found {
    pub seq: u64,
    /// Its signer, which a confidential app keeps here. A stranger is then turned away without a read
    /// of the journal, whose time would show that the request has run.
    pub signer: Option<Element>,
}

impl Found {
    pub fn encode(&self) -> Vec<u8> {
        self.signer.map_or_else(|| encode(&self.seq), |signer| encode(&(self.seq, signer)))
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, StoreError> {
        let (seq, rest) = postcard::take_from_bytes(bytes).map_err(|_| UNDECODABLE)?;
        Ok(Self { seq, signer: (!rest.is_empty()).then(|| decode(rest)).transpose()? })
    }
}

/// Where a batch was cut. This is durable before the batch is proved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cut {
    pub epoch: u64,
    pub first: u64,
    pub count: u32,
    pub size: u8,
}

impl Cut {
    pub fn last(&self) -> u64 {
        self.first + u64::from(self.count) - 1
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredBatch {
    pub cut: Cut,
    /// Under protocol 2 this is written just before the epoch is, and counts only once the epoch is.
    pub proven: Option<ProvenBatch>,
}

#[derive(Serialize, Deserialize)]
pub struct ProvenBatch {
    pub statement: BatchStatement,
    pub proof: Attestation,
    /// The opening of `statement.delta`. It is zero under protocol 2.
    pub delta: PointOpening,
    /// The receipt tree, from the leaves up. Protocol 2 stores the tree apart, long before there is a
    /// proof, so this is empty until [`Tables::with_receipts`] fills it.
    pub levels: Vec<Vec<Element>>,
}

impl ProvenBatch {
    /// The batch as a trace holds it. Unless the trace is `compact`, the batch needs its receipt tree.
    pub fn into_entry(self, compact: bool) -> Batch {
        let Self { statement, proof, levels, .. } = self;
        let mut leaves = levels.into_iter().next().filter(|_| !compact);
        if let Some(leaves) = &mut leaves {
            leaves.truncate(statement.count as usize);
        }
        Batch { statement, proof, leaves }
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredChunk {
    pub chunk: Chunk,
    pub all: PointOpening,
    pub live: PointOpening,
}

/// A closed epoch, but for its batches. It is read for each receipt, so protocol 2's audit is kept apart.
#[derive(Serialize, Deserialize)]
pub struct StoredEpoch {
    pub statement: EpochStatement,
    pub first: u64,
    pub chunks: Vec<Chunk>,
    pub balance: Vec<Combination>,
    pub state: Vec<Combination>,
    pub checkpoint: String,
    /// Each batch's first sequence number, and its leaf in the epoch's tree.
    pub batches: Vec<(u64, Hash)>,
    /// The path from the epoch's statement to the checkpoint's root.
    pub log_path: Vec<Hash>,

    /// The opening of the new state. It is zero under protocol 2.
    pub opening: PointOpening,
}

/// A statement of the log, after genesis: an upgrade, or else the epoch that `progress` ends with.
#[derive(Serialize, Deserialize)]
pub struct LogEntry {
    pub leaf: Hash,
    pub upgrade: Option<Upgrade>,
    /// Where a verifier stands after it.
    pub progress: Progress,
    pub checkpoint: String,
}

impl LogEntry {
    /// The write that stores the statement at its position in the log.
    pub fn to_put(&self) -> Put {
        (Table::Log, (self.progress.log.size() - 1).to_be_bytes().to_vec(), encode(self))
    }
}

/// The statements that a start has to read: each upgrade, and the last one. For each position, it has
/// the SHA-256 of what is stored there.
#[derive(Serialize, Deserialize)]
pub struct Outline(pub BTreeMap<u64, Hash>);

impl Outline {
    pub const KEY: &[u8] = &[0xff; 17];
}

/// What a service had from its earlier operators when it was taken over.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Inheritance {
    /// The requests that they ran, for which the journal has no entries.
    pub requests: u64,
    /// The epochs of which not even the proofs are here.
    pub epochs_unseen: u64,
    /// The opening of the state that they left.
    pub opening: PointOpening,
}

impl Inheritance {
    pub const KEY: &[u8] = b"inherited";
}

/// The entries that keep an epoch which ran elsewhere. Only a published service has one, so it has no tree.
pub fn followed_entries(epoch: &Epoch) -> Vec<Put> {
    let Epoch { number, sealed_at, batches, chunks, changes, balance, state, checkpoint, .. } =
        epoch;
    let rest = encode(&(sealed_at, batches, chunks, balance, state, checkpoint));
    let changes =
        (0..).zip(changes).map(|(index, list)| (changes_key(*number, index), list.0.clone()));
    let entries = changes.chain([(followed_key(*number), rest)]);
    entries.map(|(key, value)| (Table::Notes, key, value)).collect()
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("every stored type has an encoding")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, StoreError> {
    postcard::from_bytes(bytes).map_err(|_| UNDECODABLE)
}

/// Typed access to the tables.
pub trait Tables: Borrow<Store> {
    fn load<T: DeserializeOwned>(&self, table: Table, key: &[u8]) -> Result<Option<T>, StoreError> {
        self.borrow().get(table, key)?.map(|bytes| decode(&bytes)).transpose()
    }

    fn save(&self, table: Table, key: &[u8], value: &impl Serialize) -> Result<(), StoreError> {
        self.borrow().put(&[(table, key.to_vec(), encode(value))])
    }

    /// The last value whose key is a number of at most `last`.
    fn up_to<T: DeserializeOwned>(&self, table: Table, last: u64) -> Result<Option<T>, StoreError> {
        let found = self.borrow().floor(table, &last.to_be_bytes())?;
        found.map(|(_, bytes)| decode(&bytes)).transpose()
    }

    fn batches_from(&self, first: u64) -> impl Iterator<Item = Result<StoredBatch, StoreError>> {
        self.borrow().scan(Table::Batches, &first.to_be_bytes()).map(|entry| decode(&entry?.1))
    }

    /// Returns `batch` with its receipt tree, if it has a proof.
    fn with_receipts(&self, mut batch: StoredBatch) -> Result<StoredBatch, StoreError> {
        if let Some(proven) = batch.proven.as_mut().filter(|proven| proven.levels.is_empty()) {
            let levels = self.load(Table::Notes, &receipts_key(batch.cut.first))?;
            proven.levels = levels.ok_or(StoreError::Damaged("a receipt tree is missing"))?;
        }
        Ok(batch)
    }

    fn inheritance(&self) -> Result<Option<Inheritance>, StoreError> {
        self.load(Table::Notes, Inheritance::KEY)
    }

    /// The Δ of each of an epoch's first `chunks` chunks.
    fn changes(&self, epoch: u64, chunks: usize) -> Result<Vec<Changes>, StoreError> {
        let load = |index| {
            let bytes = self.borrow().get(Table::Notes, &changes_key(epoch, index))?;
            bytes.map(Changes).ok_or(StoreError::Damaged("the changes of a chunk are missing"))
        };
        (0..chunks as u64).map(load).collect()
    }

    /// The audit of a closed epoch of protocol 2.
    fn audit(&self, epoch: u64) -> Result<TreeAudit, StoreError> {
        let audit = self.load(Table::Notes, &audit_key(epoch))?;
        audit.ok_or(StoreError::Damaged("the audit of a closed epoch is missing"))
    }

    /// The epoch of this number, if it ran elsewhere and was followed here.
    fn followed(&self, number: u64, compact: bool) -> Result<Option<Epoch>, StoreError> {
        let Some((sealed_at, mut batches, chunks, balance, state, checkpoint)) =
            self.load::<(_, Vec<Batch>, Vec<Chunk>, _, _, _)>(Table::Notes, &followed_key(number))?
        else {
            return Ok(None);
        };
        batches.iter_mut().filter(|_| compact).for_each(|batch| batch.leaves = None);
        let changes = self.changes(number, chunks.len())?;
        let tree = None;
        Ok(Some(Epoch {
            number,
            sealed_at,
            batches,
            chunks,
            changes,
            balance,
            state,
            tree,
            checkpoint,
        }))
    }
}

impl Tables for Store {}

/// The key under which a request's id is stored, and the one under which format 1 stored it.
///
/// Half of an id is enough: to take another's key is to find a preimage of 128 bits.
pub fn id_keys(id: F) -> [Vec<u8>; 2] {
    [id_key(id), [b"i", &id.to_bytes_be()[..]].concat()]
}

/// The one of [`id_keys`] under which a new request is indexed.
pub fn id_key(id: F) -> Vec<u8> {
    [b"j", &id.to_bytes_be()[16..]].concat()
}

pub fn reference_key(home: F, reference: &Name) -> Vec<u8> {
    [b"r", &home.to_bytes_be()[..], reference.as_str().as_bytes()].concat()
}

/// What the keys of all of a home's nonces begin with.
pub fn nonces_of(home: F) -> Vec<u8> {
    [b"n", &home.to_bytes_be()[..]].concat()
}

pub fn nonce_key(home: F, nonce: u64) -> Vec<u8> {
    [&nonces_of(home)[..], &nonce.to_be_bytes()].concat()
}

pub fn party_key(home: F, seq: u64) -> Vec<u8> {
    [b"p", &home.to_bytes_be()[..], &seq.to_be_bytes()].concat()
}

pub fn app_key(key: &[u8]) -> Vec<u8> {
    [b"a", key].concat()
}

pub fn cosignatures_key(size: u64) -> Vec<u8> {
    [&b"cosignatures"[..], &size.to_be_bytes()].concat()
}

pub fn chunk_key(epoch: u64, index: u64) -> Vec<u8> {
    [epoch.to_be_bytes(), index.to_be_bytes()].concat()
}

/// Removes every unclosed epoch's audit chunks, or under protocol 2 its attempt, from the store of a
/// service whose daemon is not running.
pub fn forget_unclosed(store: &Store) -> Result<(), StoreError> {
    store.remove(Table::Chunks, &[], &chunk_key(u64::MAX, 0))
}

pub fn audit_key(epoch: u64) -> Vec<u8> {
    [&b"audit"[..], &epoch.to_be_bytes()].concat()
}

pub fn receipts_key(first: u64) -> Vec<u8> {
    [&b"receipts"[..], &first.to_be_bytes()].concat()
}

pub fn changes_key(epoch: u64, index: u64) -> Vec<u8> {
    [&b"changes"[..], &chunk_key(epoch, index)].concat()
}

fn followed_key(epoch: u64) -> Vec<u8> {
    [&b"followed"[..], &epoch.to_be_bytes()].concat()
}

/// A record's value: each field in 32 big-endian bytes.
pub fn value_bytes(value: &[Element]) -> Vec<u8> {
    value.iter().map(|field| field.0.to_bytes_be()).collect::<Vec<_>>().into_flattened()
}

pub fn field(bytes: Key) -> Result<Element, StoreError> {
    Bytes(bytes).try_into().map_err(|_| StoreError::Damaged("a number outside the field"))
}

/// A record of `fields` fields, as the circuits take it.
pub fn record(stored: &sumac_storage::Record, fields: usize) -> Result<Record, StoreError> {
    if stored.value.len() != 32 * fields {
        return Err(StoreError::Damaged("a record of the wrong width"));
    }
    let value = stored.value.as_chunks().0.iter().copied().map(field).collect::<Result<_, _>>()?;
    Ok(Record { time: stored.time, value })
}
