//! Where a service's files are, and founding a service.

use std::path::{Path, PathBuf};

use sumac_host::{
    files::{PUBLIC, create_private_folder, sync_folder_of},
    json::{read_json, write_json},
    lock::FolderLock,
    secret::Secret,
};
use sumac_protocol::{
    encoding::{Bytes, Element},
    keys::{KeySet, PINS_VERSION, Pins},
    operator::Operator,
    service::Charter,
    signature::PublicKey,
    trace::{Genesis, TRACE_VERSION},
};
use sumac_storage::{Store, StoreKey};

use super::{FolderError, at, files::GENESIS, place};

/// The name of the workers' bearer token among a service's secrets.
pub const WORKER_TOKEN: &str = "worker.token";
pub(crate) const APP_TOKEN: &str = "app.token";
pub(crate) const ADMIN_TOKEN: &str = "admin.token";

/// The path of a service's folder.
#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    /// The folder at `path`, which need not exist yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// Returns the folder's path.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Returns the folder of the service's first proving keys.
    pub fn keys(&self) -> PathBuf {
        self.0.join("keys")
    }

    /// Returns the folder of the proving keys that the log's entry at `position` put in force.
    pub fn keys_since(&self, position: u64) -> PathBuf {
        if position == 0 { self.keys() } else { self.0.join(format!("keys-{position}")) }
    }

    /// The name of the signing key that the statement at `position` put in force.
    pub(crate) fn operator_since(position: u64) -> String {
        if position == 0 { "operator.key".to_owned() } else { format!("operator-{position}.key") }
    }

    /// Returns the folder of the service's store.
    pub fn store(&self) -> PathBuf {
        self.0.join("store")
    }

    /// Returns the key under which the service's store, archive and backups are written.
    pub fn store_key(&self) -> Result<StoreKey, FolderError> {
        Ok(StoreKey::new(self.secret("blinding.key")?.expose()))
    }

    /// Returns the path of the service's pin file.
    pub fn pins(&self) -> PathBuf {
        self.0.join("pins.json")
    }

    /// Returns the path of the secret that has this name.
    pub fn secret_path(&self, name: &str) -> PathBuf {
        self.0.join("secrets").join(name)
    }

    /// Whether the folder holds a service.
    pub fn exists(&self) -> bool {
        self.0.join(GENESIS).exists()
    }

    /// Whether the folder holds a replica.
    pub fn is_replica(&self) -> bool {
        self.replica_mark().exists() && !self.exists()
    }

    pub(crate) fn replica_mark(&self) -> PathBuf {
        self.0.join("replica.json")
    }

    /// Fails if the folder holds a service, a replica, or a service's remains. What an attempt to found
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

    /// Takes the sole right to found a service or a replica in the folder, which has to be free.
    pub fn claim(&self) -> Result<FolderLock, FolderError> {
        // Asked first too, so that a folder which is taken is left exactly as it is.
        self.require_free()?;
        let lock = FolderLock::take(&self.0)?;
        self.require_free()?;
        Ok(lock)
    }

    /// Makes the folder itself, if it is missing. Under any umask, only its owner can change it.
    pub fn make(&self) -> Result<(), FolderError> {
        sumac_host::files::create_folder(&self.0, 0o755).map_err(at(&self.0))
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
        for name in ["blinding.key", APP_TOKEN, ADMIN_TOKEN] {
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
        let path = self.0.join(GENESIS);
        fs_err::rename(self.genesis_draft(), &path)?;
        sync_folder_of(&path).map_err(at(&path))
    }

    /// Adds to the pin file those keys of `sets` that it lacks.
    pub(crate) fn add_pins<'k>(
        &self,
        sets: impl IntoIterator<Item = &'k KeySet>,
    ) -> Result<(), FolderError> {
        let mut pins: Pins = read_json(&self.pins())?;
        let known = pins.keys.len();
        for pin in sets.into_iter().flat_map(KeySet::pins) {
            if !pins.keys.contains(&pin) {
                pins.keys.push(pin);
            }
        }
        if pins.keys.len() > known {
            write_json(&self.pins(), PUBLIC, &pins)?;
        }
        Ok(())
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
        match read_json(&self.0.join(GENESIS))? {
            genesis @ Genesis { version: TRACE_VERSION, .. } => Ok(genesis),
            Genesis { version, .. } => Err(FolderError::Version(version)),
        }
    }

    /// Reads the secret that has this name.
    pub fn secret(&self, name: &str) -> Result<Secret, FolderError> {
        let path = self.secret_path(name);
        Secret::read(&path).map_err(at(&path))
    }

    /// Reads the secret that has this name, and first makes it if there is none.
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
        self.make()?;
        Ok(create_private_folder(&self.0.join("secrets"))?)
    }
}
