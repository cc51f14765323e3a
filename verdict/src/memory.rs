//! What `verify` and a wait for `final` remember of live services, in the user's state folder.
//!
//! | File | Holds |
//! |---|---|
//! | `SERVICE/checkpoints.json` | The last checkpoint that was verified, and a later one that was only announced |
//! | `addresses/HASH.json` | The service that was last seen at a URL |

use std::{fs::File, io, path::PathBuf};

use serde::{Deserialize, Serialize};
use sumac_host::state::StateFolder;
use sumac_protocol::{
    checkpoint::Checkpoint,
    encoding::{Element, Hash, Transcript},
};

const CHECKPOINTS: &str = "checkpoints.json";
const LOCK: &str = "checkpoints.lock";
const ADDRESSES: &str = "addresses";

/// A checkpoint whose signature has been checked.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    /// The number of statements under it.
    pub size: u64,
    /// Their root.
    pub root: Hash,
    /// The signed note.
    pub note: String,
}

impl Held {
    /// The checkpoint that `note` has been found to state.
    pub fn new(Checkpoint { size, root }: Checkpoint, note: &str) -> Self {
        Self { size, root, note: note.to_owned() }
    }
}

/// The checkpoints that every later trace of a service has to pass through.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoints {
    verified: Option<Held>,
    /// It is kept beside the other, because nothing has shown yet that it extends that one.
    announced: Option<Held>,
}

impl Checkpoints {
    /// Reads them from a service's folder in the state folder.
    pub fn read(service: &StateFolder) -> io::Result<Self> {
        Ok(service.read(CHECKPOINTS)?.unwrap_or_default())
    }

    /// The file that holds them.
    pub fn path(service: &StateFolder) -> PathBuf {
        service.path().join(CHECKPOINTS)
    }

    /// The last one that was verified, if any.
    pub fn verified(&self) -> Option<&Held> {
        self.verified.as_ref()
    }

    /// All of them.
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

/// The file that says which service was last seen at a URL.
pub(crate) struct Address {
    folder: StateFolder,
    name: String,
}

impl Address {
    pub fn new(state: &StateFolder, base_url: &str) -> Self {
        let hash = Transcript::new("sumac/audit/address").bytes(base_url).finish();
        Self { folder: state.folder(ADDRESSES), name: format!("{hash}.json") }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join(&self.name)
    }

    pub fn service(&self) -> io::Result<Option<Element>> {
        self.folder.read(&self.name)
    }

    pub fn set(&self, service: Element) -> io::Result<()> {
        if self.service()? == Some(service) {
            Ok(())
        } else {
            self.folder.write(&self.name, &service)
        }
    }
}
