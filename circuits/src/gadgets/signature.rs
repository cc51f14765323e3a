//! The check of a request's signature. [`sumac_protocol::signature`] defines the scheme.
//! See docs/protocol.md#signatures.

use std::sync::LazyLock;

use jubjub::Fr;
use sumac_protocol::{
    F,
    curve::GENERATOR,
    field::{from_u128, invert_or_zero, power_of_two},
    poseidon::Domain,
    signature::{CHALLENGE_BITS, CHALLENGE_HASH_BITS, Signature},
};

use super::{edwards::Edwards, montgomery, poseidon::hash, windows};
use crate::api::{Bit, Num};

static OVER_2_TO_128: LazyLock<F> = LazyLock::new(|| invert_or_zero(power_of_two(CHALLENGE_BITS)));

/// If `enabled`, enforces that `key` is a valid public key and returns its point. Otherwise returns the
/// generator.
pub fn public_key<'c>(enabled: Bit<'c>, key: Num<'c>) -> Edwards<'c> {
    Edwards::public_key(enabled.select(key, GENERATOR.v))
}

/// If `enabled`, enforces that the prover knows a signature by `key` on `message`.
pub fn verify<'c>(enabled: Bit<'c>, key: Num<'c>, message: Num<'c>, honest: Option<&Signature>) {
    let cs = key.cs();
    let Signature { c, s } = honest.copied().unwrap_or(Signature { c: 0, s: Fr::zero() });

    let c = cs.hint("c", from_u128(c));
    // s is in no hash and no input, so it need not be canonical.
    let (point, commitment) = if cs.size_in_two_rounds().is_some() {
        let point = public_key(enabled, key);
        (point, windows::times_generator(cs, s) + -windows::times_challenge(point, c))
    } else {
        let bits = c.to_bits("c has 128 bits", CHALLENGE_BITS);
        let bits: Vec<_> = (0..CHALLENGE_BITS).rev().map(|index| bits.bit(index)).collect();
        let point = public_key(enabled, key);
        (point, montgomery::times_generator(cs, s) + -montgomery::ladder(point, &bits))
    };
    let h = hash(Domain::CHALLENGE, &[commitment.u, commitment.v, point.v, message]);

    // h = c + 2^128·high, where high < 2^126. The sum is below p, so only one c will do.
    let high = enabled * (h - c) * *OVER_2_TO_128;
    high.to_bits("the signature holds", CHALLENGE_HASH_BITS - CHALLENGE_BITS);
}
