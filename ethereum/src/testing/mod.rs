//! A chain on loopback, for `sumac bridge test-chain`, the demo, the benchmark and tests.

mod chain;
mod ledger;
mod methods;

pub use chain::{TestChain, test_wallet};
pub use ledger::{CHAIN_ID, Fork, Mined};
