//! The files of a service that are not its store, and careful copies of them.

use std::{
    collections::BTreeSet,
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use serde::{Deserialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use sumac_host::{draft::Draft, files::PRIVATE, json::read_json};
use sumac_protocol::encoding::{Bytes, Hash};
use sumac_storage::StoreError;

use super::{GENESIS, VERSION};
use crate::folder::{Folder, FolderError, at, certificate::CERTIFICATE};

/// The secret from which the store's key comes.
pub(super) const STORE_SECRET: &str = "secrets/blinding.key";

impl Folder {
    /// The paths within it of the files that a backup keeps.
    pub(super) fn files(&self) -> Result<BTreeSet<String>, FolderError> {
        let mut paths = names(self.path())?;
        for folder in paths.clone().iter().filter(|name| is_kept_folder(name)) {
            let inner = names(&self.path().join(folder))?;
            paths.extend(inner.iter().map(|name| format!("{folder}/{name}")));
        }
        paths.retain(|path| is_kept(path) && self.path().join(path).is_file());
        Ok(paths)
    }
}

/// Whether a backup keeps the file at this path. No such path leads out of its folder.
pub(super) fn is_kept(path: &str) -> bool {
    match path.split_once('/') {
        None => [GENESIS, "pins.json", CERTIFICATE].contains(&path),
        // Drafts start with a dot.
        Some((folder, name)) => {
            is_kept_folder(folder)
                && !name.is_empty()
                && !name.starts_with('.')
                && !name.contains('/')
        }
    }
}

fn is_kept_folder(name: &str) -> bool {
    let is_upgrades = name.strip_prefix("keys-").is_some_and(|n| n.parse::<u64>().is_ok());
    is_upgrades || ["keys", "secrets"].contains(&name)
}

/// The names in a folder.
pub(super) fn names(folder: &Path) -> Result<BTreeSet<String>, FolderError> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
    fs::read_dir(folder).and_then(|entries| entries.map(name).collect()).map_err(at(folder))
}

pub(super) fn hash(path: &Path) -> Result<Hash, FolderError> {
    let mut hasher = Sha256::new();
    File::open(path).and_then(|mut file| io::copy(&mut file, &mut hasher)).map_err(at(path))?;
    Ok(Bytes(hasher.finalize().into()))
}

/// Copies a file durably, whole or not at all, and for its owner's eyes only.
pub(super) fn copy(from: &Path, to: &Path) -> Result<(), FolderError> {
    let (mut source, folder) = (File::open(from).map_err(at(from))?, to.with_file_name(""));
    let mut write = || {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let draft = Draft::new(to, PRIVATE)?;
        io::copy(&mut source, &mut draft.file())?;
        draft.publish()?;
        File::open(folder.join(".."))?.sync_all()
    };
    write().map_err(at(to))
}

/// Closes a folder to everyone but its owner, if it is there.
pub(super) fn keep_private(folder: &Path) -> Result<(), FolderError> {
    if !folder.exists() {
        return Ok(());
    }
    sumac_storage::make_private(folder).map_err(at(folder))
}

/// Removes a file durably, if it is there.
pub(crate) fn remove(path: &Path) -> Result<(), FolderError> {
    if !path.exists() {
        return Ok(());
    }
    let sync = |()| File::open(path.with_file_name("."))?.sync_all();
    fs::remove_file(path).and_then(sync).map_err(at(path))
}

/// Reads a file of JSON, whose `version` is looked at before anything else in it.
pub(crate) fn read_versioned<T: DeserializeOwned>(path: &Path) -> Result<T, FolderError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    match read_json(path)? {
        Versioned { version: VERSION } => Ok(read_json(path)?),
        Versioned { version } => Err(at(path)(io::Error::other(format!(
            "it has format {version}, and this build reads format {VERSION}"
        )))),
    }
}

/// Says which journal, or which copy of one, an error is about.
pub(super) fn in_journal(path: &Path) -> impl Fn(StoreError) -> FolderError {
    move |source| FolderError::Journal { path: path.to_owned(), source }
}
