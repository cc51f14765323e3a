//! How far a service has come.

use std::collections::BTreeMap;

use super::{companion::Report, stored::Cut};

/// How far a service has come, and whether it is going on. A restart works it out again.
#[derive(Clone, Default)]
pub(crate) struct Watermarks {
    /// Every request up to this one is proven.
    pub proven: u64,
    /// The first and last requests of the batches that are proven ahead of that.
    ahead: BTreeMap<u64, u64>,
    /// Under protocol 2, every request up to this one is in a batch that has had a commitment.
    pub committed: u64,
    /// The first and last requests of the batches that are committed ahead of that.
    committed_ahead: BTreeMap<u64, u64>,
    /// Under protocol 2, the last epoch whose tree this process has seen to.
    pub advanced: u64,
    /// Under protocol 2, the last epoch that has next to no proofs left to hand out.
    pub running_dry: u64,
    /// The commitments that have turned out to be wrong.
    pub wrong_commitments: u64,
    /// The latest epoch that has had a wrong commitment.
    pub last_voided: u64,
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
    /// Counts the changes to these marks, and the times that more requests may have become durable.
    pub(super) news: u64,
    /// What the service's companion last reported.
    pub companion: Report,
}

impl Watermarks {
    pub fn count(&mut self, cut: &Cut) {
        self.cutting =
            (cut.epoch, if self.cutting.0 == cut.epoch { self.cutting.1 + 1 } else { 1 });
    }

    pub fn prove(&mut self, cut: &Cut) {
        extend(&mut self.proven, &mut self.ahead, cut);
    }

    pub fn commit(&mut self, cut: &Cut) {
        extend(&mut self.committed, &mut self.committed_ahead, cut);
    }

    /// Notes that `epochs` are closed, which end with the request `last`. No other mark is behind them.
    pub fn close(&mut self, epochs: u64, last: u64) {
        (self.epochs_closed, self.finalised) = (epochs, last);
        (self.proven, self.committed) = (self.proven.max(last), self.committed.max(last));
        (self.advanced, self.running_dry) =
            (self.advanced.max(epochs), self.running_dry.max(epochs));
    }

    /// Whether the request `seq` would be one more than `max_backlog` that wait for a proof. `seq` may
    /// be stale, so `proven` can exceed it.
    pub fn is_full(&self, seq: u64, max_backlog: u64) -> bool {
        seq.saturating_sub(self.proven) > max_backlog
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

/// Adds `cut` to the batches that are `ahead` of `mark`, and moves `mark` past those that follow on.
fn extend(mark: &mut u64, ahead: &mut BTreeMap<u64, u64>, cut: &Cut) {
    ahead.insert(cut.first, cut.last());
    while let Some(last) = ahead.remove(&(*mark + 1)) {
        *mark = last;
    }
}
