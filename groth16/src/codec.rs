//! What the crate's file formats share: strict encodings, and hashed reading and writing.

use std::fs::File;
use std::io::{self, Read, Write};
use std::mem;

use blstrs::{G1Affine, G2Affine};
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use crate::{F, Term};

pub(crate) const CHECKSUM_BYTES: u64 = 32;
/// How much is converted at a time.
const CHUNK_BYTES: usize = 1 << 22;
/// The least that is worth a task of its own.
const TASK_BYTES: usize = 1 << 14;

/// Writes items, and hashes what it writes.
pub(crate) struct Writer<'a> {
    file: &'a File,
    hash: Sha256,
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a File) -> Self {
        Self { file, hash: Sha256::new() }
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hash.update(bytes);
        self.file.write_all(bytes)
    }

    pub fn items<T: Item>(&mut self, items: &[T]) -> io::Result<()> {
        let (mut ready, mut next) = (Vec::new(), Vec::new());
        for chunk in items.chunks(CHUNK_BYTES / T::BYTES) {
            // The pool encodes this chunk while this thread hashes and writes the one before.
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| encode_into(&mut next, chunk));
                self.bytes(&ready)
            })?;
            mem::swap(&mut ready, &mut next);
        }
        self.bytes(&ready)
    }

    /// Appends the hash of all that was written.
    pub fn checksum(mut self) -> io::Result<()> {
        self.file.write_all(&self.hash.finalize())
    }
}

/// Why a [`Reader`] stopped.
pub(crate) enum ReadError {
    Io(io::Error),
    /// The bytes encode no item.
    Item,
    Checksum,
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// Reads items, and hashes what it reads. Memory grows as items are decoded, never from a count.
pub(crate) struct Reader<'a, D = Sha256> {
    file: &'a File,
    hash: D,
}

impl<'a, D: Digest + Send> Reader<'a, D> {
    pub fn new(file: &'a File) -> Self {
        Self { file, hash: D::new() }
    }

    /// Whether the file starts with `magic`, or ends part of the way through it.
    pub fn starts_like(&mut self, magic: &[u8]) -> io::Result<bool> {
        let mut found = Vec::new();
        self.file.take(magic.len() as u64).read_to_end(&mut found)?;
        self.hash.update(&found);
        Ok(magic.starts_with(&found))
    }

    pub fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.file.read_exact(&mut bytes)?;
        self.hash.update(bytes);
        Ok(bytes)
    }

    pub fn item<T: Item>(&mut self) -> Result<T, ReadError> {
        let mut bytes = vec![0; T::BYTES];
        self.file.read_exact(&mut bytes)?;
        self.hash.update(&bytes);
        T::decode(&bytes).ok_or(ReadError::Item)
    }

    pub fn items<T: Item>(&mut self, count: u64) -> Result<Vec<T>, ReadError> {
        let (mut items, mut bytes) = (Vec::new(), Vec::new());
        while (items.len() as u64) < count {
            let chunk = (count - items.len() as u64).min((CHUNK_BYTES / T::BYTES) as u64) as usize;
            bytes.resize(chunk * T::BYTES, 0);
            self.file.read_exact(&mut bytes)?;
            items.try_reserve(chunk).map_err(io::Error::from)?;
            // The pool decodes while this thread hashes.
            let mut decoded = None;
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| decoded = decode_onto(&mut items, &bytes));
                self.hash.update(&bytes);
            });
            decoded.ok_or(ReadError::Item)?;
        }
        items.shrink_to_fit();
        Ok(items)
    }

    /// The hash of all that was read.
    pub fn hash(self) -> sha2::digest::Output<D> {
        self.hash.finalize()
    }

    /// Reads what [`Writer::checksum`] wrote, and compares.
    pub fn checksum(mut self) -> Result<(), ReadError> {
        let mut stored = sha2::digest::Output::<D>::default();
        self.file.read_exact(&mut stored)?;
        if stored == self.hash() { Ok(()) } else { Err(ReadError::Checksum) }
    }
}

fn encode_into<T: Item>(bytes: &mut Vec<u8>, items: &[T]) {
    bytes.resize(items.len() * T::BYTES, 0);
    let pairs = bytes.par_chunks_exact_mut(T::BYTES).zip(items);
    pairs.with_min_len(TASK_BYTES / T::BYTES).for_each(|(out, item)| item.encode(out));
}

/// Appends the items that `bytes` encode, unless one is invalid.
fn decode_onto<T: Item>(items: &mut Vec<T>, bytes: &[u8]) -> Option<()> {
    let start = items.len();
    items.par_extend(rayon::iter::repeat_n(T::default(), bytes.len() / T::BYTES));
    let pairs = items[start..].par_iter_mut().zip(bytes.par_chunks_exact(T::BYTES));
    let pairs = pairs.with_min_len(TASK_BYTES / T::BYTES);
    pairs.try_for_each(|(item, bytes)| T::decode(bytes).map(|new| *item = new))
}

/// A value with one encoding, of `BYTES` bytes.
pub(crate) trait Item: Copy + Default + Send + Sync {
    const BYTES: usize;
    fn encode(&self, out: &mut [u8]);
    fn decode(bytes: &[u8]) -> Option<Self>;
}

impl Item for u32 {
    const BYTES: usize = 4;

    fn encode(&self, out: &mut [u8]) {
        out.copy_from_slice(&self.to_le_bytes());
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        Some(Self::from_le_bytes(bytes.try_into().ok()?))
    }
}

impl Item for Term {
    const BYTES: usize = 8;

    fn encode(&self, out: &mut [u8]) {
        self[0].encode(&mut out[..4]);
        self[1].encode(&mut out[4..]);
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        Some([u32::decode(&bytes[..4])?, u32::decode(&bytes[4..])?])
    }
}

impl Item for F {
    const BYTES: usize = 32;

    fn encode(&self, out: &mut [u8]) {
        out.copy_from_slice(&self.to_bytes_le());
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        Self::from_bytes_le(bytes.try_into().ok()?).into()
    }
}

/// The top bits of a point's first byte, which mark compression, the identity and a sign. A stored
/// point has none of them.
const POINT_FLAGS: u8 = 0xe0;

macro_rules! point_item {
    ($point:ty, $bytes:expr) => {
        impl Item for $point {
            const BYTES: usize = $bytes;

            fn encode(&self, out: &mut [u8]) {
                out.copy_from_slice(&self.to_uncompressed());
            }

            // "Unchecked" skips the subgroup only: blst still checks the curve's equation.
            fn decode(bytes: &[u8]) -> Option<Self> {
                if bytes[0] & POINT_FLAGS != 0 {
                    return None;
                }
                Self::from_uncompressed_unchecked(bytes.try_into().ok()?).into()
            }
        }
    };
}

point_item!(G1Affine, 96);
point_item!(G2Affine, 192);
