//! The token's bridge, from outside its contract. `docs/ethereum.md` is the manual.
//!
//! | Module | Holds |
//! |---|---|
//! | [`abi`], [`steps`] | The contract's calls, and an epoch as a list of them |
//! | `anchor`, [`deployment`] | What ties a service to one contract, and the transaction that creates it |
//! | `node`, `clock` | JSON-RPC, what its failures mean, and the pauses between calls |
//! | `wallet`, `fees`, `sender` | Signing a transaction, pricing it, and seeing it mined once |
//! | `bridge`, `history`, `payouts` | What a holder reads and sends |
//! | `queue` | The deposits and exits that a trace is matched against |
//! | [`settler`] | What a daemon does |
//! | `testing`, with the feature `test-chain` | A chain on loopback |

pub mod abi;
mod anchor;
mod bridge;
mod clock;
pub mod deployment;
mod error;
mod fees;
mod history;
mod node;
mod payouts;
mod queue;
mod sender;
pub mod settler;
pub mod steps;
#[cfg(feature = "test-chain")]
pub mod testing;
mod wallet;

pub use alloy_primitives::{Address, B256, U256};
pub use anchor::Anchor;
pub use bridge::{Bridge, BridgePosition, Deposited};
pub use clock::Clock;
pub use error::{ChainError, Result};
pub use history::Owed;
pub use node::{Node, Receipt};
pub use payouts::Payout;
pub use queue::read_queue;
pub use sender::{Notice, Sender};
pub use wallet::Wallet;
