//! `verify`: a file or a live service, once or for good, from genesis or from a bookmark.

use std::{
    cmp::Ordering,
    io::{BufReader, Read},
    path::PathBuf,
    process::ExitCode,
    thread,
    time::{Duration, SystemTime},
};

use anyhow::{Context, anyhow, ensure};
use serde_json::json;
use sumac_circuits::{
    app::{App, Registry},
    apps::{payments::Payments, token::Token},
};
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
    network,
    source::{self, Source, TrustArguments, read_json, write_json},
    verdict::{Level, Verdict},
};

/// The arguments.
#[derive(clap::Args)]
pub struct Arguments {
    /// A trace file, `-` for standard input, or a service's URL. Several banks' notes are matched
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<String>,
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
    if report.skipped > 0 {
        text += "; this file's proofs and leaves up to the bookmark were not checked";
    }
    for (backend, &proofs) in &report.proofs {
        text += &format!("; checked {} from {backend}", count(proofs, "proof"));
    }
    text
}

pub(crate) fn run(arguments: &Arguments, registry: &Registry) -> ExitCode {
    if arguments.traces.len() > 1 {
        return arguments.several(registry).unwrap_or_else(|verdict| verdict).print(arguments.json);
    }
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
    fn several(&self, registry: &Registry) -> Result<Verdict, Verdict> {
        if self.state.is_some() || self.follow.is_some() {
            Err(anyhow!("--state and --follow take one trace"))?;
        }
        network::verify(&self.traces, &self.trust, registry, |report| self.judge(report, None))
    }

    fn start(&self) -> anyhow::Result<Option<Bookmark>> {
        ensure!(
            self.follow.is_none() || Source(&self.traces[0]).is_live(),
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
        let (source, trust) = (Source(&self.traces[0]), self.trust.read()?);
        let known = bookmark.as_ref().filter(|_| source.is_live());
        let latest = known.map(|bookmark| extends(&source, bookmark, &trust)).transpose()?;
        let input = source.trace(known.map_or(0, |bookmark| bookmark.progress.log.size()))?;

        let (mut saved, mut other_history) = (Ok(()), None);
        let report = source::follow(
            input,
            &trust,
            registry,
            bookmark.clone(),
            &mut |verifier, entry, _| {
                let log = &verifier.progress().log;
                if latest.as_ref().is_some_and(|(latest, _)| {
                    latest.size == log.size() && latest.root != log.root()
                }) {
                    other_history = Some(verifier.bookmark().clone());
                }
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
        match (other_history, &latest) {
            (Some(verified), Some((_, note))) => Err(conflict(Fault::Fork, &verified, note)),
            _ => Ok(self.judge(&report, latest)),
        }
    }

    /// `latest` is the service's checkpoint, which may have gathered cosignatures since it was verified.
    fn judge(&self, report: &Report, latest: Option<(Checkpoint, String)>) -> Verdict {
        let size = report.progress.log.size();
        let behind = latest.as_ref().is_some_and(|(latest, _)| latest.size > size);
        let note = latest
            .filter(|(latest, _)| latest.size == size)
            .map_or(report.checkpoint.clone(), |(_, note)| note);
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs());
        let age = now.saturating_sub(report.ended_at.unwrap_or(0));
        let gap = if report.ended_at.is_none() {
            Some("the trace is cut short before the operator's end mark".to_owned())
        } else if behind {
            Some("the trace ends before the service's own checkpoint".to_owned())
        } else if !report.is_complete() {
            Some("the trace has no epoch".to_owned())
        } else if self.max_age.is_some_and(|most| age > most) {
            Some(format!("the operator ended the trace {age} seconds ago"))
        } else {
            let absent = self.witness.iter().find(|witness| witness.cosignature(&note).is_none());
            absent.map(|witness| format!("{} has not cosigned the last checkpoint", witness.name))
        };

        let mut facts = format!("{}; {} service {}", describe(report), report.app, report.service);
        if report.app == Payments::NAME && self.traces.len() == 1 {
            facts += "; no note was matched, which takes the other banks' traces too";
        }
        if report.app == Token::NAME {
            facts += "; no deposit or exit was matched with the chain's queue, which only the contract does";
        }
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
            "skipped": report.skipped,
            "compact": report.compact,
            "ended_at": report.ended_at,
            "checkpoint": note,
        });
        Verdict { details, ..verdict }
    }
}

/// Checks that a live service's latest checkpoint extends the bookmark's, and returns it.
fn extends(
    source: &Source<'_>,
    bookmark: &Bookmark,
    trust: &Trust,
) -> Result<(Checkpoint, String), Verdict> {
    let upgrades: Vec<Upgrade> =
        serde_json::from_str(&source.text("upgrades")?).context("the upgrades")?;
    let note = source.text("checkpoint")?;

    // Only the operator's signature matters here. The trace that follows is held to the user's pins.
    let trust = Trust { takeovers: trust.takeovers.clone(), ..Trust::whatever() };
    let epoch = bookmark.progress.epochs + 1;
    let latest = Authority::new(&bookmark.genesis, &upgrades, &trust)
        .map_err(|fault| match fault {
            Fault::Takeover(_) => Verdict::from(Rejection { epoch, check: Check::Entry, fault }),
            _ => anyhow!(fault).into(),
        })?
        .open(&note)
        .context("the service's checkpoint")?;
    let (old, new) =
        ((bookmark.progress.log.size(), bookmark.progress.log.root()), (latest.size, latest.root));
    let fetch = || -> anyhow::Result<Vec<Hash>> {
        Ok(serde_json::from_str(
            &source.text(&format!("consistency?from={}&to={}", old.0, new.0))?,
        )?)
    };
    // A service that has no proof to give is held to the same checkpoint by its trace.
    let forks = || fetch().is_ok_and(|proof| !log::is_consistent(old, new, &proof));
    match new.0.cmp(&old.0) {
        Ordering::Less => Err(conflict(Fault::Rollback, bookmark, &note)),
        Ordering::Equal if new != old => Err(conflict(Fault::Fork, bookmark, &note)),
        Ordering::Greater if forks() => Err(conflict(Fault::Fork, bookmark, &note)),
        _ => Ok((latest, note)),
    }
}

/// The verdict on a service that serves `note` after what was `verified`. It shows both checkpoints.
fn conflict(fault: Fault, verified: &Bookmark, note: &str) -> Verdict {
    let epoch = verified.progress.epochs + 1;
    let mut verdict = Verdict::from(Rejection { epoch, check: Check::Entry, fault });
    verdict.message += &format!("\n\nVerified:\n{}\nServed:\n{note}", verified.checkpoint);
    verdict.details["checkpoints"] = json!([verified.checkpoint, note]);
    verdict
}
