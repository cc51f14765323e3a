//! How a stage runs, waits and fails.

use std::{io, sync::Arc, time::Duration};

use sumac_protocol::verifier::Rejection;
use sumac_storage::StoreError;

use crate::{
    provers::job::ATTEMPTS,
    service::{Service, Watermarks},
};

/// How long a stage waits after the store has failed.
const RETRY: Duration = Duration::from_secs(1);

/// How often an idle stage looks at the store unasked. Every write wakes the stages that wait for it,
/// except one that has failed and is then made along with another.
pub(super) const RECHECK: Duration = Duration::from_secs(1);

/// Why a stage could not finish a piece of work.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("the daemon is stopping")]
    Stopped,
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{0} has been through {ATTEMPTS} faults of a GPU, last on {1}")]
    KeepsFaulting(String, String),
    #[error("the group at request {0} fits none of the service's circuits: upgrade to larger ones")]
    GroupTooLong(u64),
    #[error(transparent)]
    Rejected(#[from] Rejection),
}

/// Starts a stage, which picks up from the store whenever it starts.
pub(super) fn start(
    name: &'static str,
    service: &Arc<Service>,
    run: impl Fn(&Service) -> Result<(), Failure> + Send + 'static,
) -> io::Result<()> {
    service.spawn(name, move |service| _ = persist(service, || run(service)))
}

/// Repeats `work` for as long as it fails for a reason that may pass, such as a full disk. Any other
/// failure halts the service.
pub(super) fn persist<T>(
    service: &Service,
    mut work: impl FnMut() -> Result<T, Failure>,
) -> Option<T> {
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

/// Waits until `ready`, however long that takes.
pub(super) fn wait_until(
    service: &Service,
    ready: impl Fn(&Watermarks) -> bool,
) -> Result<(), Failure> {
    while service.wait(RECHECK, &ready) {
        if service.marks(&ready) {
            return Ok(());
        }
    }
    Err(Failure::Stopped)
}

/// Waits until proving is not paused.
pub(super) fn wait_while_paused(service: &Service) -> Result<(), Failure> {
    wait_until(service, |marks| !marks.paused)
}
