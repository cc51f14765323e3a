//! The auditor's commands. `sumac` offers them too, but here they need no database or GPU.

mod cited;
mod ending;
mod evidence;
mod examine;
pub mod flags;
mod grounds;
pub mod http;
mod memory;
pub mod network;
pub mod output;
mod pin;
mod reading;
pub mod receipt;
pub mod snarkjs;
mod source;
mod verdict;
pub mod verify;
mod visit;

use std::process::ExitCode;

pub use cited::Cited;
pub use examine::{Examined, Standing, examine};
pub use grounds::{Grounds, ReadQueue, key_sets};
pub use memory::{Checkpoints, Held};
pub use pin::{choose as choose_pins, chosen as chosen_pins};
pub use source::{Source, Takeovers, TrustArguments, read_json, read_text, write_json};
use sumac_circuits::app::Registry;
pub use verdict::{Level, Verdict, tame};
pub use visit::Visit;

/// What an auditor can do.
#[derive(clap::Subcommand)]
#[non_exhaustive]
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
    /// Runs the command, and reports any output that it could not write.
    pub fn run(self, registry: &Registry) -> ExitCode {
        self.run_with(registry, None)
    }

    /// Runs the command in a program that can `read` a token's queue from its chain.
    pub fn run_with(self, registry: &Registry, read: Option<ReadQueue>) -> ExitCode {
        let status = match self {
            Self::Verify(arguments) => verify::run(&arguments, registry, read),
            Self::VerifyReceipt(arguments) => receipt::run(&arguments, registry, read),
            Self::Evidence(arguments) => evidence::run(&arguments, registry),
            Self::Pin(arguments) => pin::run(&arguments),
        };
        output::finish(status, verdict::Level::Unreadable as u8)
    }
}
