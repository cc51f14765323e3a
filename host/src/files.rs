//! Folders, and errors that name a file.

use std::{
    fs::{DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

/// The mode of a file that only its owner can read.
pub const PRIVATE: u32 = 0o600;

/// The mode of a file that anyone can read, and that only its owner can change.
pub const PUBLIC: u32 = 0o644;

/// The mode of a file whose permissions are left to the umask.
pub const ORDINARY: u32 = 0o666;

/// An error about the file at `path`.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
#[allow(missing_docs)]
pub struct FileError {
    pub path: PathBuf,
    pub cause: io::Error,
}

impl FileError {
    /// Returns a function that adds `path` to an error.
    pub fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self { path: path.to_owned(), cause }
    }
}

/// Returns a function that adds `path` to an error, which remains an [`io::Error`] of the same kind.
pub fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), FileError::at(path)(error))
}

/// Makes a folder and any missing ones above it. Each new folder gets `mode`, less the umask.
pub fn create_folder(path: &Path, mode: u32) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(mode).create(path)
}

/// Makes a folder that only its owner can enter, unless the folder is there already.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    create_folder(path, 0o700).map_err(naming(path))
}

/// Makes the names in `folder` durable.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Makes the name of a new file durable.
pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    sync_folder(&path.with_file_name("."))
}
