//! Keys, wallets and tokens. Their faults are Python's own `OSError` and `ValueError`.

use std::path::PathBuf;

use pyo3::{exceptions::PyValueError, prelude::*};
use sumac_sdk::{
    Secret,
    app::Invalid,
    protocol::{name::Name, signature::PublicKey},
};

use crate::call::raise;

fn secret(seed: &[u8]) -> PyResult<Secret> {
    let seed =
        <[u8; 32]>::try_from(seed).map_err(|_| PyValueError::new_err("a seed is 32 bytes"))?;
    Ok(seed.into())
}

/// Reads a bearer token from a file. Fails if other users can read the file.
#[pyfunction]
pub fn load_token(path: PathBuf) -> PyResult<String> {
    sumac_sdk::load_token(path).map_err(raise)
}

/// A signing key. It prints only its public key, and cannot be pickled.
#[pyclass(frozen, from_py_object, module = "sumac")]
#[derive(Clone)]
pub struct Key(pub sumac_sdk::Key);

#[pymethods]
impl Key {
    /// Generates a fresh random key.
    #[staticmethod]
    fn generate() -> Self {
        Self(sumac_sdk::Key::generate())
    }

    /// Derives a key from 32 secret bytes.
    #[staticmethod]
    fn from_seed(seed: &[u8]) -> PyResult<Self> {
        Ok(Self(secret(seed)?.into()))
    }

    /// Reads a key file in the format of `sumac keygen`. Fails if other users can read the file.
    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Self> {
        sumac_sdk::Key::load(path).map(Self).map_err(raise)
    }

    /// Writes the key to a file that only its owner can read. Never overwrites a file.
    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.0.save(path).map_err(raise)
    }

    /// Returns the key's secret seed, for callers who store keys themselves.
    fn expose_seed(&self) -> &[u8] {
        self.0.seed().expose()
    }

    /// The public key in hex, for an operation's `owner`. The case of its letters is a checksum.
    #[getter]
    fn public_key(&self) -> String {
        self.0.public().to_string()
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// One seed, from which the keys of assets, accounts and clients are derived as in the `sumac` command.
#[pyclass(frozen, module = "sumac")]
pub struct Wallet(sumac_sdk::Wallet);

impl Wallet {
    fn derive(&self, kind: &str, names: &[&str]) -> PyResult<Key> {
        let names: Result<Vec<Name>, _> = names.iter().map(|name| name.parse()).collect();
        let names = names.map_err(|error| PyValueError::new_err(error.to_string()))?;
        Ok(Key(self.0.derive(kind, &names.iter().collect::<Vec<_>>())))
    }
}

#[pymethods]
impl Wallet {
    /// Generates a wallet with a fresh random seed.
    #[staticmethod]
    fn generate() -> Self {
        Self(sumac_sdk::Wallet::generate())
    }

    /// Makes a wallet from 32 secret bytes.
    #[staticmethod]
    fn from_seed(seed: &[u8]) -> PyResult<Self> {
        Ok(Self(sumac_sdk::Wallet(secret(seed)?)))
    }

    /// Reads a seed file such as `wallet.seed`. Fails if other users can read the file.
    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Self> {
        sumac_sdk::Wallet::load(path).map(Self).map_err(raise)
    }

    /// Writes the seed to a file that only its owner can read. Never overwrites a file.
    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.0.save(path).map_err(raise)
    }

    /// Returns the wallet's secret seed, for callers who store it themselves.
    fn expose_seed(&self) -> &[u8] {
        self.0.0.expose()
    }

    /// Derives the key of an asset's owner.
    fn asset(&self, asset: &str) -> PyResult<Key> {
        self.derive("asset", &[asset])
    }

    /// Derives the key of an account's owner.
    fn account(&self, asset: &str, account: &str) -> PyResult<Key> {
        self.derive("account", &[asset, account])
    }

    /// Derives the key of a client of the key-value store.
    fn client(&self, client: &str) -> PyResult<Key> {
        self.derive("client", &[client])
    }
}

/// Returns a public key as it is printed, with the checksum in the case of its letters.
#[pyfunction]
pub fn checksummed(key: &str) -> PyResult<String> {
    let key = key.parse::<PublicKey>().map_err(|error| Invalid(error.to_string()));
    key.map(|key| key.to_string()).map_err(|error| raise(error.into()))
}
