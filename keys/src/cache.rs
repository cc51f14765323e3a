//! The cache of development keys, which hands a key out without compiling its circuit.
//! See docs/protocol.md#proofs-and-keys.
//!
//! | File | Contents |
//! |---|---|
//! | `development-DIGEST.key` | The key of the circuit with this [`R1cs::digest`], which covers its early variables |
//! | `index/NAME.json` | An [`Entry`]: the key that one program compiled for one circuit |
//!
//! An entry never leads to a stale key, because it counts only while all of this is unchanged:
//!
//! - the bytes of the running program, which hold the code of the circuits and of every app;
//! - the app's name, the protocol, the mode, the role and the size;
//! - the constraints of the circuit's [`Sample`], which tell apart two apps of one name in one
//!   program, and an app whose rules depend on something that it reads at run time. Under protocol 2
//!   the sample has early variables, and the lookup tables of the circuit's own size;
//! - the bytes of the key file, and the entry itself.
//!
//! Otherwise the circuit is compiled, and its key is found by its digest or is made again.
//!
//! A service gets a hard link to the cached file, so either may be deleted without harm to the other.
//! Every file is written under a temporary name and renamed, and is never opened for writing again.
//! So nothing is written through a link, and processes need no lock: two that make the same key write
//! the same bytes.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use sumac_circuits::sizes::{Blank, Sample};
use sumac_framework::app::AnyApp;
use sumac_groth16::{ProvingKey, R1cs, Trapdoor, setup};
use sumac_host::{
    draft::{self, Draft},
    files::{FileError, ORDINARY},
    json::read_json,
};
use sumac_protocol::{
    encoding::{Bytes, Hash, Transcript},
    keys::{CircuitKey, Role, development_eta, development_secrets},
};

use crate::{
    KeyError, Sizes, compile,
    files::{describe, write},
};

/// The executable that started this process, even if its path now names another file.
const PROGRAM: &str = "/proc/self/exe";
/// How much of a file one task checks.
const PIECE_BYTES: u64 = 1 << 20;

/// The cache, as it serves one app under one protocol and in one mode.
pub(super) struct Cache<'a> {
    folder: &'a Path,
    app: &'a dyn AnyApp,
    sizes: &'a Sizes,
    /// The hash of the running program. If the program cannot be read, the index is not used.
    program: Option<Hash>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    /// The circuit's [`R1cs::digest`], which names its key file.
    digest: Hash,
    circuit: CircuitKey,
    /// The hash that [`Cache::seal`] returned when the entry was written.
    seal: Hash,
}

impl<'a> Cache<'a> {
    pub fn open(folder: &'a Path, app: &'a dyn AnyApp, sizes: &'a Sizes) -> Result<Self, KeyError> {
        fs::create_dir_all(folder).map_err(FileError::at(folder))?;
        let program = checksum(Path::new(PROGRAM), |piece| Sha256::digest(piece)).ok();
        Ok(Self { folder, app, sizes, program })
    }

    /// Puts a circuit's key at `path`, if the index has a valid entry for the circuit.
    pub fn find(&self, role: Role, size: u8, path: &Path) -> Result<Option<CircuitKey>, KeyError> {
        let entry = self.entry_path(role, size).and_then(|path| read_json::<Entry>(&path).ok());
        let Some(Entry { digest, circuit, seal }) = entry else { return Ok(None) };
        // The capacity says how large a sample is compiled, so it is bounded first.
        let plausible =
            (circuit.role, circuit.size) == (role, size) && circuit.capacity < 1 << size;
        if !plausible || self.seal(&digest, &circuit).ok() != Some(seal) {
            return Ok(None);
        }
        link_or_copy(&self.key_path(&digest), path).map_err(FileError::at(path))?;
        Ok(Some(circuit))
    }

    /// Compiles a circuit and puts its key at `path`. Runs a setup unless an intact key is cached.
    pub fn make(
        &self,
        blank: &Blank<'_>,
        size: u8,
        path: &Path,
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Result<CircuitKey, KeyError> {
        let r1cs = compile(blank)?;
        let digest = Bytes(r1cs.digest());
        let cached = self.key_path(&digest);
        let circuit = describe(blank, size, &read_or_make(r1cs, &cached, progress)?);
        link_or_copy(&cached, path).map_err(FileError::at(path))?;
        // Without an index entry the key is still usable, but the circuit must be compiled to find it.
        if let Err(error) = self.remember(digest, &circuit) {
            tracing::warn!("{} is cached, but not indexed: {error}", cached.display());
        }
        Ok(circuit)
    }

    fn remember(&self, digest: Hash, circuit: &CircuitKey) -> Result<(), KeyError> {
        let Some(path) = self.entry_path(circuit.role, circuit.size) else { return Ok(()) };
        let entry = Entry { digest, circuit: circuit.clone(), seal: self.seal(&digest, circuit)? };
        fs::create_dir_all(path.with_file_name(""))?;
        Ok(draft::write(&path, ORDINARY, &to_json(&entry)).map(drop)?)
    }

    /// A hash of an entry, of its key file as it is now, and of its circuit's sample as it is now.
    fn seal(&self, digest: &Hash, circuit: &CircuitKey) -> Result<Hash, KeyError> {
        let (role, capacity) = (circuit.role, circuit.capacity as usize);
        let scheme = self.sizes.scheme(circuit.size);
        let sample = compile(&Sample(Blank { app: self.app, scheme, role, capacity }))?;
        // This looks for damage, which a CRC finds at the speed of memory. Whoever loads the key
        // checks its SHA-256 as well.
        let file = checksum(&self.key_path(digest), |piece| crc32fast::hash(piece).to_le_bytes())?;
        let seal = Transcript::new("sumac/cached key").bytes(digest.0).bytes(to_json(circuit));
        Ok(seal.bytes(sample.digest()).bytes(file.0).finish())
    }

    fn key_path(&self, digest: &Hash) -> PathBuf {
        self.folder.join(format!("development-{digest}.key"))
    }

    fn entry_path(&self, role: Role, size: u8) -> Option<PathBuf> {
        let name = Transcript::new("sumac/key index")
            .bytes(self.program?.0)
            .bytes(self.app.name())
            .bytes(format!("{} {} {role} {size}", self.sizes.protocol, self.sizes.mode));
        Some(self.folder.join(format!("index/{}.json", name.finish())))
    }
}

/// Reads the development key of `r1cs` from `path`, or makes the key and writes it there.
fn read_or_make(
    r1cs: R1cs,
    path: &Path,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<ProvingKey, KeyError> {
    if let Some(key) = ProvingKey::read(path).ok().filter(|key| *key.r1cs() == r1cs) {
        return Ok(key);
    }
    let trapdoor = Trapdoor::from_scalars(development_secrets()).with_eta(development_eta());
    let key = setup(r1cs, &trapdoor, progress)?;
    write(&key, path)?;
    // This keeps other programs from writing through a link, on file systems that have modes.
    let mut permissions = fs::metadata(path).map_err(FileError::at(path))?.permissions();
    permissions.set_readonly(true);
    _ = fs::set_permissions(path, permissions);
    Ok(key)
}

/// Hard-links `from` to `to`, or copies the file if linking fails, as it does across file systems. An
/// existing file at `to` is replaced, not written to.
fn link_or_copy(from: &Path, to: &Path) -> io::Result<()> {
    let from = from.canonicalize()?;
    let mut names = tempfile::Builder::new();
    names.prefix(draft::PREFIX);
    if let Ok(link) = names.make_in(to.with_file_name(""), |name| fs::hard_link(&from, name)) {
        // If `to` is this file already, the rename leaves both names, and the draft removes its own.
        return fs::rename(link.path(), to);
    }
    let copy = Draft::new(to, ORDINARY)?;
    io::copy(&mut File::open(from)?, &mut copy.file())?;
    copy.publish().map(drop)
}

/// A hash of a file's length and of what `check` gives for each piece, on every core.
fn checksum<T: AsRef<[u8]> + Send>(
    path: &Path,
    check: impl Fn(&[u8]) -> T + Sync,
) -> io::Result<Hash> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    let piece = |buffer: &mut Vec<u8>, index: u64| {
        let start = index * PIECE_BYTES;
        let piece = &mut buffer[..(length - start).min(PIECE_BYTES) as usize];
        file.read_exact_at(piece, start).map(|()| check(piece))
    };
    let buffer = || vec![0; PIECE_BYTES as usize];
    let pieces = (0..length.div_ceil(PIECE_BYTES)).into_par_iter().map_init(buffer, piece);
    let pieces: Vec<T> = pieces.collect::<io::Result<_>>()?;
    let hash = Transcript::new("sumac/file in pieces").number(length);
    Ok(hash.list(&pieces, |hash, piece| hash.bytes(piece)).finish())
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it is JSON")
}
