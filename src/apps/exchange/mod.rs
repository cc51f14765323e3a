//! The exchange's commands and demo.

mod commands;
mod demo;

use std::process::ExitCode;

pub use commands::Reader;
use sumac_apps::exchange::Exchange;
use sumac_framework::app::App;

use crate::commands::{Extension, Program, Run};

pub const EXTENSION: Extension = Extension::new::<Command>(&[Exchange::NAME], demo::run);

#[derive(clap::Subcommand)]
enum Command {
    /// Use an exchange
    #[command(subcommand)]
    Exchange(commands::Command),
}

impl Run for Command {
    fn run(self, program: &Program) -> anyhow::Result<ExitCode> {
        let Self::Exchange(command) = self;
        commands::run(command, &program.registry)
    }
}
