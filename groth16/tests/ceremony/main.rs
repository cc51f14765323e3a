//! The ceremony through its public interface, and the crate's three parsers under mutation.

#[path = "../prover/circuits.rs"]
#[allow(dead_code)]
mod circuits;
mod columns;
mod files;
mod fuzz;
mod keys;
mod phase1;
mod refusals;
mod stage;
mod two_rounds;
