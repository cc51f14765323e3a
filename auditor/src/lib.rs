//! The auditor's commands. `sumac` offers them too, but here they need no database or GPU.

mod arguments;
pub mod ceremony;
mod evidence;
mod pin;
pub mod progress;
pub mod receipt;
pub mod setup;
pub mod snarkjs;
mod verify;

use std::process::ExitCode;

pub use arguments::{Takeovers, TrustArguments};
use sumac_framework::app::Registry;
use sumac_host::output;
use sumac_verdict::{Level, ReadQueue, Verdict};

/// What an auditor can do.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a trace, or several banks' together. Exit 0 valid, 1 invalid, 2 unreadable, 3 valid so far but incomplete
    Verify(verify::Arguments),
    /// Check an exported receipt, offline. Exit 0 final, 1 invalid, 2 unreadable, 3 not yet final, or something else is left to check
    VerifyReceipt(receipt::Arguments),
    /// Check receipts and checkpoints against a trace. Exit 0 they agree, 1 the operator has
    /// contradicted itself, 2 unreadable or not the operator's, 3 the trace does not reach them
    Evidence(evidence::Arguments),
    /// Trust a service's keys, and write them into a pin file
    Pin(pin::Arguments),
}

impl Command {
    /// Runs the command, and reports any output that it could not write. A program that can read a
    /// token's queue from its chain passes `read`.
    pub fn run(self, registry: &Registry, read: Option<ReadQueue>) -> ExitCode {
        let print = |found: Result<Verdict, Verdict>, json| found.unwrap_or_else(|v| v).print(json);
        let status = match &self {
            Self::Verify(arguments) => verify::run(arguments, registry, read),
            Self::VerifyReceipt(arguments) => {
                print(receipt::verify(arguments, registry, read), arguments.json)
            }
            Self::Evidence(arguments) => {
                print(evidence::weigh(arguments, registry), arguments.json)
            }
            Self::Pin(arguments) => match pin::pin(arguments) {
                Ok(()) => ExitCode::SUCCESS,
                Err(error) => Verdict::from(error).print(false),
            },
        };
        output::finish(status, Level::Unreadable as u8)
    }
}
