//! The core of Sumac's trusted code: its primitives, its wire formats and its verifier.
//!
//! `docs/protocol.md` and `docs/protocol-2.md` are the specification. This crate needs no database,
//! GPU or async runtime. Each part uses only those above it:
//!
//! | Part | Holds |
//! |---|---|
//! | `primitives/` | The field, encodings, hashes, signatures and Groth16 verification. Its modules are exported here |
//! | `service/`, `keys.rs` | A service's id, its salts and blindings, and its verifying keys |
//! | `request.rs`, `receipt_tree.rs` | What a client signs, and how a batch's proof commits to the result |
//! | `memory/` | The two memory checks, each of which shows that every read returned the last write |
//! | `trace/` | What a service publishes and signs |
//! | `verifier/` | The checks of a trace |
//! | `receipt.rs` | Receipts, and the checks of their evidence |

pub mod keys;
pub mod memory;
mod primitives;
pub mod receipt;
pub mod receipt_tree;
pub mod request;
#[cfg(feature = "openapi")]
mod schemas;
pub mod service;
pub mod trace;
pub mod verifier;

pub use primitives::{
    commitment, curve, encoding, field, field::F, log, name, operator, poseidon, proof, signature,
};
