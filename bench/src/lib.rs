//! The suites of `sumac bench`. Each measures the product through its own interfaces, checks what it
//! computed, and gives a [`Report`]. `docs/performance.md` says what the figures mean.

/// Tells standard error how far a suite has come.
macro_rules! progress {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        _ = writeln!(std::io::stderr(), $($argument)*);
    }};
}

mod arkworks;
mod batch;
mod chart;
mod context;
mod farm;
mod host;
mod load;
mod measure;
mod nats;
mod options;
mod report;
mod service;
mod stages;
mod suites;
mod workload;

use anyhow::{Context, Result, ensure};

use context::Bench;

pub use context::Platform;
pub use host::Hardware;
pub use options::{Options, Size, Suite};
pub use report::{Conditions, Report};
pub use workload::{Distribution, Workload};

/// Runs one suite, and saves its report if `options` says where.
pub fn run(options: &Options, platform: &Platform) -> Result<Report> {
    options.check()?;
    let backend = platform.devices.first().context("there is no device")?.backend();
    let hardware = Hardware::detect(backend == "cuda");
    let conditions = Conditions {
        suite: options.suite,
        size: options.size(&hardware),
        protocol: options.protocol.unwrap_or_default(),
        resized: options.records.or(options.backlog).is_some() || options.log_size.is_some(),
        version: platform.version.clone(),
        debug_build: cfg!(debug_assertions),
        backend: backend.to_owned(),
        hardware,
    };
    if let Some(folder) = &options.save {
        ensure!(!conditions.hardware.emulated, "an emulated card's figures cannot be saved");
        fs_err::create_dir_all(folder)?;
    }
    progress!("{conditions}");

    let bench = Bench { options, platform, conditions };
    bench.report(suites::run(&bench)?)
}
