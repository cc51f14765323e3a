//! A service's one record of what happened, in RocksDB. It knows nothing of apps or proofs.
//!
//! # Format 1
//!
//! | Column family | Key | Value |
//! |---|---|---|
//! | `records` | 32 bytes | the time in 8 big-endian bytes, then the value |
//! | `journal` | a sequence number | the caller's entry |
//! | `index` | the caller's | the caller's |
//! | `seals` | an epoch | its last sequence number and when it was sealed |
//! | `batches`, `chunks`, `epochs`, `log`, `notes` | the caller's | the caller's |
//! | `default` | `format` | the version, in 4 big-endian bytes |
//!
//! `db/` holds the database, and `snapshots/N/` a checkpoint of it as epoch `N` was sealed.
//!
//! # Why a crash is safe
//!
//! A request's records, index entries and journal entry go into one atomic write, and writes go out
//! in sequence order, each with an fsync. So the disk always holds a prefix of the history, and
//! [`Store::sync`] returns only once a request is in it. A snapshot is complete before its seal is
//! written, and nothing later is written before that.

mod journal;
mod locks;
mod snapshot;
mod store;
mod tables;

pub use journal::{Commit, Position};
pub use locks::KeyGuard;
pub use snapshot::{Seal, Snapshot};
pub use store::{FORMAT, Key, Record, Store};
pub use tables::{Entry, Table};

/// Why the store could not do something.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum StoreError {
    #[error("RocksDB: {0}")]
    Database(#[from] rocksdb::Error),
    #[error("the store's folder: {0}")]
    Io(#[from] std::io::Error),
    #[error("another process is using the store")]
    InUse,
    #[error("the store has format {0}, and this build reads format {FORMAT}")]
    Format(u32),
    #[error("the store is damaged: {0}")]
    Damaged(&'static str),
}
