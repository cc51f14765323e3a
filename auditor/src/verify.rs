//! `verify`: a file or a live service, once or for good, from genesis or from a bookmark.

use std::{
    io::{BufReader, Read},
    path::PathBuf,
    process::ExitCode,
    thread,
    time::{Duration, SystemTime},
};

use anyhow::{Context, anyhow, ensure};
use serde_json::json;
use sumac_circuits::app::Registry;
use sumac_protocol::{
    checkpoint::Checkpoint,
    encoding::Hash,
    log,
    trace::Entry,
    upgrade::Upgrade,
    verifier::{
        Authority, BOOKMARK_VERSION, Bookmark, Check, Fault, Rejection, Report, TraceError, Trust,
    },
    witness::Witness,
};

use crate::{
    source::{self, Source, TrustArguments, read_json, write_json},
    verdict::{Level, Verdict},
};

/// The arguments.
#[derive(clap::Args)]
pub struct Arguments {
    /// A trace file, `-` for standard input, or a service's URL
    trace: String,
    #[command(flatten)]
    trust: TrustArguments,
    /// Carry on from this file, and keep it up to date. A rollback or a fork is then invalid
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Ask the service again every so many seconds, until something is invalid
    #[arg(long, value_name = "SECONDS", num_args = 0..=1, default_missing_value = "10", require_equals = true)]
    follow: Option<u64>,
    /// Count the trace as incomplete unless this witness has cosigned its last checkpoint
    #[arg(long, value_name = "KEY")]
    witness: Vec<Witness>,
    /// Count the trace as incomplete if the operator ended it longer ago than this
    #[arg(long, value_name = "SECONDS")]
    max_age: Option<u64>,
    /// Print JSON, an object a line
    #[arg(long)]
    json: bool,
}

/// Verifies the trace in `input`.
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
    for (backend, &proofs) in &report.proofs {
        text += &format!("; checked {} from {backend}", count(proofs, "proof"));
    }
    text
}

pub(crate) fn run(arguments: &Arguments, registry: &Registry) -> ExitCode {
    let mut bookmark = match arguments.start() {
        Ok(bookmark) => bookmark,
        Err(error) => return Verdict::from(error).print(arguments.json),
    };
    let mut shown = None;
    loop {
        let verdict = arguments.round(registry, &mut bookmark).unwrap_or_else(|verdict| verdict);
        let (Some(seconds), false) = (arguments.follow, verdict.level == Level::Invalid) else {
            return verdict.print(arguments.json);
        };
        let news =
            Some((verdict.level, bookmark.as_ref().map(|bookmark| bookmark.progress.log.size())));
        if std::mem::replace(&mut shown, news) != news {
            verdict.print(arguments.json);
        }
        thread::sleep(Duration::from_secs(seconds.max(1)));
    }
}

impl Arguments {
    fn start(&self) -> anyhow::Result<Option<Bookmark>> {
        ensure!(
            self.follow.is_none() || Source(&self.trace).is_live(),
            "--follow needs a service's URL"
        );
        self.trust.read()?;
        let bookmark = self
            .state
            .as_deref()
            .filter(|path| path.exists())
            .map(read_json::<Bookmark>)
            .transpose()?;
        let version = bookmark.as_ref().map_or(BOOKMARK_VERSION, |bookmark| bookmark.version);
        ensure!(
            version == BOOKMARK_VERSION,
            "the state has format {version}, which this build does not read"
        );
        Ok(bookmark)
    }

    /// Reads the pins afresh, so that a follower goes on once an upgrade's keys are pinned.
    fn round(
        &self,
        registry: &Registry,
        bookmark: &mut Option<Bookmark>,
    ) -> Result<Verdict, Verdict> {
        let (source, trust) = (Source(&self.trace), self.trust.read()?);
        let known = bookmark.as_ref().filter(|_| source.is_live());
        let latest = known.map(|bookmark| extends(&source, bookmark)).transpose()?;
        let input = source.trace(known.map_or(0, |bookmark| bookmark.progress.log.size()))?;

        let mut saved = Ok(());
        let report = source::follow(
            input,
            &trust,
            registry,
            bookmark.clone(),
            &mut |verifier, entry, _| {
                if bookmark.as_ref() != Some(verifier.bookmark()) && !matches!(entry, Entry::End(_))
                {
                    *bookmark = Some(verifier.bookmark().clone());
                    saved = self
                        .state
                        .as_ref()
                        .map_or(Ok(()), |path| write_json(path, verifier.bookmark()));
                }
            },
        )?;
        saved?;
        Ok(self.judge(&report, latest))
    }

    /// `latest` is the service's checkpoint, which may have gathered cosignatures since it was verified.
    fn judge(&self, report: &Report, latest: Option<(Checkpoint, String)>) -> Verdict {
        let size = report.progress.log.size();
        let note = latest
            .filter(|(latest, _)| latest.size == size)
            .map_or(report.checkpoint.clone(), |(_, note)| note);
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs());
        let age = now.saturating_sub(report.ended_at.unwrap_or(0));
        let gap = if report.ended_at.is_none() {
            Some("the trace is cut short before the operator's end mark".to_owned())
        } else if !report.is_complete() {
            Some("the trace has no epoch".to_owned())
        } else if self.max_age.is_some_and(|most| age > most) {
            Some(format!("the operator ended the trace {age} seconds ago"))
        } else {
            let absent = self.witness.iter().find(|witness| witness.cosignature(&note).is_none());
            absent.map(|witness| format!("{} has not cosigned the last checkpoint", witness.name))
        };

        let facts = format!("{}; {} service {}", describe(report), report.app, report.service);
        let verdict = match gap {
            None => Verdict::new(Level::Valid, facts),
            Some(gap) => Verdict::new(Level::Incomplete, format!("{gap}. Valid so far: {facts}")),
        };
        let details = json!({
            "service": report.service,
            "app": report.app,
            "epochs": report.progress.epochs,
            "requests": report.progress.requests,
            "proofs": report.proofs,
            "compact": report.compact,
            "ended_at": report.ended_at,
            "checkpoint": note,
        });
        Verdict { details, ..verdict }
    }
}

/// Checks that a live service's latest checkpoint extends the bookmark's, and returns it.
fn extends(source: &Source<'_>, bookmark: &Bookmark) -> Result<(Checkpoint, String), Verdict> {
    let reject =
        |fault| Rejection { epoch: bookmark.progress.epochs + 1, check: Check::Entry, fault };
    let upgrades: Vec<Upgrade> =
        serde_json::from_str(&source.text("upgrades")?).context("the upgrades")?;
    let note = source.text("checkpoint")?;

    // Only the operator's signature matters here. The trace that follows is held to the user's pins.
    let authority = Authority::new(&bookmark.genesis, &upgrades, &Trust::whatever());
    let latest = authority
        .map_err(|fault| anyhow!(fault))?
        .open(&note)
        .context("the service's checkpoint")?;
    let (old, new) =
        ((bookmark.progress.log.size(), bookmark.progress.log.root()), (latest.size, latest.root));
    let fault = if new.0 < old.0 {
        Fault::Rollback
    } else {
        let proof = source.text(&format!("consistency?from={}&to={}", old.0, new.0))?;
        let proof: Vec<Hash> = serde_json::from_str(&proof).context("the consistency proof")?;
        if log::is_consistent(old, new, &proof) {
            return Ok((latest, note));
        }
        Fault::Fork
    };
    let mut verdict = Verdict::from(reject(fault));
    verdict.message +=
        &format!("\n\nVerified before:\n{}\nServed now:\n{note}", bookmark.checkpoint);
    verdict.details["checkpoints"] = json!([bookmark.checkpoint, note]);
    Err(verdict)
}
