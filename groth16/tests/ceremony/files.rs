//! The ceremony file: the stored format, damage, and names.

use std::fs;

use sumac_groth16::ceremony::{FileError, InvalidText, Text};

use crate::stage::{Parts, Stage, fixture, hex, unreadable};

/// Two contributions to the circuits of `Stage::small`.
fn stored() -> Vec<u8> {
    fixture("format-1.ceremony")
}

#[test]
fn the_stored_ceremony_of_format_1_verifies_with_its_hash_and_can_be_continued() {
    let stage = Stage::small();
    let head = stage.open(&stored()).unwrap().transcript().head();
    assert_eq!(hex(&head), "317a7270b8eae5f0b67f952451899f47d9c2ebe73afbe888e02af66f04006bf4");
    assert!(stage.keys(&stored()).is_ok());
    assert!(stage.keys(&stage.contribute(&stored(), "third").unwrap()).is_ok());
}

#[test]
fn other_files_and_other_versions_are_told_apart() {
    let stage = Stage::small();
    let problem = |bytes: &[u8]| unreadable(stage.open(bytes));
    assert!(matches!(problem(&fixture("format-1.key")), FileError::NotACeremony));
    assert!(matches!(
        problem(&Parts::of(&stored()).forge(|p| p.front[8] = 3)),
        FileError::Version(3)
    ));
    assert!(matches!(problem(&[stored(), vec![0]].concat()), FileError::Malformed(_)));
}

#[test]
fn a_file_cut_off_anywhere_says_so_when_it_is_opened() {
    let (stage, bytes) = (Stage::small(), stored());
    for length in (0..30).chain((30..bytes.len()).step_by(101)).chain([bytes.len() - 1]) {
        let problem = unreadable(stage.open(&bytes[..length]));
        assert!(matches!(problem, FileError::CutOff { found, .. } if found == length as u64));
    }
}

#[test]
fn damage_that_still_decodes_fails_a_checksum() {
    let (stage, original) = (Stage::small(), stored());
    // The subject, a circuit's digest, and the last variable of the last query.
    for at in [21, 280, original.len() - 36] {
        let mut bytes = original.clone();
        bytes[at] ^= 1;
        assert!(matches!(unreadable(stage.keys(&bytes)), FileError::Checksum), "byte {at}");
    }
}

#[test]
fn a_huge_count_is_refused_when_the_file_is_opened() {
    let (stage, parts) = (Stage::small(), Parts::of(&stored()));
    for count in [27u32, 1 << 26, u32::MAX].map(u32::to_le_bytes) {
        let mut contributions = stored();
        contributions[16..20].copy_from_slice(&count);
        let others = (0..5).map(|field| Parts::counts(0) + 4 * field).chain([12]);
        let others = others.map(|at| parts.forge(|p| p.front[at..at + 4].copy_from_slice(&count)));
        for bytes in others.chain([contributions]) {
            let problem = unreadable(stage.open(&bytes));
            assert!(matches!(problem, FileError::Malformed(_) | FileError::CutOff { .. }));
        }
    }
}

#[test]
fn a_contribution_that_fails_halfway_leaves_the_old_file_and_nothing_else() {
    let (stage, mut bytes) = (Stage::small(), stored());
    *bytes.last_mut().unwrap() ^= 1;
    assert!(matches!(unreadable(stage.contribute(&bytes, "third")), FileError::Checksum));
    assert!(fs::read(stage.path()).unwrap() == bytes);
    assert_eq!(fs::read_dir(&stage.folder).unwrap().count(), 3, "two of phase 1, and the ceremony");
}

#[test]
fn a_name_stays_text_when_it_is_printed() {
    let stage = Stage::small();
    for (name, shown) in [
        ("l'équipe d'audit 監査", "l'équipe d'audit 監査"),
        ("a\"\n2  \"b", r#"a\"\n2  \"b"#),
        ("\x1b[2K\r\u{9b}\u{202e}\u{2028}\\", r"\u{1b}[2K\r\u{9b}\u{202e}\u{2028}\\"),
    ] {
        let ceremony = stage.open(&stage.run(&[name])).unwrap();
        let (contribution, _) = ceremony.transcript().contributions().next().unwrap();
        assert_eq!(contribution.name().unescaped(), name);
        assert_eq!(contribution.name().to_string(), shown);
    }
}

#[test]
fn a_name_is_from_1_to_256_bytes_of_utf8_with_one_encoding() {
    assert!("é".repeat(128).parse::<Text>().is_ok());
    for name in ["", "a\0b", &"x".repeat(257)] {
        assert_eq!(name.parse::<Text>(), Err(InvalidText));
    }
    let (stage, parts) = (Stage::small(), Parts::of(&stored()));
    for (at, byte) in [(0, 0xff), (255, b'x')] {
        let bytes = parts.forge(|p| p.contributions[0][at] = byte);
        assert!(matches!(unreadable(stage.open(&bytes)), FileError::Malformed(_)));
    }
}
