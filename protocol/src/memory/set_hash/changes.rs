//! Δ: the records that an epoch of a published service touched, with their final values.
//!
//! Each chunk of the audit has its own Δ, which is not a public input of the audit circuit Ψ_audit.
//! Instead, the circuit evaluates the polynomial whose coefficients are 1 and then the words (field
//! elements) of the chunk's changed records. The evaluation point `z` is a hash of Δ and of the
//! commitments that fix those records. If two lists of at most `n` words differ, even only in length,
//! their polynomials agree at no more than `n` of the 2^248 possible points.
//!
//! See docs/protocol.md#published-state.

use std::fmt;

use ff::Field;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha3::{Digest, Keccak256};

use crate::{
    F,
    field::{from_digest, to_limbs},
    request::COUNTER_BITS,
};

/// The number of columns before a record's value. They hold the record's key and time.
const HEAD: usize = 2;
const TIME: usize = 1;

/// The size of a full-width word, in bytes.
const WORD: usize = 32;

/// A record as it stands at the end of an epoch that touched it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// The record's key.
    pub key: F,
    /// The sequence number of the last request that accessed the record.
    pub time: u64,
    /// The record's fields. If all are zero, the record is deleted.
    pub value: Vec<F>,
}

impl Change {
    fn words(&self) -> impl Iterator<Item = F> {
        [self.key, self.time.into()].into_iter().chain(self.value.iter().copied())
    }
}

/// The changed records (Δ) of one audit chunk, packed: one byte for the width of each column, then the
/// records in key order, each word big-endian in its column's width. The text form is hex.
///
/// The packer may choose the widths, which hide nothing because the circuit evaluates whole words. It
/// may not choose the number of columns: another number would regroup the words into other records.
#[derive(Clone, PartialEq, Eq)]
pub struct Changes(pub Vec<u8>);

/// Why bytes are not a valid packing of changed records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum ChangesError {
    #[error("it does not start with a width of at most 32 bytes for each column, 1 to 6 for time")]
    Widths,
    #[error("it ends in the middle of a record")]
    Length,
    #[error("a word of it is not below the field's order")]
    NotCanonical,
}

impl Changes {
    /// Packs records of `fields` fields, each column as narrow as its largest word allows.
    pub fn pack(fields: usize, records: &[Change]) -> Self {
        let words: Vec<_> =
            records.iter().flat_map(Change::words).map(|word| word.to_bytes_be()).collect();
        let mut widths = vec![0; HEAD + fields];
        widths[TIME] = 1;
        for (column, word) in (0..widths.len()).cycle().zip(&words) {
            let length = WORD - word.iter().take_while(|&&byte| byte == 0).count();
            widths[column] = widths[column].max(length as u8);
        }
        let columns = widths.iter().cycle().zip(&words);
        let body = columns.flat_map(|(&width, word)| &word[WORD - usize::from(width)..]);
        Self(widths.iter().chain(body).copied().collect())
    }

    /// Decodes the records, each of which has a value of `fields` fields.
    pub fn unpack(&self, fields: usize) -> Result<Vec<Change>, ChangesError> {
        let (widths, rows) = self.rows(fields)?;
        let change = |row| {
            let mut words = words(widths, row).collect::<Result<Vec<_>, _>>()?;
            let value = words.split_off(HEAD);
            Ok(Change { key: words[0], time: to_limbs(words[TIME])[0], value })
        };
        rows.map(change).collect()
    }

    /// Computes the public inputs that follow a chunk's `commitments`: `first`, the challenge `z` and
    /// the evaluation `y`. `first` is the sequence number of the epoch's first request.
    pub fn inputs(
        &self,
        fields: usize,
        commitments: &[F],
        first: u64,
    ) -> Result<[F; 3], ChangesError> {
        let ((widths, rows), first) = (self.rows(fields)?, F::from(first));
        let z = self.challenge(commitments, first);
        let mut words = rows.flat_map(|row| words(widths, row));
        Ok([first, z, words.try_fold(F::ONE, |y, word| Ok(y * z + word?))?])
    }

    /// Computes the challenge `z`: the first 248 bits of `keccak(keccak(Δ), commitments…, first)`.
    pub fn challenge(&self, commitments: &[F], first: F) -> F {
        let inputs = commitments.iter().chain([&first]).map(F::to_bytes_be);
        let words: Vec<_> = [keccak(&self.0)].into_iter().chain(inputs).collect();
        from_digest(&keccak(words.as_flattened()))
    }

    /// Counts the records. Fails if the column widths or the total length are invalid.
    pub fn count(&self, fields: usize) -> Result<usize, ChangesError> {
        Ok(self.rows(fields)?.1.len())
    }

    /// The largest packed size, in bytes, of a record with `fields` fields.
    pub fn max_record_bytes(fields: usize) -> usize {
        WORD + COUNTER_BITS / 8 + fields * WORD
    }

    fn rows(
        &self,
        fields: usize,
    ) -> Result<(&[u8], impl ExactSizeIterator<Item = &[u8]>), ChangesError> {
        let fit = |widths: &[u8]| {
            (1..=COUNTER_BITS / 8).contains(&widths[TIME].into())
                && widths.iter().all(|&width| usize::from(width) <= WORD)
        };
        let parts = self.0.split_at_checked(HEAD + fields).filter(|(widths, _)| fit(widths));
        let (widths, body) = parts.ok_or(ChangesError::Widths)?;
        let rows = body.chunks_exact(widths.iter().copied().map(usize::from).sum());
        if rows.remainder().is_empty() { Ok((widths, rows)) } else { Err(ChangesError::Length) }
    }
}

/// Decodes the words of one record. A word of `p` or more is rejected, never reduced.
fn words(widths: &[u8], mut row: &[u8]) -> impl Iterator<Item = Result<F, ChangesError>> {
    widths.iter().map(move |&width| {
        let (mut word, (bytes, rest)) = ([0; WORD], row.split_at(width.into()));
        row = rest;
        word[WORD - bytes.len()..].copy_from_slice(bytes);
        F::from_bytes_be(&word).into_option().ok_or(ChangesError::NotCanonical)
    })
}

/// Computes Keccak-256, the variant that Ethereum uses.
pub fn keccak(bytes: &[u8]) -> [u8; 32] {
    Keccak256::digest(bytes).into()
}

impl fmt::Debug for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0))
    }
}

impl Serialize for Changes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.serialize_str(&hex::encode(&self.0))
        } else {
            serializer.serialize_bytes(&self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Changes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Ok(Self(<&[u8]>::deserialize(deserializer)?.to_vec()));
        }
        let text = String::deserialize(deserializer)?;
        let digits = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")).unwrap_or(&text);
        let mut bytes = vec![0; digits.len() / 2];
        hex::decode_to_slice(digits, &mut bytes).map_err(de::Error::custom)?;
        Ok(Self(bytes))
    }
}
