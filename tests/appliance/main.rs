//! The whole appliance: real daemons on loopback, real RocksDB, real proofs at the smallest sizes.

mod access;
mod api;
mod auditor;
mod backup;
mod cheating;
mod commands;
mod concurrency;
mod events;
mod farm;
mod formats;
mod fuzz;
mod groups;
mod harness;
mod holds;
mod import;
mod limits;
mod lying_store;
mod monitoring;
mod pipeline;
mod process;
mod routes;
mod second_opinion;
mod settings;
mod statements;
mod versions;
mod witnesses;
