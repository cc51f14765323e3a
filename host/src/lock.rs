//! The lock of a folder that one process is writing to.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use crate::{
    draft,
    files::{FileError, create_folder},
};

/// Why a folder cannot be locked.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum LockError {
    #[error("another process is writing to {}", .0.display())]
    Busy(PathBuf),
    #[error(transparent)]
    File(#[from] FileError),
}

/// The sole right to fill a folder. It ends with the process, however that ends.
#[must_use = "the lock is released when this is dropped"]
pub struct FolderLock(File);

impl FolderLock {
    /// Locks the folder at `path`, which is made if it is missing, and removes the drafts that a
    /// process which was killed has left there.
    pub fn take(path: &Path) -> Result<Self, LockError> {
        let at = FileError::at(path);
        let lock = create_folder(path, 0o755).and_then(|()| Self::through(File::open(path)?));
        let lock = lock.map_err(&at)?.ok_or_else(|| LockError::Busy(path.to_owned()))?;
        remove_drafts(path).map_err(at)?;
        Ok(lock)
    }

    /// Locks `file`, which is a folder or stands for one. Returns `None` if it is already locked.
    pub fn through(file: File) -> io::Result<Option<Self>> {
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread is starting has the file too.
        _ = self.0.unlock();
    }
}

/// Removes the abandoned drafts in `folder` and in its folders of keys, secrets and backed-up files. No
/// link is followed, because a folder of keys may be shared.
fn remove_drafts(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_ours = ["keys", "secrets", "files"].contains(&&*name) || name.starts_with("keys-");
        if name.starts_with(draft::PREFIX) {
            draft::remove_if_abandoned(&entry.path());
        } else if is_ours && entry.file_type()?.is_dir() {
            remove_drafts(&entry.path())?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::draft::Draft;

    #[test]
    fn taking_the_lock_removes_an_abandoned_draft_and_leaves_one_that_is_being_written() {
        let folder = tempfile::tempdir().unwrap();
        let abandoned = folder.path().join(".draft-pins.json-1");
        fs::write(&abandoned, "").unwrap();
        let export = Draft::new(&folder.path().join("trace.jsonl"), 0o600).unwrap();
        let _lock = FolderLock::take(folder.path()).unwrap();
        assert!(!abandoned.exists());
        export.publish().unwrap();
    }
}
