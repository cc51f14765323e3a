//! Request signatures: what holds, what does not, and which keys exist.

use ff::{Field, PrimeField};
use jubjub::Fr;
use sumac_protocol::{
    F,
    curve::{GENERATOR, Point},
    encoding::{Bytes, DecodeError, Element},
    field::{low_u128, power_of_two},
    poseidon::{Domain, hash},
    signature::{PublicKey, SecretKey, Signature},
};

use crate::{curve::small_order_points, elements};

fn key(number: u16) -> SecretKey {
    let mut seed = [0; 32];
    seed[..2].copy_from_slice(&number.to_be_bytes());
    SecretKey::from_seed(&seed)
}

fn times_generator(scalar: Fr) -> Point {
    (GENERATOR.to_extended() * scalar).into()
}

/// `2^128 + 2c + 1`.
fn multiplier(c: u128) -> Fr {
    Fr::from_u128(u128::MAX) + Fr::from_u128(c).double() + Fr::from(2)
}

fn challenge_hash(commitment: Point, key: PublicKey, message: F) -> F {
    hash(Domain::CHALLENGE, &[commitment.u, commitment.v, key.to_field(), message])
}

/// The key `secret·G + torsion`, for a small secret that makes its `u` even.
fn known_key(torsion: Point) -> (Fr, PublicKey) {
    let point = |secret: Fr| times_generator(secret) + torsion;
    let secret = (2..).map(Fr::from).find(|&secret| point(secret).u.is_even().into()).unwrap();
    (secret, Element(point(secret).v).try_into().unwrap())
}

/// Signatures with `R = nonce·G + torsion`, each with whether its hash is below 2^254.
fn attempts(secret: Fr, key: PublicKey, torsion: Point) -> impl Iterator<Item = (Signature, bool)> {
    (1..=32).map(Fr::from).map(move |nonce| {
        let h = challenge_hash(times_generator(nonce) + torsion, key, F::ONE);
        let c = low_u128(h);
        (Signature { c, s: nonce + multiplier(c) * secret }, h < power_of_two(254))
    })
}

#[test]
fn a_signature_meets_the_equation_and_survives_the_wire() {
    for (number, message) in (0..).zip(elements(1).take(16).chain([F::ZERO, -F::ONE])) {
        let (public, signature) = (key(number).public(), key(number).sign(message));
        let multiple = public.point().to_extended() * multiplier(signature.c);
        let h = challenge_hash(times_generator(signature.s) + (-multiple).into(), public, message);
        assert!(h < power_of_two(254) && low_u128(h) == signature.c);

        let json = serde_json::to_string(&(public, signature)).unwrap();
        let read: (PublicKey, Signature) = serde_json::from_str(&json).unwrap();
        assert_eq!(read, (public, signature));
        assert!(read.0.verify(message, &read.1));
    }
}

#[test]
fn a_message_always_gets_the_same_nonce_and_no_other_message_gets_it() {
    let commitment = |message: u64| {
        let Signature { c, s } = key(1).sign(message.into());
        GENERATOR.to_extended() * s - key(1).public().point().to_extended() * multiplier(c)
    };
    assert_eq!(commitment(1), commitment(1));
    assert_ne!(commitment(1), commitment(2));
}

#[test]
fn a_signature_fails_with_any_part_changed() {
    let (public, message) = (key(1).public(), F::from(5));
    let signature @ Signature { c, s } = key(1).sign(message);
    assert!(!public.verify(message + F::ONE, &signature));
    assert!(!key(2).public().verify(message, &signature));
    let changed = [(c ^ 1, s), (c ^ 1 << 127, s), (c, s + Fr::ONE), (c, -s), (0, Fr::ZERO)];
    for (c, s) in changed {
        assert!(!public.verify(message, &Signature { c, s }));
    }
}

#[test]
fn a_signature_holds_only_if_its_hash_is_below_two_to_the_254() {
    let (secret, public) = known_key(Point::IDENTITY);
    let mut cases = [0; 2];
    for (signature, small) in attempts(secret, public, Point::IDENTITY) {
        assert_eq!(public.verify(F::ONE, &signature), small);
        cases[usize::from(small)] += 1;
    }
    assert!(!cases.contains(&0));
}

#[test]
fn the_check_is_not_cofactored() {
    // The multiplier is odd, so the key's part of order 2 always shows in R.
    let order_two = small_order_points()[4];
    let (secret, public) = known_key(order_two);
    assert!(attempts(secret, public, Point::IDENTITY).all(|(s, _)| !public.verify(F::ONE, &s)));
    assert!(attempts(secret, public, order_two).any(|(s, _)| public.verify(F::ONE, &s)));
}

#[test]
fn s_is_read_big_endian_after_c_and_refused_from_r_up() {
    let read = |s: &str| Signature::try_from(format!("{:032x}{s}", 9).parse::<Bytes<48>>()?);
    let r = "0e7db4ea6533afa906673b0101343b00a6682093ccc81082d0970e5ed6f72cb7";
    assert_eq!(read(&r.replace("2cb7", "2cb6")), Ok(Signature { c: 9, s: -Fr::ONE }));
    for s in [r, &r.replace("2cb7", "2cb8"), &"f".repeat(64)] {
        assert_eq!(read(s), Err(DecodeError::NotCanonical));
    }
}

#[test]
fn keys_of_small_order_or_off_the_curve_are_refused() {
    let off_curve = elements(2).filter(|&v| Point::from_v(v).is_none()).take(4);
    for v in small_order_points().iter().map(|point| point.v).chain(off_curve) {
        assert_eq!(Element(v).to_string().parse::<PublicKey>(), Err(DecodeError::PublicKey));
    }
}

#[test]
fn a_key_keeps_its_leading_zero_bytes() {
    let secret = (0..).map(key).find(|key| key.public().to_field() < power_of_two(248)).unwrap();
    let text = secret.public().to_string();
    assert!(text.len() == 64 && text.starts_with("00"));
    assert!(text.parse::<PublicKey>().unwrap().verify(F::ONE, &secret.sign(F::ONE)));
    assert_eq!(text[2..].parse::<PublicKey>(), Err(DecodeError::Hex(64)));
}
