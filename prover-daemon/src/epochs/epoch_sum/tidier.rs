//! Tidying the store as epochs close. A merge can take seconds, so no closer waits for one.

use crate::{
    epochs::stage::{Failure, wait_until},
    service::Service,
};

/// The store is tidied once in this many epochs, because that lists all its files.
const EPOCHS_PER_TIDYING: u64 = 256;

pub(super) fn run(service: &Service) -> Result<(), Failure> {
    loop {
        let closed = service.marks(|marks| marks.epochs_closed);
        let due = (closed + 1).next_multiple_of(EPOCHS_PER_TIDYING);
        wait_until(service, |marks| marks.epochs_closed >= due)?;
        service.store.tidy()?;
    }
}
