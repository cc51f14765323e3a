//! Key files: the stored format, damage, and files made to deceive.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use blstrs::{G1Affine, G2Affine};
use sha2::{Digest, Sha256};
use sumac_groth16::synthetic::DenseCircuit;
use sumac_groth16::{Device, InvalidKey, KeyFileError, Prover, ProvingKey};

use crate::circuits::{Cube, key_for, verifies};

const HEADER: usize = 48;
pub const G1: usize = 96;
pub const G2: usize = 192;
/// Where `β`, `γ` and `δ` in G2 start, and then the inputs' bases.
const VERIFYING_G2: usize = HEADER + 3 * G1;
const INPUT_BASES: usize = VERIFYING_G2 + 3 * G2;

/// The key of `Cube` under the tests' trapdoor.
fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1.key")
}

pub fn bytes_of(key: &ProvingKey) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    key.write(&folder.path().join("key")).unwrap();
    fs::read(folder.path().join("key")).unwrap()
}

pub fn read(bytes: &[u8]) -> Result<ProvingKey, KeyFileError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    ProvingKey::read(file.path())
}

/// Overwrites part of a file and mends the checksum, as a hostile author would.
pub fn forged(original: &[u8], offset: usize, patch: &[u8]) -> Result<ProvingKey, KeyFileError> {
    let mut bytes = original[..original.len() - 32].to_vec();
    bytes[offset..offset + patch.len()].copy_from_slice(patch);
    bytes.extend(Sha256::digest(&bytes));
    read(&bytes)
}

/// The first point with a small `x` that `decode` accepts. It is almost surely outside the subgroup.
pub fn stray_point<G, const N: usize>(decode: impl Fn(&[u8; N]) -> Option<G>) -> G {
    let candidate = |x| {
        let mut compressed = [0; N];
        (compressed[0], compressed[N - 1]) = (0x80, x);
        decode(&compressed)
    };
    (1..=u8::MAX).find_map(candidate).unwrap()
}

#[test]
fn the_stored_key_of_format_1_opens_and_proves() {
    let key = Arc::new(ProvingKey::read(&fixture()).unwrap());
    assert_eq!(key.check(), Ok(()));
    let digest: String = key.r1cs().digest().iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(digest, "326b78146af0ac66c51e9f1131f3a2eb1345c5bf4ef0059c6832f62b70f7ed06");
    let prover = Prover::new(&Device::cpu(), std::slice::from_ref(&key)).unwrap();
    assert!(verifies(&key, &prover.prove(0, &Cube(77).witness()).unwrap(), &Cube(77).inputs()));
}

#[test]
fn the_same_trapdoor_gives_the_stored_key_byte_for_byte() {
    assert!(bytes_of(&key_for(Cube(0))) == fs::read(fixture()).unwrap());
}

#[test]
fn writing_replaces_the_old_file_and_leaves_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("key");
    for key in [key_for(DenseCircuit::filling(14)), key_for(Cube(0))] {
        key.write(&path).unwrap();
        assert_eq!(ProvingKey::read(&path).unwrap(), *key);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_failed_write_leaves_no_temporary_file() {
    let folder = tempfile::tempdir().unwrap();
    let taken = folder.path().join("a folder");
    fs::create_dir(&taken).unwrap();
    assert!(matches!(key_for(Cube(0)).write(&taken), Err(KeyFileError::Io(_))));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn other_files_and_other_versions_are_told_apart() {
    let original = fs::read(fixture()).unwrap();
    assert!(matches!(read(b"op,from,to\n"), Err(KeyFileError::NotAKey)));
    assert!(matches!(forged(&original, 8, &[3]), Err(KeyFileError::Version(3))));
    assert!(matches!(read(&[&original[..], &[0]].concat()), Err(KeyFileError::Malformed(_))));
    assert!(matches!(
        ProvingKey::read(&fixture().with_extension("absent")),
        Err(KeyFileError::Io(_))
    ));
}

#[test]
fn a_file_cut_off_anywhere_says_so() {
    let original = fs::read(fixture()).unwrap();
    for length in (0..100).chain((100..original.len()).step_by(97)).chain([original.len() - 1]) {
        let error = read(&original[..length]).unwrap_err();
        assert!(
            matches!(error, KeyFileError::CutOff { found, .. } if found == length as u64),
            "{error}"
        );
    }
}

#[test]
fn a_flipped_bit_anywhere_is_noticed() {
    let original = fs::read(fixture()).unwrap();
    for offset in (0..HEADER).chain((HEADER..original.len()).step_by(7)) {
        let mut bytes = original.clone();
        bytes[offset] ^= 1 << (offset % 8);
        assert!(read(&bytes).is_err(), "byte {offset}");
    }
    let mut bytes = original;
    *bytes.last_mut().unwrap() ^= 1;
    assert!(matches!(read(&bytes), Err(KeyFileError::Checksum)));
}

#[test]
fn a_huge_count_is_refused_from_the_header_alone() {
    let original = fs::read(fixture()).unwrap();
    for offset in (12..HEADER).step_by(4) {
        for count in [1u32 << 26, u32::MAX] {
            let error = forged(&original, offset, &count.to_le_bytes()).err();
            let refused =
                matches!(error, Some(KeyFileError::Malformed(_) | KeyFileError::CutOff { .. }));
            assert!(refused, "count {count} at byte {offset}");
        }
    }
}

#[test]
fn no_forged_index_makes_the_prover_panic() {
    let (key, original) = (key_for(Cube(0)), fs::read(fixture()).unwrap());
    let points = (3 + key.a().bases.len() + key.h().len() + key.l().bases.len()) * G1
        + key.b().bases.len() * G2;
    let (mut accepted, mut refused) = (Vec::new(), 0);
    for offset in (INPUT_BASES + points..original.len() - 32).step_by(4) {
        for word in [0, 12, u32::MAX] {
            match forged(&original, offset, &word.to_le_bytes()) {
                Ok(key) => accepted.push(Arc::new(key)),
                Err(KeyFileError::Malformed(_)) => refused += 1,
                Err(other) => panic!("word {word} at byte {offset}: {other}"),
            }
        }
    }
    assert!(refused > accepted.len());
    let prover = Prover::new(&Device::cpu(), &accepted).unwrap();
    for (index, forged) in accepted.iter().enumerate() {
        if let Ok(proof) = prover.prove(index, &Cube(255).witness()) {
            assert!(verifies(forged, &proof, &Cube(255).inputs()));
        }
    }
}

#[test]
fn the_identity_and_points_off_the_curve_are_refused() {
    let original = fs::read(fixture()).unwrap();
    let mut identity = [0; G1];
    identity[0] = 0x40;
    for point in [identity, [0; G1], [1; G1]] {
        assert!(matches!(forged(&original, INPUT_BASES, &point), Err(KeyFileError::Malformed(_))));
    }
}

#[test]
fn the_full_check_finds_a_point_outside_the_subgroup_in_any_part() {
    let key = key_for(DenseCircuit::new(4200));
    assert_eq!(key.check(), Ok(()));
    let g1: G1Affine = stray_point(|bytes| G1Affine::from_compressed_unchecked(bytes).into());
    let g2: G2Affine = stray_point(|bytes| G2Affine::from_compressed_unchecked(bytes).into());
    // Two stray points that cancel would pass a check of the plain sum.
    let pair = [g1.to_uncompressed(), (-g1).to_uncompressed()].concat();

    let a = INPUT_BASES + 2 * G1;
    let b = a + key.a().bases.len() * G1;
    let hl = b + key.b().bases.len() * G2;
    let original = bytes_of(&key);
    for (offset, patch, part) in [
        (INPUT_BASES, &pair[..], "verifying key"),
        (a + 9 * G1, &pair, "A query"),
        (hl - G2, &g2.to_uncompressed(), "B query"),
        (hl, &pair[..G1], "H or L query"),
    ] {
        assert_eq!(
            forged(&original, offset, patch).unwrap().check(),
            Err(InvalidKey::Subgroup(part))
        );
    }
}

#[test]
fn the_full_check_refuses_a_forgeable_or_inconsistent_verifying_key() {
    let (key, original) = (key_for(Cube(0)), fs::read(fixture()).unwrap());
    let vk = key.verifying_key();
    for (index, point, error) in [
        (0, vk.gamma_g2, InvalidKey::Inconsistent("beta")),
        (1, vk.delta_g2, InvalidKey::GammaIsDelta),
        (1, -vk.delta_g2, InvalidKey::GammaIsDelta),
        (2, vk.beta_g2, InvalidKey::Inconsistent("delta")),
    ] {
        let key = forged(&original, VERIFYING_G2 + index * G2, &point.to_uncompressed()).unwrap();
        assert_eq!(key.check(), Err(error));
    }
}
