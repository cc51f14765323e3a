//! Copying the journal out of a store and into one: archive, backup, restore and rebuild.

use std::{collections::BTreeSet, fs, path::Path, thread, time::Duration};

use super::{SUSPECT, open::finish_rebuild};
use crate::{
    Archive, Point, Result, Segments, Store, StoreError, StoreKey,
    database::Database,
    files::{self, Reached},
    frame::{Change, Frame, Frames, Mark},
    journal::Journal,
    layout::JOURNAL,
};

/// How often a backup tries in vain to read a store whose files its daemon keeps replacing.
const MAX_READINGS: u32 = 5;

impl Store {
    /// Writes whatever `archive` holds past the store's end. Call this before any other write.
    pub fn catch_up(&mut self, archive: &Archive) -> Result<()> {
        self.require_trusted()?;
        self.replay(archive.segments().frames(self.end(), archive.end().mark))
    }

    /// [Catches up](Self::catch_up) with `archive`, and gives it the frames that it lacks. From then
    /// on, every write is in the archive before it is in the store.
    pub fn attach(&mut self, mut archive: Archive) -> Result<()> {
        if archive.end().is_before(&self.pruned()) {
            return Err(StoreError::PrunedElsewhere(self.pruned().requests()));
        }
        self.catch_up(&archive)?;
        if archive.end().is_before(&self.end()) {
            let database = self.database.read();
            let database = database.as_ref().expect("a store that is trusted has opened");
            let lacking = database.frames(archive.end(), self.end().mark);
            lacking.copy(|frames| archive.append(frames))?;
        }
        archive.make_current()?;
        self.writer.get_mut().archive = Some(archive);
        Ok(())
    }

    /// Writes `frames`, which continue the journal, up to their first error.
    fn replay(&mut self, frames: impl Frames) -> Result<()> {
        let copied = frames.copy(|frames| {
            // A store on a full disk can still be level with its archive.
            if frames.is_empty() {
                return Ok(());
            }
            let mut writer = self.writer.lock();
            writer.released = released_by(frames);
            self.write_frames(&mut writer, frames)?;
            self.merge_small_files()
        });
        self.writer.get_mut().released.clear();
        self.journal = Journal::new(self.writer.get_mut().head);
        copied
    }
}

/// The epochs whose snapshots `frames` release.
fn released_by(frames: &[Frame]) -> BTreeSet<u64> {
    let others = frames.iter().filter(|frame| frame.point.mark.step > 0);
    let released = |frame: &Frame| match frame.change() {
        Ok(Change::Release(epoch)) => Some(epoch),
        _ => None,
    };
    others.filter_map(released).collect()
}

/// Takes the result of reading an archive up to `pruned`, or `None` if there is no archive. Fails
/// with the remedy if those frames were not at hand.
fn require_pruned(pruned: Point, read: Option<Result<()>>) -> Result<()> {
    match read {
        None | Some(Err(StoreError::Copy(_))) => {
            Err(StoreError::PrunedElsewhere(pruned.requests()))
        }
        Some(result) => result,
    }
}

/// Whether the store in `folder` has run a request, or may have. It may be in use.
pub fn has_requests(folder: &Path, key: &StoreKey) -> bool {
    let head = || Database::read_only(&folder.join("db"), key, JOURNAL)?.head();
    Reached::read(folder, key).is_some_and(|point| point.requests() > 0)
        || head().map_or(folder.join(Reached::NAME).exists(), |head| head.point.requests() > 0)
}

/// Adds to `copy` what it lacks of the journal in `folder`, whose store may be in use. The copy then
/// holds every write that was acknowledged before the call. What the store is pruned of comes from its
/// `archive`. Returns the point up to which it is pruned.
pub fn back_up(
    folder: &Path,
    key: &StoreKey,
    archive: Option<&Path>,
    copy: &mut Archive,
) -> Result<Point> {
    // This fails where the store is on a read-only disk, which is no reason to have no backup.
    _ = files::make_private(folder);
    let read = |copy: &mut Archive| {
        let goal = Reached::read(folder, key).unwrap_or_default().mark;
        let database = Database::read_only(&folder.join("db"), key, JOURNAL)?;
        if database.head().is_ok_and(|head| head.point.is_before(&copy.end())) {
            let reason = "it holds more than the store does: is the store an old copy?";
            return Err(StoreError::Held(reason.to_owned()));
        }
        let pruned = database.pruned()?;
        if copy.end().is_before(&pruned) {
            let archive = archive.filter(|path| Segments::exist(path));
            let archive = archive.map(|path| Segments::open(path, key)).transpose()?;
            require_pruned(pruned, archive.map(|archive| copy.fill(&archive, pruned)))?;
        }
        database.frames(copy.end(), goal).copy(|frames| copy.append(frames))?;
        Ok(pruned)
    };
    // A reader that RocksDB's writer overtakes misses files, and the chain then shows a gap.
    let mut failures = 0;
    loop {
        let before = copy.end();
        let error = match read(copy) {
            Ok(pruned) => return Ok(pruned),
            Err(error) => error,
        };
        failures = if copy.end() == before { failures + 1 } else { 0 };
        if failures == MAX_READINGS {
            return Err(error);
        }
        thread::sleep(failures * Duration::from_millis(20));
    }
}

/// Makes a store in `folder`, in place of any that is there, from the frames of `copy` up to `end`.
/// The new store is pruned up to `pruned`, which is before `end`.
pub fn restore(folder: &Path, copy: &Segments, pruned: Point, end: Point) -> Result<()> {
    files::remove(folder)?;
    let mut store = Store::create(folder, &copy.key)?;
    store.set_pruned(pruned)?;
    store.replay(copy.between(Point::default(), end))
}

/// Makes the store in `folder` again from its own journal, and from `archive` where that falls short.
/// It stays as pruned as it was. Returns its end.
///
/// It changes nothing unless the new store is known to hold every write that was acknowledged. The
/// old one is then left in `folder/old`.
pub fn rebuild(folder: &Path, key: &StoreKey, archive: Option<&Archive>) -> Result<Point> {
    files::private_folder(folder)?;
    let _exclusive = files::lock(&folder.join("lock"), StoreError::InUse)?;
    finish_rebuild(folder)?;
    let next = folder.join("next");
    files::remove(&next)?;
    let end = build(folder, &next, key, archive).inspect_err(|_| _ = files::remove(&next))?;
    files::remove(&folder.join("old"))?;
    files::rename(&next, &folder.join("rebuilt"))?;
    finish_rebuild(folder)?;
    // If this fails, the next opening reads the whole store once.
    _ = fs::remove_file(folder.join(SUSPECT));
    Ok(end)
}

fn build(folder: &Path, next: &Path, key: &StoreKey, archive: Option<&Archive>) -> Result<Point> {
    let mut store = Store::create(next, key)?;
    let current = archive.filter(|archive| archive.is_current()).map(Archive::end);
    let mark = |end: Option<Point>| end.map(|end| end.mark);
    let mut goal = mark(Reached::read(folder, key)).max(mark(current));

    let old = Database::read_only(&folder.join("db"), key, JOURNAL);
    let pruned = old.as_ref().ok().and_then(|old| old.pruned().ok()).unwrap_or_default();
    if pruned != Point::default() {
        store.set_pruned(pruned)?;
        let frames = archive.map(|archive| archive.segments().between(Point::default(), pruned));
        require_pruned(pruned, frames.map(|frames| store.replay(frames)))?;
    }
    let from_journal = old.and_then(|old| {
        goal = goal.max(mark(old.head().ok().map(|head| head.point)));
        store.replay(old.frames(pruned, Mark::default()))
    });
    let fault = match from_journal {
        Ok(()) => "it has lost its latest writes",
        Err(StoreError::Damaged(what) | StoreError::Journal(what)) => what,
        Err(StoreError::Forked) => "a frame is from another history",
        Err(error) => return Err(error),
    };
    if let Some(archive) = archive {
        match store.catch_up(archive) {
            // Most likely, it has been pruned.
            Ok(()) | Err(StoreError::Copy(_)) => {}
            Err(error) => return Err(error),
        }
    }
    match goal {
        Some(goal) if store.end().mark >= goal => Ok(store.end()),
        Some(_) => Err(StoreError::Journal(fault)),
        None => Err(StoreError::Journal("nothing shows where it ended")),
    }
}
