//! The `sumac-audit` command.

mod settings;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use sumac_auditor::{ceremony, setup};
use sumac_host::{output, remark};
use sumac_verdict::Level;

/// Checks a Sumac service from outside.
#[derive(Parser)]
#[command(name = "sumac-audit", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Check(sumac_auditor::Command),
    Setup(setup::Setup),
    #[command(subcommand)]
    Ceremony(ceremony::Command),
}

fn main() -> ExitCode {
    let command = match settings::apply(Arguments::command()) {
        Ok(command) => command,
        Err(error) => {
            remark!("error: {error:#}");
            return ExitCode::from(Level::Unreadable as u8);
        }
    };
    let matches = sumac_host::flags::tidy(command).get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let registry = sumac_apps::built_in();
    let status = match arguments.command {
        Command::Check(command) => return command.run(&registry, None),
        Command::Setup(arguments) => {
            setup::setup(&arguments, &registry).map(|()| ExitCode::SUCCESS)
        }
        Command::Ceremony(command) => ceremony::run(command, &registry),
    };
    let report = |error| {
        remark!("error: {}", output::explain(&error));
        ExitCode::FAILURE
    };
    output::finish(status.unwrap_or_else(report), 1)
}
