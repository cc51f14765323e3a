//! Copies of a journal in plain files. [`Archive`] adds to a copy, and [`Segments`] reads one.
//!
//! A segment gets its name once its first frames are durable, so none is empty. Each process starts
//! a new one, so only the last one ever changes.

mod segments;
mod signposts;

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::Path,
};

use sumac_host::{
    draft,
    files::{PRIVATE, create_folder, sync_folder},
    lock::FolderLock,
};

use crate::{
    Point, Result, StoreError, StoreKey,
    files::{self, Reached},
    frame::{self, Frame, Frames},
    layout::FORMAT,
};

pub use segments::Segments;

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
    _exclusive: FolderLock,
}

impl Archive {
    /// Opens the copy in `folder`, or starts an empty one there.
    pub fn open(folder: &Path, key: &StoreKey) -> Result<Self> {
        create_folder(folder, 0o700)?;
        let exclusive = files::lock(&folder.join("lock"), StoreError::CopyInUse)?;
        if !Segments::exist(folder) {
            write_format(folder, key)?;
            sync_folder(&folder.join(".."))?;
        }
        let segments = Segments::open(folder, key)?;
        // The folder is the user's choice, and may be a disk's root, so its own mode is left alone.
        for &start in &segments.starts {
            files::make_private(&segments.path(start))?;
        }

        let mut end = Point::default();
        if let Some(&start) = segments.starts.last() {
            let last = segments.segment(start)?.pop();
            end = last.ok_or(StoreError::Copy("its last segment is altered"))?.point;
            if segments.reached != Some(end) {
                files::make_durable(&segments.path(start))?;
            }
            sync_folder(folder)?;
        }
        if segments.reached.is_some_and(|reached| end.is_before(&reached)) {
            return Err(StoreError::Copy("its last part is altered or missing"));
        }
        Ok(Self { segments, end, growing: None, reached: None, _exclusive: exclusive })
    }

    /// The point after the copy's last frame.
    pub fn end(&self) -> Point {
        self.end
    }

    /// Whether the copy was some store's archive when it was last written. If so, that store has
    /// acknowledged nothing that is not in the copy.
    pub fn is_current(&self) -> bool {
        self.segments.reached.is_some()
    }

    /// Notes in the archive in `folder` that its store goes on without it.
    pub fn retire(folder: &Path, key: &StoreKey) -> Result<()> {
        if Reached::read(folder, key).is_some() {
            let _exclusive = files::lock(&folder.join("lock"), StoreError::CopyInUse)?;
            fs::remove_file(folder.join(Reached::NAME))?;
            sync_folder(folder)?;
        }
        Ok(())
    }

    /// Adds from `source` what the copy lacks of the journal up to `end`, or as much as `source` has.
    pub fn fill(&mut self, source: &Segments, end: Point) -> Result<()> {
        if !self.end.is_before(&end) {
            return Ok(());
        }
        // Another history shows only at the end, and what is added stays for good.
        if let Some(Err(StoreError::Forked)) = source.between(self.end, end).find(Result::is_err) {
            return Err(StoreError::Forked);
        }
        source.between(self.end, end).copy(|frames| self.append(frames))
    }

    /// Makes the copy go on from `point`, without the frames that it lacks before that.
    pub fn skip_to(&mut self, point: Point) {
        if self.end.is_before(&point) {
            (self.end, self.growing) = (point, None);
        }
    }

    /// The copy, for reading.
    pub fn segments(&self) -> &Segments {
        &self.segments
    }

    pub(crate) fn make_current(&mut self) -> io::Result<()> {
        self.reached = Some(Reached::create(&self.segments.folder, &self.segments.key, self.end)?);
        Ok(())
    }

    /// Adds, durably, those of `frames` that it lacks. If it fails, give it the same ones again: they
    /// then overwrite whatever part of them was written.
    pub(crate) fn append(&mut self, frames: &[Frame]) -> Result<()> {
        let frames = frame::after(self.end, frames);
        let Some(last) = frames.last() else { return Ok(()) };
        self.require_undisturbed()?;
        self.write(frames).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write the copy of the journal: {error}"))
        })?;
        self.end = last.point;
        if let Some(reached) = &mut self.reached {
            reached.advance(self.end);
        }
        Ok(())
    }

    fn write(&mut self, frames: &[Frame]) -> io::Result<()> {
        if self.segments.version < FORMAT {
            write_format(&self.segments.folder, &self.segments.key)?;
            self.segments.version = FORMAT;
        }
        let mut bytes = Vec::new();
        for frame in frames {
            bytes.extend((frame.bytes.len() as u64).to_be_bytes());
            bytes.extend(&frame.bytes);
        }
        if let Some((file, length @ ..SEGMENT_BYTES)) = &mut self.growing {
            file.write_all_at(&bytes, *length)?;
            file.sync_data()?;
            *length += bytes.len() as u64;
        } else {
            let file = draft::write(&self.segments.path(self.end.mark), PRIVATE, &bytes)?;
            self.segments.starts.push(self.end.mark);
            self.growing = Some((file, bytes.len() as u64));
        }
        Ok(())
    }

    /// An open file takes writes even when it has been removed, and not every shared disk has locks.
    fn require_undisturbed(&self) -> Result<()> {
        let Some(reached) = &self.reached else { return Ok(()) };
        let Segments { folder, key, starts, .. } = &self.segments;
        let last =
            starts.last().map_or(Ok(true), |start| self.segments.path(*start).try_exists())?;
        let moved = Reached::read(folder, key).is_some_and(|found| found != reached.point);
        if moved || !last || !folder.join(Reached::NAME).try_exists()? {
            let reason = "the archive has been removed, or something else has written to it: see \
                          that no copy of this service is running, and start the daemon again";
            return Err(StoreError::Held(reason.to_owned()));
        }
        Ok(())
    }
}

fn write_format(folder: &Path, key: &StoreKey) -> io::Result<File> {
    draft::write(&folder.join("format"), PRIVATE, Segments::format(FORMAT, key).as_bytes())
}
