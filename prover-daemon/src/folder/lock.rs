//! The lock of a folder that a command is filling. An open store has a lock of its own.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::Path,
};

use super::{Folder, FolderError, at};

/// What the name of a file begins with until the file is whole.
pub(crate) const DRAFT_PREFIX: &str = ".draft-";

/// The sole right to fill a folder. It ends with the process, however that ends.
#[must_use = "the lock is released when this is dropped"]
pub struct FolderLock(File);

impl FolderLock {
    /// Locks the folder at `path`, which is made if it is missing, and removes the drafts that a
    /// process which was killed has left there.
    pub fn take(path: &Path) -> Result<Self, FolderError> {
        Folder::new(path).make()?;
        let folder = File::open(path).map_err(at(path))?;
        match folder.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(FolderError::Busy(path.to_owned())),
            Err(TryLockError::Error(error)) => return Err(at(path)(error)),
        }
        let lock = Self(folder);
        remove_drafts(path).map_err(at(path))?;
        Ok(lock)
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread is starting has the file too.
        _ = self.0.unlock();
    }
}

/// Removes the drafts in `folder` and in its folders of keys, secrets and backed-up files. No link
/// is followed, because a folder of keys may be shared.
fn remove_drafts(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (name, kind) = (entry.file_name().to_string_lossy().into_owned(), entry.file_type()?);
        let is_ours = ["keys", "secrets", "files"].contains(&&*name) || name.starts_with("keys-");
        if kind.is_file() && name.starts_with(DRAFT_PREFIX) {
            fs::remove_file(entry.path())?;
        } else if kind.is_dir() && is_ours {
            remove_drafts(&entry.path())?;
        }
    }
    Ok(())
}
