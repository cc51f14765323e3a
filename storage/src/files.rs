//! The small files beside a journal, and durable changes to folders, and who may read them.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use sumac_host::{
    draft,
    files::{PRIVATE, create_folder, sync_folder, sync_folder_of},
    lock::FolderLock,
};

use crate::{Point, Result, StoreError, StoreKey, key::Purpose};

/// Takes the lock that the file at `path` stands for. Fails with `in_use` if another process has it.
pub(crate) fn lock(path: &Path, in_use: StoreError) -> Result<FolderLock> {
    FolderLock::through(open_private(path)?)?.ok_or(in_use)
}

/// The file `reached`: a point that the journal beside it is known to have held durably.
///
/// It is written after the journal's fsync and has none of its own, so it may lag, and never leads.
/// A journal that ends before it has lost something, and has not merely been torn by a crash.
pub(crate) struct Reached {
    file: File,
    key: StoreKey,
    pub point: Point,
}

impl Reached {
    pub const NAME: &str = "reached";

    pub fn read(folder: &Path, key: &StoreKey) -> Option<Point> {
        key.open(Purpose::Reached, &fs::read(folder.join(Self::NAME)).ok()?)
    }

    pub fn create(folder: &Path, key: &StoreKey, point: Point) -> io::Result<Self> {
        let (path, bytes) = (folder.join(Self::NAME), key.sign(Purpose::Reached, &point));
        // A file that is there is kept, since a full disk has no room for another.
        let file = if Self::read(folder, key).is_some() {
            make_private(&path)?;
            let file = open_private(&path)?;
            file.write_all_at(&bytes, 0)?;
            file
        } else {
            draft::write(&path, PRIVATE, &bytes)?
        };
        Ok(Self { file, key: key.clone(), point })
    }

    pub fn advance(&mut self, point: Point) {
        if self.file.write_all_at(&self.key.sign(Purpose::Reached, &point), 0).is_ok() {
            self.point = point;
        }
    }
}

/// The folder of an epoch's snapshot, in the store's `folder`.
pub(crate) fn snapshot_path(folder: &Path, epoch: u64) -> PathBuf {
    folder.join("snapshots").join(epoch.to_string())
}

pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    sync_folder_of(to)
}

/// Makes a file durable that an earlier process may have left in the page cache. It is written again,
/// because after an fsync has failed, Linux forgets that those pages are dirty.
pub(crate) fn make_durable(path: &Path) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    file.write_all_at(&fs::read(path)?, 0)?;
    file.sync_all()
}

/// The write-ahead logs of the database at `path`.
pub(crate) fn logs(path: &Path) -> io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|found| found == "log"));
    Ok(paths)
}

/// Fails unless the store's disk, on which `path` is, has `needed` bytes free.
pub(crate) fn require_room(path: &Path, needed: u64) -> io::Result<()> {
    let disk = rustix::fs::statvfs(path)?;
    if disk.f_bavail.saturating_mul(disk.f_frsize) < needed {
        let reason = format!("the store's disk is full: it needs {} MiB", needed.div_ceil(1 << 20));
        return Err(io::Error::new(io::ErrorKind::StorageFull, reason));
    }
    Ok(())
}

/// Removes a folder, if it is there.
pub(crate) fn remove(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// Makes a folder that only its owner can enter, or closes an existing one to everyone else.
///
/// RocksDB gives its files whatever mode the umask allows, so it is their folder that protects them.
pub(crate) fn private_folder(folder: &Path) -> io::Result<()> {
    if !folder.exists() {
        create_folder(folder, 0o700)?;
        sync_folder(&folder.join(".."))?;
    }
    make_private(folder)
}

/// Takes away all access to a file or a folder from its group and from others.
pub fn make_private(path: &Path) -> io::Result<()> {
    let mode = fs::metadata(path)?.permissions().mode();
    if mode & 0o077 == 0 {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(mode & !0o077)).map_err(|error| {
        let path = path.display();
        let message = format!("others can use {path}, and only its owner can change that: {error}");
        io::Error::new(error.kind(), message)
    })
}

pub(crate) fn open_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).mode(PRIVATE).open(path)
}
