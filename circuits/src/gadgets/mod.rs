//! The protocol's primitives, as constraints.

pub mod edwards;
pub mod montgomery;
pub mod nonce;
pub mod poseidon;
pub mod set_hash;
pub mod signature;
mod slopes;
