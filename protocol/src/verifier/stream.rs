//! Reading a trace line by line.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, Read},
};

use serde_json::error::Category;

use super::{AppRules, Fault, Progress, Rejection, Trust, Verifier};
use crate::{
    encoding::Element,
    trace::{Entry, Epoch, TRACE_VERSION},
};

/// The longest line. An epoch takes 67 bytes a request, and a daemon keeps it to 8 million.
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

/// What a trace showed.
#[derive(Clone, Debug)]
pub struct Report {
    /// The service's id.
    pub service: Element,
    /// Its app.
    pub app: String,
    /// How far the trace goes.
    pub progress: Progress,
    /// The last checkpoint.
    pub checkpoint: String,
    /// The time on the end mark. Without one the trace was cut short.
    pub ended_at: Option<u64>,
    /// Whether any batch came without its leaves.
    pub compact: bool,
    /// The number of proofs that each back end is said to have made.
    pub proofs: BTreeMap<String, u64>,
}

impl Report {
    /// Whether the trace has an epoch, and runs to the operator's end mark.
    pub fn is_complete(&self) -> bool {
        self.ended_at.is_some() && self.progress.epochs > 0
    }

    fn count(&mut self, epoch: &Epoch) {
        let batches = epoch.batches.iter().map(|batch| &batch.proof);
        let chunks = epoch.chunks.iter().map(|chunk| &chunk.proof);
        let nodes = epoch.balance.iter().chain(&epoch.state).map(|node| &node.proof);
        for proof in batches.chain(chunks).chain(nodes) {
            // The label is not signed, so only known ones are repeated.
            let known = ["cpu", "cuda", "icicle"].into_iter().find(|name| *name == proof.backend);
            *self.proofs.entry(known.unwrap_or("other").to_owned()).or_default() += 1;
        }
        self.compact |= epoch.batches.iter().any(|batch| batch.leaves.is_none());
        self.checkpoint.clone_from(&epoch.checkpoint);
    }
}

/// Verifies a whole trace. `rules` finds the rules of the app that genesis names.
pub fn verify_trace<'a>(
    input: impl BufRead,
    trust: &Trust,
    rules: impl FnOnce(&str) -> Option<&'a dyn AppRules>,
) -> Result<Report, TraceError> {
    let mut lines = Lines { input, buffer: Vec::new(), number: 0 };
    let genesis = match lines.next()? {
        Line::Entry(Entry::Genesis(genesis)) if genesis.version == TRACE_VERSION => genesis,
        Line::Entry(Entry::Genesis(genesis)) => {
            return Err(lines.unreadable(format!("unknown trace version {}", genesis.version)));
        }
        Line::Malformed(reason) => return Err(lines.unreadable(reason)),
        _ => return Err(lines.unreadable("a trace starts with a genesis entry")),
    };
    let app = genesis.charter.app.clone();
    let rules = rules(&app).ok_or_else(|| lines.unreadable(format!("unknown app {app:?}")))?;
    let mut verifier = Verifier::new(&genesis, trust, rules)?;
    let mut report = Report {
        service: genesis.service,
        app,
        progress: verifier.progress().clone(),
        checkpoint: genesis.checkpoint,
        ended_at: None,
        compact: false,
        proofs: BTreeMap::new(),
    };

    loop {
        let misplaced = |what: &str| verifier.reject_next(Fault::OutOfPlace(what.to_owned()));
        match lines.next()? {
            Line::Finished => break,
            _ if report.ended_at.is_some() => Err(misplaced("a line after the end mark"))?,
            Line::CutOff => break,
            Line::Malformed(reason) => Err(verifier.reject_next(Fault::Malformed(reason)))?,
            Line::Entry(Entry::Genesis(_)) => Err(misplaced("a second genesis entry"))?,
            Line::Entry(Entry::Epoch(epoch)) => {
                verifier.verify_epoch(&epoch)?;
                report.count(&epoch);
            }
            Line::Entry(Entry::End(end)) => {
                verifier.verify_end(&end)?;
                report.ended_at = Some(end.at);
            }
        }
    }
    report.progress = verifier.progress;
    Ok(report)
}

enum Line {
    Entry(Entry),
    /// JSON, but not an entry.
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
                Category::Data => Ok(Line::Malformed(error.to_string())),
                Category::Eof if !self.buffer.ends_with(b"\n") => Ok(Line::CutOff),
                _ => Err(self.unreadable(error)),
            },
        }
    }

    fn unreadable(&self, reason: impl ToString) -> TraceError {
        TraceError::Unreadable { line: self.number, reason: reason.to_string() }
    }
}
