//! Leaving the journal's beginning to the archive.
//!
//! A store that is *pruned* has lost its frames up to some point, and nothing else: its tables are
//! whole, so every request can still be found. Pruning is not itself a frame. An archive and a backup
//! hold the same journal whether their store is pruned or not.
//!
//! A frame leaves the store only once it has been read back from the archive, and the archive has been
//! [claimed](Segments::claim).

use std::{
    path::Path,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use crate::{
    Point, Result, Segments, Store, StoreError, files,
    frame::{Frame, Frames, Mark},
};

/// About the most that one call prunes.
const STEP_BYTES: usize = 256 << 20;

impl Store {
    /// The point up to which the store's journal has been pruned, which at first is the start.
    pub fn pruned(&self) -> Point {
        *self.pruned.read()
    }

    /// Names the archive to which the store is pruned, and in which it reads the pruned frames.
    pub fn prune_to(&self, archive: &Path) -> Result<Arc<Segments>> {
        let segments = Arc::new(Segments::open(archive, &self.key)?);
        *self.pruned_to.write() = Some(segments.clone());
        Ok(segments)
    }

    /// Prunes towards the request `last`, while reads and writes go on. Returns whether there is more
    /// to do. If the archive lacks any of those frames, it fails and prunes none.
    pub fn prune(&self, last: u64) -> Result<bool> {
        self.require_trusted()?;
        self.drop_pruned_frames()?;
        let (from, goal) = (self.pruned(), Mark { seq: last, step: 0 });
        // An opening looks for the last frame, so that one stays.
        if goal <= from.mark || self.end().mark <= goal {
            return Ok(false);
        }
        let folder = self.pruned_to.read().as_ref().map(|archive| archive.folder.clone());
        let archive = self.prune_to(&folder.ok_or(StoreError::NoArchive)?)?;
        let (to, has_more) = archive.claim_if(|| {
            let (to, has_more) = read_back(&archive, from, goal)?;
            let own = self.with_database(|own| own.frames_from(to.mark).next().transpose())?;
            own.is_some_and(|own| own.point == to)
                .then_some((to, has_more))
                .ok_or(StoreError::Forked)
        })?;
        archive.post_signs(from.mark, to.mark);

        // This waits for those who are reading the frames here. Later readers go to the archive.
        *self.pruned.write() = to;
        self.has_pruned_frames.store(true, SeqCst);
        self.drop_pruned_frames().map(|()| has_more)
    }

    /// Removes the frames that count as pruned and may still be here.
    fn drop_pruned_frames(&self) -> Result<()> {
        let pruned = self.pruned();
        self.with_database(|database| {
            // RocksDB frees no room that a moment still sees, and only writes make moments expire.
            database.db.expire_moments();
            if self.has_pruned_frames.load(SeqCst) {
                database.drop_frames(pruned)?;
                self.has_pruned_frames.store(false, SeqCst);
            }
            Ok(())
        })
    }

    /// Takes the pruned frames back from `copy`. If it fails or is cut short, the store stays pruned.
    pub fn unprune(&mut self, copy: &Segments) -> Result<()> {
        self.require_trusted()?;
        files::require_room(&self.folder, copy.bytes_before(self.pruned().mark)?)?;
        let restore = |frames: &[Frame]| self.with_database(|own| own.restore_frames(frames));
        let copied = copy.between(Point::default(), self.pruned()).copy(restore);
        copied.inspect_err(|_| {
            self.has_pruned_frames.store(true, SeqCst);
            _ = self.drop_pruned_frames();
        })?;
        self.set_pruned(Point::default())
    }

    /// Has a store that is being made keep no frame up to `point`, which it still has to replay.
    pub(super) fn set_pruned(&mut self, point: Point) -> Result<()> {
        self.with_database(|database| database.set_pruned(point, Default::default()))?;
        *self.pruned.get_mut() = point;
        self.writer.get_mut().pruned = point.mark;
        Ok(())
    }

    /// The frame that holds a pruned request.
    pub(super) fn pruned_frame(&self, seq: u64) -> Result<Frame> {
        let archive = self.pruned_to.read().clone().ok_or(StoreError::Pruned(seq))?;
        // A frame of another history could go on into requests that are not pruned.
        let is_pruned = |frame: &Frame| frame.point.mark <= self.pruned().mark;
        let found = archive.frame_of(seq).map_err(StoreError::from);
        let found = found.and_then(|frame| frame.filter(is_pruned).ok_or(StoreError::Pruned(seq)));
        found.inspect_err(|error| {
            let archive = archive.folder.display();
            tracing::error!(%archive, seq, %error, "a pruned request cannot be read");
        })
    }
}

/// Follows the archive's chain from `from` towards `goal`, for one step. Returns where it stopped,
/// and whether the step was full.
fn read_back(archive: &Segments, from: Point, goal: Mark) -> Result<(Point, bool)> {
    let (mut frames, mut to, mut bytes) = (archive.frames(from, goal), from, 0);
    while to.mark < goal && bytes < STEP_BYTES {
        let frame = frames.next().expect("they reach their goal or end in an error")?;
        if frame.point.mark > goal {
            break;
        }
        (to, bytes) = (frame.point, bytes + frame.bytes.len());
    }
    Ok((to, bytes >= STEP_BYTES))
}
