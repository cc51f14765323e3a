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
mod chart;
mod crew;
mod host;
mod load;
mod measure;
mod nats;
mod options;
mod report;
mod service;
mod simulator;
mod stages;
mod suites;
mod workload;

use std::fs;

use anyhow::{Context as _, Result, ensure};
use sumac_groth16::Device;
use sumac_keys::Secrets;

use report::Findings;

pub use host::Hardware;
pub use options::{Options, Size, Suite};
pub use report::{Conditions, Report};
pub use workload::{Distribution, Workload};

/// What a suite runs on.
pub struct Platform {
    /// The devices that prove: at least one, all of one back end.
    pub devices: Vec<Device>,
    /// Where a service's keys come from.
    pub secrets: Secrets,
    /// The program's version, for the report.
    pub version: String,
}

/// All that a suite is given.
struct Bench<'a> {
    options: &'a Options,
    platform: &'a Platform,
    conditions: &'a Conditions,
    size: Size,
}

impl Bench<'_> {
    /// The value for the size that is being run.
    fn pick<T>(&self, [tiny, quick, full]: [T; 3]) -> T {
        match self.size {
            Size::Tiny => tiny,
            Size::Quick => quick,
            Size::Full => full,
        }
    }

    /// The circuit size that was asked for, or else one of these.
    fn log_size(&self, defaults: [u8; 3]) -> u8 {
        self.options.log_size.unwrap_or(self.pick(defaults))
    }

    /// The number of records that was asked for, or else one of these.
    fn records(&self, defaults: [u64; 3]) -> u64 {
        self.options.records.unwrap_or(self.pick(defaults))
    }

    /// The report of `findings`, which is also saved if the options say where.
    fn report(&self, findings: Findings) -> Result<Report> {
        let report = Report { conditions: self.conditions.clone(), findings };
        if let Some(folder) = &self.options.save {
            report.save(folder).with_context(|| format!("cannot save in {}", folder.display()))?;
        }
        Ok(report)
    }

    fn has_card(&self) -> bool {
        !self.conditions.hardware.gpus.is_empty()
    }
}

/// Runs one suite, and saves its report if `options` says where.
pub fn run(options: &Options, platform: &Platform) -> Result<Report> {
    options.check()?;
    let backend = platform.devices.first().context("there is no device")?.backend();
    let hardware = Hardware::detect(backend == "cuda");
    let size = options.size(&hardware);
    let conditions = Conditions {
        suite: options.suite,
        size,
        resized: options.records.is_some() || options.log_size.is_some(),
        version: platform.version.clone(),
        debug_build: cfg!(debug_assertions),
        backend: backend.to_owned(),
        hardware,
    };
    if let Some(folder) = &options.save {
        ensure!(!conditions.hardware.emulated, "an emulated card's figures cannot be saved");
        fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
    }
    progress!("{conditions}");

    let bench = Bench { options, platform, conditions: &conditions, size };
    bench.report(suites::run(&bench)?)
}
