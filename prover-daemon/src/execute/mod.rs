//! A request's way to a durable place in the order. The legs of a group take each step together.
//!
//! 1. **Admit**: check the request's signature. This needs no state.
//! 2. **Plan**: run the request on whatever is stored, only to learn its keys.
//! 3. **Lock** those keys, and read their records again.
//! 4. **Check** for an earlier receipt, the owner's key and the nonce.
//! 5. **Order**: run the request at the next sequence number, and queue its writes. A request that would
//!    break a rule of its circuit takes no number, so whatever has a number can be proved. The steps
//!    that it forces take the numbers after it, and are queued with it.
//!
//! The caller signs the receipt, after the fsync. Only step 5 is serial. It checks no signature, repeats
//! no hash that the plan has made, and reads the store only for what no plan can foresee.

mod admit;
mod check;
mod error;
mod frame;
mod order;
mod read_set;
mod request;
mod unsigned;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, atomic::AtomicU64},
};

use rayon::{ThreadPool, prelude::*};
use sumac_circuits::slot::{ADMIN_KEY, NONCES, OWNER};
use sumac_protocol::{F, request::NonceWindow};
use sumac_storage::JournalPosition;

use crate::service::{Service, limit::EpochLimit};

pub(crate) use error::{Cause, RequestError};
pub(crate) use read_set::checking_reads;
pub(crate) use request::Request;

pub(crate) struct Executor {
    pub service: Arc<Service>,
    pub max_backlog: u64,
    limit: EpochLimit,
    /// Apart from rayon's global pool, where a CPU prover would make requests wait.
    threads: ThreadPool,
    /// The last request that used a record without holding its lock. Only a `ReadSet` uses it.
    unlocked_write: AtomicU64,
}

/// A request that has a sequence number.
pub(crate) enum Placed {
    Now(u64, Box<Request>, Vec<F>),
    Before(u64),
}

/// What came of a request.
pub(crate) type Outcome = Result<Placed, RequestError>;

/// Enough of a durable request to make its receipt from the store.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub seq: u64,
    /// Whether it had run before this call.
    pub repeat: bool,
}

impl Placed {
    pub fn place(&self) -> Place {
        let (Self::Now(seq, ..) | Self::Before(seq)) = *self;
        Place { seq, repeat: matches!(self, Self::Before(_)) }
    }
}

impl Executor {
    pub fn new(
        service: Arc<Service>,
        max_backlog: u64,
        limit: EpochLimit,
        threads: ThreadPool,
    ) -> Self {
        Self { service, max_backlog, limit, threads, unlocked_write: AtomicU64::default() }
    }

    /// Runs one caller's requests in the order given, and returns once they are durable. They are made
    /// from `items` by `read`, in parallel. An item that cannot be read has its error as its result.
    pub fn submit<T: Send>(
        &self,
        items: Vec<T>,
        read: impl Fn(T) -> Result<Request, RequestError> + Send + Sync,
        stop_on_error: bool,
    ) -> Vec<Outcome> {
        let room = self.has_room(self.service.store.position());
        let admitted = self.each(items, |item| self.admit(read(item)?, &room));

        // What follows a request that has to be sent again is held back too, to keep the order.
        let mut held_back: Option<RequestError> = None;
        let place = |admitted: Result<Request, RequestError>| {
            held_back.clone().map_or(Ok(()), Err)?;
            let placed = admitted.and_then(|admitted| self.place_one(admitted));
            placed.inspect_err(|error| {
                let skipped = stop_on_error.then(|| Cause::Skipped.into());
                held_back = error.cause.code().is_retryable().then(|| error.clone()).or(skipped);
            })
        };
        self.durable(admitted.into_iter().map(place).collect())
    }

    /// Runs requests from different callers, and returns once they are durable. Not even a panic in one
    /// request fails another.
    pub fn submit_apart(
        &self,
        requests: impl Iterator<Item = Result<Request, RequestError>>,
    ) -> Vec<Outcome> {
        let room = self.has_room(self.service.store.position());
        let place =
            |request: Result<_, _>| contained(|| self.place_one(self.admit(request?, &room)?));
        self.durable(requests.map(place).collect())
    }

    /// Runs the legs of a group at consecutive sequence numbers, and returns once they are durable.
    pub fn submit_group(
        &self,
        legs: impl ExactSizeIterator<Item = Result<Request, RequestError>>,
    ) -> Result<Vec<Placed>, RequestError> {
        let legs = self.admit_group(legs, &self.has_room(self.service.store.position()))?;
        let placed = match self.place(legs) {
            Ok(placed) => placed.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        };
        self.durable(placed).into_iter().collect()
    }

    /// The owner and the nonces of a home record. The owner of an absent one is 0, which is no key.
    pub fn home(&self, key: F, value: Option<&[F]>) -> (F, NonceWindow) {
        let field = |index: usize| value.map(|value| value[index]).unwrap_or_default();
        let founding = key == ADMIN_KEY && field(OWNER) == F::default();
        let owner = if founding { self.service.identity.admin } else { field(OWNER) };
        (owner, NonceWindow::from_field(field(NONCES)))
    }

    fn place_one(&self, request: Request) -> Outcome {
        Ok(self.place(vec![request])?.remove(0))
    }

    /// Waits for the disk. If that fails, each request that has a sequence number gets the error.
    fn durable(&self, placed: Vec<Outcome>) -> Vec<Outcome> {
        let last = placed.iter().flatten().map(|placed| placed.place().seq).max().unwrap_or(0);
        // A client that is told of a used nonce asks for the receipt of the request that used it.
        let has_rival = |placed: &Outcome| placed.as_ref().is_err_and(RequestError::has_rival);
        let store = &self.service.store;
        let synced = if placed.iter().any(has_rival) { store.sync_all() } else { store.sync(last) };
        self.service.announce();
        let synced = synced.map_err(RequestError::from);
        let settle = |placed| synced.clone().map(|()| placed);
        placed.into_iter().map(|placed| placed.and_then(settle)).collect()
    }

    /// The number of its threads.
    pub fn threads(&self) -> usize {
        self.threads.current_num_threads()
    }

    /// Maps `items` on the executor's threads.
    pub fn each<T: Send, U: Send>(
        &self,
        items: Vec<T>,
        work: impl Fn(T) -> U + Send + Sync,
    ) -> Vec<U> {
        match items.len() {
            0 | 1 => items.into_iter().map(work).collect(),
            _ => self.threads.install(|| items.into_par_iter().map(work).collect()),
        }
    }

    fn has_room(
        &self,
        JournalPosition { seq, last_seal, .. }: JournalPosition,
    ) -> Result<(), RequestError> {
        // Outside the ordering lock `seq` may be stale, so `finalised` can exceed it. Hence the
        // saturating subtraction.
        self.service.marks(|marks| match &marks.halted {
            Some(reason) => Err(Cause::Halted(reason.clone()).into()),
            None if marks.is_full(seq, self.max_backlog)
                || seq - last_seal > self.limit.refuse_at =>
            {
                let waiting = (seq - 1).saturating_sub(marks.finalised);
                Err(Cause::Backlog(waiting).into())
            }
            None => Ok(()),
        })
    }
}

/// Runs `work`, and turns a panic in it into an error.
pub(crate) fn contained<T, E: From<RequestError>>(
    work: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| RequestError::from(Cause::Panicked))?
}
