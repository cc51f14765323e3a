//! The files in a folder of keys. See docs/protocol.md#proofs-and-keys.

use std::path::{Path, PathBuf};

use sumac_circuits::sizes::Blank;
use sumac_groth16::ProvingKey;
use sumac_host::{files::FileError, json::read_json};
use sumac_protocol::{
    encoding::Bytes,
    keys::{CircuitKey, KeySet, Role},
    proof,
};

use crate::KeyError;

/// Reads the verifying keys from `keys.json` in a folder of keys.
pub fn read_set(folder: &Path) -> Result<KeySet, FileError> {
    read_json(&folder.join("keys.json"))
}

/// Reads the proving key for `circuit` from `folder`.
pub fn load(folder: &Path, circuit: &CircuitKey) -> Result<ProvingKey, KeyError> {
    load_file(file(folder, circuit.role, circuit.size), circuit)
}

/// Reads the proving key at `path`, and checks that it is the key of `circuit`.
pub fn load_file(path: PathBuf, circuit: &CircuitKey) -> Result<ProvingKey, KeyError> {
    match ProvingKey::read(&path) {
        Ok(key) if to_wire(&key) == circuit.key => Ok(key),
        Ok(_) => Err(KeyError::Mismatch(path)),
        Err(source) => Err(KeyError::File { path, source }),
    }
}

/// Returns the path in `folder` of the proving key with this role and size.
pub fn file(folder: &Path, role: Role, size: u8) -> PathBuf {
    folder.join(format!("{role}-{size}.key"))
}

pub(crate) fn write(key: &ProvingKey, path: &Path) -> Result<(), KeyError> {
    key.write(path).map_err(|source| KeyError::File { path: path.to_owned(), source })
}

/// Returns the verifying key of `key`, in the encoding that a trace holds.
fn to_wire(key: &ProvingKey) -> proof::VerifyingKey {
    let eta = key.eta().map(|(_, eta_g2)| Bytes(eta_g2.to_compressed()));
    let key = key.verifying_key();
    proof::VerifyingKey {
        alpha: Bytes(key.alpha_g1.to_compressed()),
        beta: Bytes(key.beta_g2.to_compressed()),
        gamma: Bytes(key.gamma_g2.to_compressed()),
        delta: Bytes(key.delta_g2.to_compressed()),
        eta,
        ic: key.ic.iter().map(|point| Bytes(point.to_compressed())).collect(),
    }
}

/// What `keys.json` says of the circuit `blank`, whose proving key is `key`.
pub(crate) fn describe(blank: &Blank<'_>, size: u8, key: &ProvingKey) -> CircuitKey {
    CircuitKey { role: blank.role, size, capacity: blank.capacity as u32, key: to_wire(key) }
}
