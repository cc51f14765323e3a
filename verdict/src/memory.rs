//! The checkpoints of a live service that `verify`, or a wait for `final`, has seen before.
//!
//! They are in `checkpoints.json`, in the service's folder in the user's state folder. See "Following a
//! service" in `docs/auditing.md`.

use std::{fs::File, io, path::PathBuf};

use serde::{Deserialize, Serialize};
use sumac_host::state::StateFolder;
use sumac_protocol::{encoding::Hash, verifier::Bookmark};

const CHECKPOINTS: &str = "checkpoints.json";
const LOCK: &str = "checkpoints.lock";

/// A checkpoint whose signature has been checked.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    /// The number of log entries that the checkpoint covers.
    pub size: u64,
    /// The Merkle root of those entries.
    pub root: Hash,
    /// The checkpoint as a signed note.
    pub note: String,
}

impl Held {
    /// Returns the last checkpoint that `bookmark` has verified.
    pub fn at(Bookmark { progress, checkpoint, .. }: &Bookmark) -> Self {
        Self { size: progress.log.size(), root: progress.log.root(), note: checkpoint.clone() }
    }
}

/// The checkpoints that every later trace of a service has to pass through.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoints {
    /// The last checkpoint that was verified, if any was.
    pub verified: Option<Held>,
    /// A later checkpoint that the service only announced. Nothing has shown that it extends `verified`.
    announced: Option<Held>,
}

impl Checkpoints {
    /// Reads the checkpoints from a service's folder in the state folder.
    pub fn read(service: &StateFolder) -> io::Result<Self> {
        Ok(service.read(CHECKPOINTS)?.unwrap_or_default())
    }

    /// Returns the path of the file that holds a service's checkpoints.
    pub fn path(service: &StateFolder) -> PathBuf {
        service.path().join(CHECKPOINTS)
    }

    /// Lists the verified checkpoint and the announced one, where they exist.
    pub fn iter(&self) -> impl Iterator<Item = &Held> {
        self.verified.iter().chain(&self.announced)
    }

    /// Stores what a visit has seen, unless another process has got further.
    pub fn advance(
        service: &StateFolder,
        verified: Held,
        announced: Option<Held>,
    ) -> io::Result<()> {
        let _lock = lock(service, LOCK)?;
        let before = Self::read(service)?;
        let verified =
            before.verified.clone().filter(|old| old.size >= verified.size).unwrap_or(verified);
        let is_ahead = |held: &Held| held.size > verified.size;
        let announced = before.announced.clone().filter(is_ahead).or(announced.filter(is_ahead));
        let after = Self { verified: Some(verified), announced };
        if after == before { Ok(()) } else { service.write(CHECKPOINTS, &after) }
    }
}

/// Waits for the lock `name` in a folder. It is held until the file is dropped.
pub(crate) fn lock(folder: &StateFolder, name: &str) -> io::Result<File> {
    folder.create()?;
    let locked = File::create(folder.path().join(name)).and_then(|file| file.lock().map(|()| file));
    locked.map_err(folder.folder(name).naming())
}
