//! The `sumac-audit` command.

mod settings;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use sumac_auditor::{Level, remark};

/// Checks a Sumac service from outside.
#[derive(Parser)]
#[command(name = "sumac-audit", version)]
struct Arguments {
    #[command(subcommand)]
    command: sumac_auditor::Command,
}

fn main() -> ExitCode {
    let command = match settings::apply(Arguments::command()) {
        Ok(command) => command,
        Err(error) => {
            remark!("error: {error:#}");
            return ExitCode::from(Level::Unreadable as u8);
        }
    };
    let matches = sumac_auditor::flags::tidy(command).get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    arguments.command.run(&sumac_circuits::apps::built_in())
}
