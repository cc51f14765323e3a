//! A replica: it follows a published service by verifying its epochs, and executes nothing.
//!
//! Its folder is a service's, with `replica.json` in place of `genesis.json` and with no signing key
//! or proving keys. So to [promote](Replica::promote) it moves no record.
//!
//! # Why a crash is safe
//!
//! An epoch's records, its entry and the verifier's place after it are one atomic write. So the store
//! always holds the state at the end of some verified epoch, and the place from which to go on.

mod http;
mod takeover;

use std::{
    io::{self, BufRead},
    sync::Arc,
};

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use sumac_framework::app::{AnyApp, Registry};
use sumac_host::{files::PUBLIC, json::write_json};
use sumac_keys::KeyError;
use sumac_protocol::{
    encoding::{Element, elements},
    memory::set_hash::changes::{Change, ChangesError},
    service::{AppRules, Mode},
    trace::{Entry, Genesis},
    verifier::{Bookmark, Progress, Rejection, TraceError, Trust, follow_trace},
};
use sumac_storage::{Key, Record, Seal, Store, StoreError, Table};

use crate::{
    StartError,
    folder::{
        Folder, FolderError,
        files::{VERSION, read_versioned},
    },
    service::{
        find_app,
        history::History,
        stored::{self, LogEntry, Tables, followed_entries},
        trace::{Pieces, line},
    },
};

pub use self::{
    http::ReplicaHealth,
    takeover::{Standing, take_over},
};

/// The longest genesis entry.
const MAX_GENESIS_BYTES: u64 = 16 << 20;

/// Why a replica cannot start, go on, or take over.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ReplicaError {
    #[error(transparent)]
    Start(#[from] StartError),
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error(transparent)]
    Keys(#[from] KeyError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Trace(#[from] TraceError),
    #[error("{0}")]
    Source(String),
    #[error("a list of changes is malformed: {0}")]
    Changes(#[from] ChangesError),
    #[error("the service is private: its trace does not show its state")]
    Private,
    #[error("the service starts from records that its trace does not show")]
    Preloaded,
    #[error("the folder holds no replica: run `sumac replica follow` first")]
    Missing,
    #[error("a promotion was cut short: run `sumac replica promote` again")]
    Promoting,
    #[error(
        "the records are not those of the state that was proved: some change is missing, false or \
         out of order"
    )]
    OtherState,
    #[error("these are not the proving keys that the service's genesis names")]
    OtherKeys,
}

impl From<Rejection> for ReplicaError {
    fn from(rejection: Rejection) -> Self {
        Self::Trace(rejection.into())
    }
}

/// How far a replica has come with an epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The epoch has passed the verifier's five checks.
    Verified,
    /// The epoch's changes are durable.
    Applied,
}

/// A record, as of some verified epoch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicatedRecord {
    /// The record's key.
    pub key: Element,
    /// The last request that touched it.
    pub time: u64,
    /// The record's fields.
    pub value: Vec<Element>,
}

/// What came of following, most recently.
#[derive(Default)]
struct Trouble {
    followed_at: Option<u64>,
    reason: Option<String>,
    rejected: bool,
}

/// `replica.json`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Followed {
    version: u32,
    genesis: Genesis,
}

/// A copy of a published service's records, as of its last verified epoch.
pub struct Replica {
    app: &'static dyn AnyApp,
    folder: Folder,
    genesis: Genesis,
    store: Store,
    /// Held to write while the store changes, so that a read sees one epoch's records.
    history: RwLock<History>,
    trouble: Mutex<Trouble>,
}

impl Replica {
    /// Makes an empty replica in `folder`, of the service whose genesis starts `trace`.
    pub fn create(
        folder: &Folder,
        registry: &Registry,
        trust: &Trust,
        trace: impl BufRead,
    ) -> Result<Self, ReplicaError> {
        folder.require_free()?;
        let (mut line, mut genesis) = (Vec::new(), None);
        let unreadable =
            |error: io::Error| TraceError::Unreadable { line: 1, reason: error.to_string() };
        trace.take(MAX_GENESIS_BYTES).read_until(b'\n', &mut line).map_err(unreadable)?;
        let rules = |name: &str| registry.find(name).map(|app| app as &dyn AppRules);
        follow_trace(&line[..], trust, rules, None, &mut |verifier, _, _| {
            genesis = Some(verifier.bookmark().genesis.clone());
        })?;
        let genesis = genesis.expect("a trace that verifies starts with genesis");

        // Nothing is made for a service that cannot have a replica.
        require_replicable(&genesis)?;
        let _exclusive = folder.claim()?;
        let replica = Self::new(folder, registry, genesis.clone(), true)?;
        if replica.store.durable().0 > 0 {
            return Err(FolderError::Taken(folder.path().to_owned()).into());
        }
        write_json(&folder.replica_mark(), PUBLIC, &Followed { version: VERSION, genesis })
            .map_err(FolderError::from)?;
        Ok(replica)
    }

    /// Opens the replica in `folder`, where it last stopped.
    pub fn open(folder: &Folder, registry: &Registry) -> Result<Self, ReplicaError> {
        if !folder.is_replica() {
            folder.require_free()?;
            return Err(ReplicaError::Missing);
        }
        let Followed { genesis, .. } = read_versioned(&folder.replica_mark())?;
        Self::new(folder, registry, genesis, false)
    }

    fn new(
        folder: &Folder,
        registry: &Registry,
        genesis: Genesis,
        create: bool,
    ) -> Result<Self, ReplicaError> {
        let app = find_app(registry, &genesis.charter.app)?;
        require_replicable(&genesis)?;
        let mut history = History::new(&genesis, app)?;
        let store = if create {
            folder.secret_or_new("blinding.key")?;
            Store::create(&folder.store(), &folder.store_key()?)?
        } else {
            Store::open(&folder.store(), &folder.store_key()?)?
        };
        store.require_trusted()?;
        history.load(&store)?;
        let (folder, history, trouble) = (folder.clone(), RwLock::new(history), Mutex::default());
        Ok(Self { app, folder, genesis, store, history, trouble })
    }

    /// Returns how far the replica has verified and applied the service's trace.
    pub fn progress(&self) -> Progress {
        self.history.read().bookmark.progress.clone()
    }

    /// The record under `key`, unless it is absent.
    pub fn record(&self, key: Element) -> Result<Option<ReplicatedRecord>, StoreError> {
        let key = key.0.to_bytes_be();
        self.store.record(&key)?.map(|record| self.shown((key, record))).transpose()
    }

    /// Verifies what `trace` adds to what the replica has, and applies each entry that holds. After
    /// genesis the trace may leave out the statements that the replica has.
    pub fn follow(&self, trace: impl BufRead, trust: &Trust) -> Result<(), ReplicaError> {
        self.follow_watched(trace, trust, &mut |_| ())
    }

    /// Follows `trace` as [`Self::follow`] does, and tells `watch` as each epoch gets further.
    pub fn follow_watched(
        &self,
        trace: impl BufRead,
        trust: &Trust,
        watch: &mut dyn FnMut(Stage),
    ) -> Result<(), ReplicaError> {
        if self.store.inheritance()?.is_some() {
            return Err(ReplicaError::Promoting);
        }
        // A write that failed may be made yet, and has then been verified already.
        self.change(Store::sync_all)?;
        let (start, mut applied) = (self.history.read().bookmark.clone(), Ok(()));
        let rules = |_: &str| Some(self.app as &dyn AppRules);
        let verified = follow_trace(trace, trust, rules, Some(start), &mut |after, entry, _| {
            if applied.is_ok() {
                applied = self.apply(entry, after.bookmark(), watch);
            }
        });
        applied?;
        Ok(verified.map(drop)?)
    }

    /// Stores an entry that has been verified, and where the verifier stands `after` it.
    fn apply(
        &self,
        entry: &Entry,
        after: &Bookmark,
        watch: &mut dyn FnMut(Stage),
    ) -> Result<(), ReplicaError> {
        let logged = |leaf, upgrade| {
            let (progress, checkpoint) = (after.progress.clone(), after.checkpoint.clone());
            LogEntry { leaf, upgrade, progress, checkpoint }.to_put()
        };
        let epoch = match entry {
            Entry::Epoch(epoch) => epoch,
            Entry::Upgrade(upgrade) => {
                let entry = logged(upgrade.leaf(self.genesis.id()), Some(upgrade.clone()));
                return self.change(|store| store.put(&[entry]));
            }
            _ => return Ok(()),
        };
        watch(Stage::Verified);
        let mut records = Vec::new();
        for changes in &epoch.changes {
            records.extend(changes.unpack(self.app.shape().value_fields)?.iter().map(to_stored));
        }
        let mut entries = followed_entries(epoch);
        entries.push(logged(epoch.statement().leaf(), None));
        let (last, changed) = (after.progress.requests, records.len());
        let seal = Seal { epoch: epoch.number, last, sealed_at: epoch.sealed_at };
        self.change(|store| store.adopt(seal, records, entries))?;
        tracing::info!(epoch = epoch.number, last, changed, "applied an epoch");
        watch(Stage::Applied);
        Ok(())
    }

    fn change(
        &self,
        write: impl FnOnce(&Store) -> Result<(), StoreError>,
    ) -> Result<(), ReplicaError> {
        let mut history = self.history.write();
        write(&self.store)?;
        Ok(history.load(&self.store)?)
    }

    /// The trace that it has followed, from the position `from`. Only an operator can sign an end
    /// mark, so there is none.
    fn trace(self: Arc<Self>, compact: bool, from: u64) -> Pieces {
        let genesis = line(&Entry::Genesis(Box::new(self.genesis.clone())));
        let statements = (from.max(1)..self.progress().log.size()).map(move |position| {
            let LogEntry { upgrade, progress, .. } =
                self.store.load(Table::Log, &position.to_be_bytes())?.ok_or(MISSING)?;
            Ok(line(&match upgrade {
                Some(upgrade) => Entry::Upgrade(upgrade),
                None => {
                    Entry::Epoch(self.store.followed(progress.epochs, compact)?.ok_or(MISSING)?)
                }
            }))
        });
        Box::new([Ok(genesis)].into_iter().chain(statements))
    }

    fn shown(&self, (key, record): (Key, Record)) -> Result<ReplicatedRecord, StoreError> {
        let record = stored::record(&record, self.app.shape().value_fields)?;
        Ok(ReplicatedRecord { key: stored::field(key)?, time: record.time, value: record.value })
    }
}

const MISSING: StoreError = StoreError::Damaged("an epoch that was followed is missing");

fn to_stored(Change { key, time, value }: &Change) -> (Key, Record) {
    (key.to_bytes_be(), Record { time: *time, value: stored::value_bytes(&elements(value)) })
}

fn require_replicable(genesis: &Genesis) -> Result<(), ReplicaError> {
    if genesis.charter.mode != Mode::Published {
        return Err(ReplicaError::Private);
    }
    genesis.preloaded.map_or(Ok(()), |_| Err(ReplicaError::Preloaded))
}
