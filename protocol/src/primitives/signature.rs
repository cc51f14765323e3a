//! Schnorr signatures on Jubjub, in the form that is cheapest to check inside a circuit.
//!
//! A public key is the `v` coordinate of `A = a·G`, with `a` negated if necessary so that `u` is even. A
//! signature `(c, s)` on `m` is valid when
//!
//! ```text
//! R = s·G − (2^128 + 2c + 1)·A,    h = Poseidon(R.u, R.v, A.v, m),    h < 2^254,    c = h mod 2^128.
//! ```
//!
//! The multiplier `2^128 + 2c + 1` is what the circuit's ladder computes from the bits of `c`. The bound
//! on `h` makes its bits unique without a comparison against `p`. A signer tries nonces until the bound
//! holds, 1.8 on average. Verification is not cofactored, because the circuit's check is not.
//!
//! See docs/protocol.md#signatures.

use std::{fmt, iter, str::FromStr, sync::LazyLock};

use ff::PrimeField;
use jubjub::{AffineNielsPoint, AffinePoint, ExtendedPoint, Fr};
use serde::{Deserialize, Deserializer, Serialize, de};
use sha2::{Digest, Sha256, Sha512};
use subtle::{ConditionallySelectable, ConstantTimeEq};

use crate::{
    F,
    curve::{GENERATOR, Point},
    encoding::{Bytes, DecodeError, Element},
    field::{low_u128, to_limbs},
    poseidon::{Domain, hash},
};

/// The number of bits in the challenge `c`.
pub const CHALLENGE_BITS: usize = 128;

/// The most bits in the hash `h`, whose low bits are the challenge `c`.
pub const CHALLENGE_HASH_BITS: usize = 254;

/// A secret key for Schnorr signatures on Jubjub. It cannot be printed or serialised.
#[derive(Clone)]
pub struct SecretKey {
    scalar: Fr,
    public: PublicKey,
}

/// A Schnorr public key: a Jubjub point that is not of small order and has an even `u`.
///
/// The printed form has a checksum in the case of its letters, and JSON uses lower case. Both forms are
/// accepted as input, and JSON may also be all capitals. Any other use of capitals is an error.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(into = "Element")]
pub struct PublicKey(Point);

/// A Schnorr signature. On the wire it is `c` in 16 big-endian bytes, then `s` in 32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Bytes<48>", try_from = "Bytes<48>")]
#[allow(missing_docs)]
pub struct Signature {
    pub c: u128,
    pub s: Fr,
}

impl SecretKey {
    /// Derives the signing key from a secret 32-byte seed.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let scalar = hash_to_scalar(&[b"sumac/key", seed]);
        let point = Point::from(times_generator(&scalar));
        if point.u.is_even().into() {
            Self { scalar, public: PublicKey(point) }
        } else {
            Self { scalar: -scalar, public: PublicKey(-point) }
        }
    }

    /// The matching public key.
    pub fn public(&self) -> PublicKey {
        self.public
    }

    /// Signs `message` deterministically: the nonce is derived from the key and the message.
    pub fn sign(&self, message: F) -> Signature {
        let attempt = |counter: u32| {
            let (secret, counter) = (self.scalar.to_bytes(), counter.to_be_bytes());
            let nonce =
                hash_to_scalar(&[b"sumac/nonce", &secret, &message.to_bytes_be(), &counter]);
            let c = challenge(times_generator(&nonce).into(), &self.public, message)?;
            let multiplier = Fr::from_raw([1, 0, 1, 0]) + Fr::from_u128(c).double();
            Some(Signature { c, s: nonce + multiplier * self.scalar })
        };
        (0..).find_map(attempt).expect("more than half of all attempts succeed")
    }
}

impl PublicKey {
    /// The key's curve point `A`.
    pub fn point(&self) -> Point {
        self.0
    }

    /// The key's `v` coordinate, which is how a record stores the key.
    pub fn to_field(&self) -> F {
        self.0.v
    }

    /// Whether `signature` is valid for `message` under this key.
    #[must_use]
    pub fn verify(&self, message: F, signature: &Signature) -> bool {
        let commitment = times_generator_vartime(&signature.s) - self.times_multiplier(signature.c);
        challenge(commitment.into(), self, message) == Some(signature.c)
    }

    /// `(2^128 + 2c + 1)·A`, in variable time.
    fn times_multiplier(&self, c: u128) -> ExtendedPoint {
        // With nᵢ the hex digits of c, the multiplier is 2·16^32 + Σ (2nᵢ − 15)·16^i.
        let key = self.0.to_extended();
        let twice = key.double();
        let odd = iter::successors(Some(key), |multiple| Some(multiple + twice));
        let odd: Vec<_> = odd.take(8).map(|multiple| multiple.to_niels()).collect();
        (0..CHALLENGE_BITS / 4).rev().fold(twice, |sum, window| {
            let shifted = sum.double().double().double().double();
            match (c >> (4 * window) & 15) as usize {
                digit @ 8.. => shifted + odd[digit - 8],
                digit => shifted - odd[7 - digit],
            }
        })
    }
}

fn challenge(commitment: Point, key: &PublicKey, message: F) -> Option<u128> {
    let h = hash(Domain::CHALLENGE, &[commitment.u, commitment.v, key.to_field(), message]);
    (to_limbs(h)[3] >> (CHALLENGE_HASH_BITS - 192) == 0).then(|| low_u128(h))
}

fn hash_to_scalar(parts: &[&[u8]]) -> Fr {
    let digest = parts.iter().fold(Sha512::new(), Digest::chain_update).finalize();
    Fr::from_bytes_wide(&digest.into())
}

/// Yields, for each hex digit of `scalar` from the lowest up, the 16 multiples of `16^window · G` and
/// the digit that selects one of them.
fn windows(scalar: &Fr) -> impl Iterator<Item = (&'static [AffineNielsPoint], u8)> {
    static TABLE: LazyLock<Vec<AffineNielsPoint>> = LazyLock::new(|| {
        let (mut points, mut base) = (Vec::new(), GENERATOR.to_extended());
        for _ in 0..63 {
            let mut multiple = ExtendedPoint::identity();
            for _ in 0..16 {
                points.push(multiple);
                multiple += base;
            }
            base = multiple;
        }
        jubjub::batch_normalize(&mut points).map(|point| AffinePoint::to_niels(&point)).collect()
    });
    let digits = scalar.to_bytes().into_iter().flat_map(|byte| [byte & 15, byte >> 4]);
    TABLE.chunks(16).zip(digits)
}

/// `scalar·G`, for a public scalar.
fn times_generator_vartime(scalar: &Fr) -> ExtendedPoint {
    let terms = windows(scalar).map(|(window, digit)| &window[usize::from(digit)]);
    terms.fold(ExtendedPoint::identity(), |sum, term| sum + term)
}

/// `scalar·G`, in constant time.
fn times_generator(scalar: &Fr) -> ExtendedPoint {
    windows(scalar).fold(ExtendedPoint::identity(), |sum, (window, digit)| {
        let mut chosen = AffineNielsPoint::identity();
        for (candidate, index) in window.iter().zip(0u8..) {
            chosen.conditional_assign(candidate, index.ct_eq(&digit));
        }
        sum + chosen
    })
}

impl TryFrom<Element> for PublicKey {
    type Error = DecodeError;

    fn try_from(v: Element) -> Result<Self, DecodeError> {
        let large_order = |point: &Point| !bool::from(point.to_extended().is_small_order());
        Point::from_v(v.0).filter(large_order).map(Self).ok_or(DecodeError::PublicKey)
    }
}

impl From<PublicKey> for Element {
    fn from(key: PublicKey) -> Self {
        Self(key.to_field())
    }
}

impl FromStr for PublicKey {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Self, DecodeError> {
        let key = Self::try_from(text.parse::<Element>()?)?;
        let digits = &text[text.len() - 64..]; // It may start with `0x`.
        if digits.contains(char::is_uppercase) && digits != key.to_string() {
            return Err(DecodeError::Checksum);
        }
        Ok(key)
    }
}

impl<'de> Deserialize<'de> for PublicKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            // A program may write any hex in capitals, which then carry no checksum.
            let text = String::deserialize(deserializer)?;
            let is_plain = !text.trim_start_matches("0x").contains(char::is_lowercase);
            if is_plain { text.to_lowercase() } else { text }.parse().map_err(de::Error::custom)
        } else {
            Element::deserialize(deserializer)?.try_into().map_err(de::Error::custom)
        }
    }
}

/// As in EIP-55, digit `i` is a capital if digit `i` of the hash of the lower-case text is 8 or more.
/// The hash here is SHA-256.
impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lower = Element::from(*self).to_string();
        let hash = hex::encode(Sha256::digest(&lower));
        let cased = |(digit, of_hash): (char, char)| {
            if of_hash >= '8' { digit.to_ascii_uppercase() } else { digit }
        };
        f.write_str(&lower.chars().zip(hash.chars()).map(cased).collect::<String>())
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Signature> for Bytes<48> {
    fn from(signature: Signature) -> Self {
        let mut bytes = [0; 48];
        bytes[..32].copy_from_slice(&signature.s.to_bytes());
        bytes[32..].copy_from_slice(&signature.c.to_le_bytes());
        bytes.reverse();
        Self(bytes)
    }
}

impl TryFrom<Bytes<48>> for Signature {
    type Error = DecodeError;

    fn try_from(Bytes(bytes): Bytes<48>) -> Result<Self, DecodeError> {
        let c = u128::from_be_bytes(std::array::from_fn(|i| bytes[i]));
        let s = Fr::from_bytes(&std::array::from_fn(|i| bytes[47 - i]));
        Ok(Self { c, s: s.into_option().ok_or(DecodeError::NotCanonical)? })
    }
}
