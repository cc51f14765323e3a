//! The token's bridge, from outside its contract. `docs/ethereum.md` is the manual.
//!
//! | Module | Holds |
//! |---|---|
//! | [`abi`], [`steps`] | The contract's calls, and an epoch as a list of them |
//! | `anchor`, [`deployment`] | What ties a service to one contract, and the transaction that creates it |
//! | `node`, `wallet` | JSON-RPC, and signing |
//! | `bridge`, `payouts` | What a holder reads and sends |
//! | `queue` | The deposits and exits that a trace is matched against |
//! | [`settler`] | What a daemon does |
//! | [`testing`] | A chain on loopback, and epochs without a prover |

pub mod abi;
mod anchor;
mod bridge;
pub mod deployment;
mod error;
mod node;
mod payouts;
mod queue;
pub mod settler;
pub mod steps;
pub mod testing;
mod wallet;

pub use alloy_primitives::{Address, U256};
pub use anchor::Anchor;
pub use bridge::{Bridge, Position};
pub use error::{ChainError, Result};
pub use node::{Node, Receipt};
pub use payouts::Payout;
pub use queue::read_queue;
pub use wallet::Wallet;
