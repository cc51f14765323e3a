//! One service: its identity, its store, and how far its proofs have come.

pub(crate) mod history;
pub(crate) mod journal;
#[cfg(feature = "testing")]
pub(crate) mod lying;
pub(crate) mod reports;
pub(crate) mod state;
pub(crate) mod stored;
pub(crate) mod trace;
pub(crate) mod upgrade;

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use parking_lot::{Condvar, Mutex, RwLock};
use sumac_framework::app::{AnyApp, Registry};
use sumac_host::secret::Secret;
use sumac_protocol::{
    encoding::{Element, Hash},
    keys::KeySet,
    operator::Operator,
    service::{Blinder, Identity},
    trace::Genesis,
    verifier::Progress,
};
use sumac_storage::{Seal, Store, StoreError, Table};
use tokio::sync::{Notify, watch};

use crate::{
    Clock, StartError,
    folder::Folder,
    service::{
        history::History,
        stored::{Cut, Inheritance, StoredEpoch, Tables},
    },
};

pub(crate) struct Service {
    pub app: &'static dyn AnyApp,
    pub genesis: Genesis,
    /// The verifying keys in force. They change only while no daemon runs.
    pub keys: KeySet,
    pub history: RwLock<History>,
    /// The first leaves of its log, as far as they have been read.
    pub known_leaves: Mutex<Vec<Hash>>,
    pub identity: Identity,
    pub operator: Operator,
    pub blinder: Blinder,
    pub store: Store,
    /// What it has from earlier operators, if it was taken over.
    pub inheritance: Option<Inheritance>,
    pub clock: Clock,
    #[cfg(feature = "testing")]
    pub filter: Option<std::sync::Arc<dyn lying::RecordFilter>>,
    marks: Mutex<Watermarks>,
    /// Both are told of every change to the marks: the first for threads, the second for tasks.
    changed: Condvar,
    pub notify: Notify,
    /// Told whenever more requests may be durable.
    pub executed: watch::Sender<()>,
}

/// How far a service has come, and whether it is going on. A restart works it out again.
#[derive(Default)]
pub(crate) struct Watermarks {
    /// Every request up to this one is proven.
    pub proven: u64,
    /// The first and last requests of the batches that are proven ahead of that.
    ahead: BTreeMap<u64, u64>,
    /// Every request up to this one is final.
    pub finalised: u64,
    pub epochs_closed: u64,
    /// The epoch that is being cut into batches, and how many it has.
    pub cutting: (u64, u64),
    pub paused: bool,
    /// Whether the latest attempt to prune the store has failed.
    pub pruning_fails: bool,
    /// How often the archive could not show a pruned request.
    pub archive_misses: u64,
    pub halted: Option<String>,
    pub stopping: bool,
    /// What its settler last reported, if it has a bridge.
    pub settler: Option<crate::ops::monitor::SettlerStatus>,
}

impl Watermarks {
    pub fn count(&mut self, cut: &Cut) {
        self.cutting =
            (cut.epoch, if self.cutting.0 == cut.epoch { self.cutting.1 + 1 } else { 1 });
    }

    pub fn prove(&mut self, cut: &Cut) {
        self.ahead.insert(cut.first, cut.last());
        while let Some(last) = self.ahead.remove(&(self.proven + 1)) {
            self.proven = last;
        }
    }

    pub fn is_proven(&self, seq: u64) -> bool {
        seq <= self.proven
            || self.ahead.range(..=seq).next_back().is_some_and(|(_, &last)| seq <= last)
    }

    /// Whether the pipeline has no more to do in this process.
    pub fn is_over(&self) -> bool {
        self.stopping || self.halted.is_some()
    }
}

impl Service {
    /// Opens the service in `folder`. If its store is damaged, or restored and not yet confirmed, it
    /// is halted from the start.
    pub fn open(folder: &Folder, registry: &Registry) -> Result<Self, StartError> {
        let genesis = folder.genesis()?;
        let name = &genesis.charter.app;
        let app = registry.find(name).ok_or_else(|| StartError::UnknownApp(name.clone()))?;

        let store = folder.open_store()?;
        let (mut history, mut marks) = (History::new(&genesis, app)?, Watermarks::default());
        let operator = match recall(folder, &genesis, &store, &mut history, &mut marks) {
            // Not even the key in force is known. No request can be read, so none is signed for.
            Err(StartError::Store(error)) if error.halts() => {
                store.hold(error.to_string());
                Operator::from_seed(Secret::random().expose())
            }
            recalled => recalled?,
        };
        if let Err(reason) = store.require_trusted() {
            tracing::error!(%reason, "the service is halted");
            marks.halted = Some(reason.to_string());
        }
        let inheritance = store
            .inheritance()
            .or_else(|error| marks.halted.as_ref().map(|_| None).ok_or(error))?;
        let keys = history.authority(&genesis)?.keys;
        let blinder = Blinder::new(folder.secret("blinding.key")?.expose()).in_mode(keys.mode);

        Ok(Self {
            app,
            identity: genesis.charter.identity(),
            genesis,
            keys,
            history: RwLock::new(history),
            known_leaves: Mutex::default(),
            operator,
            blinder,
            inheritance,
            store,
            clock: Clock::default(),
            #[cfg(feature = "testing")]
            filter: None,
            marks: Mutex::new(marks),
            changed: Condvar::new(),
            notify: Notify::new(),
            executed: watch::Sender::new(()),
        })
    }

    pub fn marks<T>(&self, read: impl FnOnce(&Watermarks) -> T) -> T {
        read(&self.marks.lock())
    }

    pub fn mark(&self, change: impl FnOnce(&mut Watermarks)) {
        change(&mut self.marks.lock());
        self.changed.notify_all();
        self.notify.notify_waiters();
    }

    /// Stops taking requests and making proofs, for a reason that no retry would cure.
    pub fn halt(&self, reason: String) {
        tracing::error!(%reason, "the service is halted");
        self.mark(|marks| _ = marks.halted.get_or_insert(reason));
    }

    /// Why it answers neither requests nor reads, or no requests for good.
    pub fn outage(&self) -> Option<String> {
        let closed =
            || "the store cannot be read: it opens by itself once its disk works".to_owned();
        let halted = self.marks(|marks| marks.halted.clone());
        halted.or_else(|| (!self.store.is_readable()).then(closed))
    }

    /// Ends the open epoch, if it has a request. Returns the latest seal.
    pub fn seal(&self) -> Result<Option<Seal>, StoreError> {
        self.store.seal(self.clock.now().as_secs())
    }

    /// Waits until `ready`, or for `limit`. Returns whether the pipeline should go on.
    #[must_use]
    pub fn wait(&self, limit: Duration, ready: impl Fn(&Watermarks) -> bool) -> bool {
        let mut marks = self.marks.lock();
        self.changed.wait_while_for(&mut marks, |marks| !marks.is_over() && !ready(marks), limit);
        !marks.is_over()
    }

    /// Waits, as a task, until `ready`, or for `limit`, or until nothing more will happen.
    pub async fn until(&self, limit: Duration, ready: impl Fn(&Watermarks) -> bool) {
        let waiting = async {
            loop {
                let changed = self.notify.notified();
                if self.marks(|marks| marks.is_over() || ready(marks)) {
                    return;
                }
                changed.await;
            }
        };
        _ = tokio::time::timeout(limit, waiting).await;
    }

    /// The last request that an earlier operator ran, or 0. The journal starts after it.
    pub fn inherited(&self) -> u64 {
        self.inheritance.map_or(0, |before| before.requests)
    }

    /// The closed epoch of this number.
    pub fn epoch(&self, number: u64) -> Result<Option<StoredEpoch>, StoreError> {
        self.store.load(Table::Epochs, &number.to_be_bytes())
    }
}

/// Works out from the store how far the service has come, and returns the signing key in force.
fn recall(
    folder: &Folder,
    genesis: &Genesis,
    store: &Store,
    history: &mut History,
    marks: &mut Watermarks,
) -> Result<Operator, StartError> {
    match store.load::<Element>(Table::Notes, b"service")? {
        Some(service) if service != genesis.service => {
            return Err(StartError::Foreign("the store"));
        }
        None if store.require_trusted().is_ok() => {
            store.save(Table::Notes, b"service", &genesis.service)?;
        }
        _ => {}
    }
    history.load(store)?;
    let Progress { epochs, requests, .. } = history.bookmark.progress;
    (marks.epochs_closed, marks.finalised, marks.proven) = (epochs, requests, requests);
    for batch in store.batches_from(requests + 1) {
        let batch = batch?;
        batch.proven.inspect(|_| marks.prove(&batch.cut));
    }

    folder.share_upgraded_keys(history)?;
    let key_file = Folder::operator_since(history.latest(|upgrade| upgrade.operator.is_some()));
    let operator = Operator::from_seed(folder.secret(&key_file)?.expose());
    if operator.public() != history.authority(genesis)?.operator {
        return Err(StartError::OperatorKey(folder.secret_path(&key_file)));
    }
    folder.remove_retired_keys(history)?;
    Ok(operator)
}

/// Seconds since 1970.
pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}
