//! Progress bars.

use std::{borrow::Cow, collections::BTreeMap, sync::Mutex, time::Duration};

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use sumac_protocol::keys::Role;

/// Returns a progress bar on standard error, which shows only on a terminal.
pub fn bar(label: impl Into<Cow<'static, str>>, total: u64) -> ProgressBar {
    start(ProgressBar::new(total), label.into())
}

fn start(bar: ProgressBar, label: Cow<'static, str>) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{prefix:>24} [{bar:32}] {percent:>3}% {elapsed} {msg}");
    let style = style.expect("a valid template").progress_chars("=> ");
    let bar = bar.with_style(style).with_prefix(label).with_finish(ProgressFinish::AndClear);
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
        let new =
            || start(group.add(ProgressBar::new(total)), format!("{role} key 2^{size}").into());
        let bar = bars.entry((role, size)).or_insert_with(new);
        bar.set_length(total);
        bar.set_position(done);
    }
}
