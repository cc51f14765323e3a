//! The core of Sumac's trusted code: its primitives, its wire formats and its verifier.
//!
//! `docs/protocol.md` is the specification. This crate needs no database, GPU or async runtime.
//! Each part uses only those above it:
//!
//! | Part | Holds |
//! |---|---|
//! | `primitives/` | The field, encodings, hashes, signatures and Groth16 verification |
//! | `service/` | A service's id and keys, the requests that it runs, and its salts and blindings |
//! | `memory/` | The memory check, which shows that every read returned the last write |
//! | `trace/` | What a service publishes and signs |
//! | `verifier/` | The checks of a trace |
//! | `receipt.rs` | Receipts, and the checks of their evidence |

pub mod memory;
mod primitives;
pub mod receipt;
#[cfg(feature = "openapi")]
mod schemas;
pub mod service;
pub mod trace;
pub mod verifier;

pub use memory::set_hash::{self, changes};
pub use primitives::{
    commitment, curve, encoding, field, field::F, log, name, operator, poseidon, proof, signature,
};
pub use service::{keys, receipt_tree, request};
pub use trace::{checkpoint, cosigner, upgrade};
