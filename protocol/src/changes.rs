//! Δ: the records that an epoch of a published service touched, as they stand at its end.
//!
//! Each chunk of the audit has its own. Ψ_audit does not take the list as inputs. It evaluates the
//! polynomial whose coefficients are 1 and then the words of its own changed records, at a point `z`
//! that is a hash of the list and of the commitments that fix those records. Two lists of at most `n`
//! words that differ, in length too, agree at no more than `n` points out of 2^248.

use std::fmt;

use ff::Field;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha3::{Digest, Keccak256};

use crate::{
    F,
    field::{from_digest, to_limbs},
    request::COUNTER_BITS,
};

/// The columns before a record's value: its key and its time.
const HEAD: usize = 2;
const TIME: usize = 1;

/// The bytes of a whole word.
const WORD: usize = 32;

/// A record after an epoch that touched it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// Its key.
    pub key: F,
    /// The last request that touched it.
    pub time: u64,
    /// Its fields. If all are zero, it is deleted.
    pub value: Vec<F>,
}

impl Change {
    fn words(&self) -> impl Iterator<Item = F> {
        [self.key, self.time.into()].into_iter().chain(self.value.iter().copied())
    }
}

/// A chunk's Δ, packed: a byte for the width of each column, and then the records in key order, each
/// word big-endian in its column's width. As text it is hex.
///
/// The widths are the packer's choice, and can hide nothing, because the circuit folds whole words.
/// The number of columns is not: with another, the same words would fall into other records.
#[derive(Clone, PartialEq, Eq)]
pub struct Changes(pub Vec<u8>);

/// Why bytes are not a Δ.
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

    /// The records, each of `fields` fields.
    pub fn unpack(&self, fields: usize) -> Result<Vec<Change>, ChangesError> {
        let (widths, rows) = self.rows(fields)?;
        let change = |row| {
            let mut words = words(widths, row).collect::<Result<Vec<_>, _>>()?;
            let value = words.split_off(HEAD);
            Ok(Change { key: words[0], time: to_limbs(words[TIME])[0], value })
        };
        rows.map(change).collect()
    }

    /// The inputs `first`, `z` and `y` that follow a chunk's `commitments`, in the epoch that starts
    /// at the request `first`.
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

    /// `z`: the first 248 bits of `keccak(keccak(Δ), commitments…, first)`.
    pub fn challenge(&self, commitments: &[F], first: F) -> F {
        let inputs = commitments.iter().chain([&first]).map(F::to_bytes_be);
        let words: Vec<_> = [keccak(&self.0)].into_iter().chain(inputs).collect();
        from_digest(&keccak(words.as_flattened()))
    }

    /// The number of records, if the bytes are a Δ at all.
    pub fn count(&self, fields: usize) -> Result<usize, ChangesError> {
        Ok(self.rows(fields)?.1.len())
    }

    /// The most bytes that a record of `fields` fields takes.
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

/// The words of one record. `x + p` is refused, never reduced.
fn words(widths: &[u8], mut row: &[u8]) -> impl Iterator<Item = Result<F, ChangesError>> {
    widths.iter().map(move |&width| {
        let (mut word, (bytes, rest)) = ([0; WORD], row.split_at(width.into()));
        row = rest;
        word[WORD - bytes.len()..].copy_from_slice(bytes);
        F::from_bytes_be(&word).into_option().ok_or(ChangesError::NotCanonical)
    })
}

/// Keccak-256, as Ethereum has it.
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
