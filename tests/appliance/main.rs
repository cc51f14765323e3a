//! The whole appliance: real daemons on loopback, real RocksDB, real proofs at the smallest sizes.

mod api;
mod auditor;
mod backup;
mod cheating;
mod commands;
mod concurrency;
mod events;
mod formats;
mod fuzz;
mod groups;
mod harness;
mod holds;
mod import;
mod lying_store;
mod pipeline;
mod routes;
mod second_opinion;
mod statements;
mod versions;
mod witnesses;
