//! The daemon: it executes signed requests, signs receipts, and proves epochs.
//!
//! ```text
//! server ─► http ─► execute ─► store ─► epochs ─► provers ─► store
//! ```
//!
//! | Module | Holds |
//! |---|---|
//! | `server`, `http` | Connections and their limits; the routes |
//! | `execute` | A request's way to a sequence number: plan, lock, check, order |
//! | `service`, [`folder`] | One service: its store, its history and its files |
//! | `epochs` | The threads that cut batches, and that seal, audit and close epochs |
//! | [`provers`] | This host's devices, or a farm of workers |
//! | [`ops`] | Backups, monitoring and replicas |
//! | [`companion`] | What an app's own thread, such as a token's settler, may do to its service |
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
pub mod ops;
mod options;
pub mod preload;
pub mod provers;
mod reloading;
mod server;
mod service;
mod stop;
pub mod tokens;

pub use clock::Clock;
pub use daemon::{DEFAULT_NAME, Daemon, DeviceUsage, Tenant, check_name, check_names};
pub use error::StartError;
pub use folder::certificate::{TLS_KEY, check_host};
pub use http::{
    MAX_BULK_BYTES, MAX_BULK_ITEMS, MAX_REQUEST_BYTES, MAX_REQUEST_VALUES, MAX_WAIT_SECONDS,
    openapi,
};
pub use options::{Broker, FarmOptions, Options, Plain, ServiceOptions, Tls};
pub use server::{MAX_BODY_BYTES_HELD, Server};
#[cfg(feature = "testing")]
pub use service::lying::RecordFilter;
pub use service::{reports::export, upgrade::upgrade};
pub use stop::Exit;
pub use sumac_storage::{Scrubbed, SerialTimes};
