//! Signing keys, and the files that hold their seeds.

use std::{fmt, ops::Deref, path::Path};

use sumac_apps::ledger::Operation;
use sumac_host::secret::Secret;
use sumac_protocol::{encoding::Transcript, name::Name, signature::SecretKey};

use crate::{ClientError, Result};

fn read(path: &Path) -> Result<Secret> {
    Secret::read(path).map_err(ClientError::in_file(path))
}

/// Reads a bearer token from a file. Fails if other users can read the file.
pub fn load_token(path: impl AsRef<Path>) -> Result<String> {
    Ok(read(path.as_ref())?.expose_as_token())
}

/// A signing key with its seed. It prints only its public key, and does not serialise.
#[derive(Clone)]
pub struct Key {
    seed: Secret,
    key: SecretKey,
}

impl Key {
    /// Generates a fresh random key.
    pub fn generate() -> Self {
        Secret::random().into()
    }

    /// Reads a key file in the format of `sumac keygen`. Fails if other users can read the file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        read(path.as_ref()).map(Self::from)
    }

    /// Writes the key to a file that only its owner can read. Never overwrites a file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.seed.write(path.as_ref()).map_err(ClientError::in_file(path.as_ref()))
    }

    /// Returns the key's secret seed, for callers who store keys themselves.
    pub fn seed(&self) -> &Secret {
        &self.seed
    }
}

impl From<Secret> for Key {
    fn from(seed: Secret) -> Self {
        Self { key: SecretKey::from_seed(seed.expose()), seed }
    }
}

impl Deref for Key {
    type Target = SecretKey;

    fn deref(&self) -> &SecretKey {
        &self.key
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({})", self.public())
    }
}

/// One seed, from which the keys of many assets, accounts and clients are derived.
#[derive(Clone)]
pub struct Wallet(pub Secret);

impl Wallet {
    /// Generates a wallet with a fresh random seed.
    pub fn generate() -> Self {
        Self(Secret::random())
    }

    /// Reads a seed file such as `wallet.seed`. Fails if other users can read the file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        read(path.as_ref()).map(Self)
    }

    /// Writes the seed to a file that only its owner can read. Never overwrites a file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.0.write(path.as_ref()).map_err(ClientError::in_file(path.as_ref()))
    }

    /// Derives the key of an asset's owner.
    pub fn asset(&self, asset: &Name) -> SecretKey {
        self.derive("asset", &[asset]).key
    }

    /// Derives the key of an account's owner.
    pub fn account(&self, asset: &Name, account: &Name) -> SecretKey {
        self.derive("account", &[asset, account]).key
    }

    /// Derives the key of a client of the key-value store.
    pub fn client(&self, client: &Name) -> SecretKey {
        self.derive("client", &[client]).key
    }

    /// Derives the key that signs a ledger's `operation`. Returns `None` if the admin has to sign it.
    pub fn ledger_signer(&self, operation: &Operation) -> Option<SecretKey> {
        use Operation::*;
        match operation.action() {
            OpenAccount { asset, .. }
            | Issue { asset, .. }
            | RotateKey { asset: Some(asset), account: None, .. } => Some(self.asset(asset)),
            Transfer { asset, from: account, .. }
            | Retire { asset, from: account, .. }
            | Hold { asset, from: account, .. }
            | Release { asset, from: account, .. }
            | Capture { asset, to: account, .. }
            | Void { asset, to: account, .. }
            | Read { asset, account }
            | RotateKey { asset: Some(asset), account: Some(account), .. } => {
                Some(self.account(asset, account))
            }
            _ => None,
        }
    }

    /// Derives the key for any `kind` of owner with these names, in a form that can be saved.
    pub fn derive(&self, kind: &str, names: &[&Name]) -> Key {
        let transcript = Transcript::new("sumac/wallet").bytes(self.0.expose()).bytes(kind);
        Secret::from(transcript.list(names, |t, name| t.bytes(name.as_str())).finish().0).into()
    }
}
