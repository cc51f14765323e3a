//! A copy of a journal in plain files, as an archive and a backup hold one.
//!
//! # Format 2
//!
//! | File | Holds |
//! |---|---|
//! | `format` | the line `sumac journal 2`, and a line with the id of the key |
//! | `SEQ-STEP.frames` | the frames after that mark, each after its length in 8 big-endian bytes |
//! | `reached` | its end, and only while it is the archive that a store writes every frame to |
//! | `claimed` | nothing. It is there if a store has been pruned of frames that it reads here |
//! | `SEQ-STEP.signposts` | hints for finding a request in that segment: see `signposts.rs` |
//!
//! A copy of format 1 has the same frames. It gets the new number before any is added.
//!
//! A segment is read up to its first frame that is not authentic. That is a write torn by a crash,
//! unless another segment follows or `reached` lies further on.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use sumac_host::{files::sync_folder, lock::FolderLock};

use crate::{
    Point, Result, StoreError, StoreKey,
    files::{self, Reached},
    frame::{Frame, Frames, Mark},
    layout::FORMAT,
};

const MAGIC: &str = "sumac journal ";
const CLAIMED: &str = "claimed";

/// A copy of a journal, to be read. It may be growing meanwhile.
pub struct Segments {
    pub(crate) folder: PathBuf,
    pub(crate) key: StoreKey,
    pub(crate) version: u32,
    /// The mark before each segment's first frame, in order.
    pub(crate) starts: Vec<Mark>,
    pub(crate) reached: Option<Point>,
}

impl Segments {
    /// Whether `folder` holds a copy of a journal.
    pub fn exist(folder: &Path) -> bool {
        folder.join("format").exists()
    }

    /// Opens the copy in `folder`.
    pub fn open(folder: &Path, key: &StoreKey) -> Result<Self> {
        let text = String::from_utf8_lossy(&fs::read(folder.join("format"))?).into_owned();
        let version = || text.lines().next()?.strip_prefix(MAGIC)?.parse().ok();
        let version = match version() {
            None => return Err(StoreError::Copy("its file `format` cannot be read")),
            Some(version @ 1..=FORMAT) if text == Self::format(version, key) => version,
            Some(1..=FORMAT) => return Err(StoreError::OtherKey),
            Some(other) => return Err(StoreError::Format(other)),
        };
        // Read first, so that the segments that hold it are listed.
        let (reached, mut starts) = (Reached::read(folder, key), Vec::new());
        for entry in fs::read_dir(folder)? {
            starts.extend(entry?.file_name().to_str().and_then(start_of));
        }
        starts.sort_unstable();
        Ok(Self { folder: folder.to_owned(), key: key.clone(), version, starts, reached })
    }

    /// The folder that holds the copy.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Reads every frame from the journal's start to `end`, and checks that they lead there.
    pub fn check(&self, end: Point) -> Result<()> {
        self.between(Point::default(), end).try_for_each(|frame| frame.map(drop))
    }

    /// Removes the segments that hold nothing after `point`, but never the last. Returns how many.
    /// A copy that is claimed keeps them all.
    pub fn prune(&self, point: Point) -> Result<usize> {
        let _exclusive = self.lock_unless_claimed()?.ok_or(StoreError::Claimed)?;
        let spare = self.starts.partition_point(|start| *start <= point.mark).saturating_sub(1);
        if spare > 0 {
            // This fails if `point` is from another history.
            self.frames(point, point.mark).next().transpose()?;
        }
        for start in &self.starts[..spare] {
            fs::remove_file(self.path(*start))?;
            _ = fs::remove_file(self.signposts_of(*start));
        }
        Ok(spare)
    }

    /// Whether a store reads its pruned frames here.
    pub fn is_claimed(&self) -> io::Result<bool> {
        self.folder.join(CLAIMED).try_exists()
    }

    /// Checks that the copy holds the journal up to `pruned`, and notes that a store reads those frames here.
    pub fn claim(&self, pruned: Point) -> Result<()> {
        self.claim_if(|| self.check(pruned))
    }

    /// Notes that no store reads its pruned frames here any more.
    pub fn disclaim(&self) -> io::Result<()> {
        if self.is_claimed()? {
            fs::remove_file(self.folder.join(CLAIMED))?;
        }
        Ok(())
    }

    /// Claims the copy if `check` passes. No segment is removed once `check` has begun.
    pub(crate) fn claim_if<T>(&self, check: impl FnOnce() -> Result<T>) -> Result<T> {
        let _exclusive = self.lock_unless_claimed()?;
        let checked = check()?;
        files::open_private(&self.folder.join(CLAIMED))?.sync_all()?;
        sync_folder(&self.folder)?;
        Ok(checked)
    }

    fn lock_unless_claimed(&self) -> Result<Option<FolderLock>> {
        if self.is_claimed()? {
            return Ok(None);
        }
        let lock = files::lock(&self.folder.join("pruning"), StoreError::CopyInUse)?;
        Ok((!self.is_claimed()?).then_some(lock))
    }

    pub(crate) fn format(version: u32, key: &StoreKey) -> String {
        format!("{MAGIC}{version}\n{}\n", blake3::Hash::from(key.id()))
    }

    /// The frames after `start`, which have to reach `goal`.
    pub(crate) fn frames(&self, start: Point, goal: Mark) -> impl Frames {
        let frames =
            self.starts_from(start.mark).iter().flat_map(|mark| match self.segment(*mark) {
                Ok(frames) => frames.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error.into())],
            });
        frames.following(start, goal, StoreError::Copy)
    }

    /// The starts of the segments that hold the frames after `mark`.
    pub(crate) fn starts_from(&self, mark: Mark) -> &[Mark] {
        &self.starts[self.starts.partition_point(|start| *start <= mark).saturating_sub(1)..]
    }

    /// The size of the segments that begin before `mark`.
    pub(crate) fn bytes_before(&self, mark: Mark) -> io::Result<u64> {
        let earlier = self.starts.iter().take_while(|start| **start < mark);
        earlier.map(|start| Ok(fs::metadata(self.path(*start))?.len())).sum()
    }

    /// The frames after `start` up to `end`, and none after that.
    pub(crate) fn between(&self, start: Point, end: Point) -> impl Frames {
        let (mut at, mut frames) = (start, self.frames(start, end.mark));
        std::iter::from_fn(move || match at.is_before(&end) {
            true => Some(frames.next()?.and_then(|frame| {
                at = frame.point;
                if end.is_before(&at) { Err(StoreError::Forked) } else { Ok(frame) }
            })),
            false => (std::mem::replace(&mut at, end) != end).then_some(Err(StoreError::Forked)),
        })
    }

    pub(crate) fn segment(&self, start: Mark) -> io::Result<Vec<Frame>> {
        let bytes = fs::read(self.path(start))?;
        let mut rest = &bytes[..];
        let next = || {
            let (length, frames) = rest.split_first_chunk()?;
            let frame;
            (frame, rest) =
                frames.split_at_checked(u64::from_be_bytes(*length).try_into().ok()?)?;
            Frame::open(&self.key, frame.to_vec())
        };
        Ok(std::iter::from_fn(next).collect())
    }

    pub(super) fn path(&self, start: Mark) -> PathBuf {
        self.folder.join(format!("{:015}-{:06}.frames", start.seq, start.step))
    }

    pub(super) fn signposts_of(&self, start: Mark) -> PathBuf {
        self.path(start).with_extension("signposts")
    }
}

fn start_of(name: &str) -> Option<Mark> {
    let (seq, step) = name.strip_suffix(".frames")?.split_once('-')?;
    Some(Mark { seq: seq.parse().ok()?, step: step.parse().ok()? })
}
