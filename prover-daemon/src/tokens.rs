//! Bearer tokens, and changing them while a daemon runs.
//!
//! A token is a file. [`rotate`] puts a new one there and keeps the old one in `FILE.previous`,
//! and both are accepted until [`retire`] removes that. So callers move over without a gap.
//!
//! To retire a token also leaves a *mark*: the empty file `FILE.retired-HASH`. A daemon looks for the
//! mark at every use of a token. So the token stays retired whatever the daemon has read before, and
//! even if the token is put back in its file, as a restore does.

use std::{
    io,
    os::unix::fs::{MetadataExt, lchown},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use fs_err::{self as fs, OpenOptions, os::unix::fs::OpenOptionsExt};
use sumac_host::{
    files::{PRIVATE, naming, sync_folder_of},
    secret::Secret,
};
use sumac_protocol::encoding::Transcript;

use crate::reloading::{MAX_STALENESS, Reloading};

/// How the extension of a mark's name starts.
const MARK: &str = "retired-";

/// Replaces the token in `file`. A daemon accepts the new one at once.
pub fn rotate(file: &Path) -> io::Result<()> {
    let current = read(file)?;
    // The two are the same if an attempt was cut short.
    if read_previous(file)?.is_some_and(|before| before.expose() != current.expose()) {
        return Err(io::Error::other("the token before this one is still in use: retire it first"));
    }
    current.replace_like(&previous(file), file)?;
    Secret::random().replace_like(file, file)
}

/// Ends the token that was in `file` before, and returns once no daemon accepts it or serves a call
/// that was made with it. The answer is whether there was one.
pub fn retire(file: &Path) -> io::Result<bool> {
    let current = read(file)?;
    let Some(old) = read_previous(file)? else { return Ok(false) };
    if old.expose() == current.expose() {
        return Err(io::Error::other(
            "the rotation was cut short, so the old token is the only one: rotate it again",
        ));
    }
    let mark = mark(file, &old);
    OpenOptions::new().append(true).create(true).mode(PRIVATE).open(&mark)?;
    sync_folder_of(&mark).map_err(naming(&mark))?;
    hand_over(&mark, file);
    fs::remove_file(previous(file))?;
    sync_folder_of(file)?;
    thread::sleep(MAX_STALENESS);
    Ok(true)
}

/// Drops any retired token that has come back to `file` or to `FILE.previous`. Returns whether `file`
/// has been given a new token for that reason.
pub(crate) fn replace_if_retired(file: &Path) -> io::Result<bool> {
    let is_marked = |path: &Path| Secret::read(path).is_ok_and(|token| mark(file, &token).exists());
    if is_marked(&previous(file)) {
        fs::remove_file(previous(file))?;
    }
    if !is_marked(file) {
        return Ok(false);
    }
    Secret::random().replace_like(file, file).map(|()| true).map_err(naming(file))
}

/// Gives `path` the owner of `model`, so that the daemon's user can read what root has written. For
/// any other user this fails, and is not needed.
pub(crate) fn hand_over(path: &Path, model: &Path) {
    _ = fs::metadata(model).and_then(|model| lchown(path, Some(model.uid()), None));
}

/// Whether the file at this path is the mark of a retired token.
pub(crate) fn is_mark(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| extension.starts_with(MARK))
}

fn mark(file: &Path, token: &Secret) -> PathBuf {
    let hash = Transcript::new("sumac/retired").bytes(token.expose()).finish();
    file.with_added_extension(format!("{MARK}{hash}"))
}

fn previous(file: &Path) -> PathBuf {
    file.with_added_extension("previous")
}

fn read(file: &Path) -> io::Result<Secret> {
    Secret::read(file).map_err(naming(file))
}

fn read_previous(file: &Path) -> io::Result<Option<Secret>> {
    match read(&previous(file)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        token => token.map(Some),
    }
}

/// One kind of token, as its files have it now. Each file is followed by itself, so one that is
/// missing or unfit holds up no change to another.
pub(crate) struct Bearer {
    file: PathBuf,
    current: Reloading<Secret>,
    previous: Reloading<Option<Secret>>,
}

impl Bearer {
    pub fn open(file: PathBuf) -> io::Result<Self> {
        let (one, other) = (file.clone(), file.clone());
        let current = Reloading::new(move || read(&one))?;
        Ok(Self { file, current, previous: Reloading::new(move || read_previous(&other))? })
    }

    /// Whether `bearer` is this token, going by a reading of the files that is no older than `age`.
    pub fn accepts(&self, bearer: &str, age: Duration) -> bool {
        let known = [Some(self.current.no_older_than(age)), self.previous.no_older_than(age)];
        let found = known.into_iter().flatten().find(|token| token.matches(bearer));
        found.is_some_and(|token| self.has_no_mark(&token))
    }

    /// A folder that has gone, or cannot be searched, does not show that there is no mark in it.
    fn has_no_mark(&self, token: &Secret) -> bool {
        let is_absent = mark(&self.file, token).try_exists().is_ok_and(|exists| !exists);
        is_absent && self.file.with_file_name(".").exists()
    }
}
