//! A service's folder.
//!
//! | Path | Holds |
//! |---|---|
//! | `genesis.json` | the trace's first entry; it is written last, and marks the folder as whole |
//! | `pins.json` | the service's id and its keys' fingerprints, for auditors |
//! | `tls.pem` | a certificate for TLS, which clients pin; `daemon.pem` links to the one in use, if that is another |
//! | `keys/` | the proving keys; those of an upgrade at position `N` of the log are in `keys-N/` |
//! | `secrets/` | `operator.key` (or `operator-N.key`), `blinding.key`, `tls.key`, `app.token` and `admin.token` |
//! | `store/` | RocksDB, which only its owner can read |
//! | `store/place.json` | which directory the store is in, to tell a copy from the original |
//! | `genesis.partial` | present while the service is being founded |
//! | `archive.json` | where the journal is archived, if it is |
//! | `restored.json` | present from a restore until it is known to have lost nothing |
//! | `replica.json` | in place of `genesis.json`, while the folder is a [replica](crate::ops::replica) |

pub(crate) mod certificate;

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use sumac_host::{
    files::{FileError, PUBLIC},
    json::{read_json, write_json},
    lock::{FolderLock, LockError},
    secret::Secret,
};
use sumac_protocol::{
    encoding::{Bytes, Element},
    keys::{KeySet, PINS_VERSION, Pins},
    operator::Operator,
    service::{Blinder, Charter},
    signature::PublicKey,
    trace::{Genesis, TRACE_VERSION},
};
use sumac_storage::{Store, StoreError, StoreKey};

use crate::ops::backup::place;

/// Why a folder cannot be used.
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

/// The path of a service's folder.
#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    /// The folder at `path`, which need not exist yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// Its path.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Where its first proving keys are.
    pub fn keys(&self) -> PathBuf {
        self.0.join("keys")
    }

    /// Where the keys are that the statement at `position` in its log put in force.
    pub fn keys_since(&self, position: u64) -> PathBuf {
        if position == 0 { self.keys() } else { self.0.join(format!("keys-{position}")) }
    }

    /// The name of the signing key that the statement at `position` put in force.
    pub(crate) fn operator_since(position: u64) -> String {
        if position == 0 { "operator.key".to_owned() } else { format!("operator-{position}.key") }
    }

    /// Where its store is.
    pub fn store(&self) -> PathBuf {
        self.0.join("store")
    }

    /// The key under which its store, its archive and its backups are written.
    pub fn store_key(&self) -> Result<StoreKey, FolderError> {
        Ok(StoreKey::new(self.secret("blinding.key")?.expose()))
    }

    /// Where its pin file is.
    pub fn pins(&self) -> PathBuf {
        self.0.join("pins.json")
    }

    /// Where the secret of this name is.
    pub fn secret_path(&self, name: &str) -> PathBuf {
        self.0.join("secrets").join(name)
    }

    /// Whether it holds a service.
    pub fn exists(&self) -> bool {
        self.0.join("genesis.json").exists()
    }

    /// Whether it holds a replica.
    pub fn is_replica(&self) -> bool {
        self.replica_mark().exists() && !self.exists()
    }

    pub(crate) fn replica_mark(&self) -> PathBuf {
        self.0.join("replica.json")
    }

    /// Fails if it holds a service, a replica, or what is left of a service. What an attempt to found
    /// one has left does not count.
    pub fn require_free(&self) -> Result<(), FolderError> {
        let taken = if self.exists() {
            FolderError::Taken
        } else if self.is_restored() {
            FolderError::Restoring
        } else if self.is_replica() {
            FolderError::Replica
        } else if !self.genesis_draft().exists() && self.has_been_founded() {
            FolderError::NoGenesis
        } else {
            return Ok(());
        };
        Err(taken(self.0.clone()))
    }

    fn has_been_founded(&self) -> bool {
        let store = self.store();
        let has_requests =
            || self.store_key().map_or(true, |key| sumac_storage::has_requests(&store, &key));
        self.pins().exists() || (store.join("db").exists() && has_requests())
    }

    /// Takes the sole right to found a service or a replica in it, which has to be free.
    pub fn claim(&self) -> Result<FolderLock, FolderError> {
        // Asked first too, so that a folder which is taken is left exactly as it is.
        self.require_free()?;
        let lock = FolderLock::take(&self.0)?;
        self.require_free()?;
        Ok(lock)
    }

    /// Makes the folder itself, if it is missing. Under any umask, only its owner can change it.
    pub fn make(&self) -> Result<(), FolderError> {
        DirBuilder::new().recursive(true).mode(0o755).create(&self.0).map_err(at(&self.0))
    }

    /// Founds a service whose proving keys are already in [`Self::keys`]. The app's `parameters` go
    /// into its charter. An attempt that was cut short can be repeated.
    pub fn create(
        &self,
        keys: KeySet,
        admin: PublicKey,
        preloaded: Option<Element>,
        parameters: Vec<Element>,
    ) -> Result<Genesis, FolderError> {
        self.require_free()?;
        let operator = Operator::from_seed(self.secret_or_new("operator.key")?.expose());
        for name in ["blinding.key", "app.token", "admin.token"] {
            self.secret_or_new(name)?;
        }
        self.certificate_or_new(&[])?;
        let store = Store::create(&self.store(), &self.store_key()?)?;
        store.require_trusted()?;
        if store.durable().0 > 0 {
            return Err(FolderError::Taken(self.0.clone()));
        }
        let charter = Charter {
            app: keys.app.clone(),
            version: keys.version,
            mode: keys.mode,
            admin,
            parameters,
            operator: operator.public(),
            random: Bytes::random(),
        };
        let genesis = Genesis::sign(charter, keys, preloaded, &operator);
        let pins =
            Pins { version: PINS_VERSION, service: genesis.service, keys: genesis.keys.pins() };
        self.found(&genesis, &pins)?;
        Ok(genesis)
    }

    /// Marks the folder as one in which `genesis` is being founded.
    pub(crate) fn draft_genesis(&self, genesis: &Genesis) -> Result<(), FolderError> {
        self.make()?;
        Ok(write_json(&self.genesis_draft(), PUBLIC, genesis)?)
    }

    /// Makes the folder a service's. One rename does that and removes the draft.
    pub(crate) fn found(&self, genesis: &Genesis, pins: &Pins) -> Result<(), FolderError> {
        self.draft_genesis(genesis)?;
        write_json(&self.pins(), PUBLIC, pins)?;
        place::settle(&self.store())?;
        let path = self.0.join("genesis.json");
        let sync = |()| File::open(&self.0)?.sync_all();
        fs::rename(self.genesis_draft(), &path).and_then(sync).map_err(at(&path))
    }

    pub(crate) fn genesis_draft(&self) -> PathBuf {
        self.0.join("genesis.partial")
    }

    /// The service's genesis entry.
    pub fn genesis(&self) -> Result<Genesis, FolderError> {
        if !self.exists() {
            self.require_free()?;
            return Err(FolderError::Empty(self.0.clone()));
        }
        match read_json(&self.0.join("genesis.json"))? {
            genesis @ Genesis { version: TRACE_VERSION, .. } => Ok(genesis),
            Genesis { version, .. } => Err(FolderError::Version(version)),
        }
    }

    /// The secret of this name.
    pub fn secret(&self, name: &str) -> Result<Secret, FolderError> {
        let path = self.secret_path(name);
        Secret::read(&path).map_err(at(&path))
    }

    /// The secret of this name, which is made if there is none.
    pub fn secret_or_new(&self, name: &str) -> Result<Secret, FolderError> {
        let path = self.secret_path(name);
        if !path.exists() {
            self.make_secrets()?;
            Secret::random().write(&path).map_err(at(&path))?;
        }
        self.secret(name)
    }

    /// Makes the folder for its secrets, if that is missing.
    pub(crate) fn make_secrets(&self) -> Result<(), FolderError> {
        let folder = self.0.join("secrets");
        self.make()?;
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(at(&folder))
    }

    pub(crate) fn blinder(&self) -> Result<Blinder, FolderError> {
        Ok(Blinder::new(self.secret_or_new("blinding.key")?.expose()))
    }
}

pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> FolderError {
    move |error| FileError::at(path)(error).into()
}
