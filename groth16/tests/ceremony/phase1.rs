//! Reading and checking phase 1.

use std::fs;

use blake2::{Blake2b512, Digest};
use blstrs::{G1Affine, G2Affine};
use ff::Field;
use group::CurveAffine;
use sumac_groth16::ceremony::{CeremonyError, FileError, Folded, Invalid, Phase1, write_rehearsal};
use sumac_groth16::{F, Trapdoor};

use crate::circuits::secrets;
use crate::stage::{G1, G2, identity, invalid, nudge, stray, unreadable};

const N: usize = 8;
/// Where each run of points starts, and the size of one.
const RUNS: [(usize, usize); 8] = [
    (0, G1),
    (96, G1),
    (192, G2),
    (384, G1),
    (384 + N * G1, G2),
    (384 + N * 3 * G1, G1),
    (384 + N * 4 * G1, G1),
    (384 + N * 5 * G1, G1),
];

/// `7^((r − 1) / 8)`, the root of unity of the libraries that made the public files.
fn omega() -> F {
    let exponent = (-F::from(8).invert().unwrap()).to_bytes_le();
    let limbs: Vec<u64> = exponent.as_chunks().0.iter().map(|w| u64::from_le_bytes(*w)).collect();
    F::from(7).pow_vartime(limbs)
}

/// A file made the slow way, as the public ones were: an inverse transform of the powers of `τ`.
fn naive(omega: F) -> Vec<u8> {
    let [tau, alpha, beta, ..] = secrets();
    let power = |base: F, exponent: usize| base.pow_vartime([exponent as u64]);
    let lagrange = |j: usize| {
        let sum: F = (0..N).map(|e| power(tau, e) * power(omega.invert().unwrap(), e * j)).sum();
        sum * F::from(N as u64).invert().unwrap()
    };
    let g1 = |x: F| G1Affine::from(G1Affine::generator() * x).to_uncompressed().to_vec();
    let g2 = |x: F| G2Affine::from(G2Affine::generator() * x).to_uncompressed().to_vec();
    let mut points = vec![g1(alpha), g1(beta), g2(beta)];
    points.extend((0..N).map(|j| g1(lagrange(j))));
    points.extend((0..N).map(|j| g2(lagrange(j))));
    points.extend((0..N).map(|j| g1(alpha * lagrange(j))));
    points.extend((0..N).map(|j| g1(beta * lagrange(j))));
    points.extend((0..N - 1).map(|e| g1(power(tau, e + N) - power(tau, e))));
    points.concat()
}

fn read(bytes: &[u8]) -> Result<Phase1, CeremonyError> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("phase1radix2m3"), bytes).unwrap();
    Phase1::read(folder.path(), 3)
}

#[test]
fn a_file_in_the_public_layout_is_read_and_hashed_and_a_rehearsal_writes_the_same() {
    let (bytes, folder) = (naive(omega()), tempfile::tempdir().unwrap());
    assert_eq!(read(&bytes).unwrap().hash()[..], Blake2b512::digest(&bytes)[..]);
    write_rehearsal(folder.path(), 3, &Trapdoor::from_scalars(secrets())).unwrap();
    assert!(fs::read(folder.path().join("phase1radix2m3")).unwrap() == bytes);
}

#[test]
fn a_folded_file_is_the_phase_1_of_a_power_of_tau() {
    let [large, folded, direct] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    write_rehearsal(large.path(), 6, &Trapdoor::from_scalars(secrets())).unwrap();
    let source = Phase1::path(large.path(), 6);
    for (read, written) in [(6, 6), (6, 3), (4, 4), (4, 1), (2, 2)] {
        let fold = Folded::read(&source, read).unwrap();
        assert_eq!(fold.source_hash[..], Blake2b512::digest(fs::read(&source).unwrap())[..]);
        assert_eq!(fold.source_log_domain, 6);
        fold.write(folded.path(), written).unwrap();
        assert!(matches!(fold.write(folded.path(), read + 1), Err(CeremonyError::Limit)));

        let mut secrets = secrets();
        secrets[0] = secrets[0].pow_vartime([1 << (6 - written)]);
        write_rehearsal(direct.path(), written, &Trapdoor::from_scalars(secrets)).unwrap();
        let hash =
            |folder: &tempfile::TempDir| Phase1::read(folder.path(), written).unwrap().hash();
        assert_eq!(hash(&folded), hash(&direct), "2^{read}, then 2^{written}");
    }
    assert!(matches!(unreadable(Folded::read(&source, 7)), FileError::TooSmall(7)));
    fs::write(&source, &naive(omega())[1..]).unwrap();
    assert!(matches!(unreadable(Folded::read(&source, 1)), FileError::Malformed(_)));
}

#[test]
fn a_file_for_another_root_of_unity_is_refused() {
    let reason = invalid(read(&naive(omega().cube())));
    assert_eq!(reason, Invalid::Phase1(3, "it does not hold powers of one tau"));
}

#[test]
fn any_one_altered_point_is_noticed() {
    let original = naive(omega());
    let ends = RUNS.iter().skip(1).map(|run| run.0).chain([original.len()]);
    for ((start, size), end) in RUNS.into_iter().zip(ends) {
        for at in (start..end).step_by(size) {
            let mut bytes = original.clone();
            nudge(&mut bytes[at..], size, false);
            assert!(matches!(invalid(read(&bytes)), Invalid::Phase1(3, _)), "byte {at}");
        }
    }
}

#[test]
fn points_in_g2_that_give_the_right_tau_must_still_be_right() {
    // ω^0 and ω^4 are opposite, so raising both points leaves ⟨X⟩ and ⟨X^7⟩ as they were.
    let mut bytes = naive(omega());
    [0, 4].into_iter().for_each(|j| nudge(&mut bytes[RUNS[4].0 + j * G2..], G2, false));
    assert_eq!(
        invalid(read(&bytes)),
        Invalid::Phase1(3, "the Lagrange points differ in G1 and G2")
    );
}

#[test]
fn the_identity_and_points_outside_the_subgroup_are_refused_in_every_run() {
    let original = naive(omega());
    for (at, size) in RUNS {
        let with =
            |point: Vec<u8>| read(&[&original[..at], &point, &original[at + size..]].concat());
        assert!(matches!(unreadable(with(identity(size))), FileError::Malformed(_)));
        let outside = Invalid::Phase1(3, "a point is outside the prime-order subgroup");
        assert_eq!(invalid(with(stray(size))), outside);
    }
}

#[test]
fn a_missing_short_or_long_file_says_so() {
    let (bytes, folder) = (naive(omega()), tempfile::tempdir().unwrap());
    let missing = Phase1::read(folder.path(), 3).err().unwrap();
    assert!(missing.to_string().contains("phase1radix2m3"));
    assert!(matches!(unreadable(read(&bytes[1..])), FileError::CutOff { expected: 4896, .. }));
    assert!(matches!(unreadable(read(&bytes.repeat(2))), FileError::Malformed(_)));
    assert!(matches!(Phase1::read(folder.path(), 64), Err(CeremonyError::Limit)));
}
