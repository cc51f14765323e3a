//! The encodings of values: as text on the wire, and as bytes for hashing.
//!
//! See docs/protocol.md#encodings.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest, Sha256};

use crate::F;

/// Why text or bytes are not a valid encoding of a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum DecodeError {
    #[error("expected {0} hex digits")]
    Hex(usize),
    #[error("a field element must be below the field's order")]
    NotCanonical,
    #[error("expected a whole number from 0 to 2^128 - 1, as a string of decimal digits")]
    Amount,
    #[error("not a public key: no point of large order has this coordinate")]
    PublicKey,
    #[error("the key's capitals are a checksum, which fails: it was mistyped or changed")]
    Checksum,
}

/// An array of `N` bytes. Its text form is hex, which is read in either case, with or without `0x`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes<const N: usize>(pub [u8; N]);

/// A SHA-256 digest.
pub type Hash = Bytes<32>;

impl<const N: usize> Bytes<N> {
    /// Draws random bytes from the operating system.
    pub fn random() -> Self {
        let mut bytes = [0; N];
        getrandom::fill(&mut bytes).expect("the operating system has a random source");
        Self(bytes)
    }
}

impl<const N: usize> fmt::Display for Bytes<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl<const N: usize> fmt::Debug for Bytes<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<const N: usize> FromStr for Bytes<N> {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Self, DecodeError> {
        let digits = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")).unwrap_or(text);
        let mut bytes = [0; N];
        hex::decode_to_slice(digits, &mut bytes).map_err(|_| DecodeError::Hex(2 * N))?;
        Ok(Self(bytes))
    }
}

impl<const N: usize> Serialize for Bytes<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_bytes(&self.0)
        }
    }
}

impl<'de, const N: usize> Deserialize<'de> for Bytes<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
        } else {
            <&[u8]>::deserialize(deserializer)?.try_into().map(Self).map_err(de::Error::custom)
        }
    }
}

/// A field element on the wire: 32 big-endian bytes. A value of `p` or more is rejected, never reduced.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Bytes<32>", try_from = "Bytes<32>")]
pub struct Element(pub F);

impl From<Element> for Bytes<32> {
    fn from(element: Element) -> Self {
        Self(element.0.to_bytes_be())
    }
}

impl TryFrom<Bytes<32>> for Element {
    type Error = DecodeError;

    fn try_from(bytes: Bytes<32>) -> Result<Self, DecodeError> {
        F::from_bytes_be(&bytes.0).into_option().map(Self).ok_or(DecodeError::NotCanonical)
    }
}

impl FromStr for Element {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Self, DecodeError> {
        text.parse::<Bytes<32>>()?.try_into()
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Bytes::from(*self).fmt(f)
    }
}

impl fmt::Debug for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Wraps each of `values` for the wire.
pub fn elements(values: &[F]) -> Vec<Element> {
    values.iter().copied().map(Element).collect()
}

/// Unwraps wire elements into field elements. This is the inverse of [`elements`].
pub fn scalars(elements: &[Element]) -> Vec<F> {
    elements.iter().map(|element| element.0).collect()
}

/// For `#[serde(with)]` on an [`F`].
pub(crate) mod as_element {
    use super::{Deserialize, Deserializer, Element, F, Serialize, Serializer};

    pub fn serialize<S: Serializer>(value: &F, serializer: S) -> Result<S::Ok, S::Error> {
        Element(*value).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<F, D::Error> {
        Ok(Element::deserialize(deserializer)?.0)
    }
}

/// For `#[serde(with)]` on a list of [`F`].
pub(crate) mod as_elements {
    use super::{Deserialize, Deserializer, F, Serialize, Serializer, elements, scalars};

    pub fn serialize<S: Serializer>(values: &[F], serializer: S) -> Result<S::Ok, S::Error> {
        elements(values).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<F>, D::Error> {
        Ok(scalars(&Vec::deserialize(deserializer)?))
    }
}

/// An integer below 2^128. JSON carries it as a decimal string, because numbers above 2^53 are inexact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Amount(pub u128);

impl From<Amount> for String {
    fn from(amount: Amount) -> Self {
        amount.0.to_string()
    }
}

impl TryFrom<String> for Amount {
    type Error = DecodeError;

    fn try_from(text: String) -> Result<Self, DecodeError> {
        let digits = text.bytes().all(|byte| byte.is_ascii_digit());
        text.parse().ok().filter(|_| digits).map(Self).ok_or(DecodeError::Amount)
    }
}

/// SHA-256 over a label and a list of values, in an encoding that no two lists share.
///
/// A number takes 8 big-endian bytes and a field element 32. Bytes and lists have a length prefix.
#[derive(Clone)]
pub struct Transcript(Sha256);

impl Transcript {
    /// Starts a transcript with `label`, which separates this use of the hash from all others.
    pub fn new(label: &str) -> Self {
        Self(Sha256::new()).bytes(label)
    }

    /// Adds a number.
    pub fn number(self, number: u64) -> Self {
        Self(self.0.chain_update(number.to_be_bytes()))
    }

    /// Adds bytes or text.
    pub fn bytes(self, bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        Self(self.number(bytes.len() as u64).0.chain_update(bytes))
    }

    /// Adds a field element.
    pub fn element(self, element: F) -> Self {
        Self(self.0.chain_update(element.to_bytes_be()))
    }

    /// Adds the length of `items`, and then each item by calling `add`.
    pub fn list<T>(self, items: &[T], add: impl Fn(Self, &T) -> Self) -> Self {
        items.iter().fold(self.number(items.len() as u64), add)
    }

    /// Returns the SHA-256 digest of everything that was added.
    pub fn finish(self) -> Hash {
        Bytes(self.0.finalize().into())
    }

    /// The digest's first 248 bits, as a field element.
    pub fn finish_in_field(self) -> F {
        crate::field::from_digest(&self.finish().0)
    }

    /// A field element that is uniform over the whole field: two digests of 248 bits, which make one
    /// integer, reduced.
    pub fn finish_uniform(self) -> F {
        let [high, low] = [0, 1].map(|half| self.clone().number(half).finish_in_field());
        high * crate::field::power_of_two(248) + low
    }
}
