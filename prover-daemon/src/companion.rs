//! A thread of an app's own, which runs beside a service. A token's settler is one.

use std::{sync::Arc, time::Duration};

use sumac_framework::app::{App, Erased, State};
use sumac_protocol::trace::{Epoch, Genesis};
use sumac_storage::StoreError;
use sumac_wire::Problem;

use crate::{StartError, execute::Executor, folder::Folder};

pub use crate::service::companion::Report;

/// The work of a companion's thread. It has to return once [`Handle::wait`] returns false.
pub type Work = Box<dyn FnOnce() + Send>;

/// Something that may run a thread beside a service.
pub trait Companion: Send + Sync {
    /// Returns the work that the service in `folder` needs, if any. An error stops the daemon's start.
    fn prepare(&self, folder: &Folder, service: Handle) -> Result<Option<Work>, StartError>;
}

/// What a companion can do to its service.
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Executor>);

impl Handle {
    /// The first entry of the service's trace.
    pub fn genesis(&self) -> &Genesis {
        &self.0.service.genesis
    }

    /// The service's durable state, at the time of each read.
    pub fn state(&self) -> impl State {
        self.0.service.state()
    }

    /// Returns once every request that has a sequence number is durable.
    pub fn sync(&self) -> Result<(), StoreError> {
        self.0.service.store.sync_all()
    }

    /// Runs operations that nobody signs, in order, and returns once they are durable. `A` has to be the
    /// service's app, and its rules have to keep an operation from running twice.
    pub fn run<A: App>(&self, operations: Vec<A::Operation>) -> Result<(), Problem> {
        assert_eq!(A::NAME, self.0.service.app.name(), "the operations are another app's");
        let operations: Vec<_> = operations.into_iter().map(Erased::<A>::operation).collect();
        Ok(self.0.run_unsigned(&operations)?)
    }

    /// Seals the open epoch, unless an earlier one is still being closed.
    pub fn seal(&self) -> Result<(), StoreError> {
        if self.0.service.store.position().epoch == self.epochs_closed() + 1 {
            self.0.service.seal()?;
        }
        Ok(())
    }

    /// The number of epochs that are closed.
    pub fn epochs_closed(&self) -> u64 {
        self.0.service.marks(|marks| marks.epochs_closed)
    }

    /// A closed epoch, as the compact trace holds it.
    pub fn epoch(&self, number: u64) -> Result<Option<Epoch>, StoreError> {
        self.0.service.epoch_entry(number, true)
    }

    /// Sets what the status and the metrics show of the companion.
    pub fn report(&self, report: Report) {
        self.0.service.mark(|marks| marks.companion = report);
    }

    /// Halts the service, for a reason that no retry would cure.
    pub fn halt(&self, reason: String) {
        self.0.service.halt(reason);
    }

    /// Sleeps for `pause`. Returns false, and at once, if the service stops or halts.
    #[must_use]
    pub fn wait(&self, pause: Duration) -> bool {
        self.0.service.wait(pause, |_| false)
    }
}
