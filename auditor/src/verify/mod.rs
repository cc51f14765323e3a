//! `verify`: a file or a live service, once or for good, from genesis or from a bookmark.

mod several;

use std::{path::PathBuf, process::ExitCode, thread, time::Duration};

use anyhow::anyhow;
use serde_json::json;
use sumac_framework::app::Registry;
use sumac_host::output;
use sumac_protocol::{
    trace::cosigner::Cosigner,
    verifier::{Bookmark, Check, Fault, Rejection, Report, Trust},
};
use sumac_verdict::{
    Examined, Grounds, Level, ReadQueue, Reading, Source, Standing, Verdict, date, describe,
    examine, network,
};

use crate::arguments::{Chain, TrustArguments};

/// The arguments.
#[derive(clap::Args)]
pub struct Arguments {
    /// A trace file, `-` for standard input, or a service's URL. Several banks' notes are matched
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<String>,
    #[command(flatten)]
    trust: TrustArguments,
    #[command(flatten)]
    chain: Chain,
    /// Carry on from this file, and keep it up to date [default: verify it all, and hold a URL's
    /// service to the checkpoint in the state folder]
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Ask the service again every so many seconds, until something is invalid
    #[arg(long, value_name = "SECONDS", num_args = 0..=1, default_missing_value = "10", require_equals = true)]
    follow: Option<u64>,
    /// Count the trace as incomplete unless this witness has cosigned its last checkpoint
    #[arg(long = "witness", value_name = "KEY")]
    cosigners: Vec<Cosigner>,
    /// Count the trace as incomplete if the operator ended it longer ago than this [default: 300 for
    /// a URL, and no limit for a file]
    #[arg(long, value_name = "SECONDS")]
    max_age: Option<u64>,
    /// Print JSON, an object a line
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(arguments: &Arguments, registry: &Registry, read: Option<ReadQueue>) -> ExitCode {
    let audit = Audit { arguments, registry, grounds: arguments.chain.grounds(read) };
    if arguments.traces.len() > 1 {
        return audit.several().unwrap_or_else(|verdict| verdict).print(arguments.json);
    }
    let mut standing = match audit.start() {
        Ok(standing) => standing,
        Err(verdict) => return verdict.print(arguments.json),
    };
    let mut shown = None;
    loop {
        let verdict = audit.round(&mut standing).unwrap_or_else(|verdict| verdict);
        let (Some(seconds), false) = (arguments.follow, verdict.level == Level::Invalid) else {
            return verdict.print(arguments.json);
        };
        let news = Some((verdict.level, standing.as_ref().map(|s| s.bookmark.progress.log.size())));
        if std::mem::replace(&mut shown, news) != news {
            let status = verdict.print(arguments.json);
            if output::is_closed() {
                return status;
            }
        }
        thread::sleep(Duration::from_secs(seconds.max(1)));
    }
}

/// One run of the command.
struct Audit<'a> {
    arguments: &'a Arguments,
    registry: &'a Registry,
    grounds: Grounds,
}

impl Audit<'_> {
    /// Where `--state` says that the last run stopped.
    fn start(&self) -> Result<Option<Standing>, Verdict> {
        let Arguments { traces, trust, state, follow, .. } = self.arguments;
        if follow.is_some() && !Source(&traces[0]).is_live() {
            return Err(anyhow!("--follow needs a service's URL").into());
        }
        let trust = trust.read()?;
        let Some(path) = state.as_deref().filter(|path| path.exists()) else { return Ok(None) };
        Ok(Some(match Standing::read(path)? {
            (bookmark, Some(cited)) => Standing::new(bookmark, cited),
            (bookmark, None) => {
                let standing = self.retrace(&bookmark, &trust)?;
                standing.write(path)?;
                standing
            }
        }))
    }

    /// Reads the trace up to a bare bookmark again, to learn what those epochs cite.
    fn retrace(&self, bookmark: &Bookmark, trust: &Trust) -> Result<Standing, Verdict> {
        let (input, mut found) = (Source(&self.arguments.traces[0]).compact_trace(0)?, None);
        let examined = examine(input, trust, self.registry, None, &mut |standing, _| {
            if standing.bookmark.progress == bookmark.progress {
                found = Some(Standing::new(bookmark.clone(), standing.cited.clone()));
            }
        });
        if let Some(standing) = found {
            return Ok(standing);
        }
        let Report { progress, ended_at, .. } = examined?.report;
        let fault = match (progress.log.size() < bookmark.progress.log.size(), ended_at) {
            (true, None) => return Err(Verdict::incomplete("the trace is cut short")),
            (true, Some(_)) => Fault::Rollback,
            (false, _) => Fault::Fork,
        };
        Err(Rejection { epoch: bookmark.progress.epochs + 1, check: Check::Entry, fault }.into())
    }

    /// Reads the pins afresh, so that a follower goes on once an upgrade's keys are pinned.
    fn round(&self, last: &mut Option<Standing>) -> Result<Verdict, Verdict> {
        let Arguments { traces, trust, state, .. } = self.arguments;
        // Until `--state` has a bookmark, the service is held to the state folder.
        let remembers = state.is_none() || last.is_none();
        let (trust, mut reading) = (trust.read()?, Reading::begin(&traces[0], remembers)?);
        let input = reading.open(last.as_ref().map(|last| &last.bookmark))?;

        let mut saved = Ok(());
        let examined = examine(input, &trust, self.registry, last.clone(), &mut |standing, _| {
            reading.observe(standing);
            // The next round asks again for what a service has left out.
            let is_owed = reading.is_live() && standing.lacks_leaves;
            if !is_owed && last.as_ref() != Some(standing) {
                *last = Some(standing.clone());
                saved = state.as_ref().map_or(Ok(()), |path| standing.write(path));
            }
        });
        // A follower goes on from `last` even if this trace breaks off, so a fork is reported first.
        last.as_ref().map_or(Ok(()), |last| reading.require_no_fork(last))?;
        let examined = examined?;
        saved?;
        self.judge(&reading, &examined, &trust, network::missing_banks(&examined.standing.cited))
    }

    /// The verdict on a trace whose entries all hold. `notes` is what is left of a bank's notes.
    fn judge(
        &self,
        reading: &Reading<'_>,
        examined: &Examined,
        trust: &Trust,
        notes: Vec<Verdict>,
    ) -> Result<Verdict, Verdict> {
        let (report, note) = (&examined.report, reading.last_note(examined));
        let mut left = reading.conclude(examined, trust, self.arguments.max_age)?;
        let absent = self.arguments.cosigners.iter().filter(|c| c.cosignature(note).is_none());
        left.extend(absent.map(|Cosigner { name, .. }| {
            Verdict::incomplete(format!("{name} has not cosigned the last checkpoint"))
        }));
        left.extend(self.grounds.left_alone(examined, trust)?.into_iter().chain(notes));

        let facts = format!("{}; {} service {}", describe(report), report.app, report.service);
        let verdict = match Verdict::worst(left) {
            Some(gap) if gap.level == Level::Incomplete => {
                Verdict::incomplete(format!("{}. Valid so far: {facts}", gap.message))
            }
            Some(fault) => fault,
            None => {
                let as_of = report.ended_at.filter(|_| !reading.is_live()).map(date);
                Verdict { as_of, ..Verdict::new(Level::Valid, facts) }
            }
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
        Ok(Verdict { details, ..verdict })
    }
}
