//! The order of writes, and group commit.
//!
//! [`Store::append`] gives a request its place and queues its writes, which later requests can read
//! at once. Whoever then needs them to be durable, and finds nobody writing, writes the whole queue
//! with one fsync. A write that fails stays queued, and the next caller tries it again. Until that
//! succeeds, nothing new is taken on.

use std::{
    collections::{HashMap, VecDeque},
    io, mem,
    ops::RangeInclusive,
};

use parking_lot::{Condvar, Mutex, RwLock};

use crate::{
    Commit, Key, Point, Record, Seal, Store, StoreError, StoreKey, Table,
    database::Head,
    frame::{Change, Frame, Mark},
};

/// A frame of this many requests is long. To read one entry of a frame is to read all of it, so the
/// entries of the last few long frames that were read are kept.
const LONG_FRAME: usize = 64;
const LONG_FRAMES_KEPT: usize = 8;

/// Where the next request will stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// Its sequence number, from 1.
    pub seq: u64,
    /// Its epoch, from 1.
    pub epoch: u64,
    /// The last sequence number of the epoch before, or 0.
    pub last_seal: u64,
}

pub(crate) struct Journal {
    order: Mutex<Order>,
    pending: RwLock<Pending>,
    disk: Mutex<Disk>,
    written: Condvar,
    /// Each with its first sequence number.
    long_frames: RwLock<VecDeque<(u64, Vec<Vec<u8>>)>>,
}

struct Order {
    /// Where the store will stand once the queue is written.
    head: Head,
    queue: Vec<Frame>,
}

/// What the queue will write, with the sequence number that wrote it last.
#[derive(Default)]
struct Pending {
    records: HashMap<Key, Record>,
    index: HashMap<Vec<u8>, (u64, Option<Vec<u8>>)>,
    /// Why the last write failed, if it did and may yet succeed.
    failure: Option<String>,
}

struct Disk {
    head: Head,
    writing: bool,
}

impl Journal {
    pub fn new(&head: &Head) -> Self {
        Self {
            order: Mutex::new(Order { head, queue: Vec::new() }),
            pending: RwLock::default(),
            disk: Mutex::new(Disk { head, writing: false }),
            written: Condvar::new(),
            long_frames: RwLock::default(),
        }
    }

    fn kept_entry(&self, seq: u64) -> Option<Vec<u8>> {
        let frames = self.long_frames.read();
        frames
            .iter()
            .find_map(|(first, entries)| entries.get(seq.checked_sub(*first)? as usize))
            .cloned()
    }

    fn keep(&self, first: u64, commits: &[Commit]) {
        if commits.len() >= LONG_FRAME && self.kept_entry(first).is_none() {
            let entries = commits.iter().map(|commit| commit.entry.clone()).collect();
            let mut frames = self.long_frames.write();
            frames.truncate(LONG_FRAMES_KEPT - 1);
            frames.push_front((first, entries));
        }
    }
}

impl Order {
    fn next(&self) -> Position {
        let Head { point, epochs, last_seal } = self.head;
        Position { seq: point.requests() + 1, epoch: epochs + 1, last_seal }
    }

    fn push(&mut self, key: &StoreKey, change: &Change) -> Mark {
        let frame = Frame::new(key, self.head.point, change);
        self.head.point = frame.point;
        self.queue.push(frame);
        self.head.point.mark
    }
}

impl Store {
    /// Gives the next position to `run`, and queues what it returns. If it fails, the position is
    /// not used. Nothing else is ordered meanwhile, so `run` has to be quick.
    ///
    /// The caller holds the locks of all that it reads and writes, and can let go once this returns.
    pub fn append<E>(&self, run: impl FnOnce(Position) -> Result<Commit, E>) -> Result<u64, E> {
        self.append_all(|position| Ok(vec![run(position)?]))
    }

    /// The same for consecutive positions, of which it returns the first. They are one frame: no seal
    /// comes between them, and the disk, an archive and a backup each hold all of them or none.
    pub fn append_all<E>(
        &self,
        run: impl FnOnce(Position) -> Result<Vec<Commit>, E>,
    ) -> Result<u64, E> {
        let mut order = self.journal.order.lock();
        let (first, commits) = (order.next().seq, run(order.next())?);
        let mut pending = self.journal.pending.write();
        for (seq, commit) in (first..).zip(&commits) {
            for (key, value) in &commit.records {
                pending.records.insert(*key, Record { time: seq, value: value.clone() });
            }
            for (key, value) in &commit.index {
                pending.index.insert(key.clone(), (seq, Some(value.clone())));
            }
            for key in &commit.removed {
                pending.index.insert(key.clone(), (seq, None));
            }
        }
        drop(pending);
        if !commits.is_empty() {
            order.push(&self.key, &Change::Requests(commits));
        }
        Ok(first)
    }

    /// Returns once every request up to `seq` is on the disk.
    pub fn sync(&self, seq: u64) -> Result<(), StoreError> {
        self.write_until(Mark { seq: seq.min(self.position().seq - 1), step: 0 })
    }

    /// Returns once every write so far is on the disk. Fails if the store is damaged or held.
    pub fn sync_all(&self) -> Result<(), StoreError> {
        self.require_trusted()?;
        let end = self.journal.order.lock().head.point;
        self.write_until(end.mark)
    }

    /// Ends the open epoch, if it has a request. Returns the latest seal, once that is durable.
    pub fn seal(&self, sealed_at: u64) -> Result<Option<Seal>, StoreError> {
        self.sync_if_failing()?;
        let mut order = self.journal.order.lock();
        let Position { seq, epoch, last_seal } = order.next();
        if seq - 1 > last_seal {
            order.push(&self.key, &Change::Seal(Seal { epoch, last: seq - 1, sealed_at }));
            (order.head.epochs, order.head.last_seal) = (epoch, seq - 1);
        }
        let head = order.head;
        drop(order);
        self.write_until(head.point.mark)?;
        self.seal_of(head.epochs)
    }

    /// Moves on to the end of an epoch that ran elsewhere, with the records that have changed since
    /// the last seal and with `entries`, in one durable write. The journal has no entries for those
    /// requests, and there is no snapshot. If it fails, the write may still be made later.
    pub fn adopt(
        &self,
        seal: Seal,
        records: Vec<(Key, Record)>,
        entries: Vec<(Table, Vec<u8>, Vec<u8>)>,
    ) -> Result<(), StoreError> {
        self.sync_if_failing()?;
        let mut order = self.journal.order.lock();
        let Position { seq, epoch, last_seal } = order.next();
        if seq - 1 > last_seal || seal.last < seq || seal.epoch < epoch {
            let reason = "an epoch from elsewhere has to come after the store's last seal";
            return Err(StoreError::Held(reason.to_owned()));
        }
        let mark = order.push(&self.key, &Change::Adopt(seal, records, entries));
        (order.head.epochs, order.head.last_seal) = (seal.epoch, seal.last);
        drop(order);
        self.write_until(mark)
    }

    /// Where the next request will stand.
    pub fn position(&self) -> Position {
        self.journal.order.lock().next()
    }

    /// The last durable sequence number, and the number of durable seals. No seal that is still to
    /// come lies before that sequence number.
    pub fn durable(&self) -> (u64, u64) {
        let head = self.journal.disk.lock().head;
        (head.point.requests(), head.epochs)
    }

    /// The end of the durable journal.
    pub fn end(&self) -> Point {
        self.journal.disk.lock().head.point
    }

    /// Why writes fail just now, if they do for a reason that may pass, such as a full disk.
    pub fn failure(&self) -> Option<String> {
        self.journal.pending.read().failure.clone()
    }

    /// The latest record under `key`, which may not be durable yet. This is for a request that is
    /// about to be ordered, so it fails for as long as writes do.
    pub fn latest_record(&self, key: &Key) -> Result<Option<Record>, StoreError> {
        let pending = self.pending(|pending| pending.records.get(key).cloned())?;
        pending.map_or_else(|| self.record(key), |record| Ok(Some(record)))
    }

    /// The same for an entry of [`Table::Index`].
    pub fn latest_index(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        let pending = self.pending(|pending| pending.index.get(key).cloned())?;
        pending.map_or_else(|| self.get(Table::Index, key), |(_, value)| Ok(value))
    }

    /// The journal's entries for `range`, all of which have to be durable.
    pub fn entries(&self, range: RangeInclusive<u64>) -> Result<Vec<Vec<u8>>, StoreError> {
        let (mut entries, mut wanted) = (Vec::new(), range.peekable());
        while let Some(entry) = wanted.peek().and_then(|&seq| self.journal.kept_entry(seq)) {
            entries.extend(wanted.next().map(|_| entry));
        }
        let Some(&start) = wanted.peek() else { return Ok(entries) };
        self.with_database(|database| {
            // A frame is stored under its last request, so the first one found holds the start.
            let mut frames = database.frames_from(Mark { seq: start, step: 0 });
            while wanted.peek().is_some_and(|&seq| seq > 0) {
                let Some(frame) = frames.next().transpose()? else { break };
                if frame.point.mark.step > 0 {
                    continue;
                }
                let Change::Requests(commits) = frame.change()? else { break };
                let first = frame.previous.requests() + 1;
                self.journal.keep(first, &commits);
                for (seq, commit) in (first..).zip(commits) {
                    entries.extend(wanted.next_if_eq(&seq).map(|_| commit.entry));
                }
            }
            Ok(())
        })?;
        wanted.peek().map_or(Ok(entries), |_| Err(StoreError::Damaged("a gap in the journal")))
    }

    /// Makes a change durably. If that fails, the change may still be made later, in its place.
    pub(crate) fn change(&self, change: &Change) -> Result<(), StoreError> {
        self.sync_if_failing()?;
        let mark = self.journal.order.lock().push(&self.key, change);
        self.write_until(mark)
    }

    /// Keeps retries from piling up in the queue.
    fn sync_if_failing(&self) -> Result<(), StoreError> {
        if self.failure().is_some() { self.sync_all() } else { self.require_trusted() }
    }

    fn pending<T>(&self, read: impl FnOnce(&Pending) -> T) -> Result<T, StoreError> {
        let pending = self.journal.pending.read();
        match &pending.failure {
            Some(failure) => Err(io::Error::other(failure.clone()).into()),
            None => Ok(read(&pending)),
        }
    }

    fn write_until(&self, mark: Mark) -> Result<(), StoreError> {
        let Journal { order, pending, disk, written, .. } = &self.journal;
        let mut state = disk.lock();
        written.wait_while(&mut state, |state| state.writing && state.head.point.mark < mark);
        if state.head.point.mark >= mark {
            return Ok(());
        }
        state.writing = true;
        drop(state);

        let (mut frames, mut writer) = (mem::take(&mut order.lock().queue), self.writer.lock());
        let (result, head) = (writer.write(self, &frames), writer.head);
        drop(writer);
        if result.is_err() {
            frames.retain(|frame| head.point.is_before(&frame.point));
            order.lock().queue.splice(..0, frames);
        }

        let (mut pending, last) = (pending.write(), head.point.requests());
        pending.records.retain(|_, record| record.time > last);
        pending.index.retain(|_, (seq, _)| *seq > last);
        pending.failure = result.as_ref().err().filter(|e| !e.halts()).map(ToString::to_string);
        drop(pending);
        *disk.lock() = Disk { head, writing: false };
        written.notify_all();
        // What failed may have been only what came after.
        if head.point.mark >= mark { Ok(()) } else { result }
    }
}
