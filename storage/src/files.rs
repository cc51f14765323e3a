//! The small files beside a journal, and durable changes to folders, and who may read them.

use std::{
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use sumac_host::{draft, files::PRIVATE};

use crate::{Point, StoreError, StoreKey, key::Purpose};

/// The sole right to write in a folder.
pub(crate) struct Lock(File);

impl Lock {
    pub fn take(folder: &Path, in_use: StoreError) -> Result<Self, StoreError> {
        Self::on_file(&folder.join("lock"), in_use)
    }

    pub fn on_file(path: &Path, in_use: StoreError) -> Result<Self, StoreError> {
        let file = open_private(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Self(file)),
            Err(TryLockError::WouldBlock) => Err(in_use),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread is starting has the file too.
        _ = self.0.unlock();
    }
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
        let bytes = fs::read(folder.join(Self::NAME)).ok()?;
        postcard::from_bytes(key.open(Purpose::Reached, &bytes)?.0).ok()
    }

    pub fn create(folder: &Path, key: &StoreKey, point: Point) -> io::Result<Self> {
        // A file that is there is kept, since a full disk has no room for another.
        let file = if Self::read(folder, key).is_some() {
            make_private(&folder.join(Self::NAME))?;
            let file = open_private(&folder.join(Self::NAME))?;
            file.write_all_at(&key.sign(Purpose::Reached, &point).0, 0)?;
            file
        } else {
            replace(folder, Self::NAME, &key.sign(Purpose::Reached, &point).0)?
        };
        Ok(Self { file, key: key.clone(), point })
    }

    pub fn advance(&mut self, point: Point) {
        if self.file.write_all_at(&self.key.sign(Purpose::Reached, &point).0, 0).is_ok() {
            self.point = point;
        }
    }
}

/// Writes a file durably, whole or not at all, that only its owner can read.
pub(crate) fn replace(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<File> {
    draft::write(&folder.join(name), PRIVATE, bytes)
}

pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    sync(&to.with_file_name("."))
}

pub(crate) fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Makes a file durable that an earlier process may have left in the page cache. It is written again,
/// because after an fsync has failed, Linux forgets that those pages are dirty.
pub(crate) fn make_durable(path: &Path) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    file.write_all_at(&fs::read(path)?, 0)?;
    file.sync_all()
}

/// The files in `folder` that have this extension.
pub(crate) fn with_extension(folder: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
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
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        sync(&folder.join(".."))?;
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
    File::options().write(true).create(true).truncate(false).mode(0o600).open(path)
}
