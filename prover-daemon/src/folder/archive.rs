//! A service's archive: a copy of its journal that gets every write before the store does.
//!
//! Beside the journal, in `files/`, it has the keys that upgrades have put in force, and the marks of
//! retired tokens, which an earlier backup lacks.

use std::{
    io::ErrorKind::StorageFull,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use sumac_host::{files::PUBLIC, json::write_json};
use sumac_protocol::trace::upgrade::Upgrade;
use sumac_storage::{Archive, Segments, Store, StoreError};

use super::{
    Folder, FolderError,
    files::{self, VERSION, read_versioned},
    guard, in_journal, place,
};

/// `archive.json`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Setting {
    version: u32,
    path: PathBuf,
}

impl Folder {
    /// Opens the store, level with its archive. If the folder was restored or copied, and is not yet
    /// confirmed, the store takes no writes. Nor does one that has no room to catch up.
    pub fn open_store(&self) -> Result<Store, FolderError> {
        let mut store = self.bare_store()?;
        let setting = self.archive();
        if let Ok(Some(path)) = &setting {
            // A halted store reads there too. One that is not halted finds any fault below.
            _ = store.prune_to(path);
        }
        if store.require_trusted().is_err() {
            return Ok(store);
        }
        let setting = setting?;
        if let Some(path) = &setting {
            require(path)?;
            let archive = self.open_archive(&store, path, true)?;
            let end = archive.end();
            match self.attach(&mut store, archive, path) {
                Err(FolderError::Journal { source: StoreError::Io(error), .. })
                    if error.kind() == StorageFull && store.end().is_before(&end) =>
                {
                    store.hold(format!(
                        "it cannot catch up with its archive, as {error}. Make room, and start it again"
                    ));
                    return Ok(store);
                }
                attached => attached?,
            }
        }
        guard::apply(self, &store, setting.as_deref())?;
        Ok(store)
    }

    /// Returns the path of the service's archive, if it has one.
    pub fn archive(&self) -> Result<Option<PathBuf>, FolderError> {
        let path = self.archive_setting();
        let setting = path.exists().then(|| read_versioned::<Setting>(&path)).transpose()?;
        Ok(setting.map(|setting| setting.path))
    }

    pub(crate) fn set_archive(&self, path: Option<PathBuf>) -> Result<(), FolderError> {
        let Some(path) = path else { return files::remove(&self.archive_setting()) };
        Ok(write_json(&self.archive_setting(), PUBLIC, &Setting { version: VERSION, path })?)
    }

    /// Makes a stopped service's store again from its journal, and where that is damaged from
    /// `archive` or else its own. Returns how many requests it holds.
    pub fn rebuild(&self, archive: Option<&Path>) -> Result<u64, FolderError> {
        self.genesis()?;
        archive.map(require).transpose()?;
        let (key, own) = (self.store_key()?, self.archive()?.filter(|own| Segments::exist(own)));
        let open = |path| {
            Archive::open(path, &key).map_err(|error| match error {
                StoreError::CopyInUse if own.as_deref() == Some(path) => StoreError::InUse.into(),
                error => in_journal(path)(error),
            })
        };
        let archive = archive.or(own.as_deref()).map(open).transpose()?;
        Ok(sumac_storage::rebuild(&self.store(), &key, archive.as_ref())?.requests())
    }

    /// Copies to the archive the keys that an upgrade at `position` is about to put in force.
    pub(crate) fn archive_keys(&self, position: u64) -> Result<(), FolderError> {
        let Some(archived) = self.archived_files()? else { return Ok(()) };
        let kept = files::kept(self.path())?;
        let mut new = kept.iter().filter(|name| is_since(name, position, position));
        new.try_for_each(|name| files::copy(&self.path().join(name), &archived.join(name)))
    }

    /// Gives the archive, or takes from it, whichever lacks the proving keys of the upgrade at `keys`
    /// or the signing key of the upgrade at `operator`.
    pub(crate) fn share_upgraded_keys(&self, keys: u64, operator: u64) -> Result<(), FolderError> {
        let Some(archived) = self.archived_files()? else { return Ok(()) };
        files::copy_missing(self.path(), &archived, |name| is_since(name, keys, operator))?;
        files::copy_missing(&archived, self.path(), |name| is_since(name, keys, operator))
    }

    /// Removes, here and from the archive, the signing keys that `upgrades` have replaced.
    pub(crate) fn remove_retired_keys(&self, upgrades: &[Upgrade]) -> Result<(), FolderError> {
        let (archived, mut retired) = (self.archived_files()?.map(Self::new), 0);
        for upgrade in upgrades.iter().filter(|upgrade| upgrade.operator.is_some()) {
            let name = Self::operator_since(std::mem::replace(&mut retired, upgrade.position));
            for folder in archived.iter().chain([self]) {
                files::remove(&folder.secret_path(&name))?;
            }
        }
        Ok(())
    }

    pub(crate) fn bare_store(&self) -> Result<Store, FolderError> {
        Store::open(&self.store(), &self.store_key()?).map_err(|error| match error {
            StoreError::OtherKey => in_journal(&self.store())(error),
            error => error.into(),
        })
    }

    /// Opens or starts the archive at `path`, if that may be `store`'s. `is_own` says whether the
    /// service has that archive already.
    pub(crate) fn open_archive(
        &self,
        store: &Store,
        path: &Path,
        is_own: bool,
    ) -> Result<Archive, FolderError> {
        let unconfirmed = self.is_unconfirmed();
        let archive = Archive::open(path, &self.store_key()?).map_err(in_journal(path))?;
        files::keep_private(&path.join("files"))?;
        // Another folder may have taken turns with this one, and then gone on without the archive.
        let is_shared = is_own && place::is_anothers(path, &self.store());
        if (unconfirmed || is_shared)
            && (!archive.is_current() || archive.end().is_before(&store.end()))
        {
            return Err(FolderError::StaleArchive(path.to_owned()));
        }
        Ok(archive)
    }

    /// Brings `store` and `archive`, which is at `path`, level, and has every later write archived.
    pub(crate) fn attach(
        &self,
        store: &mut Store,
        archive: Archive,
        path: &Path,
    ) -> Result<(), FolderError> {
        catching_up(store, path, |store| store.attach(archive))?;
        self.share_retired_tokens(&path.join("files"))
    }

    /// The folder `files/` of the service's archive, if the archive is there.
    pub(super) fn archived_files(&self) -> Result<Option<PathBuf>, FolderError> {
        Ok(self.archive()?.filter(|path| Segments::exist(path)).map(|path| path.join("files")))
    }

    fn archive_setting(&self) -> PathBuf {
        self.path().join("archive.json")
    }
}

/// Runs `replay`, which gives `store` what the archive at `path` has beyond it, and logs any gain.
pub(crate) fn catching_up(
    store: &mut Store,
    path: &Path,
    replay: impl FnOnce(&mut Store) -> Result<(), StoreError>,
) -> Result<(), FolderError> {
    let before = store.end();
    replay(store).map_err(in_journal(path))?;
    if before.is_before(&store.end()) {
        let (from, to) = (before.requests(), store.end().requests());
        tracing::warn!(from, to, "the store was behind its archive, and has caught up");
    }
    Ok(())
}

/// Fails unless there is an archive at `path`.
pub(crate) fn require(path: &Path) -> Result<(), FolderError> {
    Segments::exist(path).then_some(()).ok_or_else(|| FolderError::NoArchive(path.to_owned()))
}

/// Whether a file is a proving key of the upgrade at `keys`, or the signing key of that at `operator`.
/// Those of genesis have other names, and are in every backup.
fn is_since(name: &str, keys: u64, operator: u64) -> bool {
    name.starts_with(&format!("keys-{keys}/")) || name == format!("secrets/operator-{operator}.key")
}
