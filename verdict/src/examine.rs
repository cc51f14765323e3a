//! Verifying one trace, and keeping what a verdict on it needs. See "Verification" in
//! `docs/protocol.md`.

use std::{io::BufRead, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sumac_framework::app::{AnyApp, ReceiptReport, Registry};
use sumac_host::{json::read_json, output::json_to};
use sumac_protocol::{
    trace::{Entry, EpochStatement},
    verifier::{Authority, BOOKMARK_VERSION, Bookmark, Progress, Report, TraceError, Trust},
};

use crate::{Cited, source};

/// The member that a `--state` file has besides a bookmark's, for a token or a bank.
const CITED: &str = "cited";

/// An auditor's position in a trace, with what the verified entries cite.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standing {
    /// The verifier's saved position.
    pub bookmark: Bookmark,
    /// What the verified entries cite outside the trace.
    pub cited: Cited,
    /// Whether an epoch came without its leaves. An epoch from before a takeover does not count, because
    /// the new operator may never have had them. This field is not stored.
    pub lacks_leaves: bool,
}

impl Standing {
    /// Creates the standing at `bookmark`, with no leaves missing.
    pub fn new(bookmark: Bookmark, cited: Cited) -> Self {
        Self { bookmark, cited, lacks_leaves: false }
    }

    /// Reads a `--state` file. A token's or a bank's file may be a bare bookmark, with no citations.
    pub fn read(path: &Path) -> Result<(Bookmark, Option<Cited>)> {
        let mut file: Value = read_json(path)?;
        let cited = file.as_object_mut().and_then(|members| members.remove(CITED));
        let naming = || path.display().to_string();
        let bookmark: Bookmark = serde_json::from_value(file).with_context(naming)?;
        let version = bookmark.version;
        ensure!(
            version == BOOKMARK_VERSION,
            "the state has format {version}, which this build does not read"
        );
        let cited = cited.map(serde_json::from_value).transpose().with_context(naming)?;
        let cites_nothing = !Cited::is_possible_in(&bookmark.genesis.charter.app);
        Ok((bookmark, cited.or(cites_nothing.then(Cited::default))))
    }

    /// Writes a `--state` file.
    pub fn write(&self, path: &Path) -> Result<()> {
        let mut file = json!(self.bookmark);
        if Cited::is_possible_in(&self.bookmark.genesis.charter.app) {
            file[CITED] = json!(self.cited);
        }
        json_to(path, &file)
    }
}

/// A trace whose entries have all been verified.
pub struct Examined {
    /// What the verifier found.
    pub report: Report,
    /// The app under whose rules the trace was verified.
    pub app: &'static dyn AnyApp,
    /// The auditor's position at the end of the trace.
    pub standing: Standing,
    /// The keys that are in force at the end of the trace.
    pub authority: Authority,
    /// When the last epoch that was read was sealed, by the operator's clock.
    pub(crate) sealed_at: u64,
}

/// Verifies the entries after `start`, or all of them, and passes each valid one to `observe`.
///
/// If `trust` has no pins, the proofs are checked under the keys that the trace names. That catches a
/// false proof, and [`Grounds`](crate::Grounds) then reports that the pins are missing.
pub fn examine(
    input: impl BufRead,
    trust: &Trust,
    registry: &Registry,
    start: Option<Standing>,
    observe: &mut dyn FnMut(&Standing, &Entry),
) -> Result<Examined, TraceError> {
    let allow_unpinned_keys = trust.allow_unpinned_keys || trust.pins.is_none();
    let trust = Trust { allow_unpinned_keys, ..trust.clone() };
    let (bookmark, mut standing) = (start.as_ref().map(|start| start.bookmark.clone()), start);
    let (mut authority, mut sealed_at, mut lacks_leaves) = (None, 0, false);
    let report = source::follow(input, &trust, registry, bookmark, &mut |verifier, entry, _| {
        let bookmark = verifier.bookmark().clone();
        let mut cited = standing.take().map(|before| before.cited).unwrap_or_default();
        match entry {
            Entry::Epoch(epoch) => {
                cited.add(&bookmark.genesis.charter.app, epoch);
                sealed_at = epoch.sealed_at;
                lacks_leaves |= epoch.batches.iter().any(|batch| batch.leaves.is_none());
            }
            Entry::Upgrade(upgrade) => {
                authority = Some(verifier.authority().clone());
                lacks_leaves &= upgrade.takeover().is_none_or(|t| !trust.takeovers.contains(&t));
            }
            _ => authority = Some(verifier.authority().clone()),
        }
        observe(standing.insert(Standing { bookmark, cited, lacks_leaves }), entry);
    })?;
    let (standing, authority) = standing.zip(authority).expect("genesis was accepted");
    let app = registry.find(&report.app).expect("the trace was read with its rules");
    Ok(Examined { report, app, standing, authority, sealed_at })
}

/// Returns the epoch that a receipt's evidence names. Only a verified trace shows that it is real.
pub fn epoch_of(report: &ReceiptReport) -> Option<&EpochStatement> {
    Some(&report.batch.as_ref()?.epoch.as_ref()?.statement)
}

/// Describes in one line how many requests, epochs and proofs were verified.
pub fn describe(report: &Report) -> String {
    let count =
        |count: u64, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let Progress { requests, epochs, .. } = report.progress;
    let mut text = format!("{} in {}", count(requests, "request"), count(epochs, "epoch"));
    if report.skipped > 0 {
        text += "; this file's proofs and leaves up to the bookmark were not checked";
    }
    for (backend, &proofs) in &report.proofs {
        text += &format!("; checked {} from {backend}", count(proofs, "proof"));
    }
    text
}
