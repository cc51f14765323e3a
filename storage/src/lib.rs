//! A service's one record of what happened, in RocksDB. It knows nothing of apps or proofs.
//!
//! Every write is a *frame* of the journal, and everything else in the store is what the frames, in
//! order, make of an empty one. So a backup and an archive are copies of the journal, and to restore
//! or [`rebuild`] a store is to write its frames again. A store can be [pruned](Store::prune) of its
//! oldest frames, which it then reads in its archive.
//!
//! # Format 2
//!
//! | Column family | Key | Value |
//! |---|---|---|
//! | `journal` | a sequence number and a step | a frame: see `frame.rs` |
//! | `records` | 32 bytes | the time in 8 big-endian bytes, the value, and a tag |
//! | `seals` | an epoch | its last sequence number, when it was sealed, and a tag |
//! | `index`, `batches`, `chunks`, `epochs`, `log`, `notes` | the caller's | the caller's, and a tag |
//! | `default` | `format` | the version, in 4 big-endian bytes |
//! | `default` | `key` | the id of the [`StoreKey`] |
//! | `default` | `head` | the journal's end, and a check on each family's contents: see `key.rs` |
//! | `default` | `sums` | each family's sum, masked. A store without it is read whole on opening |
//! | `default` | `short tags` | nothing. Tags have 8 bytes, and 16 in a store without it |
//! | `default` | `pruned` | the point up to which the journal is pruned, if it is, and a keyed hash |
//!
//! Format 1 lacks the last two, and its files are not compressed with Zstandard. Such a store is a
//! sound one of format 2 as it stands, so opening it changes only its number.
//!
//! `db/` holds the database, `snapshots/N/` a checkpoint of it as epoch `N` was sealed, and `reached`
//! the journal's end once more, to show if the database has lost its latest writes. The file
//! `suspect` is left when damage is found, and makes the next opening read the whole store.
//! Opening a store closes its folders to everyone but their owner.
//!
//! # Why a crash is safe
//!
//! A frame, all that it changes and the head go into one atomic write, and writes go out in order,
//! each with an fsync. So the disk always holds a prefix of the history, and [`Store::sync`] returns
//! only once a request is in it. A frame is in the [`Archive`], if there is one, before it is in the
//! database. A snapshot is complete before its seal is written, and nothing later is written before
//! that.

mod archive;
mod chain;
mod database;
mod entries;
mod error;
mod files;
mod frame;
mod journal;
mod key;
mod locks;
mod merge;
mod moments;
mod options;
mod pending;
mod prune;
mod replay;
mod scrub;
mod segments;
mod signposts;
mod snapshot;
mod stopwatch;
mod store;
mod tables;
mod weighed;
mod writer;

pub use archive::Archive;
pub use database::FORMAT;
pub use error::StoreError;
pub use files::make_private;
pub use frame::{Commit, Point};
pub use journal::Position;
pub use key::StoreKey;
pub use locks::KeyGuard;
pub use moments::{MOMENT_LIFETIME, Reading};
pub use replay::{back_up, has_requests, rebuild, restore};
pub use scrub::Scrubbed;
pub use segments::Segments;
pub use snapshot::{Seal, Snapshot};
pub use stopwatch::SerialTimes;
pub use store::{Key, Record, Store};
pub use tables::{Entry, Table};
