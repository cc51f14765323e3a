//! For the demo, the benchmark and tests: a chain on loopback, and epochs without a prover.

mod chain;
mod ledger;
mod methods;
mod simulator;

pub use chain::{CHAIN_ID, TestChain, test_wallet};
pub use ledger::{Fork, Mined};
pub use simulator::Simulator;
