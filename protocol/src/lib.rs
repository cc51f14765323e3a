//! The core of Sumac's trusted code: its primitives, its wire formats and its verifier.
//!
//! `docs/protocol.md` is the specification. This crate needs no database, GPU or async runtime.

pub mod changes;
pub mod checkpoint;
pub mod commitment;
pub mod cosigner;
pub mod curve;
pub mod encoding;
pub mod field;
pub mod keys;
pub mod log;
pub mod name;
pub mod operator;
pub mod poseidon;
pub mod proof;
pub mod receipt;
pub mod receipt_tree;
pub mod request;
pub mod service;
pub mod set_hash;
pub mod signature;
pub mod trace;
pub mod upgrade;
pub mod verifier;

pub use field::F;
