//! A service's store, in RocksDB: the only record of its history. It knows nothing of apps or proofs.
//!
//! Every write is a *frame* of the journal. The rest of the store is the result of applying the frames,
//! in order, to an empty store. So a backup and an archive are copies of the journal, and [`restore`]
//! and [`rebuild`] replay its frames. A store can be [pruned](Store::prune) of its oldest frames, which
//! it then reads from its archive. A *tag* is a keyed hash that shows whether a stored value was
//! altered.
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
//! Format 1 lacks the last two keys, and its files are not compressed with Zstandard. A format 1 store
//! is already a valid format 2 store, so opening it changes only its format number.
//!
//! In the store's folder, `db/` holds the database, and `snapshots/N/` a copy of it from when
//! epoch `N` was sealed, unless it was [sealed without one](Store::seal_without_snapshot).
//! `reached` repeats the journal's end, to detect a database that has lost its
//! latest writes. `suspect` is created when damage is found, and makes the next opening read the whole
//! store. `lock` keeps other processes out. Opening a store makes its folders private to their owner.
//!
//! # Why a crash is safe
//!
//! A frame, all its changes and the head go into one atomic write, and writes go out in order, each with
//! an fsync. So the disk always holds a prefix of the history, and [`Store::sync`] returns only once a
//! request is in that prefix. A frame is written to the [`Archive`], if there is one, before the
//! database. A snapshot is complete before its seal is written, and no later frame is written before the
//! seal.
//!
//! # Layers
//!
//! Each layer uses only those before it in this list.
//!
//! 1. `layout`, `error`, `record`, `key`, `frame` and `files` define what is stored.
//! 2. `database/` holds frames and values in RocksDB, and `archive/` holds frames in plain files.
//! 3. `journal/` puts changes in order, and writes them.
//! 4. `store/` joins these into a [`Store`].

mod archive;
mod database;
mod error;
mod files;
mod frame;
mod journal;
mod key;
mod layout;
mod record;
mod store;

pub use archive::{Archive, Segments};
pub use database::MOMENT_LIFETIME;
pub use error::{Result, StoreError};
pub use files::make_private;
pub use frame::{Commit, Edit, Point};
pub use journal::{JournalPosition, SerialTimes};
pub use key::StoreKey;
pub use layout::{Entry, Table};
pub use record::{Key, Record, Seal};
pub use store::{
    KeyGuard, Reading, Scrubbed, Snapshot, Store, back_up, has_requests, rebuild, restore,
};
