//! Making a service's proving keys, and naming them in its trace.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use sumac_circuits::{app::AnyApp, circuit::Synthesis, sizes::Blank};
use sumac_groth16::{
    CompileError, KeyFileError, ProvingKey, R1cs, SetupError, Trapdoor, VerifyingKey, setup,
};
use sumac_protocol::{
    encoding::Bytes,
    keys::{CircuitKey, KeySet, Role, development_secrets},
    proof,
    service::Mode,
};

use crate::folder::{FolderError, read_json, write_json};

/// The largest circuit has `2^MAX_SIZE` rows.
pub const MAX_SIZE: u8 = 24;

/// Why there are no keys.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum KeyError {
    #[error("{app} needs its {role} circuit to have a size from {least} to {MAX_SIZE}, not {size}")]
    Size { app: &'static str, role: Role, size: u8, least: u8 },
    #[error("a service needs from 1 to 16 sizes of request circuit")]
    SizeCount,
    #[error(transparent)]
    Compile(#[from] CompileError),
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error("{}: {source}", path.display())]
    File { path: PathBuf, source: KeyFileError },
    #[error("{} is not the key that is named for it", .0.display())]
    Mismatch(PathBuf),
    #[error("{} is for another circuit than this build has for the app", .0.display())]
    OtherCircuit(PathBuf),
    #[error("{} is unfit: {reason}", path.display())]
    Unfit { path: PathBuf, reason: String },
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error("the keys' folder: {0}")]
    Io(#[from] io::Error),
}

/// The largest audit that a published service has unless it asks for another. A chunk then has about
/// 800 records, whose changes fit one Ethereum transaction.
const PUBLISHED_AUDIT_SIZE: u8 = 19;

/// The sizes of a service's circuits, as powers of two, and their mode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sizes {
    /// What the service shows of its state.
    pub mode: Mode,
    /// Ψ_req: a small one keeps an idle service quick, and a large one a busy service efficient.
    pub request: Vec<u8>,
    /// Ψ_audit.
    pub audit: u8,
    /// Ψ_combine.
    pub combine: u8,
}

impl Sizes {
    /// The least that `app` can run on: for tests.
    pub fn smallest(app: &dyn AnyApp) -> Self {
        let request = vec![least_size(app, Mode::Private, Role::Request).max(14)];
        Self { mode: Mode::Private, request, audit: 14, combine: 12 }
    }

    /// For a CPU.
    pub fn small(app: &dyn AnyApp) -> Self {
        let least = Self::smallest(app);
        Self { request: vec![least.request[0], least.request[0] + 2], ..least }
    }

    /// Those of a set of keys.
    pub fn of(keys: &KeySet) -> Self {
        let all =
            |role| keys.circuits.iter().filter(move |key| key.role == role).map(|key| key.size);
        let only = |role| all(role).next().unwrap_or(0);
        Self {
            mode: keys.mode,
            request: all(Role::Request).collect(),
            audit: only(Role::Audit),
            combine: only(Role::Combine),
        }
    }

    /// For a GPU.
    pub fn production() -> Self {
        Self { mode: Mode::Private, request: vec![18, 20, 22], audit: 22, combine: 14 }
    }

    /// One of the presets above, for a service in this mode.
    #[must_use]
    pub fn in_mode(self, mode: Mode) -> Self {
        let largest = if mode == Mode::Published { PUBLISHED_AUDIT_SIZE } else { MAX_SIZE };
        Self { mode, audit: self.audit.min(largest), ..self }
    }

    /// The circuits of these sizes, in the order of a [`KeySet`].
    pub fn circuits<'a>(&self, app: &'a dyn AnyApp) -> Result<Vec<(u8, Blank<'a>)>, KeyError> {
        let mut request = self.request.clone();
        request.sort_unstable();
        request.dedup();
        if !(1..=16).contains(&request.len()) {
            return Err(KeyError::SizeCount);
        }
        let others = [(Role::Audit, self.audit), (Role::Combine, self.combine)];
        let circuit = |(role, size)| {
            let blank =
                (size <= MAX_SIZE).then(|| Blank::filling(app, self.mode, role, size)).flatten();
            let unfit = || KeyError::Size {
                app: app.name(),
                role,
                size,
                least: least_size(app, self.mode, role),
            };
            Ok((size, blank.ok_or_else(unfit)?))
        };
        request.into_iter().map(|size| (Role::Request, size)).chain(others).map(circuit).collect()
    }
}

fn least_size(app: &dyn AnyApp, mode: Mode, role: Role) -> u8 {
    (10..MAX_SIZE).find(|&size| Blank::filling(app, mode, role, size).is_some()).unwrap_or(MAX_SIZE)
}

/// Where a setup's secrets come from.
#[derive(Clone, Debug)]
pub enum Secrets {
    /// The operating system. They are not kept, but only whoever runs the setup can know that.
    Random,
    /// Public constants, so that anyone can forge proofs. The keys are kept in this folder for reuse.
    Development(PathBuf),
}

/// Told of each circuit's setup: its role, its size, and the work done out of a total.
pub type SetupProgress<'a> = dyn Fn(Role, u8, u64, u64) + Sync + 'a;

/// Runs a setup for each of `app`'s circuits, and writes a folder of keys.
pub fn generate(
    app: &dyn AnyApp,
    sizes: &Sizes,
    secrets: &Secrets,
    folder: &Path,
    progress: &SetupProgress<'_>,
) -> Result<KeySet, KeyError> {
    write_folder(app, sizes, folder, |size, blank| {
        let progress = |done, total| progress(blank.role, size, done, total);
        progress(0, 1);
        let r1cs = R1cs::compile(Synthesis(blank))?;
        let key = match secrets {
            Secrets::Random => setup(r1cs, &Trapdoor::random(), &progress)?,
            Secrets::Development(cache) => {
                fs::create_dir_all(cache)?;
                let cached = cache.join(format!("development-{}.key", Bytes(r1cs.digest())));
                let trapdoor = Trapdoor::from_scalars(development_secrets());
                ProvingKey::read(&cached)
                    .or_else(|_| write(setup(r1cs, &trapdoor, &progress)?, &cached))?
            }
        };
        progress(1, 1);
        Ok(key)
    })
}

/// Writes a folder of keys: `ROLE-SIZE.key` for each circuit, from `make`, and last `keys.json`.
pub fn write_folder<E: From<KeyError>>(
    app: &dyn AnyApp,
    sizes: &Sizes,
    folder: &Path,
    mut make: impl FnMut(u8, &Blank<'_>) -> Result<ProvingKey, E>,
) -> Result<KeySet, E> {
    let (blanks, mut circuits) = (sizes.circuits(app)?, Vec::new());
    fs::create_dir_all(folder).map_err(KeyError::Io)?;
    for (size, blank) in blanks {
        let key = write(make(size, &blank)?, &file(folder, blank.role, size))?;
        let (capacity, key) = (blank.capacity as u32, to_wire(key.verifying_key()));
        circuits.push(CircuitKey { role: blank.role, size, capacity, key });
    }
    let keys =
        KeySet { app: app.name().to_owned(), version: app.version(), mode: sizes.mode, circuits };
    write_json(&folder.join("keys.json"), &keys).map_err(KeyError::Folder)?;
    Ok(keys)
}

/// The verifying keys in a folder of keys.
pub fn read_set(folder: &Path) -> Result<KeySet, FolderError> {
    read_json(&folder.join("keys.json"))
}

/// Copies a folder of keys that someone else made, once each is found fit and made for the circuit
/// that this build compiles.
pub fn adopt(
    app: &dyn AnyApp,
    from: &Path,
    folder: &Path,
    progress: &SetupProgress<'_>,
) -> Result<KeySet, KeyError> {
    let offered = read_set(from)?;
    let sizes = Sizes::of(&offered);
    write_folder(app, &sizes, folder, |size, blank| {
        progress(blank.role, size, 0, 1);
        let path = file(from, blank.role, size);
        let named = offered.circuits.iter().find(|key| (key.role, key.size) == (blank.role, size));
        let key = load(from, named.expect("the sizes come from these keys"))?;
        if key.r1cs().digest() != R1cs::compile(Synthesis(blank))?.digest() {
            return Err(KeyError::OtherCircuit(path));
        }
        let unfit = |reason: String| KeyError::Unfit { path: path.clone(), reason };
        key.check().map_err(|error| unfit(error.to_string()))?;
        to_wire(key.verifying_key()).prepare().map_err(|error| unfit(error.to_string()))?;
        progress(blank.role, size, 1, 1);
        Ok(key)
    })
}

/// Reads the proving key for `circuit` from `folder`.
pub fn load(folder: &Path, circuit: &CircuitKey) -> Result<ProvingKey, KeyError> {
    load_file(file(folder, circuit.role, circuit.size), circuit)
}

pub(crate) fn load_file(path: PathBuf, circuit: &CircuitKey) -> Result<ProvingKey, KeyError> {
    match ProvingKey::read(&path) {
        Ok(key) if to_wire(key.verifying_key()) == circuit.key => Ok(key),
        Ok(_) => Err(KeyError::Mismatch(path)),
        Err(source) => Err(KeyError::File { path, source }),
    }
}

/// Where a folder of keys has the one of this role and size.
pub fn file(folder: &Path, role: Role, size: u8) -> PathBuf {
    folder.join(format!("{role}-{size}.key"))
}

fn write(key: ProvingKey, path: &Path) -> Result<ProvingKey, KeyError> {
    key.write(path).map_err(|source| KeyError::File { path: path.to_owned(), source })?;
    Ok(key)
}

/// A verifying key as a trace holds it.
pub fn to_wire(key: &VerifyingKey) -> proof::VerifyingKey {
    proof::VerifyingKey {
        alpha: Bytes(key.alpha_g1.to_compressed()),
        beta: Bytes(key.beta_g2.to_compressed()),
        gamma: Bytes(key.gamma_g2.to_compressed()),
        delta: Bytes(key.delta_g2.to_compressed()),
        ic: key.ic.iter().map(|point| Bytes(point.to_compressed())).collect(),
    }
}
