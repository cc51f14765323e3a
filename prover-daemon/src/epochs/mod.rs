//! From the journal to closed epochs. Each stage is a thread, and every queue between them is bounded.

mod batcher;
mod cosigners;
pub(crate) mod faults;
mod pool;
mod pruner;
mod scrubber;
mod sealer;
pub(crate) mod set_hash;

use std::{
    io,
    sync::Arc,
    thread::{self, JoinHandle},
    time::Duration,
};

use sumac_protocol::verifier::Rejection;
use sumac_storage::StoreError;

use crate::{
    ServiceOptions,
    provers::local::{ATTEMPTS, Unproved},
    service::{Service, Watermarks},
};

pub(crate) use pool::{Pool, Provers};
pub(crate) use sealer::MAX_UNCLOSED_EPOCHS;

/// How often a stage looks at the store, which tells nobody of its changes.
const POLL: Duration = Duration::from_millis(10);

/// How long a stage waits after the store or a device has failed.
const RETRY: Duration = Duration::from_secs(1);

/// Why a stage could not finish a piece of work.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("the daemon is stopping")]
    Stopped,
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{0} cannot be proved, because {1}: the store has returned what was not written")]
    Unprovable(String, String),
    #[error("{0} {1}")]
    Unproved(String, Unproved),
    #[error("{0} has been through {ATTEMPTS} faults of a GPU, last on {1}")]
    KeepsFaulting(String, String),
    #[error("the group at request {0} fits none of the service's circuits: upgrade to larger ones")]
    GroupTooLong(u64),
    #[error(transparent)]
    Rejected(#[from] Rejection),
}

/// Starts every stage. They end when the service is stopped or halted.
pub(crate) fn start(
    pool: Pool,
    options: &ServiceOptions,
    threads: &mut Vec<JoinHandle<()>>,
) -> io::Result<()> {
    let service = &pool.service.clone();
    let (batches, deadline) = (pool.clone(), options.batch_deadline);
    let (interval, requests) = (options.epoch_interval, options.epoch_requests);
    threads
        .push(stage("batcher", service, move |service| batcher::run(service, &batches, deadline))?);
    threads
        .push(stage("sealer", service, move |service| sealer::run(service, interval, requests))?);
    threads.push(stage("closer", service, move |service| set_hash::closer::run(service, &pool))?);
    threads.push(stage("scrubber", service, |service| scrubber::run(service))?);
    if let Some(retention) = options.retention {
        threads.push(stage("pruner", service, move |service| pruner::run(service, retention))?);
    }
    if !options.cosigners.is_empty() {
        let list = options.cosigners.clone();
        threads.push(spawn("cosigners", service, move |service| cosigners::run(service, &list))?);
    }
    Ok(())
}

/// Runs a stage, which picks up from the store whenever it starts.
fn stage(
    name: &'static str,
    service: &Arc<Service>,
    run: impl Fn(&Arc<Service>) -> Result<(), Failure> + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    spawn(name, service, move |service| _ = persist(service, || run(service)))
}

/// Repeats `work` for as long as it fails for a reason that may pass, such as a full disk. Any other
/// failure halts the service.
fn persist<T>(service: &Service, mut work: impl FnMut() -> Result<T, Failure>) -> Option<T> {
    loop {
        match work() {
            Ok(output) => return Some(output),
            Err(Failure::Stopped) => return None,
            Err(Failure::Store(error @ (StoreError::Database(_) | StoreError::Io(_)))) => {
                tracing::error!(%error, "the store failed; trying again");
                service.wait(RETRY, |_| false).then_some(())?;
            }
            Err(failure) => {
                service.halt(failure.to_string());
                return None;
            }
        }
    }
}

/// Halts a service if it is dropped by a panic, so that the service does not go on without the work.
struct Watch(&'static str, Arc<Service>);

impl Drop for Watch {
    fn drop(&mut self) {
        if thread::panicking() {
            self.1.halt(format!("the {} thread panicked", self.0));
        }
    }
}

/// Starts a thread of a service. What it logs says which service.
pub(crate) fn spawn(
    name: &'static str,
    service: &Arc<Service>,
    run: impl FnOnce(&Arc<Service>) + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let (watch, span) = (Watch(name, service.clone()), tracing::Span::current());
    thread::Builder::new().name(name.to_owned()).spawn(move || {
        let watch = watch;
        span.in_scope(|| run(&watch.1));
    })
}

/// Waits until `ready` and proving is not paused, however long that takes.
fn wait_for(service: &Service, ready: impl Fn(&Watermarks) -> bool) -> Result<(), Failure> {
    let ready = |marks: &Watermarks| !marks.paused && ready(marks);
    while service.wait(POLL, ready) {
        if service.marks(ready) {
            return Ok(());
        }
    }
    Err(Failure::Stopped)
}
