//! What the commands show: progress bars, JSON and CSV.

use std::{borrow::Cow, io::Write, sync::Mutex, thread, time::Duration};

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use sumac_auditor::say;
use sumac_circuits::app::csv_rows;
use sumac_protocol::keys::Role;

use crate::client::Api;

/// A bar on standard error, which shows only on a terminal.
pub fn bar(label: impl Into<Cow<'static, str>>, total: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{prefix:>24} [{bar:32}] {percent:>3}% {elapsed} {msg}");
    let style = style.expect("a valid template").progress_chars("=> ");
    let bar = ProgressBar::new(total).with_style(style).with_prefix(label);
    bar.enable_steady_tick(Duration::from_millis(250));
    bar.with_finish(indicatif::ProgressFinish::AndClear)
}

/// Shows a bar for each circuit whose key is being made or checked.
pub fn circuit_bars() -> impl Fn(Role, u8, u64, u64) + Sync {
    let current = Mutex::new(None::<((Role, u8), ProgressBar)>);
    move |role, size, done, total| {
        let mut current = current.lock().expect("nothing panics while it is held");
        current.take_if(|(circuit, _)| *circuit != (role, size) || done == total);
        if done < total {
            let label = || format!("{role} key 2^{size}");
            let (_, bar) = current.get_or_insert_with(|| ((role, size), bar(label(), total)));
            bar.set_length(total);
            bar.set_position(done);
        }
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
pub fn csv<const N: usize>(
    mut output: impl Write,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    output.write_all(&csv_rows([header.map(String::from)].into_iter().chain(rows)))?;
    Ok(output.flush()?)
}
