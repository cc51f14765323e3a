//! The auditor's commands. `sumac` offers them too, but here they need no database or GPU.

mod evidence;
pub mod flags;
pub mod http;
pub mod network;
pub mod output;
mod pin;
pub mod receipt;
pub mod snarkjs;
mod source;
mod verdict;
pub mod verify;

use std::process::ExitCode;

pub use source::{Source, Takeovers, TrustArguments, read_json, read_text, write_json};
use sumac_circuits::app::Registry;

/// What an auditor can do.
#[derive(clap::Subcommand)]
#[non_exhaustive]
pub enum Command {
    /// Check a trace, or several banks' together. Exit 0 valid, 1 invalid, 2 unreadable, 3 valid so far but incomplete
    Verify(verify::Arguments),
    /// Check an exported receipt, offline. Exit 0 final, 1 invalid, 2 unreadable, 3 not yet final
    VerifyReceipt(receipt::Arguments),
    /// Check receipts and checkpoints against a trace. Exit 0 they agree, 1 the operator has
    /// contradicted itself, 2 unreadable or not the operator's, 3 the trace does not reach them
    Evidence(evidence::Arguments),
    /// Write a service's id and keys into a pin file
    Pin(pin::Arguments),
}

impl Command {
    /// Runs the command, and reports any output that it could not write.
    pub fn run(self, registry: &Registry) -> ExitCode {
        let status = match self {
            Self::Verify(arguments) => verify::run(&arguments, registry),
            Self::VerifyReceipt(arguments) => receipt::run(&arguments, registry),
            Self::Evidence(arguments) => evidence::run(&arguments, registry),
            Self::Pin(arguments) => pin::run(&arguments),
        };
        output::finish(status, verdict::Level::Unreadable as u8)
    }
}
