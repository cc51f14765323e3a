//! A folder to hold ceremonies in, and ceremony files taken apart as a cheat would take them.

use std::fs;
use std::path::{Path, PathBuf};

use blstrs::{G1Affine, G2Affine};
use group::CurveAffine;
use sha2::{Digest, Sha256};
use sumac_groth16::ceremony::*;
use sumac_groth16::synthetic::{DenseCircuit, FractionCircuit};
use sumac_groth16::{ProvingKey, R1cs, Trapdoor};
use tempfile::TempDir;

use crate::circuits::{Cube, secrets};

pub const G1: usize = 96;
pub const G2: usize = 192;
pub const QUIET: &Progress = &|_, _, _| ();

pub fn fixture(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)).unwrap()
}

/// Some circuits, and a phase 1 for them from the tests' trapdoor. Ceremonies go in and out as bytes.
pub struct Stage {
    pub folder: TempDir,
    pub circuits: Vec<R1cs>,
}

impl Stage {
    pub fn new(circuits: Vec<R1cs>) -> Self {
        let (folder, trapdoor) = (tempfile::tempdir().unwrap(), Trapdoor::from_scalars(secrets()));
        for r1cs in &circuits {
            write_rehearsal(folder.path(), r1cs.log_domain(), &trapdoor).unwrap();
        }
        Self { folder, circuits }
    }

    /// The circuits of the stored ceremony, with domains of 2^4 and 2^2.
    pub fn small() -> Self {
        let dense = R1cs::compile(DenseCircuit::filling(2));
        Self::new(vec![R1cs::compile(Cube(0)).unwrap(), dense.unwrap()])
    }

    /// The circuits of the stored ceremony in two rounds, with three early variables and with two.
    pub fn in_two_rounds() -> Self {
        Self::new([3, 2].map(|count| FractionCircuit::new(count).compile()).to_vec())
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("ceremony")
    }

    pub fn phase1(&self) -> Phase1Folder {
        Phase1Folder::new(self.folder.path())
    }

    pub fn open(&self, bytes: &[u8]) -> Result<Ceremony, CeremonyError> {
        // Some file systems flush a file that is truncated and rewritten, and that is slow.
        _ = fs::remove_file(self.path());
        fs::write(self.path(), bytes).unwrap();
        Ceremony::open(&self.path())
    }

    pub fn begin(&self) -> Vec<u8> {
        let circuits = self.circuits.iter().cloned().map(Ok);
        begin(&self.path(), "a test".parse().unwrap(), self.phase1(), circuits, QUIET).unwrap();
        fs::read(self.path()).unwrap()
    }

    pub fn contribute(&self, bytes: &[u8], name: &str) -> Result<Vec<u8>, CeremonyError> {
        self.open(bytes)?.contribute(name.parse().unwrap(), &self.path(), QUIET)?;
        Ok(fs::read(self.path()).unwrap())
    }

    /// A whole ceremony with these contributors.
    pub fn run(&self, names: &[&str]) -> Vec<u8> {
        names.iter().fold(self.begin(), |bytes, name| self.contribute(&bytes, name).unwrap())
    }

    pub fn keys(&self, bytes: &[u8]) -> Result<Vec<ProvingKey>, CeremonyError> {
        let mut verifier = Verifier::new(self.open(bytes)?, self.phase1(), self.circuits.len())?;
        self.circuits.iter().map(|r1cs| verifier.next_key(r1cs.clone(), QUIET)).collect()
    }

    #[track_caller]
    pub fn refusal(&self, bytes: &[u8]) -> Invalid {
        invalid(self.keys(bytes))
    }
}

#[track_caller]
pub fn invalid<T>(result: Result<T, CeremonyError>) -> Invalid {
    match result.err() {
        Some(CeremonyError::Invalid(reason)) => reason,
        other => panic!("expected a refusal, not {other:?}"),
    }
}

#[track_caller]
pub fn unreadable<T>(result: Result<T, CeremonyError>) -> FileError {
    match result.err() {
        Some(CeremonyError::File { problem, .. }) => problem,
        other => panic!("expected an unreadable file, not {other:?}"),
    }
}

/// A ceremony file without its checksums, split as the manual lays it out.
#[derive(Clone)]
pub struct Parts {
    /// The header, the subject and the circuits' descriptions.
    pub front: Vec<u8>,
    pub contributions: Vec<Vec<u8>>,
    /// For each circuit: IC; A and its variables; B and its variables; H; L and its variables; the
    /// early bases and their variables, which are empty in format 1.
    pub queries: Vec<[Vec<u8>; 10]>,
}

impl Parts {
    pub const IC: usize = 0;
    pub const A: usize = 1;
    pub const B: usize = 3;
    pub const H: usize = 5;
    pub const L: usize = 6;
    pub const EARLY: usize = 8;

    /// Where a circuit's `log_domain`, `inputs`, `a`, `b` and `l` start, in format 1.
    pub fn counts(circuit: usize) -> usize {
        20 + 256 + 116 * circuit + 96
    }

    pub fn of(bytes: &[u8]) -> Self {
        let word = |at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) as usize;
        let mut rest = bytes;
        let mut take = |length| rest.split_off(..length).unwrap().to_vec();
        let (format, extra) = (word(8), 4 * (word(8) - 1));
        let front = take(20 + 256 + (116 + extra) * word(12));
        let contributions = (0..word(16)).map(|_| take(256 + 672 * format * word(12))).collect();
        let queries = |circuit| {
            let counts = Self::counts(circuit) + extra * circuit;
            let [k, inputs, a, b, l] = [0, 4, 8, 12, 16].map(|at| word(counts + at));
            let e = if format == 2 { word(counts + 20) } else { 0 };
            let h = (1 << k) - 1;
            take(32);
            [(inputs + 1) * G1, a * G1, a * 4, b * G2, b * 4, h * G1, l * G1, l * 4, e * G1, e * 4]
                .map(&mut take)
        };
        Self { front, contributions, queries: (0..word(12)).map(queries).collect() }
    }

    /// The file after `change`, with its count of contributions and its checksums mended.
    pub fn forge(&self, change: impl FnOnce(&mut Self)) -> Vec<u8> {
        let mut parts = self.clone();
        change(&mut parts);
        if parts.contributions.len() != self.contributions.len() {
            parts.front[16..20].copy_from_slice(&(parts.contributions.len() as u32).to_le_bytes());
        }
        let transcript = [parts.front, parts.contributions.concat()].concat();
        let sections = [transcript].into_iter().chain(parts.queries.iter().map(|q| q.concat()));
        sections.flat_map(|section| [&section[..], &Sha256::digest(&section)].concat()).collect()
    }
}

/// Adds the generator to the point at the start of `bytes`, or subtracts it.
pub fn nudge(bytes: &mut [u8], size: usize, subtract: bool) {
    let bytes = &mut bytes[..size];
    if size == G1 {
        let point = G1Affine::from_uncompressed(&bytes.try_into().unwrap()).unwrap().to_curve();
        let step = if subtract { -G1Affine::generator() } else { G1Affine::generator() };
        bytes.copy_from_slice(&G1Affine::from(point + step).to_uncompressed());
    } else {
        let point = G2Affine::from_uncompressed(&bytes.try_into().unwrap()).unwrap().to_curve();
        let step = if subtract { -G2Affine::generator() } else { G2Affine::generator() };
        bytes.copy_from_slice(&G2Affine::from(point + step).to_uncompressed());
    }
}

/// The encoding of a point that is on the curve, and outside the subgroup.
pub fn stray(size: usize) -> Vec<u8> {
    let candidate = |x| -> Option<Vec<u8>> {
        let mut bytes = vec![0; size / 2];
        (bytes[0], bytes[size / 2 - 1]) = (0x80, x);
        if size == G1 {
            let point = G1Affine::from_compressed_unchecked(&bytes.try_into().unwrap());
            point.into_option().map(|point| point.to_uncompressed().to_vec())
        } else {
            let point = G2Affine::from_compressed_unchecked(&bytes.try_into().unwrap());
            point.into_option().map(|point| point.to_uncompressed().to_vec())
        }
    };
    (1..=u8::MAX).find_map(candidate).unwrap()
}

/// The encoding of the identity.
pub fn identity(size: usize) -> Vec<u8> {
    [vec![0x40], vec![0; size - 1]].concat()
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
