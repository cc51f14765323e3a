//! The `sumac-audit` command.

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

/// Checks a Sumac service from outside.
#[derive(Parser)]
#[command(name = "sumac-audit", version)]
struct Arguments {
    #[command(subcommand)]
    command: sumac_auditor::Command,
}

fn main() -> ExitCode {
    let matches = sumac_auditor::flags::tidy(Arguments::command()).get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    arguments.command.run(&sumac_circuits::apps::built_in())
}
