//! The protocol's primitives, as constraints. See docs/protocol.md#poseidon and docs/protocol.md#jubjub.

pub mod edwards;
pub mod montgomery;
pub mod nonce;
pub mod poseidon;
pub mod signature;
mod slopes;
pub mod windows;
