//! Verifying one trace, and keeping what a verdict on it needs.

use std::{
    io::{BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sumac_framework::app::Registry;
use sumac_host::{json::read_json, output::json_to};
use sumac_protocol::{
    trace::Entry,
    verifier::{Authority, BOOKMARK_VERSION, Bookmark, Report, TraceError, Trust},
};

use crate::{Cited, source};

/// The member that a `--state` file has besides a bookmark's, for a token or a bank.
const CITED: &str = "cited";

/// Where an auditor stands in a trace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standing {
    /// What has been verified.
    pub bookmark: Bookmark,
    /// What that cites outside the trace.
    pub cited: Cited,
    /// Whether an epoch came without its leaves. One from before a takeover does not count, because
    /// the new operator may never have had them. This is not stored.
    pub lacks_leaves: bool,
}

impl Standing {
    /// The standing at `bookmark`.
    pub fn new(bookmark: Bookmark, cited: Cited) -> Self {
        Self { bookmark, cited, lacks_leaves: false }
    }

    /// Reads a `--state` file. A token's or a bank's may be a bare bookmark, and lack what it cites.
    pub fn read(path: &Path) -> Result<(Bookmark, Option<Cited>)> {
        let mut file: Value = read_json(path)?;
        let cited = file.as_object_mut().and_then(|members| members.remove(CITED));
        let naming = || path.display().to_string();
        let bookmark: Bookmark = serde_json::from_value(file).with_context(naming)?;
        ensure!(
            bookmark.version == BOOKMARK_VERSION,
            "the state has format {}, which this build does not read",
            bookmark.version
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

/// A trace, all of whose entries hold.
#[non_exhaustive]
pub struct Examined {
    /// What the verifier found.
    pub report: Report,
    /// Where the trace ends.
    pub standing: Standing,
    /// The keys in force there.
    pub authority: Authority,
    /// When the last epoch that was read was sealed, by the operator's clock.
    pub(crate) sealed_at: u64,
}

/// Verifies what `input` adds to `start`, or all of it, and shows `observe` each entry that holds.
///
/// If `trust` has no pins, the proofs are checked under the keys that the trace names. That catches
/// a false proof, and [`Grounds`](crate::Grounds) then says that the pins are missing.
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
    Ok(Examined { report, standing, authority, sealed_at })
}

/// Checks the entries of the trace in `input`. A verdict takes [`Grounds`] too.
pub fn check(input: impl Read, trust: &Trust, registry: &Registry) -> Result<Report, TraceError> {
    source::follow(BufReader::new(input), trust, registry, None, &mut |_, _, _| ())
}

/// What a trace showed, in one line.
pub fn describe(report: &Report) -> String {
    let count =
        |count: u64, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let mut text = format!(
        "{} in {}",
        count(report.progress.requests, "request"),
        count(report.progress.epochs, "epoch")
    );
    if report.skipped > 0 {
        text += "; this file's proofs and leaves up to the bookmark were not checked";
    }
    for (backend, &proofs) in &report.proofs {
        text += &format!("; checked {} from {backend}", count(proofs, "proof"));
    }
    text
}
