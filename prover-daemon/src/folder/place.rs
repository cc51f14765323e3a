//! Telling a copy of a store or an archive from the original.
//!
//! Each has a file, `place.json`, that describes the directory which holds it. A rename, a bind mount
//! and a Docker volume all show that same directory. A copy has the same file in a new directory.
//! An image of a whole disk has the same directory too, and only an archive shows that it is old.
//!
//! An archive also has `user.json`, which describes the store that used it last. Two folders can take
//! turns with one archive, and only the later of them may go on without it.

use std::{os::unix::fs::MetadataExt, path::Path, time::SystemTime};

use serde::{Deserialize, Serialize};
use sumac_host::{files::PRIVATE, json::write_json};

use super::{
    FolderError,
    files::{VERSION, read_versioned},
};

const NAME: &str = "place.json";
const USER: &str = "user.json";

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
        let found = fs_err::metadata(folder)?;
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
pub(crate) fn is_copy(folder: &Path) -> bool {
    folder.join(NAME).exists() && !is_settled(folder)
}

/// Marks `folder` as the original.
pub(crate) fn settle(folder: &Path) -> Result<(), FolderError> {
    describe(&folder.join(NAME), folder)
}

/// Marks `archive` as the original, and `store` as its user.
pub(crate) fn settle_archive(archive: &Path, store: &Path) -> Result<(), FolderError> {
    describe(&archive.join(USER), store)?;
    settle(archive)
}

/// Whether `archive` is an original that another store than `store` has used last.
pub(crate) fn is_anothers(archive: &Path, store: &Path) -> bool {
    is_settled(archive) && archive.join(USER).exists() && !describes(&archive.join(USER), store)
}

/// Whether `folder` was marked where it is.
pub(crate) fn is_settled(folder: &Path) -> bool {
    describes(&folder.join(NAME), folder)
}

fn describe(mark: &Path, folder: &Path) -> Result<(), FolderError> {
    if describes(mark, folder) {
        return Ok(());
    }
    Ok(write_json(mark, PRIVATE, &Place::of(folder)?)?)
}

fn describes(mark: &Path, folder: &Path) -> bool {
    let marked = read_versioned::<Place>(mark);
    marked.is_ok_and(|marked| Place::of(folder).is_ok_and(|found| found.is(&marked)))
}
