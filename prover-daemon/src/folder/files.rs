//! The files of a service that are not its store, and careful copies of them.

use std::{collections::BTreeSet, io, path::Path};

use fs_err::{self as fs, File};
use serde::{Deserialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use sumac_host::{
    draft::Draft,
    files::{PRIVATE, create_private_folder, sync_folder, sync_folder_of},
    json::read_json,
};
use sumac_protocol::encoding::{Bytes, Hash};

use super::{FolderError, at};

/// The version of the JSON files of backups, archives, restores and replicas.
pub(crate) const VERSION: u32 = 1;

pub(crate) const GENESIS: &str = "genesis.json";
pub(crate) const CERTIFICATE: &str = "tls.pem";

/// The paths within a service's `folder` of the files that a backup keeps.
pub(crate) fn kept(folder: &Path) -> Result<BTreeSet<String>, FolderError> {
    let mut paths = names(folder)?;
    for inner in paths.clone().iter().filter(|name| is_kept_folder(name)) {
        paths.extend(names(&folder.join(inner))?.iter().map(|name| format!("{inner}/{name}")));
    }
    paths.retain(|path| is_kept(path) && folder.join(path).is_file());
    Ok(paths)
}

/// Copies the kept files that are `wanted` from one folder to another, which keeps those that it has.
pub(crate) fn copy_missing(
    from: &Path,
    to: &Path,
    wanted: impl Fn(&str) -> bool,
) -> Result<(), FolderError> {
    if !from.exists() {
        return Ok(());
    }
    let mut missing =
        kept(from)?.into_iter().filter(|name| wanted(name) && !to.join(name).exists());
    missing.try_for_each(|name| copy(&from.join(&name), &to.join(&name)))
}

/// Whether a backup keeps the file at this path. No such path leads out of its folder.
pub(crate) fn is_kept(path: &str) -> bool {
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
pub(crate) fn names(folder: &Path) -> Result<BTreeSet<String>, FolderError> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
    fs::read_dir(folder)?.map(name).collect()
}

pub(crate) fn hash(path: &Path) -> Result<Hash, FolderError> {
    let mut hasher = Sha256::new();
    io::copy(&mut File::open(path)?, &mut hasher)?;
    Ok(Bytes(hasher.finalize().into()))
}

/// Copies a file durably, whole or not at all, and for its owner's eyes only.
pub(crate) fn copy(from: &Path, to: &Path) -> Result<(), FolderError> {
    let (mut source, folder) = (File::open(from)?, to.with_file_name(""));
    create_private_folder(&folder)?;
    let mut write = || {
        let draft = Draft::new(to, PRIVATE)?;
        io::copy(source.file_mut(), &mut draft.file())?;
        draft.publish()?;
        sync_folder(&folder.join(".."))
    };
    write().map_err(at(to))
}

/// Closes a folder to everyone but its owner, if it is there.
pub(crate) fn keep_private(folder: &Path) -> Result<(), FolderError> {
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
    fs::remove_file(path)?;
    sync_folder_of(path).map_err(at(path))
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
