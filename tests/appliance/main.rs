//! The whole appliance: real daemons on loopback, real RocksDB, real proofs at the smallest sizes.

mod api;
mod auditor;
mod cheating;
mod commands;
mod concurrency;
mod formats;
mod fuzz;
mod harness;
mod import;
mod lying_store;
mod pipeline;
mod second_opinion;
mod versions;
mod witnesses;
