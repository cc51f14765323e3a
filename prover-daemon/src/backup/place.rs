//! Telling a copy of a store or an archive from the original.
//!
//! Each has a file, `place.json`, that describes the directory which holds it. A rename, a bind mount
//! and a Docker volume all show that same directory. A copy has the same file in a new directory.
//! An image of a whole disk has the same directory too, and only an archive shows that it is old.

use std::{fs, os::unix::fs::MetadataExt, path::Path, time::SystemTime};

use serde::{Deserialize, Serialize};

use super::{VERSION, files::read_versioned};
use crate::folder::{FolderError, at, write_json_with_mode};

const NAME: &str = "place.json";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Place {
    version: u32,
    inode: u64,
    /// When the directory was made, if its file system says. Nothing can set this time.
    born: Option<SystemTime>,
}

impl Place {
    fn of(folder: &Path) -> Result<Self, FolderError> {
        let found = fs::metadata(folder).map_err(at(folder))?;
        let born = found.created().ok().filter(|time| *time > SystemTime::UNIX_EPOCH);
        Ok(Self { version: VERSION, inode: found.ino(), born })
    }

    /// The time decides where there is one: an inode's number is used again as soon as it is free,
    /// and on some file systems changes with each mount.
    fn is(&self, other: &Self) -> bool {
        self.born.zip(other.born).map_or(self.inode == other.inode, |(ours, its)| ours == its)
    }
}

/// Whether `folder` was marked somewhere else. A mark that cannot be read counts as that.
pub(super) fn is_copy(folder: &Path) -> bool {
    folder.join(NAME).exists() && !is_settled(folder)
}

/// Marks `folder` as the original.
pub(crate) fn settle(folder: &Path) -> Result<(), FolderError> {
    if is_settled(folder) {
        return Ok(());
    }
    write_json_with_mode(&folder.join(NAME), &Place::of(folder)?, 0o600)
}

/// Whether `folder` was marked where it is.
pub(super) fn is_settled(folder: &Path) -> bool {
    let marked = read_versioned::<Place>(&folder.join(NAME));
    marked.is_ok_and(|marked| Place::of(folder).is_ok_and(|found| found.is(&marked)))
}
