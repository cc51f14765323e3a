//! Adding to a copy of a journal.
//!
//! A segment gets its name once its first frames are durable, so none is empty. Each process starts
//! a new one, so only the last one ever changes.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, FileExt},
    path::Path,
};

use crate::{
    FORMAT, Point, Segments, StoreError, StoreKey,
    files::{self, Lock, Reached},
    frame::{self, Frame, Frames},
    segments,
};

/// A segment of this size gets no more frames.
const SEGMENT_BYTES: u64 = 32 << 20;

/// A copy of a journal, open for writing. Only one process can have it so.
pub struct Archive {
    segments: Segments,
    end: Point,
    /// The segment that is growing, and its length.
    growing: Option<(File, u64)>,
    /// Present once a store writes every frame here.
    reached: Option<Reached>,
    _exclusive: Lock,
}

impl Archive {
    /// Opens the copy in `folder`, or starts an empty one there.
    pub fn open(folder: &Path, key: &StoreKey) -> Result<Self, StoreError> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let exclusive = Lock::take(folder, StoreError::CopyInUse)?;
        if !Segments::exist(folder) {
            files::replace(folder, "format", Segments::format(FORMAT, key).as_bytes())?;
            files::sync(&folder.join(".."))?;
        }
        let segments = Segments::open(folder, key)?;
        // The folder is the user's choice, and may be a disk's root, so its own mode is left alone.
        for &start in &segments.starts {
            files::make_private(&folder.join(segments::name(start)))?;
        }

        let mut end = Point::default();
        if let Some(&start) = segments.starts.last() {
            let last = segments.segment(start)?.pop();
            end = last.ok_or(StoreError::Copy("its last segment is altered"))?.point;
            if segments.reached != Some(end) {
                files::make_durable(&folder.join(segments::name(start)))?;
            }
            files::sync(folder)?;
        }
        if segments.reached.is_some_and(|reached| end.is_before(&reached)) {
            return Err(StoreError::Copy("its last part is altered or missing"));
        }
        Ok(Self { segments, end, growing: None, reached: None, _exclusive: exclusive })
    }

    /// Its end.
    pub fn end(&self) -> Point {
        self.end
    }

    /// Whether it was some store's archive when it was last written. If so, that store has
    /// acknowledged nothing that is not in it.
    pub fn is_current(&self) -> bool {
        self.segments.reached.is_some()
    }

    /// Notes in the archive in `folder` that its store goes on without it.
    pub fn retire(folder: &Path, key: &StoreKey) -> Result<(), StoreError> {
        if Reached::read(folder, key).is_some() {
            let _exclusive = Lock::take(folder, StoreError::CopyInUse)?;
            fs::remove_file(folder.join(Reached::NAME))?;
            files::sync(folder)?;
        }
        Ok(())
    }

    /// Adds from `source` what it lacks of the journal up to `end`, or as much as `source` has.
    pub fn fill(&mut self, source: &Segments, end: Point) -> Result<(), StoreError> {
        if !self.end.is_before(&end) {
            return Ok(());
        }
        // Another history shows only at the end, and what is added stays for good.
        if let Some(Err(StoreError::Forked)) = source.between(self.end, end).find(Result::is_err) {
            return Err(StoreError::Forked);
        }
        source.between(self.end, end).copy(|frames| self.append(frames))
    }

    /// Goes on from `point`, without what it lacks before that.
    pub fn skip_to(&mut self, point: Point) {
        if self.end.is_before(&point) {
            (self.end, self.growing) = (point, None);
        }
    }

    /// What it holds, to be read.
    pub fn segments(&self) -> &Segments {
        &self.segments
    }

    pub(crate) fn make_current(&mut self) -> io::Result<()> {
        self.reached = Some(Reached::create(&self.segments.folder, &self.segments.key, self.end)?);
        Ok(())
    }

    /// Its frames after `start`.
    pub(crate) fn frames(&self, start: Point) -> impl Frames {
        self.segments.frames(start, self.end.mark)
    }

    /// Adds, durably, those of `frames` that it lacks. If it fails, give it the same ones again: they
    /// then overwrite whatever part of them was written.
    pub(crate) fn append(&mut self, frames: &[Frame]) -> Result<(), StoreError> {
        let frames = frame::after(self.end, frames);
        let Some(last) = frames.last() else { return Ok(()) };
        self.require_undisturbed()?;
        self.write(&segments::encode(frames)).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write the copy of the journal: {error}"))
        })?;
        self.end = last.point;
        if let Some(reached) = &mut self.reached {
            reached.advance(self.end);
        }
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Segments { folder, key, version, .. } = &mut self.segments;
        if *version < FORMAT {
            files::replace(folder, "format", Segments::format(FORMAT, key).as_bytes())?;
            *version = FORMAT;
        }
        if let Some((file, length @ ..SEGMENT_BYTES)) = &mut self.growing {
            file.write_all_at(bytes, *length)?;
            file.sync_data()?;
            *length += bytes.len() as u64;
        } else {
            let file =
                files::replace(&self.segments.folder, &segments::name(self.end.mark), bytes)?;
            self.segments.starts.push(self.end.mark);
            self.growing = Some((file, bytes.len() as u64));
        }
        Ok(())
    }

    /// An open file takes writes even when it has been removed, and not every shared disk has locks.
    fn require_undisturbed(&self) -> Result<(), StoreError> {
        let (Segments { folder, key, starts, .. }, Some(reached)) = (&self.segments, &self.reached)
        else {
            return Ok(());
        };
        let has = |name: &str| folder.join(name).try_exists();
        let last = starts.last().map_or(Ok(true), |start| has(&segments::name(*start)))?;
        let moved = Reached::read(folder, key).is_some_and(|found| found != reached.point);
        if moved || !last || !has(Reached::NAME)? {
            let reason = "the archive has been removed, or something else has written to it: see \
                          that no copy of this service is running, and start the daemon again";
            return Err(StoreError::Held(reason.to_owned()));
        }
        Ok(())
    }
}
