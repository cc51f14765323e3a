//! Seeded mutations of each kind of file. Checksums are mostly mended, so that a mutant gets as far
//! as a hostile author's would. Nothing may panic, and nothing changed may pass as the original.

use std::fs;
use std::path::Path;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use sha2::{Digest, Sha256};
use sumac_groth16::ProvingKey;
use sumac_groth16::ceremony::{CeremonyError, Phase1};

use crate::circuits::Cube;
use crate::stage::{G1, Parts, Stage, fixture};

/// One change, often near the start, where the counts are.
fn mutate(bytes: &mut Vec<u8>, rng: &mut StdRng) {
    let reach = if rng.random_bool(0.2) { bytes.len().min(48) } else { bytes.len() };
    let at = rng.random_range(0..reach);
    let mut overwrite = |at: usize, patch: &[u8]| {
        bytes[at..].iter_mut().zip(patch).for_each(|(byte, new)| *byte = *new);
    };
    match rng.random_range(0..10) {
        0..3 => {
            let words = [0, 1, 2, 11, 27, 28, 64, 1 << 27, 1 << 31, u32::MAX];
            overwrite(at / 4 * 4, &words.choose(rng).unwrap().to_le_bytes());
        }
        3 => overwrite(at, &[rng.random(); G1]),
        4..6 => bytes[at] ^= 1 << rng.random_range(0..8),
        // In a run of points, this puts a good point in the wrong place.
        6..8 if at / G1 * G1 + 2 * G1 <= bytes.len() => {
            bytes[at / G1 * G1..][..2 * G1].rotate_left(G1);
        }
        8 => bytes.truncate(at),
        _ => bytes.insert(at, rng.random()),
    }
}

fn replace(path: &Path, bytes: &[u8]) {
    _ = fs::remove_file(path);
    fs::write(path, bytes).unwrap();
}

#[test]
fn no_mutant_of_a_ceremony_panics_or_verifies() {
    try_mutants(&Stage::small(), &fixture("format-1.ceremony"), 8);
}

#[test]
fn no_mutant_of_a_ceremony_in_two_rounds_panics_or_verifies() {
    try_mutants(&Stage::in_two_rounds(), &fixture("format-2.ceremony"), 10);
}

/// `lists` is the number of the first circuit's [`Parts::queries`] that the format has.
fn try_mutants(stage: &Stage, original: &[u8], lists: usize) {
    let (parts, rng) = (Parts::of(original), &mut StdRng::seed_from_u64(1));
    let (mut unreadable, mut invalid) = (0, 0);
    for _ in 0..250 {
        let mut bytes = original.to_vec();
        match rng.random_range(0..8) {
            0 => mutate(&mut bytes, rng),
            1..4 => bytes = parts.forge(|p| mutate(&mut p.front, rng)),
            4..6 => bytes = parts.forge(|p| mutate(&mut p.contributions[1], rng)),
            _ => {
                bytes = parts.forge(|p| mutate(&mut p.queries[0][rng.random_range(0..lists)], rng))
            }
        }
        match stage.keys(&bytes) {
            Ok(_) => assert!(bytes == original),
            Err(CeremonyError::Invalid(_)) => invalid += 1,
            Err(_) => unreadable += 1,
        }
    }
    assert!(unreadable > 100 && invalid > 25, "{unreadable} unreadable, {invalid} invalid");
}

#[test]
fn no_mutant_of_a_phase_1_panics_or_passes() {
    let (stage, rng) = (Stage::small(), &mut StdRng::seed_from_u64(2));
    let path = Phase1::path(stage.folder.path(), 2);
    let (original, mut invalid) = (fs::read(&path).unwrap(), 0);
    for _ in 0..600 {
        let mut bytes = original.clone();
        mutate(&mut bytes, rng);
        replace(&path, &bytes);
        match Phase1::read(stage.folder.path(), 2) {
            Ok(_) => assert!(bytes == original),
            Err(error) => invalid += usize::from(matches!(error, CeremonyError::Invalid(_))),
        }
    }
    assert!(invalid > 25, "only {invalid} mutants were decoded");
}

#[test]
fn no_mutant_of_a_proving_key_panics_or_has_two_encodings() {
    let (folder, original) = (tempfile::tempdir().unwrap(), fixture("format-1.key"));
    let (path, rng) = (folder.path().join("key"), &mut StdRng::seed_from_u64(3));
    let key = |bytes: &[u8]| {
        replace(&path, bytes);
        ProvingKey::read(&path)
    };
    let (original_key, mut accepted) = (key(&original).unwrap(), 0);
    for _ in 0..2000 {
        let mut bytes = original[..original.len() - 32].to_vec();
        mutate(&mut bytes, rng);
        bytes.extend(Sha256::digest(&bytes));
        if let Ok(mutant) = key(&bytes) {
            assert_eq!(mutant == original_key, bytes == original);
            // This follows every index of the constraints.
            _ = mutant.r1cs().check(&Cube(1).witness());
            accepted += 1;
        }
    }
    assert!(accepted > 25, "only {accepted} mutants were decoded");
}
