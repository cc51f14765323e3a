//! The order of writes, and group commit.
//!
//! A request's writes go through four stages, of which the second runs on any number of threads.
//!
//! 1. **Order.** Under the ordering lock it gets its place, and later requests can read its writes.
//! 2. **Encode and weigh.** Its own thread does all the work that needs no other request's result.
//! 3. **Chain.** It becomes a frame, whose hash covers the frame before.
//! 4. **Write.** Whoever needs it to be durable, and finds nobody writing, writes every frame there
//!    is with one fsync.
//!
//! A write that fails stays queued, and the next caller tries it again. Until that succeeds, nothing
//! new is taken on.

use std::{io, mem};

use parking_lot::{Condvar, Mutex, MutexGuard, RwLock};

use crate::{
    Commit, Key, KeyGuard, Point, Record, Seal, Store, StoreError, Table,
    chain::{Chain, Place},
    database::Head,
    frame::{Change, Frame, Mark},
    pending::Pending,
    stopwatch::Stopwatch,
    weighed::{self, Values, Weighed},
};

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
    /// It changes only under the ordering lock, and after `pending`. It is read without that lock.
    next: Mutex<Position>,
    pending: RwLock<Pending>,
    pub chain: Chain,
    disk: Mutex<Disk>,
    written: Condvar,
    pub ordering: Stopwatch,
    pub writing: Stopwatch,
}

struct Order {
    /// The last place that was given out.
    end: Mark,
    /// The place of the last change to the records or the index that `pending` does not show.
    unseen: Mark,
}

struct Disk {
    head: Head,
    writing: bool,
}

impl Journal {
    pub fn new(&head: &Head) -> Self {
        let Head { point, epochs, last_seal } = head;
        Self {
            order: Mutex::new(Order { end: point.mark, unseen: Mark::default() }),
            next: Mutex::new(Position { seq: point.requests() + 1, epoch: epochs + 1, last_seal }),
            pending: RwLock::default(),
            chain: Chain::new(point),
            disk: Mutex::new(Disk { head, writing: false }),
            written: Condvar::new(),
            ordering: Stopwatch::default(),
            writing: Stopwatch::default(),
        }
    }

    /// Gives requests the next place. Also returns the queued values that they replace, unless a
    /// change is queued whose values are not known.
    fn place_requests<T>(
        &self,
        order: &mut Order,
        commits: &[Commit<T>],
    ) -> (Place, Option<Values>) {
        let mut pending = self.pending.write();
        let replaced = pending.add(order.end.seq + 1, commits);
        let replaced = (order.unseen <= pending.durable).then_some(replaced);
        drop(pending);
        let mark = order.end.after_requests(commits.len());
        self.next.lock().seq = mark.seq + 1;
        (Place { previous: mem::replace(&mut order.end, mark), mark }, replaced)
    }

    /// Gives the next place to a change that is not a request.
    fn place_change(&self, order: &mut Order, change: &Change) -> Place {
        let mark = order.end.after(change);
        if change.touches_requests_data() {
            order.unseen = mark;
        }
        if let Change::Seal(seal) | Change::Adopt(seal, ..) = change {
            *self.next.lock() =
                Position { seq: seal.last + 1, epoch: seal.epoch + 1, last_seal: seal.last };
        }
        Place { previous: mem::replace(&mut order.end, mark), mark }
    }
}

impl Store {
    /// Gives the next position to `run`, and queues the commits that it returns at consecutive
    /// positions. Returns the first sequence number. If `run` fails, no position is used. Nothing else
    /// is ordered meanwhile, so `run` has to be quick.
    ///
    /// The commits are one frame: no seal comes between them, and the disk, an archive and a backup
    /// each hold all of them or none.
    ///
    /// `locks` are released as soon as later requests can read the writes. Only then is each entry
    /// turned into bytes, which must not panic: every later write waits for it.
    pub fn append<T: Into<Vec<u8>>, E>(
        &self,
        locks: KeyGuard<'_>,
        run: impl FnOnce(Position) -> Result<Vec<Commit<T>>, E>,
    ) -> Result<u64, E> {
        let mut order = self.journal.order.lock();
        let (first, commits, placed) = self.journal.ordering.time(|| {
            let position = self.position();
            let commits = run(position)?;
            let placed =
                (!commits.is_empty()).then(|| self.journal.place_requests(&mut order, &commits));
            Ok((position.seq, commits, placed))
        })?;
        drop((order, locks));
        let Some((place, replaced)) = placed else { return Ok(first) };

        let commits: Vec<_> = commits.into_iter().map(Commit::encode_entry).collect();
        let weighed = replaced.and_then(|replaced| {
            let mut values = Values::new();
            weighed::add_requests(&mut values, first, &commits);
            // If a read fails, the writer tries it again and reports the failure.
            self.with_database(|database| Weighed::new(database, values, &replaced)).ok()
        });
        self.journal.chain.add(&self.key, place, Change::Requests(commits).encode(), weighed);
        Ok(first)
    }

    /// Returns once every request up to `seq` is on the disk.
    pub fn sync(&self, seq: u64) -> Result<(), StoreError> {
        self.write_until(Mark { seq: seq.min(self.position().seq - 1), step: 0 })
    }

    /// Returns once every write so far is on the disk. Fails if the store is damaged or held.
    pub fn sync_all(&self) -> Result<(), StoreError> {
        self.require_trusted()?;
        let end = self.journal.order.lock().end;
        self.write_until(end)
    }

    /// Ends the open epoch, if it has a request. Returns the latest seal, once that is durable.
    pub fn seal(&self, sealed_at: u64) -> Result<Option<Seal>, StoreError> {
        self.sync_if_failing()?;
        let order = self.journal.order.lock();
        let Position { seq, epoch, last_seal } = self.position();
        if seq - 1 > last_seal {
            self.write_change(order, &Change::Seal(Seal { epoch, last: seq - 1, sealed_at }))?;
            return self.seal_of(epoch);
        }
        let end = order.end;
        drop(order);
        self.write_until(end)?;
        self.seal_of(epoch - 1)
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
        let order = self.journal.order.lock();
        let Position { seq, epoch, last_seal } = self.position();
        if seq - 1 > last_seal || seal.last < seq || seal.epoch < epoch {
            let reason = "an epoch from elsewhere has to come after the store's last seal";
            return Err(StoreError::Held(reason.to_owned()));
        }
        self.write_change(order, &Change::Adopt(seal, records, entries))
    }

    /// Where the next request will stand.
    pub fn position(&self) -> Position {
        *self.journal.next.lock()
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

    /// Makes a change durably. If that fails, the change may still be made later, in its place.
    pub(crate) fn change(&self, change: &Change) -> Result<(), StoreError> {
        self.sync_if_failing()?;
        self.write_change(self.journal.order.lock(), change)
    }

    /// Gives `change` the next place, releases the ordering lock, and waits until it is durable.
    fn write_change(
        &self,
        mut order: MutexGuard<'_, Order>,
        change: &Change,
    ) -> Result<(), StoreError> {
        let place = self.journal.place_change(&mut order, change);
        drop(order);
        let mark = place.mark;
        self.journal.chain.add(&self.key, place, change.encode(), None);
        self.write_until(mark)
    }

    /// If the last write failed, tries it again. Fails if the store is damaged or held.
    pub fn sync_if_failing(&self) -> Result<(), StoreError> {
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
        let Journal { chain, disk, written, writing, .. } = &self.journal;
        chain.wait_for(mark);
        let mut state = disk.lock();
        written.wait_while(&mut state, |state| state.writing && state.head.point.mark < mark);
        if state.head.point.mark >= mark {
            return Ok(());
        }
        state.writing = true;
        drop(state);

        // The frames are freed once the next writer can start.
        let mut frames = chain.take();
        let (head, result) = writing.time(|| self.write_frames(&mut frames));
        *disk.lock() = Disk { head, writing: false };
        written.notify_all();
        // What failed may have been only what came after.
        if head.point.mark >= mark { Ok(()) } else { result }
    }

    /// Writes `frames`, and queues again any that fail. Returns how far the disk has come.
    fn write_frames(&self, frames: &mut Vec<Frame>) -> (Head, Result<(), StoreError>) {
        let mut writer = self.writer.lock();
        let (result, head) = (writer.write(self, frames), writer.head);
        drop(writer);
        if result.is_err() {
            let unwritten = frames.drain(..).filter(|frame| head.point.is_before(&frame.point));
            self.journal.chain.put_back(unwritten);
        }
        let mut pending = self.journal.pending.write();
        pending.advance(head.point.mark);
        pending.failure = result.as_ref().err().filter(|e| !e.halts()).map(ToString::to_string);
        (head, result)
    }
}
