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
