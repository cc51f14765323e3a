//! The key-value store's commands and demo.

mod commands;
mod demo;

use std::process::ExitCode;

use sumac_apps::kv::{Kv, Kv1, Kv4};
use sumac_framework::app::App;

use crate::commands::{Extension, Program, Run};

pub const EXTENSION: Extension = Extension {
    operations: &[16, 4, 1],
    ..Extension::new::<Command>(&[Kv::NAME, Kv4::NAME, Kv1::NAME], demo::run)
};

#[derive(clap::Subcommand)]
enum Command {
    /// Use a key-value service
    #[command(subcommand)]
    Kv(commands::Command),
}

impl Run for Command {
    fn run(self, program: &Program) -> anyhow::Result<ExitCode> {
        let Self::Kv(command) = self;
        commands::run(command, &program.registry)
    }
}
