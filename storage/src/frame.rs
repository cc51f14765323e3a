//! The journal's frames, which form a keyed hash chain.
//!
//! A frame is the [`Point`] before it, its own [`Mark`] and a [`Change`], in postcard, and then the
//! hash of those. It has the same bytes in the store, in an archive and in a backup, so no type here
//! may change without a new format. A new kind of change may be added at the end, if only a new kind of
//! service writes it.

use std::iter;

use serde::{Deserialize, Serialize};

use crate::{
    Entry, Key, Record, Result, Seal, StoreError, StoreKey, Table,
    key::{Hash, Purpose},
    layout::{Family, Values, Weighed},
};

/// About how much is copied with one fsync.
const BUNDLE_BYTES: usize = 4 << 20;

/// All that one request writes. Its journal entry is bytes, or a `T` that will be turned into bytes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(bound(
    serialize = "T: serde_bytes::Serialize",
    deserialize = "T: serde_bytes::Deserialize<'de>"
))]
pub struct Commit<T = Vec<u8>> {
    /// The new values of records. Their time is the request's sequence number.
    pub records: Vec<(Key, Vec<u8>)>,
    /// The entries to add to [`Table::Index`].
    pub index: Vec<Entry>,
    /// The keys to remove from [`Table::Index`], after the new entries are added.
    pub removed: Vec<Vec<u8>>,
    /// The caller's journal entry. It is encoded just as a list of bytes is, but in one copy.
    #[serde(with = "serde_bytes")]
    pub entry: T,
}

impl<T: Into<Vec<u8>>> Commit<T> {
    pub(crate) fn encode_entry(self) -> Commit {
        let Self { records, index, removed, entry } = self;
        Commit { records, index, removed, entry: entry.into() }
    }
}

/// Adds to `values` what consecutive requests write, from the sequence number `first` on.
pub(crate) fn add_writes(values: &mut Values, first: u64, commits: &[Commit]) {
    let in_index = |key: &[u8]| (Family::Table(Table::Index), key.to_vec());
    for (time, Commit { records, index, removed, .. }) in (first..).zip(commits) {
        for (key, value) in records {
            values.insert((Family::Records, key.to_vec()), Some(Record::encode(time, value)));
        }
        values.extend(index.iter().map(|(key, value)| (in_index(key), Some(value.clone()))));
        values.extend(removed.iter().map(|key| (in_index(key), None)));
    }
}

/// A write to one key of a table. See [`Store::edit`](crate::Store::edit).
#[derive(Clone, Serialize, Deserialize)]
pub struct Edit {
    /// The table that holds the key.
    pub table: Table,
    /// The key to write or to remove.
    #[serde(with = "serde_bytes")]
    pub key: Vec<u8>,
    /// The key's new value, or `None` to remove the key.
    #[serde(with = "serde_bytes")]
    pub value: Option<Vec<u8>>,
}

/// Adds to `values` what `edits` write. Of two edits to one key, the later counts.
pub(crate) fn add_edits(values: &mut Values, edits: Vec<Edit>) {
    let named = |Edit { table, key, value }| ((Family::Table(table), key), value);
    values.extend(edits.into_iter().map(named));
}

/// One atomic write.
#[derive(Serialize, Deserialize)]
pub(crate) enum Change {
    /// One or more consecutive requests.
    Requests(Vec<Commit>),
    Seal(Seal),
    Put(Vec<(Table, Vec<u8>, Vec<u8>)>),
    /// The entries from the first key on that are before the second.
    Remove(Table, Vec<u8>, Vec<u8>),
    Preload(Vec<(Key, Record)>),
    /// Drops those of these records that were deleted by this sequence number.
    Forget(u64, Vec<Key>),
    /// Drops this epoch's snapshot.
    Release(u64),
    /// Epochs that ran elsewhere, up to this seal: the records that they left, and entries.
    Adopt(Seal, Vec<(Key, Record)>, Vec<(Table, Vec<u8>, Vec<u8>)>),
    SealWithoutSnapshot(Seal),
    /// Writes to keys that no other kind of change writes.
    Edit(Vec<Edit>),
}

impl Change {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("every stored type has an encoding")
    }

    /// Whether it may write where requests do: to the records or the index.
    pub fn touches_requests_data(&self) -> bool {
        match self {
            Self::Requests(_) | Self::Preload(_) | Self::Forget(..) | Self::Adopt(..) => true,
            Self::Put(entries) => entries.iter().any(|(table, ..)| *table == Table::Index),
            Self::Remove(table, ..) => *table == Table::Index,
            Self::Seal(_) | Self::SealWithoutSnapshot(_) | Self::Release(_) | Self::Edit(_) => {
                false
            }
        }
    }
}

/// A frame's place in the order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Mark {
    /// The last request in it or before it.
    #[serde(with = "postcard::fixint::be")]
    pub seq: u64,
    /// How many frames after that request's own it comes.
    #[serde(with = "postcard::fixint::be")]
    pub step: u64,
}

impl Mark {
    pub fn to_key(self) -> Vec<u8> {
        [self.seq.to_be_bytes(), self.step.to_be_bytes()].concat()
    }
}

/// A place in a journal, which stands for all that came before it. The default is the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point {
    pub(crate) mark: Mark,
    pub(crate) hash: Hash,
}

impl Point {
    /// The number of requests before this point.
    pub fn requests(&self) -> u64 {
        self.mark.seq
    }

    /// Whether `other` is further on, if both are in one journal.
    pub fn is_before(&self, other: &Self) -> bool {
        self.mark < other.mark
    }

    /// Encodes the point.
    pub fn to_bytes(&self) -> [u8; 48] {
        let bytes = [&self.mark.to_key()[..], &self.hash].concat();
        bytes.try_into().expect("16 bytes and 32")
    }

    /// Decodes what [`Self::to_bytes`] returned.
    pub fn from_bytes(bytes: &[u8; 48]) -> Self {
        postcard::from_bytes(bytes).expect("each of its fields has a fixed width")
    }
}

/// A frame whose hash has been made or checked here.
pub(crate) struct Frame {
    pub previous: Point,
    pub point: Point,
    pub bytes: Vec<u8>,
    /// The values that it writes, if they were weighed before it reached the writer.
    pub weighed: Option<Weighed>,
}

impl Frame {
    /// The frame of an encoded change.
    pub fn new(key: &StoreKey, previous: Point, mark: Mark, change: &[u8]) -> Self {
        let mut bytes =
            [&previous.to_bytes()[..], &mark.to_key(), change, &Hash::default()].concat();
        let (encoding, room) = bytes.split_last_chunk_mut().expect("there is room for the hash");
        let hash = key.hash(Purpose::Frame, &[encoding]);
        *room = hash;
        Self { previous, point: Point { mark, hash }, bytes, weighed: None }
    }

    pub fn open(key: &StoreKey, bytes: Vec<u8>) -> Option<Self> {
        let ((previous, mark), hash) = (key.open(Purpose::Frame, &bytes)?, *bytes.last_chunk()?);
        Some(Self { previous, point: Point { mark, hash }, bytes, weighed: None })
    }

    pub fn change(&self) -> Result<Change> {
        let decoded = postcard::from_bytes::<(Point, Mark, Change)>(&self.bytes);
        Ok(decoded.map_err(|_| StoreError::Journal("a frame cannot be decoded"))?.2)
    }
}

/// Frames, which end at their first error.
pub(crate) trait Frames: Iterator<Item = Result<Frame>> + Sized {
    /// Those after `start`. They have to continue from it, unbroken, at least as far as `goal`, or
    /// else they end in the error that `damaged` makes.
    fn following(
        mut self,
        start: Point,
        goal: Mark,
        damaged: fn(&'static str) -> StoreError,
    ) -> impl Frames {
        let mut next = Some(start);
        iter::from_fn(move || {
            let at = next.take()?;
            let is_past = |frame: &Frame| frame.point == start || frame.point.is_before(&start);
            Some(match self.find(|frame| !frame.as_ref().is_ok_and(is_past)) {
                None if at.mark >= goal => return None,
                None => Err(damaged("its last part is altered or missing")),
                Some(Ok(frame)) if frame.previous == at => {
                    next = Some(frame.point);
                    Ok(frame)
                }
                Some(Ok(frame)) if at.is_before(&frame.previous) => {
                    Err(damaged("a part of it is altered or missing"))
                }
                Some(Ok(_)) => Err(StoreError::Forked),
                Some(Err(error)) => Err(error),
            })
        })
    }

    /// Hands them all to `write`, many at a time: those before an error too.
    fn copy(self, mut write: impl FnMut(&[Frame]) -> Result<()>) -> Result<()> {
        let (mut bundle, mut bytes) = (Vec::new(), 0);
        for frame in self {
            let frame = match frame {
                Ok(frame) => frame,
                Err(error) => return write(&bundle).and(Err(error)),
            };
            bytes += frame.bytes.len();
            bundle.push(frame);
            if bytes >= BUNDLE_BYTES {
                write(&bundle)?;
                (bundle, bytes) = (Vec::new(), 0);
            }
        }
        write(&bundle)
    }
}

impl<T: Iterator<Item = Result<Frame>>> Frames for T {}

/// Those of `frames`, which are in order, that come after `point`.
pub(crate) fn after(point: Point, frames: &[Frame]) -> &[Frame] {
    &frames[frames.partition_point(|frame| frame.point.mark <= point.mark)..]
}
