//! Keyed BLAKE3, by which a store knows what it wrote itself.
//!
//! A stored value's hash has two halves. Its *tag* is kept beside it, and checked on every read. Eight
//! bytes of it are enough, because a guess can be tried only on the daemon, and one wrong guess halts it. Its
//! *weight* is never stored. The sum of a family's weights changes if a value is added, removed or
//! put back to an older one, and can be kept up to date in constant time. That sum is stored only
//! masked and as a keyed hash, because whoever could see weights or sums could search for sets that
//! add up alike.
//!
//! This saves a prover's time and an operator's nerves. Soundness rests on the audit alone.

use serde::{Serialize, de::DeserializeOwned};

use crate::layout::{Family, Sums};

pub(crate) type Hash = [u8; 32];
pub(crate) type Tag = [u8; 16];

/// What a hash is for. None passes for another's.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Id = 0,
    Value = 1,
    Sum = 2,
    Frame = 3,
    Head = 4,
    Reached = 5,
    Mask = 6,
    Pruned = 7,
}

/// The key under which a store and the copies of its journal are written. It neither prints nor
/// serialises.
#[derive(Clone)]
pub struct StoreKey([u8; 32]);

impl StoreKey {
    /// Derives the key from a secret, which may have other uses too.
    pub fn new(secret: &[u8; 32]) -> Self {
        Self(blake3::derive_key("sumac/store", secret))
    }

    /// A public name for the key.
    pub(crate) fn id(&self) -> Hash {
        self.hash(Purpose::Id, &[])
    }

    /// A value's tag and weight.
    pub(crate) fn weigh(&self, family: Family, key: &[u8], value: &[u8]) -> (Tag, u128) {
        let length = (key.len() as u64).to_be_bytes();
        let hash = self.hash(Purpose::Value, &[&[family.number() as u8], &length, key, value]);
        let halves = hash.as_chunks().0;
        (halves[0], u128::from_be_bytes(halves[1]))
    }

    /// What is stored in place of a family's sum, when the journal ends in the hash `end`.
    pub(crate) fn check(&self, family: Family, sum: u128, end: &Hash) -> Hash {
        self.hash(Purpose::Sum, &[&[family.number() as u8], &sum.to_be_bytes(), end])
    }

    /// Hides sums, or shows hidden ones again, when the journal ends in the hash `end`. The sums follow
    /// from the journal, so no pad ever hides two different ones.
    pub(crate) fn mask(&self, sums: &Sums, end: &Hash) -> Sums {
        let mut pads = [[0; 16]; 8];
        self.hasher(Purpose::Mask, &[end]).finalize_xof().fill(pads.as_flattened_mut());
        std::array::from_fn(|number| sums[number] ^ u128::from_be_bytes(pads[number]))
    }

    /// `value` in postcard, followed by the hash of that.
    pub(crate) fn sign(&self, purpose: Purpose, value: &impl Serialize) -> Vec<u8> {
        let mut bytes = postcard::to_stdvec(value).expect("every stored type has an encoding");
        bytes.extend(self.hash(purpose, &[&bytes]));
        bytes
    }

    /// Decodes the start of bytes that were signed, unless any of them has been altered.
    pub(crate) fn open<T: DeserializeOwned>(&self, purpose: Purpose, bytes: &[u8]) -> Option<T> {
        let (encoding, hash) = bytes.split_last_chunk()?;
        (self.hash(purpose, &[encoding]) == *hash).then(|| postcard::from_bytes(encoding).ok())?
    }

    pub(crate) fn hash(&self, purpose: Purpose, parts: &[&[u8]]) -> Hash {
        self.hasher(purpose, parts).finalize().into()
    }

    fn hasher(&self, purpose: Purpose, parts: &[&[u8]]) -> blake3::Hasher {
        let mut hasher = blake3::Hasher::new_keyed(&self.0);
        hasher.update(&[purpose as u8]);
        parts.iter().for_each(|part| _ = hasher.update(part));
        hasher
    }
}
