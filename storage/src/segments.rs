//! A copy of a journal in plain files, as an archive and a backup hold one.
//!
//! # Format 1
//!
//! | File | Holds |
//! |---|---|
//! | `format` | the line `sumac journal 1`, and a line with the id of the key |
//! | `SEQ-STEP.frames` | the frames after that mark, each after its length in 8 big-endian bytes |
//! | `reached` | its end, and only while it is the archive that a store writes every frame to |
//!
//! A segment is read up to its first frame that is not authentic. That is a write torn by a crash,
//! unless another segment follows or `reached` lies further on.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::{
    FORMAT, Point, StoreError, StoreKey,
    files::Reached,
    frame::{Frame, Frames, Mark},
};

const MAGIC: &str = "sumac journal ";

/// A copy of a journal, to be read. It may be growing meanwhile.
pub struct Segments {
    pub(crate) folder: PathBuf,
    pub(crate) key: StoreKey,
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
    pub fn open(folder: &Path, key: &StoreKey) -> Result<Self, StoreError> {
        let text = String::from_utf8_lossy(&fs::read(folder.join("format"))?).into_owned();
        let version = || text.lines().next()?.strip_prefix(MAGIC)?.parse().ok();
        match version() {
            None => return Err(StoreError::Copy("its file `format` cannot be read")),
            Some(FORMAT) if text == Self::format(key) => {}
            Some(FORMAT) => return Err(StoreError::OtherKey),
            Some(other) => return Err(StoreError::Format(other)),
        }
        // Read first, so that the segments that hold it are listed.
        let (reached, mut starts) = (Reached::read(folder, key), Vec::new());
        for entry in fs::read_dir(folder)? {
            starts.extend(entry?.file_name().to_str().and_then(start_of));
        }
        starts.sort_unstable();
        Ok(Self { folder: folder.to_owned(), key: key.clone(), starts, reached })
    }

    /// Reads every frame from the journal's start to `end`, and checks that they lead there.
    pub fn check(&self, end: Point) -> Result<(), StoreError> {
        self.frames_until(end).try_for_each(|frame| frame.map(drop))
    }

    /// Removes the segments that hold nothing after `point`, but never the last. Returns how many.
    pub fn prune(&self, point: Point) -> Result<usize, StoreError> {
        let spare = self.starts.partition_point(|start| *start <= point.mark).saturating_sub(1);
        if spare > 0 {
            // This fails if `point` is from another history.
            self.frames(point, point.mark).next().transpose()?;
        }
        for start in &self.starts[..spare] {
            fs::remove_file(self.folder.join(name(*start)))?;
        }
        Ok(spare)
    }

    pub(crate) fn format(key: &StoreKey) -> String {
        format!("{MAGIC}{FORMAT}\n{}\n", blake3::Hash::from(key.id()))
    }

    /// The frames after `start`, which have to reach `goal`.
    pub(crate) fn frames(&self, start: Point, goal: Mark) -> impl Frames {
        let first = self.starts.partition_point(|mark| *mark <= start.mark).saturating_sub(1);
        let frames = self.starts[first..].iter().flat_map(|mark| match self.segment(*mark) {
            Ok(frames) => frames.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error.into())],
        });
        frames.following(start, goal, StoreError::Copy)
    }

    /// The frames from the journal's start to `end`, and none after it.
    pub(crate) fn frames_until(&self, end: Point) -> impl Frames {
        let (mut at, mut frames) = (Point::default(), self.frames(Point::default(), end.mark));
        std::iter::from_fn(move || match at.is_before(&end) {
            true => Some(frames.next()?.inspect(|frame| at = frame.point)),
            false => (std::mem::replace(&mut at, end) != end).then_some(Err(StoreError::Forked)),
        })
    }

    pub(crate) fn segment(&self, start: Mark) -> io::Result<Vec<Frame>> {
        let bytes = fs::read(self.folder.join(name(start)))?;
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
}

/// Frames as a segment holds them.
pub(crate) fn encode(frames: &[Frame]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for frame in frames {
        bytes.extend((frame.bytes.len() as u64).to_be_bytes());
        bytes.extend(&frame.bytes);
    }
    bytes
}

pub(crate) fn name(start: Mark) -> String {
    format!("{:015}-{:06}.frames", start.seq, start.step)
}

fn start_of(name: &str) -> Option<Mark> {
    let (seq, step) = name.strip_suffix(".frames")?.split_once('-')?;
    Some(Mark { seq: seq.parse().ok()?, step: step.parse().ok()? })
}
