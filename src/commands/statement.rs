//! `statement` and `events`.

use anyhow::Result;
use sumac_circuits::app::Registry;

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(command: Command, _: &Registry) -> Result<()> {
    match command {}
}
