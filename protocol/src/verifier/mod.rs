//! The verifier. It keeps a few hashes between epochs, however long the trace is.

mod authority;
mod epoch;
mod rejection;
mod stream;

use serde::{Deserialize, Serialize};

pub use authority::{Authority, Trust};
use rejection::require;
pub use rejection::{Check, Fault, Rejection};
pub use stream::{MAX_LINE_BYTES, Report, TraceError, verify_trace};

use crate::{
    F,
    encoding::Element,
    log::Frontier,
    trace::{self, BatchStatement, End, Epoch, Genesis},
};

/// An app's part in verification.
pub trait AppRules: Send + Sync {
    /// Checks what a batch publishes, and derives the app's own public inputs. These may depend on
    /// the whole statement, as a Fiat–Shamir challenge does.
    fn inputs(&self, batch: &BatchStatement) -> Result<Vec<F>, String>;
}

/// The rules of an app that publishes nothing.
pub struct NothingPublished;

impl AppRules for NothingPublished {
    fn inputs(&self, batch: &BatchStatement) -> Result<Vec<F>, String> {
        batch.data.is_empty().then(Vec::new).ok_or_else(|| "it publishes no data".to_owned())
    }
}

/// How far a trace has been verified.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// The number of epochs.
    pub epochs: u64,
    /// The number of requests, which is also the last sequence number.
    pub requests: u64,
    /// The commitment to the records.
    pub state: Element,
    /// The log of statements.
    pub log: Frontier,
}

/// Checks a trace, one entry at a time. An entry that it rejects leaves it as it was.
#[derive(Clone)]
pub struct Verifier<'a> {
    authority: Authority,
    rules: &'a dyn AppRules,
    progress: Progress,
}

impl<'a> Verifier<'a> {
    /// Starts at genesis.
    pub fn new(
        genesis: &Genesis,
        trust: &Trust,
        rules: &'a dyn AppRules,
    ) -> Result<Self, Rejection> {
        let authority = Authority::from_genesis(genesis, trust).map_err(at(0, Check::Entry))?;
        let mut log = Frontier::default();
        log.push(genesis.leaf());
        let progress = Progress { epochs: 0, requests: 0, state: Element(genesis.state()), log };
        Ok(Self { authority, rules, progress })
    }

    /// Carries on from where an earlier verifier stopped. `progress` is taken on trust.
    pub fn resume(authority: Authority, rules: &'a dyn AppRules, progress: Progress) -> Self {
        Self { authority, rules, progress }
    }

    /// The keys in force.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// What has been verified.
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Runs the five checks on the next epoch.
    pub fn verify_epoch(&mut self, entry: &Epoch) -> Result<(), Rejection> {
        let Self { authority, rules, progress } = &*self;
        let number = progress.epochs + 1;
        let log = self.entry(entry).map_err(at(number, Check::Entry))?;
        let requests = epoch::requests(authority, *rules, &entry.batches, progress.requests)
            .map_err(at(number, Check::Requests))?;
        epoch::audit(authority, &entry.chunks).map_err(at(number, Check::Audit))?;
        epoch::balance(authority, entry, progress.state.0).map_err(at(number, Check::Balance))?;
        let state = epoch::state(authority, entry).map_err(at(number, Check::State))?;
        self.progress = Progress { epochs: number, requests, state: Element(state), log };
        Ok(())
    }

    /// Checks that the operator ended the trace here.
    pub fn verify_end(&self, end: &End) -> Result<(), Rejection> {
        let signed =
            end.verify(self.authority.service, &self.progress.log, &self.authority.operator);
        require(signed, Fault::End).map_err(|fault| self.reject_next(fault))
    }

    /// Check 1. Returns the log with the entry in it.
    fn entry(&self, entry: &Epoch) -> Result<Frontier, Fault> {
        let next = entry.number == self.progress.epochs + 1;
        require(next, Fault::OutOfPlace(format!("epoch {}", entry.number)))?;
        let mut log = self.progress.log.clone();
        self.authority
            .covers(&entry.checkpoint, trace::append(&mut log, entry.statement().leaf()))?;
        Ok(log)
    }

    fn reject_next(&self, fault: Fault) -> Rejection {
        at(self.progress.epochs + 1, Check::Entry)(fault)
    }
}

fn at(epoch: u64, check: Check) -> impl Fn(Fault) -> Rejection {
    move |fault| Rejection { epoch, check, fault }
}
