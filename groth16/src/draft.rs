//! Writing a file so that its path holds either what it held before or all of the new contents.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use tempfile::NamedTempFile;

/// How often a file that is being written is sent on to the disk.
const FLUSH_INTERVAL: Duration = Duration::from_millis(100);

/// A file under a temporary name, which is removed unless it is published. Its writer keeps it
/// locked, so the next writer of the same path can tell and remove one that a crash has left.
pub struct Draft {
    temporary: NamedTempFile,
    folder: PathBuf,
    path: PathBuf,
}

impl Draft {
    /// Begins the file that is to be at `path`.
    pub fn new(path: &Path) -> io::Result<Self> {
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        let folder = parent.unwrap_or(Path::new("."));
        let prefix = format!(".draft-{}-", path.file_name().unwrap_or_default().display());
        remove_abandoned(folder, &prefix);
        loop {
            // These files are public, so they get ordinary permissions and not a temporary file's.
            let temporary = tempfile::Builder::new()
                .prefix(&prefix)
                .make_in(folder, |path| File::create_new(path))?;
            // On a disk without locks, nobody can take a draft for abandoned either.
            _ = temporary.as_file().lock();
            // Another writer may have removed it before it was locked.
            if temporary.path().try_exists()? {
                return Ok(Self { temporary, folder: folder.to_owned(), path: path.to_owned() });
            }
        }
    }

    /// The file, to write to.
    pub fn file(&self) -> &File {
        self.temporary.as_file()
    }

    /// Runs `write`, and meanwhile sends what it has written on to the disk. The kernel would let
    /// gigabytes wait in memory until [`publish`](Self::publish).
    pub fn fill(&self, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        thread::scope(|scope| {
            let (writing, finished) = mpsc::channel::<()>();
            let flusher = scope.spawn(move || {
                while finished.recv_timeout(FLUSH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    self.file().sync_data()?;
                }
                Ok(())
            });
            let written = write(self.file());
            drop(writing);
            written.and(flusher.join().expect("syncing a file does not panic"))
        })
    }

    /// Syncs the file and gives it its name, replacing any file that has it.
    pub fn publish(self) -> io::Result<()> {
        self.file().sync_all()?;
        _ = self.temporary.persist(&self.path)?.unlock();
        File::open(&self.folder)?.sync_all()
    }
}

/// Removes the drafts with `prefix` that nobody has locked. One that stays costs only room.
fn remove_abandoned(folder: &Path, prefix: &str) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(prefix)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) = File::open(entry.path())
            && file.try_lock().is_ok()
        {
            _ = fs::remove_file(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_removes_an_abandoned_one_of_its_path_and_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let [path, own, other] =
            ["key", ".draft-key-1", ".draft-log-1"].map(|name| folder.path().join(name));
        let first = Draft::new(&path).unwrap();
        [&own, &other].into_iter().for_each(|left| fs::write(left, "").unwrap());
        Draft::new(&path).unwrap().publish().unwrap();
        first.publish().unwrap();
        assert_eq!([&path, &own, &other].map(|path| path.exists()), [true, false, true]);
    }
}
