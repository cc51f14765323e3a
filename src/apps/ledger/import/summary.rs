//! What became of an import's rows.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use sumac_apps::ledger::Verdict;
use sumac_host::say;
use sumac_wire::ReceiptReport;

use crate::apps::ledger::request::{outcome, verdict};

/// What an import did.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// How many assets and accounts the import opened.
    pub opened: usize,
    /// The lines of the rows that had run before.
    pub repeated: BTreeSet<u64>,
    /// The lines of the rows that may have run before, and that the user has said to leave out.
    pub skipped: BTreeSet<u64>,
    /// The rows that were refused, now or before, by line.
    pub refused: BTreeMap<u64, Verdict>,
}

impl Summary {
    pub(super) fn record(&mut self, line: u64, report: &ReceiptReport) -> Result<()> {
        let verdict = outcome(report)?.result;
        self.refused.extend((verdict != Verdict::Ok).then_some((line, verdict)));
        self.repeated.extend(report.repeat.then_some(line));
        Ok(())
    }

    /// Prints the summary of a file that has this many `rows`.
    pub(crate) fn print(&self, rows: usize) {
        let (repeated, skipped, refused) =
            (self.repeated.len(), self.skipped.len(), self.refused.len());
        // In a file that is partly new, an old row may be a reference that was used twice by mistake.
        if repeated < rows {
            print_lines(&self.repeated, "had run before");
        }
        print_lines(&self.skipped, "left out as doubtful");
        for (line, &reason) in &self.refused {
            let before = " (in an earlier run: to try it again, give it a new reference)";
            let when = if self.repeated.contains(line) { before } else { "" };
            say!("line {line}: {}{when}", verdict(reason));
        }
        let left_out =
            if skipped > 0 { format!("; {skipped} left out as doubtful") } else { String::new() };
        let plural = if rows == 1 { "" } else { "s" };
        let (done, opened) = (rows - refused - skipped, self.opened);
        say!(
            "{rows} row{plural}: {done} done and {refused} refused, of which {repeated} had run before{left_out}; {opened} assets and accounts opened"
        );
    }
}

/// Prints `what` became of `lines`, once for each run of consecutive ones.
fn print_lines(lines: &BTreeSet<u64>, what: &str) {
    for run in Vec::from_iter(lines).chunk_by(|line, next| *line + 1 == **next) {
        match run {
            [first, .., last] => say!("lines {first} to {last} {what}"),
            _ => say!("line {} {what}", run[0]),
        }
    }
}
