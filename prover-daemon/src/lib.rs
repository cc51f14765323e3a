//! The daemon: it executes signed requests, signs receipts, and proves epochs.
//!
//! ```text
//! server ─► http ─► executor ─► store ─► pipeline::batcher ─► devices, or farm ─► store
//!                                 └────► pipeline::closer ───────┘
//! ```
//!
//! The store is the only record. Every later stage is recomputed from it, so that after a crash
//! nothing needs repair. Apps are known only through [`sumac_circuits::app::AnyApp`].

pub mod backup;
mod certificate;
mod clock;
mod daemon;
mod devices;
mod error;
mod executor;
pub mod farm;
pub mod folder;
mod fresh;
mod history;
mod http;
mod journal;
mod keyring;
pub mod keys;
pub mod monitor;
mod options;
mod pipeline;
pub mod preload;
pub mod replica;
mod server;
mod settler;
mod stop;
pub mod tokens;

mod reports;
mod service;
mod state;
mod stored;
mod trace;
mod upgrade;

pub use certificate::{TLS_KEY, check_host};
pub use clock::Clock;
pub use daemon::{DEFAULT_NAME, Daemon, DeviceUsage, Tenant, check_name, check_names};
pub use error::StartError;
pub use http::{
    MAX_BULK_BYTES, MAX_BULK_ITEMS, MAX_REQUEST_BYTES, MAX_REQUEST_VALUES, MAX_WAIT_SECONDS,
    openapi,
};
pub use options::{Broker, FarmOptions, Options, Plain, RecordFilter, ServiceOptions, Tls};
pub use reports::export;
pub use server::{MAX_BODY_BYTES_HELD, Server};
pub use settler::{SETTLER_KEY, SettlerOptions};
pub use stop::Exit;
pub use sumac_storage::{Scrubbed, SerialTimes};
pub use sumac_wire::secret;
pub use sumac_wire::{self as wire, Code, Problem};
pub use upgrade::upgrade;
