//! The token's commands and demo, and the thread that ties a token service to its chain.

mod commands;
#[cfg(feature = "tools")]
mod demo;
pub mod settler;

use std::{process::ExitCode, time::Duration};

use anyhow::Result;
use sumac_apps::token::Token;
use sumac_ethereum::Anchor;
use sumac_framework::app::{App, Registry};

use crate::commands::{Demo, Extension, Program, Run, extension::Chain};

pub(crate) const EXTENSION: Extension = Extension {
    chain: Some(Chain {
        init_command: "sumac bridge init",
        timeout: |charter| Some(Duration::from_secs(Anchor::of(charter).ok()?.timeout_seconds)),
        read_queue: sumac_ethereum::read_queue,
    }),
    ..Extension::new::<Command>(&[Token::NAME], run_demo)
};

#[derive(clap::Subcommand)]
enum Command {
    /// Hold an Ethereum token in a service, and move it in and out
    #[command(subcommand)]
    Bridge(commands::Command),
}

impl Run for Command {
    fn run(self, program: &Program) -> Result<ExitCode> {
        let Self::Bridge(command) = self;
        commands::run(command, &program.registry)
    }
}

#[cfg(feature = "tools")]
fn run_demo(demo: Demo, registry: &Registry) -> Result<()> {
    demo::run(demo.begin(registry)?)
}

#[cfg(not(feature = "tools"))]
fn run_demo(_: Demo, _: &Registry) -> Result<()> {
    anyhow::bail!("this program is built without the test chain that the token's demo needs")
}
