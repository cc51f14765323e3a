//! The daemon: it executes signed requests, signs receipts, and proves epochs.
//!
//! ```text
//! http ─► executor ─► store ─► pipeline::batcher ─► pipeline::pool ─► store
//!                       └────► pipeline::closer ───────┘
//! ```
//!
//! The store is the only record. Every later stage is recomputed from it, so that after a crash
//! nothing needs repair. Apps are known only through [`sumac_circuits::app::AnyApp`].

pub mod backup;
mod daemon;
mod error;
mod executor;
pub mod folder;
mod history;
mod http;
pub mod keys;
mod options;
mod pipeline;
pub mod preload;

mod reports;
pub mod secret;
mod service;
mod state;
mod stored;
mod upgrade;

pub use daemon::{Daemon, DeviceUsage, Exit};
pub use error::StartError;
pub use http::{MAX_BULK_BYTES, MAX_BULK_ITEMS, MAX_REQUEST_BYTES, MAX_WAIT_SECONDS, openapi};
pub use options::{Options, RecordFilter};
pub use reports::export;
pub use sumac_wire::{self as wire, Code, Problem};
pub use upgrade::upgrade;
