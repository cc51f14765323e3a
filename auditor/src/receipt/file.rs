//! A receipt as one file.
//!
//! The first line is a [`Header`]. The service's compact trace follows, up to the receipt's epoch,
//! because `final` means nothing until every epoch up to there has been verified. In format 1 the
//! header has only the report, and the trace runs on to its end mark.

use std::{
    io::{BufRead, BufReader, Read, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sumac_framework::app::ReceiptReport;
use sumac_host::{
    json::read_json,
    text::{self, MAX_SMALL_BYTES},
};
use sumac_protocol::{
    trace::{Entry, upgrade::Upgrade},
    verifier::MAX_LINE_BYTES,
};
use sumac_verdict::epoch_of;

const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Header {
    version: u32,
    /// The report, as the API returns it.
    pub report: ReceiptReport,
    /// The admin's changes of key, and then its request that created the report's asset.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub origin: Vec<ReceiptReport>,
    /// The upgrades after the trace's end that lead to the key which signed these receipts. A
    /// service signs an old receipt afresh, with its present key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upgrades: Vec<Upgrade>,
}

/// Writes an exported receipt, given all of the service's `upgrades` and its compact `trace`.
///
/// `origin` shows the decimals of the report's asset, and may be empty. It has the admin's `rotate_key`
/// receipts in order and then the `create_asset`, each with at least the status of `report`.
pub fn write(
    report: &ReceiptReport,
    origin: &[ReceiptReport],
    upgrades: &[Upgrade],
    trace: impl Read,
    mut output: impl Write,
) -> Result<()> {
    let epoch = epoch_of(report);
    let (mut entries, mut later) = (1 + epoch.map_or(0, |epoch| epoch.number), Vec::new());
    for upgrade in upgrades {
        if upgrade.position < entries {
            entries += 1;
        } else if upgrade.operator.is_some() || epoch.is_none() {
            // Without an epoch, the batch's proof may be under any of the service's keys.
            later.push(upgrade.clone());
        }
    }
    let (report, origin) = (report.clone(), origin.to_vec());
    let header = Header { version: VERSION, report, origin, upgrades: later };
    writeln!(output, "{}", serde_json::to_string(&header)?)?;

    let (mut trace, mut line) = (BufReader::new(trace), Vec::new());
    for _ in 0..entries {
        line.clear();
        (&mut trace).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        ensure!(line.ends_with(b"\n"), "the service's trace stops before the receipt's epoch");
        output.write_all(&line)?;
    }
    let is_right = match serde_json::from_slice(&line) {
        Ok(Entry::Epoch(last)) => epoch == Some(&last.statement()),
        Ok(Entry::Genesis(_)) => epoch.is_none(),
        _ => false,
    };
    ensure!(is_right, "the service's trace does not have the receipt's epoch");
    Ok(())
}

/// The file's header, and the trace that follows it.
pub(super) fn open(path: &Path) -> Result<(Header, impl BufRead + use<>)> {
    let read = || {
        let (mut input, mut line) = (BufReader::new(text::open(path)?), String::new());
        (&mut input).take(MAX_SMALL_BYTES).read_line(&mut line)?;
        let header @ Header { version, .. } = serde_json::from_str(&line)?;
        ensure!(
            (1..=VERSION).contains(&version),
            "it has format {version}, which this build does not read"
        );
        Ok((header, input))
    };
    read().with_context(|| {
        format!(
            "{} is not an exported receipt, which `sumac receipt --export` makes",
            path.display()
        )
    })
}

/// The upgrades in what is left of a trace. Nothing else in it concerns the receipt.
pub(super) fn upgrades_in(mut rest: impl BufRead) -> Result<Vec<Upgrade>> {
    let (mut upgrades, mut line) = (Vec::new(), Vec::new());
    while (&mut rest).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        if let Ok(Entry::Upgrade(upgrade)) = serde_json::from_slice(&line) {
            upgrades.push(upgrade);
        }
        line.clear();
    }
    Ok(upgrades)
}

/// The report in such a file, or in one that holds only what the API returned.
pub(crate) fn read_report(path: &Path) -> Result<ReceiptReport> {
    open(path).map(|(header, _)| header.report).or_else(|_| Ok(read_json(path)?))
}
