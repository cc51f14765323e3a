//! The payment network's commands and demo.

mod commands;
mod demo;
mod relay;

use std::process::ExitCode;

use sumac_apps::payments::Payments;
use sumac_framework::app::App;

use crate::commands::{Extension, Layered, Program, Run};

pub const EXTENSION: Extension = Extension {
    settings_table: Some(relay::BANK_TABLE),
    ..Extension::new::<Command>(&[Payments::NAME], demo::run)
};

#[derive(clap::Subcommand)]
enum Command {
    /// Link a bank to other banks, and pay accounts there
    #[command(subcommand)]
    Payments(Box<commands::Command>),
    /// Carry notes between the banks of a payment network
    Relay(Layered<relay::Settings>),
}

impl Run for Command {
    fn run(self, program: &Program) -> anyhow::Result<ExitCode> {
        match self {
            Self::Payments(command) => commands::run(*command, &program.registry),
            Self::Relay(arguments) => relay::run(&arguments, program),
        }
    }
}
