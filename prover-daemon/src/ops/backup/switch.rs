//! Giving a stopped service another archive, or none.

use std::path::{Path, PathBuf};

use sumac_storage::{Archive, Point, Segments, Store, StoreError};

use super::Backups;
use crate::folder::{
    Folder, FolderError,
    archive::{catching_up, require},
    at, guard, in_journal, place,
};

/// Where a new archive gets the requests that the store has been pruned of.
#[derive(Clone, Copy, Debug)]
pub enum PrunedFrom<'a> {
    /// The archive that the service has had.
    OldArchive,
    /// This folder of backups, or this archive.
    Copy(&'a Path),
    /// The new archive does without the pruned requests.
    Nowhere,
}

impl Folder {
    /// From now on, every write to the service's store is also kept in the folder `archive`.
    ///
    /// This is for every start of a daemon. It does nothing to a service that is going to be halted,
    /// and never starts an archive again that has gone missing.
    pub fn archive_to(&self, archive: &Path) -> Result<(), FolderError> {
        let archive = std::path::absolute(archive).map_err(at(archive))?;
        if self.is_unconfirmed() && self.archive()?.is_some() {
            // The archive that it has may confirm it.
            self.open_store()?;
        }
        if self.archive()?.as_ref() == Some(&archive) {
            return Ok(());
        } else if self.is_unconfirmed() && !Segments::exist(&archive) {
            tracing::warn!(
                "no archive is started in {} until the service is confirmed",
                archive.display()
            );
            return Ok(());
        }
        self.check_archive(Some(&archive))?;
        let own = self.archive()?.filter(|own| !is_same(own, &archive));
        match self.start_archive(&archive, PrunedFrom::OldArchive) {
            Ok(()) if own.is_some() => {
                tracing::warn!(from = ?own.unwrap_or_default(), to = ?archive, "the service has another archive now");
                Ok(())
            }
            Err(FolderError::Store(StoreError::Damaged(_) | StoreError::Journal(_))) => Ok(()),
            result => result,
        }
    }

    /// Fails if a daemon with this `setting` for its archive would not start, as far as that shows
    /// without opening the store. A setting may be a slip, so it never moves pruned requests.
    pub fn check_archive(&self, setting: Option<&Path>) -> Result<(), FolderError> {
        let Some(own) = self.archive()? else { return Ok(()) };
        let is_own = |path: &Path| {
            is_same(path, &own) || std::path::absolute(path).is_ok_and(|path| path == own)
        };
        let Some(other) = setting.filter(|path| !is_own(path)) else { return require(&own) };
        let copy = Segments::open(&own, &self.store_key()?);
        if copy.is_ok_and(|copy| copy.is_claimed().unwrap_or(true)) && !self.is_unconfirmed() {
            return Err(FolderError::OtherArchive { own, other: other.to_owned() });
        }
        Ok(())
    }

    /// Has a stopped service archive to `path`. A new archive gets the whole journal.
    ///
    /// It fails if another folder has used the service's archive since this one did.
    pub fn start_archive(&self, path: &Path, pruned: PrunedFrom<'_>) -> Result<(), FolderError> {
        let path = std::path::absolute(path).map_err(at(path))?;
        let (mut store, old) = self.store_and_archive()?;
        self.is_unconfirmed().then(|| require(&path)).transpose()?;
        let is_own = self.archive()?.is_some_and(|own| is_same(&own, &path));
        let old = old.filter(|_| !is_own);
        if let Some(old) = &old {
            if place::is_anothers(old, &self.store()) {
                return Err(FolderError::Superseded(old.clone()));
            }
            self.catch_up_with(&mut store, old)?;
        }

        // The old one is given up only once the new one is known to be fit.
        let mut archive = self.open_archive(&store, &path, is_own)?;
        match pruned {
            PrunedFrom::OldArchive => self.supply(&mut archive, store.pruned(), old.as_deref())?,
            PrunedFrom::Copy(source) => self.supply(&mut archive, store.pruned(), Some(source))?,
            PrunedFrom::Nowhere => archive.skip_to(store.pruned()),
        }
        if let Some(old) = &old {
            catching_up(&mut store, &path, |store| store.catch_up(&archive))?;
            Archive::retire(old, &self.store_key()?).map_err(in_journal(old))?;
        }
        self.attach(&mut store, archive, &path)?;
        if !self.is_unconfirmed() {
            place::settle_archive(&path, &self.store())?;
        }
        self.set_archive(Some(path))
    }

    /// Has a stopped service go on without an archive. Its store takes back what it has been pruned
    /// of. Returns the last request that it still lacks, for want of that archive, or 0.
    ///
    /// If another folder has used the archive since this one did, the service may go on there. This
    /// one then leaves that archive as it is, and only to wait for confirmation as a restore does.
    pub fn stop_archive(&self) -> Result<u64, FolderError> {
        let (mut store, old) = self.store_and_archive()?;
        match &old {
            Some(old) if !place::is_anothers(old, &self.store()) => {
                let archive = self.catch_up_with(&mut store, old)?;
                store.unprune(archive.segments()).map_err(|error| match error {
                    StoreError::Copy(_) | StoreError::Forked => in_journal(old)(error),
                    error => error.into(),
                })?;
                archive.segments().disclaim().map_err(at(old))?;
                drop(archive);
                Archive::retire(old, &self.store_key()?).map_err(in_journal(old))?;
            }
            Some(old) => {
                let copy = Segments::open(old, &self.store_key()?);
                if let Err(error) = copy.and_then(|copy| store.unprune(&copy)) {
                    tracing::warn!(%error, "the pruned requests cannot be taken back");
                }
                if !self.is_restored() {
                    guard::raise(self, store.durable().0)?;
                }
            }
            None => {}
        }
        self.set_archive(None)?;
        Ok(store.pruned().requests())
    }

    /// The service's store, which has to be sound, and its archive if that is there.
    fn store_and_archive(&self) -> Result<(Store, Option<PathBuf>), FolderError> {
        self.genesis()?;
        let store = self.bare_store()?;
        store.require_trusted()?;
        Ok((store, self.archive()?.filter(|path| Segments::exist(path))))
    }

    /// If this folder is an old copy, the archive that it is leaving may be all that shows it.
    fn catch_up_with(&self, store: &mut Store, path: &Path) -> Result<Archive, FolderError> {
        let archive = Archive::open(path, &self.store_key()?).map_err(in_journal(path))?;
        catching_up(store, path, |store| store.catch_up(&archive)).map(|()| archive)
    }

    /// Sees that `archive` holds the journal up to `pruned`. What it lacks comes from `source`.
    fn supply(
        &self,
        archive: &mut Archive,
        pruned: Point,
        source: Option<&Path>,
    ) -> Result<(), FolderError> {
        let path = archive.segments().folder().to_owned();
        let is_behind = archive.end().is_before(&pruned);
        match source {
            _ if pruned == Point::default() => return Ok(()),
            None if is_behind => Err(StoreError::PrunedElsewhere(pruned.requests()))?,
            // The service's archive has only moved.
            None if archive.segments().is_claimed().map_err(at(&path))? => return Ok(()),
            Some(source) if is_behind => {
                let backed_up = Backups::new(source).journal();
                let source = if Segments::exist(&backed_up) { &backed_up } else { source };
                if !Segments::exist(source) {
                    return Err(FolderError::NoCopy(source.to_owned()));
                }
                let copy = Segments::open(source, &self.store_key()?);
                copy.and_then(|copy| archive.fill(&copy, pruned)).map_err(|error| match error {
                    StoreError::Copy(_) => {
                        FolderError::Incomplete(source.into(), pruned.requests())
                    }
                    error => in_journal(source)(error),
                })?;
            }
            _ => {}
        }
        archive.segments().claim(pruned).map_err(|error| match error {
            StoreError::Copy(_) => FolderError::Holed(path.clone(), pruned.requests()),
            error => in_journal(&path)(error),
        })
    }
}

/// Whether two paths lead to one folder that exists.
fn is_same(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}
