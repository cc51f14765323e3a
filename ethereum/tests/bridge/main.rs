//! The contract and the settler, on revm behind JSON-RPC.
//!
//! Proofs here are forged, so that a test can state anything: what stops it is the contract's own
//! doing. `tests/appliance/token.rs`, at the root, has real ones.

mod deployment;
mod epochs;
mod liveness;
mod payouts;
mod settler;
mod world;
