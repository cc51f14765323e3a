//! Checkpoints against c2sp.org/signed-note and c2sp.org/tlog-checkpoint.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use ed25519_dalek::{Signer, SigningKey};
use sha2::{Digest, Sha256};
use sumac_protocol::{
    F,
    encoding::Bytes,
    operator::{Operator, OperatorKey},
    service::ServiceId,
    trace::checkpoint::{Checkpoint, CheckpointError},
};

const ORIGIN: &str = "sumac/000000000000000000000000000000000000000000000000000000000000002a";
/// In base64 this root has both of the characters that the URL-safe alphabet replaces.
const ROOT: &str = "+/v7+/v7+/v7+/v7+/v7+/v7+/v7+/v7+/v7+/v7+/s=";
const CHECKPOINT: Checkpoint = Checkpoint { size: 12, root: Bytes([0xfb; 32]) };
const OPERATOR: u8 = 1;

fn text() -> String {
    format!("{ORIGIN}\n12\n{ROOT}\n")
}

/// A signature line, made from the specification alone.
fn line(name: &str, seed: u8, text: &str) -> String {
    let key = SigningKey::from_bytes(&[seed; 32]);
    let id = Sha256::digest([name.as_bytes(), &[0x0a, 1], key.verifying_key().as_bytes()].concat());
    let signature = [&id[..4], &key.sign(text.as_bytes()).to_bytes()].concat();
    format!("\u{2014} {name} {}\n", BASE64.encode(signature))
}

fn signed(text: &str) -> String {
    format!("{text}\n{}", line(ORIGIN, OPERATOR, text))
}

fn open(note: &str) -> Result<Checkpoint, CheckpointError> {
    Checkpoint::open(note, ServiceId(F::from(42)), &Operator::from_seed(&[OPERATOR; 32]).public())
}

#[test]
fn a_checkpoint_is_byte_for_byte_the_note_that_the_specifications_describe() {
    let note = CHECKPOINT.sign(ServiceId(F::from(42)), &Operator::from_seed(&[OPERATOR; 32]));
    assert_eq!(note, signed(&text()));
    assert_eq!(open(&note), Ok(CHECKPOINT));
}

#[test]
fn unknown_keys_are_ignored_even_if_they_share_the_name_or_the_id() {
    let own = line(ORIGIN, OPERATOR, &text());
    let same_id = line(ORIGIN, OPERATOR, "other\n").replace(ORIGIN, "witness.example");
    for other in [line("witness.example", 2, &text()), line(ORIGIN, 2, &text()), same_id] {
        assert_eq!(open(&format!("{}\n{other}{own}", text())), Ok(CHECKPOINT));
        assert_eq!(open(&format!("{}\n{own}{other}", text())), Ok(CHECKPOINT));
        assert_eq!(open(&format!("{}\n{other}", text())), Err(CheckpointError::Signature));
    }
}

#[test]
fn sixteen_long_signatures_are_accepted_and_a_flood_is_not() {
    let with = |count: usize, bytes: usize| {
        let encoded = BASE64.encode(vec![7; bytes]);
        let lines = (0..count).map(|i| format!("\u{2014} witness.example/{i} {encoded}\n"));
        open(&(signed(&text()) + &lines.collect::<String>()))
    };
    assert_eq!(with(15, 5000), Ok(CHECKPOINT));
    assert_eq!(with(100, 68), Err(CheckpointError::Malformed));
}

#[test]
fn a_changed_size_or_root_breaks_the_signature() {
    for (from, to) in [("\n12\n", "\n13\n"), ("\n+/v7", "\nA/v7")] {
        assert_eq!(open(&signed(&text()).replace(from, to)), Err(CheckpointError::Signature));
    }
}

#[test]
fn another_services_checkpoint_is_refused_though_the_operator_signed_it() {
    let note = CHECKPOINT.sign(ServiceId(F::from(43)), &Operator::from_seed(&[OPERATOR; 32]));
    assert_eq!(open(&note), Err(CheckpointError::Origin));
}

#[test]
fn signed_text_in_any_but_the_canonical_spelling_is_refused() {
    let sizes = ["012", "+12", "12 ", "12\r", "", "18446744073709551616"];
    let roots = [&ROOT[..43], &ROOT[4..], &ROOT.replace('+', "-"), &ROOT.replace("s=", "t=")];
    let texts = sizes.map(|size| format!("{ORIGIN}\n{size}\n{ROOT}\n")).into_iter();
    let texts = texts.chain(roots.map(|root| format!("{ORIGIN}\n12\n{root}\n")));
    for text in texts.chain([format!("{ORIGIN}\n12\n"), text() + "an extension\n"]) {
        assert_eq!(open(&signed(&text)), Err(CheckpointError::Malformed), "{text:?}");
    }
}

#[test]
fn a_note_that_is_cut_short_or_badly_framed_is_refused() {
    let note = signed(&text());
    let cuts = note.char_indices().map(|(end, _)| note[..end].to_owned());
    let frames = [note.replace("\n\n", "\n"), note.replace('\u{2014}', "-"), note.clone() + "\n"];
    for broken in cuts.chain(frames) {
        assert_eq!(open(&broken), Err(CheckpointError::Malformed), "{broken:?}");
    }
}

#[test]
fn an_operator_key_of_small_order_signs_nothing() {
    // With the identity as both key and R, and s = 0, Ed25519's equation holds for any message.
    let key = OperatorKey(Bytes(std::array::from_fn(|i| u8::from(i == 0))));
    assert!(!key.verify(text().as_bytes(), &Bytes(std::array::from_fn(|i| u8::from(i == 0)))));
}

#[test]
fn a_signature_line_that_the_specification_forbids_spoils_the_note() {
    for extra in ["— w\u{1b}[2K AAAAAAAA\n", "—  AAAAAAAA\n", "— a+b AAAAAAAA\n", "— w AAAAAA==\n"]
    {
        assert_eq!(open(&(signed(&text()) + extra)), Err(CheckpointError::Malformed), "{extra:?}");
    }
    assert_eq!(open(&(signed(&text()) + "— w AAAAAAAA\n")), Ok(CHECKPOINT));
}
