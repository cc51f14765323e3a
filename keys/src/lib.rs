//! A service's proving keys: choosing the circuits' sizes, making the keys or adopting someone else's,
//! and loading them. See docs/protocol.md#proofs-and-keys, and docs/auditing.md on who should make them.

mod cache;
mod compile;
mod error;
mod files;
mod sizes;

use std::{
    env, fs, panic,
    path::{Path, PathBuf},
    thread,
};

use sumac_circuits::sizes::Blank;
use sumac_framework::app::AnyApp;
use sumac_groth16::{ProvingKey, Trapdoor, setup};
use sumac_host::{files::PUBLIC, json::write_json};
use sumac_protocol::keys::{CircuitKey, KeySet, Role};

use cache::Cache;
use files::{describe, write};

pub use compile::compile;
pub use error::KeyError;
pub use files::{file, load, load_file, read_set};
pub use sizes::Sizes;

/// Where a setup's secrets come from.
#[derive(Clone, Debug)]
pub enum Secrets {
    /// Randomness from the operating system. It is discarded, but only the setup's runner can know that.
    Random,
    /// Public constants, so that anyone can forge proofs. The keys are kept in this folder for reuse.
    Development(PathBuf),
}

impl Secrets {
    /// Development keys, in the user's cache.
    pub fn development() -> Self {
        let home = || env::home_dir().map(|home| home.join(".cache"));
        let cache =
            env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        Self::Development(cache.or_else(home).unwrap_or_else(env::temp_dir).join("sumac/keys"))
    }
}

/// A callback that receives a circuit's role and size, and its setup's work done out of a total.
/// Circuits report concurrently. Each one's first and last reports come from the thread that makes it.
pub type SetupProgress<'a> = dyn Fn(Role, u8, u64, u64) + Sync + 'a;

/// Runs a setup for each of `app`'s circuits, all at once, and writes a folder of keys.
pub fn generate(
    app: &dyn AnyApp,
    sizes: &Sizes,
    secrets: &Secrets,
    folder: &Path,
    progress: &SetupProgress<'_>,
) -> Result<KeySet, KeyError> {
    let cache = match secrets {
        Secrets::Random => None,
        Secrets::Development(cache) => Some(Cache::open(cache, app, sizes)?),
    };
    fill_folder(app, sizes, folder, progress, |role, size, path| {
        let progress = |done, total| progress(role, size, done, total);
        let Some(cache) = &cache else {
            let blank = sizes.circuit(app, role, size)?;
            let key = setup(compile(&blank)?, &Trapdoor::random(), &progress)?;
            write(&key, path)?;
            return Ok(describe(&blank, size, &key));
        };
        match cache.find(role, size, path)? {
            Some(circuit) => Ok(circuit),
            None => cache.make(&sizes.circuit(app, role, size)?, size, path, &progress),
        }
    })
}

/// Writes a folder of keys: `ROLE-SIZE.key` for each circuit in turn, from `make`, and last
/// `keys.json`.
pub fn write_folder<E: From<KeyError>>(
    app: &dyn AnyApp,
    sizes: &Sizes,
    folder: &Path,
    mut make: impl FnMut(u8, &Blank<'_>) -> Result<ProvingKey, E>,
) -> Result<KeySet, E> {
    let (blanks, mut circuits) = (sizes.circuits(app)?, Vec::new());
    fs::create_dir_all(folder).map_err(KeyError::Io)?;
    for (size, blank) in blanks {
        let key = make(size, &blank)?;
        write(&key, &file(folder, blank.role, size))?;
        circuits.push(describe(&blank, size, &key));
    }
    Ok(write_set(app, sizes, circuits, folder)?)
}

/// Has `place` put every circuit's key at its path in `folder`, all at once, and then writes
/// `keys.json`.
fn fill_folder(
    app: &dyn AnyApp,
    sizes: &Sizes,
    folder: &Path,
    progress: &SetupProgress<'_>,
    place: impl Fn(Role, u8, &Path) -> Result<CircuitKey, KeyError> + Sync,
) -> Result<KeySet, KeyError> {
    let wanted = sizes.checked(app)?;
    fs::create_dir_all(folder)?;
    let circuits = side_by_side(&wanted, |&(role, size)| {
        progress(role, size, 0, 1);
        let circuit = place(role, size, &file(folder, role, size))?;
        progress(role, size, 1, 1);
        Ok(circuit)
    })?;
    write_set(app, sizes, circuits, folder)
}

/// Runs `work` on a thread of its own for each item, and returns the results or the first item's
/// error. The threads are not rayon's, whose pool is left to the parts of the work that use every core.
fn side_by_side<T: Sync, U: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<U, KeyError> + Sync,
) -> Result<Vec<U>, KeyError> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results.map(|result| result.unwrap_or_else(|panic| panic::resume_unwind(panic))).collect()
    })
}

fn write_set(
    app: &dyn AnyApp,
    sizes: &Sizes,
    circuits: Vec<CircuitKey>,
    folder: &Path,
) -> Result<KeySet, KeyError> {
    let keys =
        KeySet { app: app.name().to_owned(), version: app.version(), mode: sizes.mode, circuits };
    write_json(&folder.join("keys.json"), PUBLIC, &keys)?;
    Ok(keys)
}

/// Copies a folder of keys that someone else made. Each key must pass its checks, and must be for the
/// circuit that this build compiles.
pub fn adopt(
    app: &dyn AnyApp,
    from: &Path,
    folder: &Path,
    progress: &SetupProgress<'_>,
) -> Result<KeySet, KeyError> {
    let offered = read_set(from)?;
    let sizes = Sizes::of(&offered);
    fill_folder(app, &sizes, folder, progress, |role, size, destination| {
        let path = file(from, role, size);
        let named = offered.circuits.iter().find(|key| (key.role, key.size) == (role, size));
        let key = load(from, named.ok_or(KeyError::Unnamed { role, size })?)?;
        let blank = sizes.circuit(app, role, size)?;
        if *key.r1cs() != compile(&blank)? {
            return Err(KeyError::OtherCircuit(path));
        }
        let unfit = |reason: String| KeyError::Unfit { path: path.clone(), reason };
        key.check().map_err(|error| unfit(error.to_string()))?;
        let circuit = describe(&blank, size, &key);
        circuit.key.prepare().map_err(|error| unfit(error.to_string()))?;
        write(&key, destination).map(|()| circuit)
    })
}

/// Reads each circuit's proving key from its file, all at once.
pub fn load_all(keys: &[(PathBuf, &CircuitKey)]) -> Result<Vec<ProvingKey>, KeyError> {
    side_by_side(keys, |(path, circuit)| load_file(path.clone(), circuit))
}
