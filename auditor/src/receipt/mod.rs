//! A receipt as one file, and `verify-receipt`.
//!
//! The file's first line is `{"version":1,"report":…}`, with the report as the API returns it. The
//! service's compact trace follows, because `final` means nothing until every epoch up to the
//! receipt's has been verified.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sumac_circuits::app::{ReceiptReport, Registry};
use sumac_protocol::{receipt::Status, trace::Entry};
use sumac_wire::text;

use crate::{
    source::{self, MAX_SMALL_BYTES, TrustArguments, read_json},
    verdict::{Level, Verdict},
};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    version: u32,
    report: ReceiptReport,
}

/// Writes the file.
pub fn write(
    report: &ReceiptReport,
    mut trace: impl Read,
    mut output: impl Write,
) -> io::Result<()> {
    serde_json::to_writer(&mut output, &Header { version: VERSION, report: report.clone() })?;
    writeln!(output)?;
    io::copy(&mut trace, &mut output).map(drop)
}

/// The report in the file, and the trace that follows it.
fn open(path: &Path) -> Result<(ReceiptReport, impl BufRead + use<>)> {
    let read = || {
        let (mut input, mut line) = (BufReader::new(text::open(path)?), String::new());
        (&mut input).take(MAX_SMALL_BYTES).read_line(&mut line)?;
        let Header { version, report } = serde_json::from_str(&line)?;
        ensure!(version == VERSION, "it has format {version}, which this build does not read");
        Ok((report, input))
    };
    read().with_context(|| format!("{} is not an exported receipt", path.display()))
}

/// The report in such a file, or in one that holds only what the API returned.
pub(crate) fn read_report(path: &Path) -> Result<ReceiptReport> {
    open(path).map(|(report, _)| report).or_else(|_| read_json(path))
}

/// The arguments.
#[derive(clap::Args)]
pub struct Arguments {
    /// A file from `sumac receipt --export`
    file: PathBuf,
    #[command(flatten)]
    trust: TrustArguments,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(arguments: &Arguments, registry: &Registry) -> ExitCode {
    verify(arguments, registry).unwrap_or_else(|verdict| verdict).print(arguments.json)
}

fn verify(arguments: &Arguments, registry: &Registry) -> Result<Verdict, Verdict> {
    let (trust, (report, trace)) = (arguments.trust.read()?, open(&arguments.file)?);
    let claimed =
        report.batch.as_ref().and_then(|batch| batch.epoch.as_ref()).map(|epoch| &epoch.statement);

    let (mut authority, mut verified) = (None, false);
    let result =
        source::follow(trace, &trust, registry, None, &mut |verifier, entry, _| match entry {
            Entry::Epoch(epoch) => {
                verified |= claimed.is_some_and(|claimed| *claimed == epoch.statement())
            }
            _ => authority = Some(verifier.authority().clone()),
        });
    // What happens after the receipt's own epoch, such as an upgrade, does not undo it.
    let checked = authority.map(|authority| {
        report.check(
            &authority,
            registry.find(&authority.keys.app).expect("the trace was read with its rules"),
        )
    });
    let epochs = match result {
        Err(error) if !(verified && matches!(checked, Some(Ok(_)))) => Err(error)?,
        result => result.map_or(0, |trace| trace.progress.epochs),
    };
    checked.expect("genesis was accepted").map_err(|error| Verdict::new(Level::Invalid, error))?;

    let (seq, operation) =
        (report.receipt.seq, serde_json::to_value(&report.request.operation).unwrap_or_default());
    let facts = format!("request {seq} is {}\n{operation}\n{}", report.status, report.outcome);
    let verdict = match claimed {
        Some(_) if verified => Verdict::new(Level::Valid, facts),
        Some(claimed) if claimed.number <= epochs => Err(Verdict::new(
            Level::Invalid,
            "the trace has another epoch than the receipt's: see `sumac evidence`",
        ))?,
        Some(_) => Verdict::new(
            Level::Incomplete,
            format!("the trace stops before the epoch of request {seq}"),
        ),
        None => Verdict::new(Level::Incomplete, facts),
    };
    let status = if verified { Status::Final } else { report.status.min(Status::Proven) };
    let details =
        json!({ "seq": seq, "status": status, "operation": operation, "outcome": report.outcome });
    Ok(Verdict { details, ..verdict })
}
