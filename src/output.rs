//! What the commands show: the proofs' progress, JSON and CSV.

use std::{io::Write, thread, time::Duration};

use anyhow::{Result, bail};
use serde::Serialize;
use sumac_auditor::progress::bar;
use sumac_framework::app::csv_rows;
use sumac_host::{output::Stdout, say};
use sumac_sdk::{Api, ClientError};

/// What a wait says on standard error when it finds that proving is paused.
pub const PAUSED: &str = "proving is paused, so this waits until the operator resumes it";

/// Shows the proofs being made, until the operator says that it has closed the epoch of request
/// `last`. It verifies nothing.
pub fn watch_until_final(api: &Api, last: u64) -> Result<()> {
    let start = api.health()?.finalised;
    let bar = bar("proving", last.saturating_sub(start));
    let mut was_paused = false;
    loop {
        let health = api.health()?;
        if health.finalised >= last {
            return Ok(());
        }
        if let Some(reason) = health.halted {
            bail!("the service is halted: {reason}");
        }
        if health.paused && !was_paused {
            bar.suspend(|| sumac_host::remark!("{PAUSED}"));
        }
        was_paused = health.paused;
        bar.set_position(health.proven.min(last).saturating_sub(start));
        bar.set_message(match (health.paused, health.proven >= last) {
            (true, _) => "paused",
            (false, true) => "auditing",
            (false, false) => "",
        });
        thread::sleep(Duration::from_millis(100));
    }
}

pub fn json(value: &impl Serialize) {
    say!("{}", serde_json::to_string_pretty(value).expect("it is JSON"));
}

/// Prints each item as a line of JSON.
pub fn json_lines(items: impl Iterator<Item = Result<impl Serialize, ClientError>>) -> Result<()> {
    for item in items {
        writeln!(Stdout, "{}", serde_json::to_string(&item?)?)?;
    }
    Ok(())
}

/// Writes a table, in which users' text stays text.
pub fn csv(
    mut output: impl Write,
    header: &[&str],
    rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
) -> Result<()> {
    output.write_all(&csv_rows([header.iter().map(|&name| name.to_owned())]))?;
    let mut rows = rows.into_iter().peekable();
    while rows.peek().is_some() {
        output.write_all(&csv_rows(rows.by_ref().take(1000)))?;
    }
    Ok(output.flush()?)
}
