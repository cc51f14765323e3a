//! Writing a file so that its path holds either what it held before or all of the new contents.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{
        Mutex, PoisonError,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use tempfile::{NamedTempFile, PersistError};

use crate::files::sync_folder_of;

/// What the name of a file begins with until the file is whole.
pub const PREFIX: &str = ".draft-";

/// The most characters of a file's name that its draft's name repeats, so that the draft's name fits.
const MAX_NAME_CHARS: usize = 56;

/// How often a file that is being written is sent on to the disk.
const FLUSH_INTERVAL: Duration = Duration::from_millis(100);

/// A folder with more files than this is crowded, and is not listed again at every write.
const MAX_LISTED_FILES: usize = 1024;

/// The drafts that each crowded folder held when this process last listed it.
static CROWDED: Mutex<BTreeMap<PathBuf, Vec<OsString>>> = Mutex::new(BTreeMap::new());

/// Writes `bytes` to `path` durably, and whole or not at all. The file gets `mode`, less the umask.
/// Returns the file, still open for writing.
pub fn write(path: &Path, mode: u32, bytes: &[u8]) -> io::Result<File> {
    let draft = Draft::new(path, mode)?;
    draft.file().write_all(bytes)?;
    draft.publish()
}

/// A file under a temporary name, which is removed unless it is published. Its writer keeps it
/// locked, so the next writer of the same path can tell and remove one that a crash has left.
pub struct Draft {
    temporary: NamedTempFile,
    path: PathBuf,
}

impl Draft {
    /// Begins the file that is to be at `path`. The file gets `mode`, less the umask.
    pub fn new(path: &Path, mode: u32) -> io::Result<Self> {
        let folder = &path.with_file_name(".");
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let prefix = format!("{PREFIX}{name:.MAX_NAME_CHARS$}-");
        let is_own = |name: &OsString| name.to_string_lossy().starts_with(&prefix);
        for name in drafts_in(folder).into_iter().filter(is_own) {
            remove_if_abandoned(&folder.join(name));
        }
        let create =
            |path: &Path| File::options().write(true).create_new(true).mode(mode).open(path);
        loop {
            let temporary = tempfile::Builder::new().prefix(&prefix).make_in(folder, create)?;
            // On a disk without locks, nobody can take a draft for abandoned either.
            _ = temporary.as_file().lock();
            // Another writer may have removed it before it was locked.
            if temporary.path().try_exists()? {
                return Ok(Self { temporary, path: path.to_owned() });
            }
        }
    }

    /// The temporary file, which is open for writing.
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
    pub fn publish(self) -> io::Result<File> {
        self.publish_by(|draft, path| draft.persist(path))
    }

    /// Syncs the file and gives it its name, but fails if another file has that name.
    pub fn publish_new(self) -> io::Result<File> {
        self.publish_by(|draft, path| draft.persist_noclobber(path))
    }

    fn publish_by(
        self,
        rename: fn(NamedTempFile, &Path) -> Result<File, PersistError>,
    ) -> io::Result<File> {
        self.file().sync_all()?;
        let file = rename(self.temporary, &self.path)?;
        _ = file.unlock();
        sync_folder_of(&self.path).map(|()| file)
    }
}

/// The names of the drafts in `folder`, as far as it can be read. In a crowded folder, a draft that
/// is abandoned after the first call is left to the next process.
fn drafts_in(folder: &Path) -> Vec<OsString> {
    let crowded = || CROWDED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(drafts) = crowded().get(folder) {
        return drafts.clone();
    }
    let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let (drafts, others): (Vec<_>, Vec<_>) =
        names.partition(|name| name.to_string_lossy().starts_with(PREFIX));
    if others.len() > MAX_LISTED_FILES {
        crowded().insert(folder.to_owned(), drafts.clone());
    }
    drafts
}

/// Removes a draft unless its writer has it locked. One that stays costs only room.
pub(crate) fn remove_if_abandoned(path: &Path) {
    if path.symlink_metadata().is_ok_and(|found| found.is_file())
        && let Ok(file) = File::open(path)
        && file.try_lock().is_ok()
    {
        _ = fs::remove_file(path);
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
        let first = Draft::new(&path, 0o600).unwrap();
        [&own, &other].into_iter().for_each(|left| fs::write(left, "").unwrap());
        write(&path, 0o600, b"").unwrap();
        first.publish().unwrap();
        assert_eq!([&path, &own, &other].map(|path| path.exists()), [true, false, true]);
    }

    #[test]
    fn a_crowded_folder_is_listed_once_and_its_drafts_are_remembered() {
        let folder = tempfile::tempdir().unwrap();
        let create = |name: &str| File::create(folder.path().join(name)).unwrap();
        (0..=MAX_LISTED_FILES).for_each(|number| _ = create(&number.to_string()));
        for name in [".draft-early", ".draft-late"] {
            create(name);
            assert_eq!(drafts_in(folder.path()), [".draft-early"]);
        }
    }

    #[test]
    fn a_file_with_the_longest_name_can_be_written() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("𝄞".repeat(63));
        write(&path, 0o600, b"whole").unwrap();
        assert_eq!(fs::read(path).unwrap(), b"whole");
    }
}
