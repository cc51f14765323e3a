//! The keys of all of a daemon's services, on the daemon or on a worker.
//! Those that several use are loaded once.

use std::{path::PathBuf, sync::Arc};

use sumac_framework::app::AnyApp;
use sumac_groth16::ProvingKey;
use sumac_keys::KeyError;
use sumac_protocol::{
    encoding::Hash,
    keys::{CircuitKey, KeySet},
};

#[derive(Default)]
pub(crate) struct Keyring {
    pub sets: Vec<KeySet>,
    pub keys: Vec<Key>,
}

#[derive(Clone)]
pub(crate) struct Key {
    pub fingerprint: Hash,
    pub app: &'static dyn AnyApp,
    pub circuit: CircuitKey,
    pub file: PathBuf,
}

impl Keyring {
    /// Adds an app's keys, and returns each one's fingerprint and position. `file` says where a
    /// circuit's proving key is, given its fingerprint.
    pub fn add(
        &mut self,
        app: &'static dyn AnyApp,
        set: &KeySet,
        file: impl Fn(&CircuitKey, &Hash) -> PathBuf,
    ) -> Vec<(Hash, usize)> {
        if !self.sets.contains(set) {
            self.sets.push(set.clone());
        }
        let add = |(circuit, fingerprint): (&CircuitKey, Hash)| {
            let position = self.position(&fingerprint).unwrap_or_else(|| {
                let file = file(circuit, &fingerprint);
                self.keys.push(Key { fingerprint, app, circuit: circuit.clone(), file });
                self.keys.len() - 1
            });
            (fingerprint, position)
        };
        set.circuits.iter().zip(set.pins().iter().map(|pin| pin.fingerprint)).map(add).collect()
    }

    pub fn position(&self, fingerprint: &Hash) -> Option<usize> {
        self.keys.iter().position(|key| key.fingerprint == *fingerprint)
    }

    pub fn load(&self) -> Result<Vec<Arc<ProvingKey>>, KeyError> {
        self.keys.iter().for_each(|key| tracing::info!("reading {}", key.file.display()));
        let files: Vec<_> = self.keys.iter().map(|key| (key.file.clone(), &key.circuit)).collect();
        Ok(sumac_keys::load_all(&files)?.into_iter().map(Arc::new).collect())
    }
}
