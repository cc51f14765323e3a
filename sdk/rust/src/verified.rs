//! The epochs that this user has verified, in the folder `final` of a service's state.
//!
//! | File | Holds |
//! |---|---|
//! | `first-keys.json` | The pins of the proving keys that the service had when it was first seen |
//! | `bookmark.json` | Where the verifier stands |
//! | `epochs` | The log's leaf for each verified epoch, in 32 bytes, so that an old one is one read |
//! | `lock` | Nothing. Whoever writes holds it |
//!
//! # Why a crash is safe
//!
//! Leaves are durable before the bookmark that counts them, and the bookmark is replaced whole. A
//! leaf that is counted never changes, so a reader needs no lock.

use std::{
    fs::{File, TryLockError},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
};

use sumac_host::state::StateFolder;
use sumac_protocol::{
    encoding::{Bytes, Hash},
    keys::Pin,
    verifier::{BOOKMARK_VERSION, Bookmark},
};

const FIRST_KEYS: &str = "first-keys.json";
const BOOKMARK: &str = "bookmark.json";
const EPOCHS: &str = "epochs";
const LOCK: &str = "lock";

const LEAF_BYTES: u64 = 32;

/// The folder that records which epochs this user has verified.
pub(crate) struct Verified(pub StateFolder);

/// The right to write to the folder, which one thread of one process has at a time.
pub(crate) struct Writer<'a> {
    folder: &'a Verified,
    _lock: File,
}

impl Verified {
    pub fn of(service: &StateFolder) -> Self {
        Self(service.folder("final"))
    }

    pub fn has_first_keys(&self) -> bool {
        self.0.path().join(FIRST_KEYS).exists()
    }

    pub fn first_keys(&self) -> io::Result<Option<Vec<Pin>>> {
        self.0.read(FIRST_KEYS)
    }

    pub fn bookmark(&self) -> io::Result<Option<Bookmark>> {
        match self.0.read::<Bookmark>(BOOKMARK)? {
            Some(Bookmark { version, .. }) if version != BOOKMARK_VERSION => {
                let message = format!("it has format {version}, which this build does not read");
                Err(self.0.folder(BOOKMARK).naming()(io::Error::other(message)))
            }
            bookmark => Ok(bookmark),
        }
    }

    /// The leaf of an epoch that the bookmark counts. The first has the number 1.
    pub fn leaf(&self, epoch: u64) -> io::Result<Hash> {
        let mut leaf = [0; LEAF_BYTES as usize];
        File::open(self.0.path().join(EPOCHS))
            .and_then(|file| file.read_exact_at(&mut leaf, (epoch - 1) * LEAF_BYTES))
            .map_err(self.0.folder(EPOCHS).naming())?;
        Ok(Bytes(leaf))
    }

    /// The right to write, unless someone else has it.
    pub fn try_write(&self) -> io::Result<Option<Writer<'_>>> {
        self.0.create()?;
        let lock = self.open(LOCK)?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Writer { folder: self, _lock: lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(self.0.folder(LOCK).naming()(error)),
        }
    }

    fn open(&self, name: &str) -> io::Result<File> {
        let mut options = File::options();
        options.write(true).create(true).truncate(false).mode(0o600);
        options.open(self.0.path().join(name)).map_err(self.0.folder(name).naming())
    }
}

impl Writer<'_> {
    /// Stores the keys that were first seen, unless some are stored already.
    pub fn keep_first_keys(&self, keys: &[Pin]) -> io::Result<()> {
        if self.folder.has_first_keys() { Ok(()) } else { self.folder.0.write(FIRST_KEYS, &keys) }
    }

    /// Stores `bookmark`, with the leaves of the epochs that it adds to the stored one.
    pub fn advance(&self, bookmark: &Bookmark, leaves: &[Hash]) -> io::Result<()> {
        let start = (bookmark.progress.epochs - leaves.len() as u64) * LEAF_BYTES;
        let bytes: Vec<u8> = leaves.iter().flat_map(|leaf| leaf.0).collect();
        let file = self.folder.open(EPOCHS)?;
        let write = || {
            if file.metadata()?.len() < start {
                return Err(io::Error::other("it is too short: delete its folder to start afresh"));
            }
            file.write_all_at(&bytes, start)?;
            file.sync_all()?;
            File::open(self.folder.0.path())?.sync_all()
        };
        write().map_err(self.folder.0.folder(EPOCHS).naming())?;
        self.folder.0.write(BOOKMARK, bookmark)
    }
}
