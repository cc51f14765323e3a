//! The daemon: it executes signed requests, signs receipts, and proves epochs.
//!
//! ```text
//! server ─► http ─► execute ─► store ─► epochs ─► provers ─► store
//! ```
//!
//! A module uses only those above it in this table, and the small files beside them.
//!
//! | Module | Holds |
//! |---|---|
//! | [`folder`] | A service's files, its archive, and the guard against a second history |
//! | `service` | One service: its store, its log, and how far its proofs have come |
//! | `execute` | A request's way to a sequence number: plan, lock, check, order |
//! | [`companion`] | What an app's own thread, such as a token's settler, may do to its service |
//! | `options`, `server` | The settings; the HTTP stack, with its connections and limits |
//! | [`provers`] | This host's devices, or a farm of workers |
//! | `epochs` | The threads that cut batches, and that seal, audit and close epochs |
//! | `http`, [`ops`] | A service's routes; backups, monitoring and replicas |
//! | `daemon`, `worker` | The two processes, each put together from the rest |
//!
//! The store is the only record. Every later stage is recomputed from it, so nothing needs repair after
//! a crash. Apps are known only through [`sumac_framework::app::AnyApp`].

mod clock;
pub mod companion;
mod daemon;
mod epochs;
mod error;
mod execute;
pub mod folder;
mod http;
mod memory;
pub mod ops;
mod options;
pub mod preload;
pub mod provers;
mod reloading;
mod server;
mod service;
mod stop;
mod tls;
pub mod tokens;
mod worker;

pub use clock::Clock;
pub use daemon::Daemon;
pub use error::StartError;
pub use folder::certificate::{TLS_KEY, check_host};
pub use http::openapi;
pub use options::{
    Broker, DEFAULT_NAME, FarmOptions, Options, Plain, ServiceOptions, Tenant, check_name,
    check_names,
};
pub use server::{
    MAX_BODY_BYTES_HELD, Server,
    extract::{MAX_BULK_BYTES, MAX_REQUEST_BYTES, MAX_REQUEST_VALUES},
};
#[cfg(feature = "testing")]
pub use service::lying::RecordFilter;
pub use service::{reports::export, upgrade::upgrade};
pub use stop::Exit;
pub use tls::Tls;
pub use worker::work;
