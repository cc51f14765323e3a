//! The `sumac-audit` command.

use std::process::ExitCode;

use clap::Parser;

/// Checks a Sumac service from outside.
#[derive(Parser)]
#[command(name = "sumac-audit", version)]
struct Arguments {
    #[command(subcommand)]
    command: sumac_auditor::Command,
}

fn main() -> ExitCode {
    Arguments::parse().command.run(&sumac_circuits::apps::built_in())
}
