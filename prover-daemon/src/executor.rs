//! A request's way from bytes to a durable receipt. The legs of a group take each step together.
//!
//! 1. **Admit**: parse it and check its signature. This needs no state.
//! 2. **Plan**: run it on whatever is stored, only to learn its keys. Lock them, and read them again.
//! 3. **Check** for an earlier receipt, the owner's key and the nonce.
//! 4. **Order**: run it at the next sequence number, and queue its writes. If it would break a rule
//!    of its circuit it takes no number, so whatever has one can be proved. The steps that it forces
//!    take the numbers after it, and are queued with it.
//! 5. **Sign** its receipt, after the fsync.
//!
//! Only step 4 is serial. It checks no signature, repeats no hash that the plan has made, and reads
//! the store only for what no plan can foresee. The journal entry is encoded after it.

mod admit;
mod frame;
mod order;
mod singles;
mod unsigned;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, atomic::AtomicU64},
};

use parking_lot::Mutex;
use rayon::{ThreadPool, prelude::*};
use sumac_circuits::slot::{ADMIN_KEY, NONCES, OWNER};
use sumac_protocol::{F, request::NonceWindow};
use sumac_storage::Position;

use crate::{Code, Problem, service::Service, wire::ReceiptReport};
use admit::Admitted;
use singles::Singles;

/// The most requests in an epoch, which keeps its line in the trace within what a verifier reads.
const MAX_EPOCH_REQUESTS: u64 = 8_000_000;

pub(crate) struct Executor {
    pub service: Arc<Service>,
    max_backlog: u64,
    /// Apart from rayon's global pool, where a CPU prover would make requests wait.
    threads: ThreadPool,
    /// The last request that used a record without holding its lock. Used only while ordering.
    unlocked_write: AtomicU64,
    singles: Mutex<Singles>,
}

/// A request that has a sequence number.
pub(crate) enum Placed {
    Now(u64, Box<Admitted>, Vec<F>),
    Before(u64),
}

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
    pub fn new(service: Arc<Service>, max_backlog: u64, threads: ThreadPool) -> Self {
        let (unlocked_write, singles) = Default::default();
        Self { service, max_backlog, threads, unlocked_write, singles }
    }

    /// Runs requests in the order given, and returns once they are durable.
    pub fn submit(&self, bodies: &[&str], stop_on_error: bool) -> Vec<Result<Placed, Problem>> {
        let room = self.has_room(self.service.store.position());
        let admitted = self.each(bodies.to_vec(), |body| self.admit(body, &room));

        // What follows a request that has to be sent again is held back too, to keep the order.
        let mut held_back: Option<Problem> = None;
        let place = |admitted: Result<Admitted, Problem>| {
            held_back.clone().map_or(Ok(()), Err)?;
            let placed = admitted.and_then(|admitted| self.place_one(admitted));
            placed.inspect_err(|problem| {
                let skipped =
                    stop_on_error.then(|| Code::Skipped.because("an earlier request got an error"));
                held_back = problem.retryable.then(|| problem.clone()).or(skipped);
            })
        };
        self.durable(admitted.into_iter().map(place).collect())
    }

    /// Runs the legs of a group at consecutive sequence numbers, and returns once they are durable.
    pub fn submit_group(&self, bodies: &[&str]) -> Result<Vec<Placed>, Problem> {
        let legs = self.admit_group(bodies, &self.has_room(self.service.store.position()))?;
        let placed = match self.place(legs) {
            Ok(placed) => placed.into_iter().map(Ok).collect(),
            Err(problem) => vec![Err(problem)],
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

    fn place_one(&self, request: Admitted) -> Result<Placed, Problem> {
        Ok(self.place(vec![request])?.remove(0))
    }

    /// Waits for the disk. If that fails, each request that has a sequence number gets the error.
    fn durable(&self, placed: Vec<Result<Placed, Problem>>) -> Vec<Result<Placed, Problem>> {
        let synced = self.sync(&placed);
        let settle = |placed| synced.clone().map(|()| placed);
        placed.into_iter().map(|placed| placed.and_then(settle)).collect()
    }

    /// Returns once all of `placed` that have a sequence number are durable.
    fn sync(&self, placed: &[Result<Placed, Problem>]) -> Result<(), Problem> {
        let seqs = placed.iter().flatten().map(|placed| placed.place().seq);
        // A client that is told of a used nonce asks for the receipt of the request that used it.
        let has_rival =
            |problem: &Problem| matches!(problem.code, Code::NonceUsed | Code::NonceTooOld);
        let synced = if placed.iter().any(|placed| placed.as_ref().is_err_and(has_rival)) {
            self.service.store.sync_all()
        } else {
            self.service.store.sync(seqs.max().unwrap_or(0))
        };
        self.service.executed.send_replace(());
        Ok(synced?)
    }

    /// Signs the receipt of a request that has come through [`Self::durable`].
    pub fn report(&self, placed: Placed) -> Result<ReceiptReport, Problem> {
        match placed {
            Placed::Before(_) => self.report_at(placed.place()),
            Placed::Now(seq, admitted, response) => {
                let Admitted { request, operation, id, .. } = *admitted;
                self.service.executed(seq, id, &response, request.into(), &*operation)
            }
        }
    }

    /// Signs a request's receipt from the store, with what evidence there is.
    pub fn report_at(&self, Place { seq, repeat }: Place) -> Result<ReceiptReport, Problem> {
        Ok(ReceiptReport { repeat, ..self.service.report(seq)? })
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

    fn has_room(&self, Position { seq, last_seal, .. }: Position) -> Result<(), Problem> {
        // Outside the ordering lock, the marks may have passed the position.
        self.service.marks(|marks| match &marks.halted {
            Some(reason) => Err(Code::Halted.because(reason)),
            None if seq.saturating_sub(marks.proven) > self.max_backlog
                || seq - last_seal > MAX_EPOCH_REQUESTS =>
            {
                let waiting = (seq - 1).saturating_sub(marks.finalised);
                Err(Code::Backlog.because(format!("{waiting} requests are not final")))
            }
            None => Ok(()),
        })
    }
}

/// Runs `work`, and turns a panic in it into a problem.
fn contained<T>(work: impl FnOnce() -> Result<T, Problem>) -> Result<T, Problem> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| panicked())?
}

pub(crate) fn panicked() -> Problem {
    Code::Unknown.because("the call panicked")
}

/// The problem with a request whose signature is not its signer's.
fn bad_signature() -> Problem {
    Code::BadSignature.because(
        "the signature is not the signer's, for this request and this service: check the service's id",
    )
}

/// The problem with a request that is well signed, but not by `owner`, the key of its home record.
/// A confidential app gives one answer for both causes, so as not to tell which home records exist.
fn not_the_owner(service: &Service, owner: F) -> Problem {
    Code::BadSignature.because(if service.app.confidential() {
        "the signer's key does not own the sender's home record, or there is no such record"
    } else if owner == F::default() {
        "the sender is unknown: there is no such home record"
    } else {
        "the sender exists, but has another key than the one that signed"
    })
}

/// Names the request at `index` as the cause of a problem, if it is one of several `legs`.
fn blame(index: usize, legs: usize) -> impl Fn(Problem) -> Problem {
    move |mut problem| {
        problem.leg = (legs > 1).then_some(index);
        problem
    }
}
