//! Verifying one trace, and keeping what a verdict on it needs.

use std::{io::BufRead, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sumac_circuits::app::Registry;
use sumac_protocol::{
    trace::Entry,
    verifier::{Authority, BOOKMARK_VERSION, Bookmark, Report, TraceError, Trust},
};

use crate::{
    cited::Cited,
    source::{self, read_json, write_json},
};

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
    pub(crate) lacks_leaves: bool,
}

impl Standing {
    pub(crate) fn new(bookmark: Bookmark, cited: Cited) -> Self {
        Self { bookmark, cited, lacks_leaves: false }
    }

    /// Reads a `--state` file. A token's or a bank's may be a bare bookmark, and lack what it cites.
    pub(crate) fn read(path: &Path) -> Result<(Bookmark, Option<Cited>)> {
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

    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        let mut file = json!(self.bookmark);
        if Cited::is_possible_in(&self.bookmark.genesis.charter.app) {
            file[CITED] = json!(self.cited);
        }
        write_json(path, &file)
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
