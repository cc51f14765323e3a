//! One reading of a live service, which must pass more checks than a file. See "Following a service" in
//! `docs/auditing.md`. The checkpoint is fetched before the trace, so the trace has to reach it. The
//! trace also has to pass through the checkpoints of earlier visits, to have its leaves, and to end with
//! a mark that was signed for this visit.

use std::{collections::BTreeMap, io};

use anyhow::{Context, Result};
use sumac_host::state::StateFolder;
use sumac_protocol::{
    encoding::{Element, Hash},
    trace::checkpoint::Checkpoint,
    verifier::{Bookmark, Check, Fault, Rejection},
};

use crate::{
    Examined, Standing, Verdict,
    ending::{CLOCK_SKEW_SECONDS, now},
    memory::{Checkpoints, Held},
};

/// A visit to a service that has served its checkpoint, and is yet to be asked for its trace.
pub struct Visit {
    /// The checkpoint, whose signature can be checked only once the trace has named the keys.
    pub(crate) note: String,
    /// The service that the note names.
    pub(crate) service: Element,
    /// The size that the checkpoint states, which the service's trace has to reach.
    pub size: u64,
    asked_at: u64,
    /// The service's folder in the state folder, and the checkpoints that it had.
    memory: Option<(StateFolder, Checkpoints)>,
    /// The trace's root at the size of each of these checkpoints.
    roots: BTreeMap<u64, Hash>,
}

impl Visit {
    /// Begins a visit with the service's answer to `GET /v1/checkpoint`.
    pub fn begin(note: String) -> Result<Self> {
        let stated = |note: &str| {
            let mut lines = note.lines();
            let service = lines.next()?.strip_prefix("sumac/")?.parse().ok()?;
            Some((service, lines.next()?.parse().ok()?))
        };
        let (service, size) = stated(&note).context("the service's checkpoint cannot be read")?;
        Ok(Self { note, service, size, asked_at: now(), memory: None, roots: BTreeMap::new() })
    }

    /// Requires the trace to pass through the checkpoints in `folder`, the service's folder in the state
    /// folder. This visit's checkpoints are stored there too.
    pub fn remembered_in(self, folder: StateFolder) -> io::Result<Self> {
        let held = Checkpoints::read(&folder)?;
        Ok(Self { memory: Some((folder, held)), ..self })
    }

    fn held(&self) -> impl Iterator<Item = &Held> {
        self.memory.iter().flat_map(|(_, held)| held.iter())
    }

    /// Records the verifier's position. The caller must call this after each entry.
    pub fn observe(&mut self, standing: &Standing) {
        let log = &standing.bookmark.progress.log;
        if log.size() == self.size || self.held().any(|held| held.size == log.size()) {
            self.roots.insert(log.size(), log.root());
        }
    }

    /// Returns the findings that keep the trace from being the service's complete and current one. The
    /// end mark may be `max_age` seconds older than the visit. The default is the allowed clock skew.
    pub fn conclude(
        &self,
        examined: &Examined,
        max_age: Option<u64>,
    ) -> Result<Vec<Verdict>, Verdict> {
        let served = self.served(examined)?;
        let mut left = Vec::from_iter(self.compare_with_memory(examined)?);
        if let Some((folder, _)) = &self.memory {
            let held = |Checkpoint { size, root }| Held { size, root, note: self.note.clone() };
            Checkpoints::advance(folder, Held::at(&examined.standing.bookmark), served.map(held))?;
        }

        if self.size > examined.report.progress.log.size() {
            left.push(Verdict::incomplete("the trace ends before the service's own checkpoint"));
        }
        let oldest = self.asked_at.saturating_sub(max_age.unwrap_or(CLOCK_SKEW_SECONDS));
        left.extend(examined.ending(oldest));
        if examined.standing.lacks_leaves {
            left.push(Verdict::incomplete("the service has left out its receipts' leaves"));
        }
        Ok(left)
    }

    /// The checkpoint that was served. One past the trace's end may be by a key that is still unknown.
    fn served(&self, examined: &Examined) -> Result<Option<Checkpoint>, Verdict> {
        let report = &examined.report;
        match examined.authority.open(&self.note) {
            Ok(served) if self.roots.get(&served.size).is_some_and(|root| *root != served.root) => {
                Err(conflict(Fault::Fork, report.progress.epochs, &report.checkpoint, &self.note))
            }
            Ok(served) => Ok(Some(served)),
            Err(_) if self.service == report.service && self.size > report.progress.log.size() => {
                Ok(None)
            }
            Err(error) => Err(Verdict::invalid(format!(
                "the service's checkpoint is not one of its trace: {error}"
            ))),
        }
    }

    /// Fails if the trace, which has come as far as `bookmark`, has passed a remembered checkpoint's
    /// size with another root.
    pub(crate) fn require_no_fork(&self, bookmark: &Bookmark) -> Result<(), Verdict> {
        let differs =
            |held: &&Held| self.roots.get(&held.size).is_some_and(|root| *root != held.root);
        let fork = self.held().find(differs).map(|held| self.refute(Fault::Fork, held, bookmark));
        fork.map_or(Ok(()), Err)
    }

    fn compare_with_memory(&self, examined: &Examined) -> Result<Option<Verdict>, Verdict> {
        let bookmark = &examined.standing.bookmark;
        self.require_no_fork(bookmark)?;
        let reached = bookmark.progress.log.size();
        let ahead = self.held().filter(|held| held.size > reached).max_by_key(|held| held.size);
        match ahead {
            // A replica may lag. Only the operator's end mark says that the log goes no further.
            Some(held) if held.size > self.size && examined.report.ended_at.is_some() => {
                Err(self.refute(Fault::Rollback, held, bookmark))
            }
            Some(_) if self.size <= reached => Ok(Some(behind())),
            _ => Ok(None),
        }
    }

    fn refute(&self, fault: Fault, held: &Held, served: &Bookmark) -> Verdict {
        let mut verdict = conflict(fault, served.progress.epochs, &held.note, &served.checkpoint);
        if let Some((folder, _)) = &self.memory {
            verdict.message += &format!(
                "\nKeep both as evidence. To accept this history anyway, delete {}",
                Checkpoints::path(folder).display()
            );
        }
        verdict
    }
}

/// The verdict on a source that has less than was seen before, and does not claim to have it all.
pub(crate) fn behind() -> Verdict {
    Verdict::incomplete("the trace ends before a checkpoint that was seen earlier")
}

/// The verdict on a service that has signed `served` after `verified`. It shows both checkpoints.
pub(crate) fn conflict(fault: Fault, epochs: u64, verified: &str, served: &str) -> Verdict {
    let mut verdict = Verdict::from(Rejection { epoch: epochs + 1, check: Check::Entry, fault });
    verdict.message += &format!("\n\nVerified:\n{verified}\nServed:\n{served}");
    verdict.details["checkpoints"] = serde_json::json!([verified, served]);
    verdict
}
