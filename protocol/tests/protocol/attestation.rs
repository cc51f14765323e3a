//! A proof and its verifying key as stores and traces hold them, in one round and in two.

use serde::Serialize;
use serde_json::json;
use sumac_protocol::{
    F,
    encoding::{Bytes, Element},
    proof::{Attestation, Commitment, Proof, Share, VerifyingKey},
};

fn plain() -> Attestation {
    Attestation { groth16: Proof(Bytes([7; 192])), share: None, backend: "cpu".to_owned() }
}

fn with_share() -> Attestation {
    let share = Share { commitment: Commitment(Bytes([8; 48])), sum: Element(F::from(258)) };
    Attestation { share: Some(share), ..plain() }
}

fn decode(proof: &[u8], backend: &str) -> Option<Attestation> {
    postcard::from_bytes(&postcard::to_stdvec(&(proof, backend)).unwrap()).ok()
}

#[test]
fn a_proof_in_one_round_has_the_bytes_and_the_json_of_a_type_with_no_share() {
    #[derive(Serialize)]
    struct Stored {
        groth16: Proof,
        backend: String,
    }

    let stored = Stored { groth16: plain().groth16, backend: plain().backend };
    let bytes = postcard::to_stdvec(&stored).unwrap();
    assert_eq!(bytes, [&[0xc0, 0x01][..], &[7; 192], b"\x03cpu"].concat());
    assert_eq!(postcard::to_stdvec(&plain()).unwrap(), bytes);
    assert_eq!(postcard::from_bytes(&bytes), Ok(plain()));

    let text = serde_json::to_string(&stored).unwrap();
    assert_eq!(serde_json::to_string(&plain()).unwrap(), text);
    assert_eq!(serde_json::from_str::<Attestation>(&text).unwrap(), plain());
}

#[test]
fn a_share_is_the_tail_of_the_proofs_bytes_and_a_member_of_its_json() {
    let bytes = [&[0x90, 0x02][..], &[7; 192], &[8; 48], &[0; 30], &[1, 2], b"\x03cpu"].concat();
    assert_eq!(postcard::to_stdvec(&with_share()).unwrap(), bytes);
    assert_eq!(postcard::from_bytes(&bytes), Ok(with_share()));

    let share = json!({ "commitment": "08".repeat(48), "sum": format!("{:064x}", 258) });
    let json = json!({ "groth16": "07".repeat(192), "share": share, "backend": "cpu" });
    assert_eq!(json!(with_share()), json);
    assert_eq!(serde_json::from_value::<Attestation>(json).unwrap(), with_share());
}

#[test]
fn what_follows_a_proof_in_a_record_is_read_from_its_own_place() {
    let record = (with_share(), 5u8, plain(), 6u8);
    assert_eq!(postcard::from_bytes(&postcard::to_stdvec(&record).unwrap()), Ok(record));
}

#[test]
fn bytes_of_another_length_a_sum_past_the_field_and_a_long_name_are_refused() {
    let read = (0..400).filter(|&length| decode(&vec![1; length], "cpu").is_some());
    assert_eq!(read.collect::<Vec<_>>(), [192, 272]);
    assert_eq!(decode(&[0xff; 272], "cpu"), None);
    let is_read = [64, 65].map(|length| decode(&[1; 272], &"x".repeat(length)).is_some());
    assert_eq!(is_read, [true, false]);

    for (member, value) in [("backend", json!("x".repeat(65))), ("other", json!(1))] {
        let mut json = json!(with_share());
        json[member] = value;
        assert!(serde_json::from_value::<Attestation>(json).is_err(), "{member}");
    }
}

#[test]
fn a_keys_eta_is_the_tail_of_its_deltas_bytes_and_a_key_without_one_has_no_room_for_it() {
    let (alpha, [beta, gamma, delta, eta]) = (Bytes([1; 48]), [2, 3, 4, 5].map(|n| Bytes([n; 96])));
    let ic = vec![Bytes([6; 48]); 2];
    let stored = |tail: &[u8]| {
        postcard::to_stdvec(&(alpha, beta, gamma, [&delta.0, tail].concat(), &ic)).unwrap()
    };
    assert_eq!(stored(&[]), postcard::to_stdvec(&(alpha, beta, gamma, delta, &ic)).unwrap());
    for (eta, bytes) in [(None, stored(&[])), (Some(eta), stored(&eta.0))] {
        let key = VerifyingKey { alpha, beta, gamma, delta, eta, ic: ic.clone() };
        assert_eq!(json!(key).get("eta").is_some(), eta.is_some());
        assert_eq!(serde_json::from_value::<VerifyingKey>(json!(key)).unwrap(), key);
        assert_eq!(postcard::to_stdvec(&key).unwrap(), bytes);
        assert_eq!(postcard::from_bytes(&bytes), Ok(key));
    }
    for length in [1, 95, 97, 192] {
        assert!(postcard::from_bytes::<VerifyingKey>(&stored(&vec![5; length])).is_err());
    }
}
