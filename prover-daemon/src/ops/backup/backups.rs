//! A folder of backups, in format 1.
//!
//! | Path | Holds |
//! |---|---|
//! | `journal/` | a [copy of the journal](Segments), to which each backup adds what is new |
//! | `files/HASH` | genesis, pins, the certificate, proving keys and secrets, each once, under its SHA-256 |
//! | `N.json` | a [`Backup`]. It is written last, and marks the backup as whole |

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use sumac_groth16::ProvingKey;
use sumac_host::{files::PRIVATE, json::write_json, lock::FolderLock, secret::Secret};
use sumac_keys::KeyError;
use sumac_protocol::{
    encoding::{Bytes, Element, Hash},
    operator::Operator,
    trace::Genesis,
};
use sumac_storage::{Archive, Point, Segments, StoreError, StoreKey};

use crate::{
    clock::now,
    folder::{
        Folder, FolderError, archive, at,
        files::{self, GENESIS, VERSION, read_versioned},
        guard, in_journal,
    },
    tokens,
};

/// The secret from which the store's key comes.
const STORE_SECRET: &str = "secrets/blinding.key";

/// Why a backup cannot be made or used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum BackupError {
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error(transparent)]
    Keys(#[from] KeyError),
    #[error("{} holds no backup", .0.display())]
    Empty(PathBuf),
    #[error("{} is damaged", .0.display())]
    Damaged(PathBuf),
    #[error("the service's keys or secrets changed meanwhile: back it up again")]
    Changed,
    #[error("{} holds a service, or part of one: move it aside, or restore to another folder", .0.display())]
    Occupied(PathBuf),
    #[error("{} holds a service that has been restored: run `sumac confirm` to go on with it, with `--archive` or other grounds", .0.display())]
    Restored(PathBuf),
}

/// The description of one backup of a service.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Backup {
    /// The backup's number in its folder, from 1.
    pub number: u64,
    /// The service's id.
    pub service: Element,
    /// When the backup was made, in seconds since 1970.
    pub made_at: u64,
    /// The number of requests that the backup holds.
    pub requests: u64,
    /// Where the service was archiving its journal.
    pub archive: Option<PathBuf>,
    end: Bytes<48>,
    /// How far the service's store was pruned. The backup itself is whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pruned: Option<Bytes<48>>,
    files: BTreeMap<String, Hash>,
}

impl Backup {
    fn end(&self) -> Point {
        Point::from_bytes(&self.end.0)
    }

    fn checksum(&self) -> Hash {
        Bytes(Sha256::digest(serde_json::to_vec(self).unwrap_or_default()).into())
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    version: u32,
    backup: Backup,
    checksum: Hash,
}

/// The path of a folder of one service's backups.
#[derive(Clone, Debug)]
pub struct Backups(PathBuf);

impl Backups {
    /// The folder at `path`, which need not exist yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// Backs up the service in `folder`, whether it is running or not. Only what is new is copied.
    pub fn add(&self, folder: &Folder) -> Result<Backup, BackupError> {
        let (genesis, key, names) =
            (folder.genesis()?, folder.store_key()?, files::kept(folder.path())?);
        let journal = self.journal();
        let mut copy = Archive::open(&journal, &key).map_err(in_journal(&journal))?;
        let _exclusive = FolderLock::take(&self.0).map_err(FolderError::from)?;
        files::keep_private(&journal)?;
        files::keep_private(&self.0.join("files"))?;
        let archive = folder.archive()?;
        let pruned = sumac_storage::back_up(&folder.store(), &key, archive.as_deref(), &mut copy);
        let pruned = pruned.map_err(|error| match error {
            StoreError::Damaged(_) | StoreError::Journal(_) | StoreError::PrunedElsewhere(_) => {
                error.into()
            }
            StoreError::OtherKey => in_journal(&folder.store())(error),
            error => in_journal(&journal)(error),
        })?;
        if files::kept(folder.path())? != names {
            return Err(BackupError::Changed);
        }
        let keep = |name: String| Ok((name.clone(), self.keep(folder, &name)?));
        let backup = Backup {
            files: names.into_iter().map(keep).collect::<Result<_, BackupError>>()?,
            number: self.numbers()?.last().map_or(1, |last| last + 1),
            service: genesis.service,
            made_at: now(),
            requests: copy.end().requests(),
            archive,
            end: Bytes(copy.end().to_bytes()),
            pruned: (pruned != Point::default()).then(|| Bytes(pruned.to_bytes())),
        };
        self.check_signing_keys(folder, &genesis, &backup)?;
        let manifest = Manifest { version: VERSION, checksum: backup.checksum(), backup };
        write_json(&self.manifest(manifest.backup.number), PRIVATE, &manifest)
            .map_err(FolderError::from)?;
        Ok(manifest.backup)
    }

    /// Returns every backup in the folder, oldest first.
    pub fn list(&self) -> Result<Vec<Backup>, BackupError> {
        self.numbers()?.into_iter().map(|number| self.get(Some(number))).collect()
    }

    /// Returns the backup that has this number, or without a number the latest.
    pub fn get(&self, number: Option<u64>) -> Result<Backup, BackupError> {
        let number = number.or(self.numbers()?.pop());
        let path = self.manifest(number.ok_or_else(|| BackupError::Empty(self.0.clone()))?);
        let Manifest { backup, checksum, .. } = read_versioned(&path)?;
        let whole = [GENESIS, STORE_SECRET].iter().all(|name| backup.files.contains_key(*name));
        let sound = whole && backup.files.keys().all(|name| files::is_kept(name));
        (sound && backup.checksum() == checksum).then_some(backup).ok_or(BackupError::Damaged(path))
    }

    /// Reads every byte that a restore of `backup` would, and checks it.
    pub fn check(&self, backup: &Backup) -> Result<(), BackupError> {
        backup.files.values().try_for_each(|hash| self.file(hash).map(drop))?;
        let (journal, key) = (self.journal(), self.key(backup)?);
        let checked = Segments::open(&journal, &key).and_then(|copy| copy.check(backup.end()));
        Ok(checked.map_err(in_journal(&journal))?)
    }

    /// Makes `folder` what it was at `backup`. It signs nothing new until it is [confirmed](super::confirm()).
    /// An attempt that was cut short can be repeated.
    pub fn restore(&self, backup: &Backup, folder: &Folder) -> Result<(), BackupError> {
        self.restore_beside(backup, folder, None)
    }

    /// Restores a service that is to go on with `archive`. If that holds the requests which were
    /// pruned at the backup, they stay pruned, and so the store needs no more room than it had.
    pub fn restore_beside(
        &self,
        backup: &Backup,
        folder: &Folder,
        archive: Option<&Path>,
    ) -> Result<(), BackupError> {
        let require_room = || {
            let has_part = folder.store().exists() || folder.secret_path("").exists();
            let is_occupied = folder.exists() || (has_part && !folder.is_restored());
            if is_occupied { Err(BackupError::Occupied(folder.path().to_owned())) } else { Ok(()) }
        };
        if folder.exists() && folder.is_restored() {
            return Err(BackupError::Restored(folder.path().to_owned()));
        }
        require_room()?;
        let (journal, key) = (self.journal(), self.key(backup)?);
        let copy = Segments::open(&journal, &key).map_err(in_journal(&journal))?;
        let _exclusive = FolderLock::take(folder.path()).map_err(FolderError::from)?;
        require_room()?;
        files::remove(&folder.genesis_draft())?;
        let place = |name: &str| {
            let file = self.file(&backup.files[name])?;
            Ok::<_, BackupError>(files::copy(&file, &folder.path().join(name))?)
        };
        let others = self.numbers()?.into_iter().filter_map(|number| self.get(Some(number)).ok());
        let others: Vec<_> = others.collect();
        guard::raise(folder, others.iter().map(|other| other.requests).max().unwrap_or(0))?;
        backup.files.keys().filter(|name| *name != GENESIS).try_for_each(|name| place(name))?;
        // A later backup may know that one of these tokens has been retired since.
        let all_files = others.iter().flat_map(|other| &other.files);
        let marks: BTreeMap<_, _> = all_files.filter(|(name, _)| tokens::is_mark(name)).collect();
        for (name, hash) in marks {
            files::copy(&self.file(hash)?, &folder.path().join(name))?;
        }
        folder.replace_retired_tokens()?;
        let is_archived = |pruned: &Point| {
            let archive = archive.filter(|path| Segments::exist(path));
            archive.and_then(|path| Archive::open(path, &key).ok()).is_some_and(|archive| {
                let confirms = archive.is_current() && !archive.end().is_before(&backup.end());
                confirms && archive.segments().claim(*pruned).is_ok()
            })
        };
        let pruned = backup.pruned.map(|point| Point::from_bytes(&point.0)).filter(is_archived);
        sumac_storage::restore(&folder.store(), &copy, pruned.unwrap_or_default(), backup.end())
            .map_err(|error| match error {
                StoreError::Copy(_) | StoreError::Forked => in_journal(&journal)(error),
                error => error.into(),
            })?;
        place(GENESIS)
    }

    /// Whether `folder` has another token in some file than `backup` has.
    pub fn has_other_tokens(backup: &Backup, folder: &Folder) -> bool {
        let mut kept = backup.files.iter().filter(|(name, _)| name.ends_with(".token"));
        kept.any(|(name, hash)| {
            files::hash(&folder.path().join(name)).is_ok_and(|now| now != *hash)
        })
    }

    /// Checks `backup`, and then removes from `archive` the segments that it makes needless. The
    /// service may be running. Returns how many.
    pub fn prune(&self, backup: &Backup, archive: &Path) -> Result<usize, BackupError> {
        self.check(backup)?;
        archive::require(archive)?;
        let copy = Segments::open(archive, &self.key(backup)?).map_err(in_journal(archive))?;
        Ok(copy.prune(backup.end()).map_err(in_journal(archive))?)
    }

    /// Copies a file of `folder`, unless a sound copy is there.
    fn keep(&self, folder: &Folder, name: &str) -> Result<Hash, BackupError> {
        let path = folder.path().join(name);
        let hash = files::hash(&path)?;
        if self.file(&hash).is_err() {
            if name.starts_with("keys") && name.ends_with(".key") {
                let damaged = |source| KeyError::File { path: path.clone(), source };
                ProvingKey::read(&path).map_err(damaged)?;
            }
            files::copy(&path, &self.file_path(&hash))?;
            self.file(&hash).map_err(|_| BackupError::Changed)?;
        }
        Ok(hash)
    }

    /// A signing key has no checksum. But genesis names the first, and no other ever changes.
    fn check_signing_keys(
        &self,
        folder: &Folder,
        genesis: &Genesis,
        new: &Backup,
    ) -> Result<(), BackupError> {
        let earlier = self.get(None).map(|backup| backup.files).unwrap_or_default();
        for (path, hash) in &new.files {
            let sound = match path.strip_prefix("secrets/") {
                Some(name @ "operator.key") => {
                    let key = Operator::from_seed(folder.secret(name)?.expose());
                    key.public() == genesis.charter.operator
                }
                Some(name) if name.starts_with("operator-") => {
                    earlier.get(path).is_none_or(|before| before == hash)
                }
                _ => true,
            };
            sound.then_some(()).ok_or_else(|| BackupError::Damaged(folder.path().join(path)))?;
        }
        Ok(())
    }

    /// Where the file with this hash is, once it has been found to have it.
    fn file(&self, hash: &Hash) -> Result<PathBuf, BackupError> {
        let path = self.file_path(hash);
        if files::hash(&path)? == *hash { Ok(path) } else { Err(BackupError::Damaged(path)) }
    }

    fn key(&self, backup: &Backup) -> Result<StoreKey, BackupError> {
        let path = self.file(&backup.files[STORE_SECRET])?;
        Ok(StoreKey::new(Secret::read(&path).map_err(at(&path))?.expose()))
    }

    fn numbers(&self) -> Result<Vec<u64>, FolderError> {
        let number = |name: String| name.strip_suffix(".json")?.parse::<u32>().ok().map(u64::from);
        let mut numbers: Vec<_> = files::names(&self.0)?.into_iter().filter_map(number).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    pub(super) fn journal(&self) -> PathBuf {
        self.0.join("journal")
    }

    fn file_path(&self, hash: &Hash) -> PathBuf {
        self.0.join("files").join(hash.to_string())
    }

    fn manifest(&self, number: u64) -> PathBuf {
        self.0.join(format!("{number}.json"))
    }
}
