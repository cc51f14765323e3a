//! What a suite is given: its flags, its devices and its size.

use anyhow::{Context, Result};
use sumac_framework::app::AnyApp;
use sumac_groth16::Device;
use sumac_keys::{Secrets, Sizes};
use sumac_prover_daemon as daemon;

use crate::{Conditions, Options, Report, Size, report::Findings, service::Keys};

/// The devices and the keys that a suite runs with.
pub struct Platform {
    /// The devices that prove: at least one, all of one back end.
    pub devices: Vec<Device>,
    /// Where a service's keys come from.
    pub secrets: Secrets,
    /// The program's version, for the report.
    pub version: String,
}

/// All that a suite is given.
pub(crate) struct Bench<'a> {
    pub options: &'a Options,
    pub platform: &'a Platform,
    pub conditions: Conditions,
}

impl Bench<'_> {
    /// The value for the size that is being run.
    pub fn pick<T>(&self, [tiny, quick, full]: [T; 3]) -> T {
        match self.conditions.size {
            Size::Tiny => tiny,
            Size::Quick => quick,
            Size::Full => full,
        }
    }

    /// The circuit size that was asked for, or else one of these.
    pub fn log_size(&self, defaults: [u8; 3]) -> u8 {
        self.options.log_size.unwrap_or(self.pick(defaults))
    }

    /// The number of records that was asked for, or else one of these.
    pub fn records(&self, defaults: [u64; 3]) -> u64 {
        self.options.records.unwrap_or(self.pick(defaults))
    }

    /// The report of `findings`, which is also saved if the options say where.
    pub fn report(&self, findings: Findings) -> Result<Report> {
        let report = Report { conditions: self.conditions.clone(), findings };
        if let Some(folder) = &self.options.save {
            report.save(folder).with_context(|| format!("cannot save in {}", folder.display()))?;
        }
        Ok(report)
    }

    /// Makes or loads the keys of `app` at these sizes, under the protocol that is being measured.
    pub fn keys(&self, app: &'static dyn AnyApp, sizes: Sizes) -> Result<Keys> {
        Keys::generate(&self.platform.secrets, app, &sizes.under(self.conditions.protocol))
    }

    /// A daemon's default options, with the platform's devices.
    pub fn daemon_options(&self) -> daemon::Options {
        daemon::Options { devices: self.platform.devices.clone(), ..Default::default() }
    }

    pub fn has_card(&self) -> bool {
        !self.conditions.hardware.gpus.is_empty()
    }
}
