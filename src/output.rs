//! What the commands show: progress bars, JSON and CSV.

use std::{borrow::Cow, collections::BTreeMap, io::Write, sync::Mutex, thread, time::Duration};

use anyhow::{Result, bail};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use serde::Serialize;
use sumac_auditor::say;
use sumac_circuits::app::csv_rows;
use sumac_protocol::keys::Role;

use crate::client::Api;

/// A bar on standard error, which shows only on a terminal.
pub fn bar(label: impl Into<Cow<'static, str>>, total: u64) -> ProgressBar {
    ticking(still_bar(label, total))
}

/// A bar that draws nothing until it is told to.
fn still_bar(label: impl Into<Cow<'static, str>>, total: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{prefix:>24} [{bar:32}] {percent:>3}% {elapsed} {msg}");
    let style = style.expect("a valid template").progress_chars("=> ");
    let bar = ProgressBar::new(total).with_style(style).with_prefix(label);
    bar.with_finish(indicatif::ProgressFinish::AndClear)
}

fn ticking(bar: ProgressBar) -> ProgressBar {
    bar.enable_steady_tick(Duration::from_millis(250));
    bar
}

/// Shows a bar for each circuit whose key is being made or checked.
pub fn circuit_bars() -> impl Fn(Role, u8, u64, u64) + Sync {
    let (group, bars) = (MultiProgress::new(), Mutex::new(BTreeMap::new()));
    move |role, size, done, total| {
        let mut bars = bars.lock().expect("nothing panics while it is held");
        if done == total {
            bars.remove(&(role, size));
            return;
        }
        let new = || ticking(group.add(still_bar(format!("{role} key 2^{size}"), total)));
        let bar = bars.entry((role, size)).or_insert_with(new);
        bar.set_length(total);
        bar.set_position(done);
    }
}

/// Shows the proofs being made, until every request up to `last` is final.
pub fn watch_until_final(api: &Api, last: u64) -> Result<()> {
    let start = api.health()?.finalised;
    let bar = bar("proving", last.saturating_sub(start));
    loop {
        let health = api.health()?;
        if health.finalised >= last {
            return Ok(());
        }
        if let Some(reason) = health.halted {
            bail!("the service is halted: {reason}");
        }
        bar.set_position(health.proven.min(last) - start);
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
