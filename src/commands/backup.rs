//! `backup`, `restore` and `rebuild`.

use std::process::ExitCode;

use anyhow::Result;
use sumac_circuits::app::Registry;

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(command: Command, _: &Registry) -> Result<ExitCode> {
    match command {}
}
