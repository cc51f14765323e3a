//! The auditor's commands. `sumac` offers them too, but here they need no database or GPU.

pub mod http;
pub mod verify;

use std::process::ExitCode;

use sumac_circuits::app::Registry;

/// Prints a line, and does not mind a reader that has gone.
#[macro_export]
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        _ = writeln!(std::io::stdout(), $($argument)*);
    }};
}

/// What an auditor can do.
#[derive(clap::Subcommand)]
#[non_exhaustive]
pub enum Command {
    /// Check a trace. Exit 0 valid, 1 invalid, 2 unreadable, 3 valid so far but incomplete
    Verify(verify::Arguments),
}

impl Command {
    /// Runs the command.
    pub fn run(self, registry: &Registry) -> ExitCode {
        match self {
            Self::Verify(arguments) => verify::run(&arguments, registry),
        }
    }
}
