//! Reads and verifies a trace line by line.
//!
//! See docs/protocol.md#verification.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, Read},
};

use serde_json::error::Category;

use super::{Bookmark, Check, Checked, Fault, Progress, Rejection, Trust, Verifier, at, require};
use crate::{
    encoding::Element,
    log::Frontier,
    service::AppRules,
    trace::{self, Entry, Epoch, Genesis, TRACE_VERSION},
};

/// The size limit of a trace's line. An epoch takes 67 bytes per request and 700 per proof, and a daemon
/// limits an epoch to 8 million requests and 200,000 batches.
pub const MAX_LINE_BYTES: u64 = 1 << 30;

/// Why a trace was not accepted.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum TraceError {
    #[error(transparent)]
    Invalid(#[from] Rejection),
    #[error("line {line} cannot be read: {reason}")]
    Unreadable { line: u64, reason: String },
}

/// The summary of a verified trace.
#[derive(Clone, Debug)]
pub struct Report {
    /// The service's id.
    pub service: Element,
    /// The name of the service's app.
    pub app: String,
    /// How far the trace goes.
    pub progress: Progress,
    /// The last checkpoint.
    pub checkpoint: String,
    /// The time on the end mark. `None` means that the trace was cut short.
    pub ended_at: Option<u64>,
    /// The number of entries before the bookmark, whose proofs and leaves were not checked.
    pub skipped: u64,
    /// Whether any batch came without its leaves.
    pub compact: bool,
    /// The number of proofs by prover back end, according to the trace's unsigned labels.
    pub proofs: BTreeMap<String, u64>,
}

impl Report {
    /// Whether the trace has an epoch, and runs to the operator's end mark.
    pub fn is_complete(&self) -> bool {
        self.ended_at.is_some() && self.progress.epochs > 0
    }

    fn count(&mut self, epoch: &Epoch) {
        for proof in epoch.proofs() {
            // The label is not signed, so the report repeats only known labels.
            let known = ["cpu", "cuda", "icicle"].into_iter().find(|name| *name == proof.backend);
            *self.proofs.entry(known.unwrap_or("other").to_owned()).or_default() += 1;
        }
        self.compact |= epoch.batches.iter().any(|batch| batch.leaves.is_none());
    }
}

/// A callback that receives each accepted entry, from genesis on, with the proofs checked for it.
pub type Observer<'o> = dyn FnMut(&Verifier<'_>, &Entry, Vec<Checked>) + 'o;

/// Verifies a whole trace. `rules` finds the rules of the app that genesis names.
pub fn verify_trace<'a>(
    input: impl BufRead,
    trust: &Trust,
    rules: impl FnOnce(&str) -> Option<&'a dyn AppRules>,
) -> Result<Report, TraceError> {
    follow_trace(input, trust, rules, None, &mut |_, _, _| ())
}

/// Verifies the entries of a trace that follow `bookmark`, or the whole trace if there is no bookmark.
///
/// After genesis, the trace may omit the entries up to the bookmark. If it includes them, their
/// statements must match the bookmark's log, but their proofs and leaves are not checked again.
pub fn follow_trace<'a>(
    input: impl BufRead,
    trust: &Trust,
    rules: impl FnOnce(&str) -> Option<&'a dyn AppRules>,
    bookmark: Option<Bookmark>,
    observe: &mut Observer<'_>,
) -> Result<Report, TraceError> {
    let mut lines = Lines { input, buffer: Vec::new(), number: 0 };
    let genesis = lines.genesis()?;
    let app = genesis.charter.app.clone();
    let rules = rules(&app).ok_or_else(|| {
        lines.unreadable(format!("unknown app \"{app}\": verify it with a build that has this app"))
    })?;
    let mut verifier = Verifier::new(&genesis, trust, rules)?;
    let mut replayed = verifier.progress().log.clone();
    if let Some(bookmark) = bookmark {
        let (pinned, found) = (bookmark.genesis.service, genesis.service);
        let fault =
            if pinned == found { Fault::Fork } else { Fault::OtherService { pinned, found } };
        require(bookmark.genesis.leaf() == genesis.leaf(), fault).map_err(at(0, Check::Entry))?;
        verifier = Verifier::resume(bookmark, trust, rules)?;
    }
    let service = genesis.service;
    observe(&verifier, &Entry::Genesis(genesis), Vec::new());

    let (progress, checkpoint) = (verifier.progress().clone(), String::new());
    let mut report = Report {
        service,
        app,
        progress,
        checkpoint,
        ended_at: None,
        skipped: 0,
        compact: false,
        proofs: BTreeMap::new(),
    };
    loop {
        let misplaced = |what: &str| verifier.reject_next(Fault::OutOfPlace(what.to_owned()));
        let entry = match lines.next()? {
            Line::Finished => break,
            _ if report.ended_at.is_some() => Err(misplaced("a line after the end mark"))?,
            Line::CutOff => break,
            Line::Malformed(reason) => Err(verifier.reject_next(Fault::Malformed(reason)))?,
            Line::Entry(entry) => entry,
        };
        if replay(&verifier, &mut replayed, &entry).map_err(|fault| verifier.reject_next(fault))? {
            report.skipped += 1;
            continue;
        }
        let mut checked = Vec::new();
        match &entry {
            Entry::Genesis(_) => Err(misplaced("a second genesis entry"))?,
            Entry::Upgrade(upgrade) => verifier.verify_upgrade(upgrade)?,
            Entry::Epoch(epoch) => {
                checked = verifier.verify_epoch(epoch)?;
                report.count(epoch);
            }
            Entry::End(end) => {
                verifier.verify_end(end)?;
                report.ended_at = Some(end.at);
            }
        }
        replayed.clone_from(&verifier.progress().log);
        observe(&verifier, &entry, checked);
    }
    let Bookmark { progress, checkpoint, .. } = verifier.bookmark;
    Ok(Report { progress, checkpoint, ..report })
}

/// Whether `entry` lies before the verifier's bookmark. Such an entry is appended to `replayed`, which
/// must have the bookmark's root once it reaches the bookmark's size.
fn replay(verifier: &Verifier<'_>, replayed: &mut Frontier, entry: &Entry) -> Result<bool, Fault> {
    let (Progress { log, epochs, .. }, authority) = (verifier.progress(), verifier.authority());
    let (leaf, note) = match entry {
        _ if replayed.size() == log.size() => return Ok(false),
        Entry::Epoch(epoch) if epoch.number <= *epochs => {
            (epoch.statement().leaf(), &epoch.checkpoint)
        }
        Entry::Upgrade(upgrade) if upgrade.position < log.size() => {
            (upgrade.leaf(authority.service), &upgrade.checkpoint)
        }
        Entry::End(end)
            if authority.all_keys().any(|key| end.verify(authority.service, replayed, key)) =>
        {
            return Err(Fault::Rollback);
        }
        Entry::End(_) => return Ok(false),
        _ => return require(replayed.size() == 1, Fault::NotCovered).map(|()| false),
    };
    require(authority.open(note)? == trace::append(replayed, leaf), Fault::NotCovered)?;
    require(replayed.size() < log.size() || replayed == log, Fault::Fork).map(|()| true)
}

#[expect(clippy::large_enum_variant, reason = "there is only one line at a time")]
enum Line {
    Entry(Entry),
    /// The line is valid JSON, but not an entry.
    Malformed(String),
    /// The input ends inside this line.
    CutOff,
    Finished,
}

struct Lines<R> {
    input: R,
    buffer: Vec<u8>,
    number: u64,
}

impl<R: BufRead> Lines<R> {
    fn genesis(&mut self) -> Result<Box<Genesis>, TraceError> {
        let reason = match self.next()? {
            Line::Entry(Entry::Genesis(genesis)) if genesis.version == TRACE_VERSION => {
                return Ok(genesis);
            }
            Line::Entry(Entry::Genesis(genesis)) => {
                format!("unknown trace version {}", genesis.version)
            }
            Line::Malformed(reason) => {
                format!("this is no trace (a receipt is for `verify-receipt`): {reason}")
            }
            _ => "a trace starts with a genesis entry".to_owned(),
        };
        Err(self.unreadable(reason))
    }

    fn next(&mut self) -> Result<Line, TraceError> {
        loop {
            self.number += 1;
            self.buffer.clear();
            match (&mut self.input).take(MAX_LINE_BYTES).read_until(b'\n', &mut self.buffer) {
                Ok(0) => return Ok(Line::Finished),
                Ok(length) if length as u64 == MAX_LINE_BYTES => {
                    return Err(self.unreadable("it is longer than 1 GiB"));
                }
                Ok(_) if self.buffer.trim_ascii().is_empty() => {}
                Ok(_) => break,
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    return Ok(Line::CutOff);
                }
                Err(error) => return Err(self.unreadable(error)),
            }
        }
        match serde_json::from_slice(&self.buffer) {
            Ok(entry) => Ok(Line::Entry(entry)),
            Err(error) => match error.classify() {
                Category::Data => Ok(Line::Malformed(printable(error))),
                Category::Eof if !self.buffer.ends_with(b"\n") => Ok(Line::CutOff),
                _ => Err(self.unreadable(error)),
            },
        }
    }

    fn unreadable(&self, reason: impl ToString) -> TraceError {
        TraceError::Unreadable { line: self.number, reason: printable(reason) }
    }
}

/// Shortens a message that may quote the trace, and makes it safe to show on a terminal.
fn printable(message: impl ToString) -> String {
    message
        .to_string()
        .chars()
        .take(300)
        .map(|c| if c.is_control() { '\u{fffd}' } else { c })
        .collect()
}
