//! One service: its identity, its store, and how far its proofs have come.

pub(crate) mod companion;
pub(crate) mod history;
mod journal;
pub(crate) mod limit;
mod log;
#[cfg(feature = "testing")]
pub(crate) mod lying;
mod marks;
pub(crate) mod reports;
mod state;
pub(crate) mod stored;
pub(crate) mod threads;
pub(crate) mod trace;
pub(crate) mod upgrade;

use std::{thread::JoinHandle, time::Duration};

use parking_lot::{Condvar, Mutex, RwLock};
use sumac_framework::app::{AnyApp, Registry};
use sumac_host::secret::Secret;
use sumac_protocol::{
    encoding::Element,
    keys::{CircuitKey, KeySet, Protocol, Role},
    operator::Operator,
    service::{Blinder, Identity},
    trace::Genesis,
    verifier::Progress,
};
use sumac_storage::{Seal, Store, StoreError, Table};
use tokio::sync::{Notify, watch};

use crate::{Clock, StartError, folder::Folder};
use history::History;
use stored::{Inheritance, StoredEpoch, Tables};

pub(crate) use marks::Watermarks;

pub(crate) struct Service {
    pub app: &'static dyn AnyApp,
    pub genesis: Genesis,
    /// The verifying keys in force. They change only while no daemon runs.
    pub keys: KeySet,
    pub history: RwLock<History>,
    pub identity: Identity,
    pub operator: Operator,
    pub blinder: Blinder,
    pub store: Store,
    /// What it has from earlier operators, if it was taken over.
    pub inheritance: Option<Inheritance>,
    pub clock: Clock,
    #[cfg(feature = "testing")]
    pub filter: Option<std::sync::Arc<dyn lying::RecordFilter>>,
    /// The threads that it has [spawned](Self::spawn). They end once it stops or halts.
    pub threads: Mutex<Vec<JoinHandle<()>>>,
    marks: Mutex<Watermarks>,
    /// Both are told of every change to the marks: the first for threads, the second for tasks.
    changed: Condvar,
    notify: Notify,
    /// These two are also told whenever more requests may be durable, which few waiters care about.
    news: Condvar,
    pub stream_news: watch::Sender<()>,
}

impl Service {
    /// Opens the service in `folder`. If its store is damaged, or restored and not yet confirmed, it
    /// is halted from the start.
    pub fn open(folder: &Folder, registry: &Registry) -> Result<Self, StartError> {
        let genesis = folder.genesis()?;
        let app = find_app(registry, &genesis.charter.app)?;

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
            operator,
            blinder,
            inheritance,
            store,
            clock: Clock::default(),
            #[cfg(feature = "testing")]
            filter: None,
            threads: Mutex::default(),
            marks: Mutex::new(marks),
            changed: Condvar::new(),
            notify: Notify::new(),
            news: Condvar::new(),
            stream_news: watch::Sender::new(()),
        })
    }

    pub fn marks<T>(&self, read: impl FnOnce(&Watermarks) -> T) -> T {
        read(&self.marks.lock())
    }

    /// Changes the marks, and wakes whoever waits for them.
    pub fn mark(&self, change: impl FnOnce(&mut Watermarks)) {
        change(&mut self.marks.lock());
        self.changed.notify_all();
        self.notify.notify_waiters();
        self.announce();
    }

    /// Wakes whoever waits for news. It is called after each write of requests, even one that failed.
    pub fn announce(&self) {
        self.marks.lock().news += 1;
        self.news.notify_all();
        self.stream_news.send_replace(());
    }

    /// Why the service has halted, if it has.
    pub fn halted(&self) -> Option<String> {
        self.marks(|marks| marks.halted.clone())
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
        self.halted().or_else(|| (!self.store.is_readable()).then(closed))
    }

    /// Ends the open epoch, if it has a request. Returns the latest seal.
    pub fn seal(&self) -> Result<Option<Seal>, StoreError> {
        let now = self.clock.now().as_secs();
        let latest = match self.keys.protocol() {
            Protocol::SetHash => self.store.seal(now),
            Protocol::EpochSum => self.store.seal_without_snapshot(now),
        };
        // The stages that wait for a seal wait on the marks.
        self.mark(|_| ());
        latest
    }

    /// Waits until `ready`, or for `limit`. Returns whether the pipeline should go on.
    #[must_use]
    pub fn wait(&self, limit: Duration, ready: impl Fn(&Watermarks) -> bool) -> bool {
        let mut marks = self.marks.lock();
        self.changed.wait_while_for(&mut marks, |marks| !marks.is_over() && !ready(marks), limit);
        !marks.is_over()
    }

    /// Waits for `limit`, or until there is more [news](Watermarks::news) than the caller has `seen`.
    /// What happens after one call ends the next at once. Returns whether the pipeline should go on.
    #[must_use]
    pub fn wait_for_news(&self, seen: &mut u64, limit: Duration) -> bool {
        let mut marks = self.marks.lock();
        self.news.wait_while_for(
            &mut marks,
            |marks| !marks.is_over() && marks.news == *seen,
            limit,
        );
        *seen = marks.news;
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

    /// The keys in force for the circuits of one role, from the smallest.
    pub fn circuits(&self, role: Role) -> impl Iterator<Item = &CircuitKey> {
        self.keys.circuits.iter().filter(move |key| key.role == role)
    }

    /// The most requests that a batch can hold.
    pub fn largest_batch(&self) -> u32 {
        self.circuits(Role::Request).map(|key| key.capacity).max().unwrap_or(0)
    }

    /// The closed epoch of this number.
    pub fn epoch(&self, number: u64) -> Result<Option<StoredEpoch>, StoreError> {
        self.store.load(Table::Epochs, &number.to_be_bytes())
    }
}

/// The app of this name, which this build has to have.
pub(crate) fn find_app(registry: &Registry, name: &str) -> Result<&'static dyn AnyApp, StartError> {
    registry.find(name).ok_or_else(|| StartError::UnknownApp(name.to_owned()))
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
    marks.close(epochs, requests);
    // Under protocol 2 a proof counts only once its epoch is closed.
    if genesis.keys.protocol() == Protocol::SetHash {
        for batch in store.batches_from(requests + 1) {
            let batch = batch?;
            batch.proven.inspect(|_| marks.prove(&batch.cut));
        }
    }

    let operator_since = history.latest(|upgrade| upgrade.operator.is_some());
    folder.share_upgraded_keys(history.keys_since(), operator_since)?;
    let key_file = Folder::operator_since(operator_since);
    let operator = Operator::from_seed(folder.secret(&key_file)?.expose());
    if operator.public() != history.authority(genesis)?.operator {
        return Err(StartError::OperatorKey(folder.secret_path(&key_file)));
    }
    folder.remove_retired_keys(&history.bookmark.upgrades)?;
    Ok(operator)
}
