//! The contract and the settler, on revm behind JSON-RPC.
//!
//! Proofs here are forged, so that a test can state anything: what stops it is the contract's own
//! doing. `tests/appliance/token.rs`, at the root, has real ones.

mod deployment;
mod epochs;
mod gas;
mod gateway;
mod host;
mod hosted;
mod liveness;
mod payouts;
mod pruned;
mod sending;
mod settler;
mod world;
