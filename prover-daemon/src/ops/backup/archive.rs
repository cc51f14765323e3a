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
use sumac_storage::{Archive, Segments, Store, StoreError};

use super::{
    VERSION,
    files::{self, in_journal, read_versioned},
    guard, place,
};
use crate::{
    folder::{Folder, FolderError},
    service::history::History,
};

/// `archive.json`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Setting {
    version: u32,
    path: PathBuf,
}

impl Folder {
    /// Opens its store, level with its archive. If it has been restored or copied, and not yet
    /// confirmed, the store takes no writes. Nor does one that has no room to catch up.
    pub fn open_store(&self) -> Result<Store, FolderError> {
        let mut store = self.bare_store()?;
        if let Ok(Some(path)) = self.archive() {
            // A halted store reads there too. One that is not halted finds any fault below.
            _ = store.prune_to(&path);
        }
        if store.require_trusted().is_ok() {
            let archive = self.archive()?;
            if let Some(path) = &archive {
                require(path)?;
                let archive = self.open_archive(&store, path)?;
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
            guard::apply(self, &store, archive.as_deref())?;
        }
        Ok(store)
    }

    /// Where its journal is archived.
    pub fn archive(&self) -> Result<Option<PathBuf>, FolderError> {
        let path = self.archive_setting();
        let setting = path.exists().then(|| read_versioned::<Setting>(&path)).transpose()?;
        Ok(setting.map(|setting| setting.path))
    }

    pub(super) fn set_archive(&self, path: Option<PathBuf>) -> Result<(), FolderError> {
        match path {
            Some(path) => Ok(write_json(
                &self.archive_setting(),
                PUBLIC,
                &Setting { version: VERSION, path },
            )?),
            None => files::remove(&self.archive_setting()),
        }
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
        let mut new = self.files()?.into_iter().filter(|name| is_since(name, position, position));
        new.try_for_each(|name| files::copy(&self.path().join(&name), &archived.path().join(&name)))
    }

    /// Gives the archive, or takes from it, whichever lacks keys that an upgrade has put in force.
    pub(crate) fn share_upgraded_keys(&self, history: &History) -> Result<(), FolderError> {
        let Some(archived) = self.archived_files()? else { return Ok(()) };
        let keys = history.latest(|upgrade| upgrade.keys.is_some());
        let operator = history.latest(|upgrade| upgrade.operator.is_some());
        for (from, to) in [(self, &archived), (&archived, self)] {
            let names = if from.path().exists() { from.files()? } else { continue };
            for name in names.iter().filter(|name| is_since(name, keys, operator)) {
                if !to.path().join(name).exists() {
                    files::copy(&from.path().join(name), &to.path().join(name))?;
                }
            }
        }
        Ok(())
    }

    /// Removes, here and from the archive, the signing keys that have been replaced.
    pub(crate) fn remove_retired_keys(&self, history: &History) -> Result<(), FolderError> {
        let (archived, mut retired) = (self.archived_files()?, 0);
        for upgrade in history.bookmark.upgrades.iter().filter(|upgrade| upgrade.operator.is_some())
        {
            let name = Self::operator_since(std::mem::replace(&mut retired, upgrade.position));
            for folder in archived.iter().chain([self]) {
                files::remove(&folder.secret_path(&name))?;
            }
        }
        Ok(())
    }

    pub(super) fn bare_store(&self) -> Result<Store, FolderError> {
        Store::open(&self.store(), &self.store_key()?).map_err(|error| match error {
            StoreError::OtherKey => in_journal(&self.store())(error),
            error => error.into(),
        })
    }

    /// Opens or starts the archive at `path`, if that may be `store`'s.
    pub(super) fn open_archive(&self, store: &Store, path: &Path) -> Result<Archive, FolderError> {
        let unconfirmed = self.is_unconfirmed();
        let archive = Archive::open(path, &self.store_key()?).map_err(in_journal(path))?;
        files::keep_private(&path.join("files"))?;
        // Another folder may have taken turns with this one, and then gone on without the archive.
        let is_shared = self.archive()?.is_some_and(|own| is_same(&own, path))
            && place::is_anothers(path, &self.store());
        if (unconfirmed || is_shared)
            && (!archive.is_current() || archive.end().is_before(&store.end()))
        {
            return Err(FolderError::StaleArchive(path.to_owned()));
        }
        Ok(archive)
    }

    pub(super) fn attach(
        &self,
        store: &mut Store,
        archive: Archive,
        path: &Path,
    ) -> Result<(), FolderError> {
        catch_up(store, &archive, path)?;
        store.attach(archive).map_err(in_journal(path))?;
        self.share_retired_tokens(&Self::new(path.join("files")))
    }

    pub(super) fn archived_files(&self) -> Result<Option<Self>, FolderError> {
        let archive = self.archive()?.filter(|archive| Segments::exist(archive));
        Ok(archive.map(|archive| Self::new(archive.join("files"))))
    }

    fn archive_setting(&self) -> PathBuf {
        self.path().join("archive.json")
    }
}

/// Writes to `store` whatever `archive`, which is at `path`, has beyond it.
pub(super) fn catch_up(
    store: &mut Store,
    archive: &Archive,
    path: &Path,
) -> Result<(), FolderError> {
    let (ours, theirs) = (store.end(), archive.end());
    store.catch_up(archive).map_err(in_journal(path))?;
    if ours.is_before(&theirs) {
        let (from, to) = (ours.requests(), theirs.requests());
        tracing::warn!(from, to, "the store was behind its archive, and has caught up");
    }
    Ok(())
}

/// Fails unless there is an archive at `path`.
pub(super) fn require(path: &Path) -> Result<(), FolderError> {
    Segments::exist(path).then_some(()).ok_or_else(|| FolderError::NoArchive(path.to_owned()))
}

/// Whether two paths lead to one folder that exists.
pub(super) fn is_same(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

/// Whether a file is a proving key of the upgrade at `keys`, or the signing key of that at `operator`.
/// Those of genesis have other names, and are in every backup.
fn is_since(name: &str, keys: u64, operator: u64) -> bool {
    name.starts_with(&format!("keys-{keys}/")) || name == format!("secrets/operator-{operator}.key")
}
