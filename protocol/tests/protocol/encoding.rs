//! Text on the wire, and bytes under a hash.

use ff::Field;
use serde_json::{from_value, json};
use sha2::{Digest, Sha256};
use sumac_protocol::{
    F,
    encoding::{Amount, Bytes, DecodeError, Element, Transcript},
    name::{Name, NameError},
    request::text_hash,
};

/// All of `p` but its last digit, which is 1.
const P_PREFIX: &str = "73eda753299d7d483339d80809a1d80553bda402fffe5bfeffffffff0000000";

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

#[test]
fn hex_is_read_in_either_case_with_or_without_a_prefix_and_written_one_way() {
    for text in ["00abcd", "00ABCD", "0x00aBcD", "0X00abcd"] {
        let bytes: Bytes<3> = from_value(json!(text)).unwrap();
        assert_eq!((bytes.0, json!(bytes)), ([0, 0xab, 0xcd], json!("00abcd")));
    }
}

#[test]
fn hex_of_another_length_or_with_other_characters_is_refused() {
    for text in ["", "0x", "abcd", "0abcd", "0000abcd", "00abcg", " 0abcd", "0x0x00abcd", "ééé"]
    {
        assert_eq!(text.parse::<Bytes<3>>(), Err(DecodeError::Hex(6)), "{text:?}");
    }
}

#[test]
fn an_element_is_big_endian_and_never_reduced() {
    assert_eq!(Element(F::from(258)).to_string(), format!("{:064x}", 258));
    assert_eq!(format!("{P_PREFIX}0").parse(), Ok(Element(-F::ONE)));
    for text in [format!("{P_PREFIX}1"), format!("{P_PREFIX}6"), "f".repeat(64)] {
        assert_eq!(text.parse::<Element>(), Err(DecodeError::NotCanonical));
        assert!(from_value::<Element>(json!(text)).is_err());
    }
}

#[test]
fn amounts_are_exact_up_to_128_bits() {
    let cases = [
        ("0", 0),
        ("9007199254740993", (1 << 53) + 1),
        ("340282366920938463463374607431768211455", u128::MAX),
    ];
    for (text, value) in cases {
        assert_eq!(from_value::<Amount>(json!(text)).unwrap(), Amount(value));
        assert_eq!(json!(Amount(value)), json!(text));
    }
}

#[test]
fn an_amount_is_nothing_but_a_string_of_digits_below_two_to_the_128() {
    let too_large = "340282366920938463463374607431768211456";
    for text in [too_large, "-1", "-0", "+1", "1.5", "1.0", "1e3", "0x10", " 1", "", "١"] {
        assert_eq!(Amount::try_from(text.to_owned()), Err(DecodeError::Amount), "{text:?}");
    }
    assert!(from_value::<Amount>(json!(1)).is_err());
}

#[test]
fn both_spellings_of_an_accent_are_one_name() {
    let decomposed: Name = from_value(json!("caf\u{65}\u{301}")).unwrap();
    assert_eq!(decomposed, name("caf\u{e9}"));
    assert_eq!(decomposed.as_str().as_bytes(), b"caf\xc3\xa9");
}

#[test]
fn names_keep_their_case_spaces_and_compatibility_forms() {
    for text in ["a", "ab", "A", " a ", "\u{fb01}"] {
        assert_eq!(name(text).as_str(), text);
    }
}

#[test]
fn a_name_is_measured_after_normalising_and_holds_no_control_character() {
    assert_eq!(name(&("e\u{301}".repeat(127) + "x")).as_str().len(), 255);
    for text in ["x".repeat(256), "\u{e9}".repeat(128), "x".repeat(5000)] {
        assert_eq!(text.parse::<Name>(), Err(NameError::TooLong));
    }
    assert_eq!("".parse::<Name>(), Err(NameError::Empty));
    for text in ["a\0", "a\n", "\u{7f}", "\u{9f}"] {
        assert_eq!(text.parse::<Name>(), Err(NameError::Control));
    }
}

#[test]
fn text_cannot_move_from_one_signed_field_to_the_next() {
    let own = |texts: &[&str]| texts.iter().map(|&text| text.to_owned()).collect::<Vec<_>>();
    let hashes = [
        text_hash(Some(&name("a")), "b", &[]),
        text_hash(Some(&name("ab")), "", &[]),
        text_hash(None, "ab", &[]),
        text_hash(None, "a", &own(&["b"])),
        text_hash(None, "", &own(&["ab"])),
        text_hash(None, "", &own(&["a", "b"])),
        text_hash(None, "", &own(&["ab", ""])),
    ];
    assert_eq!(std::collections::BTreeSet::from(hashes).len(), hashes.len());
}

#[test]
fn a_transcript_puts_lengths_before_bytes_and_lists() {
    let transcript = Transcript::new("t").number(258).bytes("ab").element(F::from(3));
    let transcript = transcript.list(&[9], |transcript, &item| transcript.number(item));
    let layout = format!("{:016x}74{:016x}{:016x}6162{:064x}{:016x}{:016x}", 1, 258, 2, 3, 1, 9);
    let digest: [u8; 32] = Sha256::digest(hex::decode(layout).unwrap()).into();
    assert_eq!(transcript.clone().finish().0, digest);
    assert_eq!(transcript.finish_in_field().to_bytes_be()[..], [&[0], &digest[..31]].concat());
}
