//! Why a folder cannot be used.

use std::{
    io,
    path::{Path, PathBuf},
};

use sumac_host::{files::FileError, lock::LockError};
use sumac_protocol::trace::TRACE_VERSION;
use sumac_storage::StoreError;

/// Why a service's folder cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum FolderError {
    #[error("{} holds no service: run `sumac init` first", .0.display())]
    Empty(PathBuf),
    #[error("{} holds a service already", .0.display())]
    Taken(PathBuf),
    #[error(
        "{} holds a service's pins or requests, but not its genesis.json. Put that file back, from a \
         backup or from a copy of /v1/genesis, or else use another folder",
        .0.display()
    )]
    NoGenesis(PathBuf),
    #[error(transparent)]
    Lock(#[from] LockError),
    #[error("{} holds a replica: see `sumac replica`", .0.display())]
    Replica(PathBuf),
    #[error("the service has format {0}, and this build reads format {TRACE_VERSION}")]
    Version(u32),
    #[error(transparent)]
    File(#[from] FileError),
    /// An error that names its file itself, as those of `fs_err` do.
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("a restore into {} was cut short: run `sumac restore` again", .0.display())]
    Restoring(PathBuf),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{}: {source}", path.display())]
    Journal { path: PathBuf, source: StoreError },
    #[error(
        "{} holds no archive. Is its disk mounted? If it has moved, run `sumac archive start` with \
         its new path. If it is lost, run that with a new folder, and for a pruned store with `--from \
         BACKUPS`. In a copy or a restore without it, first run `sumac archive stop` and then `sumac \
         confirm`",
        .0.display()
    )]
    NoArchive(PathBuf),
    #[error(
        "another folder has used the archive {} since this one did, so the service goes on there. If \
         that folder is gone, start this one once with that archive",
        .0.display()
    )]
    Superseded(PathBuf),
    #[error("the service went on without the archive {}, so it cannot show what came last", .0.display())]
    StaleArchive(PathBuf),
    #[error("{} is neither a folder of backups nor an archive", .0.display())]
    NoCopy(PathBuf),
    #[error(
        "the store has been pruned of its requests up to {}, and {} lacks some of them. What it has \
         is copied. Run this again, for the same new archive, `--from` any later backups or what is \
         left of the old archive. If nothing has the rest, pass `--without-pruned`",
        .1,
        .0.display()
    )]
    Incomplete(PathBuf, u64),
    #[error(
        "the store has been pruned of its requests up to {}, and the archive {} has lost some of \
         them. Move it aside, and run `sumac archive start DIR --from BACKUPS`",
        .1,
        .0.display()
    )]
    Holed(PathBuf, u64),
    #[error(
        "the service's pruned requests are in the archive {}, and the settings name {}. Correct \
         them, or move the archive with `sumac archive start`",
        own.display(),
        other.display()
    )]
    OtherArchive { own: PathBuf, other: PathBuf },
}

pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> FolderError {
    move |error| FileError::at(path)(error).into()
}

/// Says which journal, or which copy of one, an error is about.
pub(crate) fn in_journal(path: &Path) -> impl Fn(StoreError) -> FolderError {
    move |source| FolderError::Journal { path: path.to_owned(), source }
}
