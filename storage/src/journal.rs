//! The order of requests, and group commit.
//!
//! [`Store::append`] gives a request its place and queues its writes, which later requests can read
//! at once. Whoever then needs them to be durable, and finds nobody writing, writes the whole queue
//! with one fsync. A write that fails stays queued, and the next caller tries it again.

use std::{
    collections::{HashMap, VecDeque},
    ops::RangeInclusive,
};

use parking_lot::{Condvar, Mutex, RwLock};
use rocksdb::{DB, Direction, IteratorMode, WriteBatch};

use crate::{
    Entry, Key, Record, Seal, Store, StoreError, Table,
    store::{JOURNAL, RECORDS, SEALS, family, number},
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

/// All that one request writes.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    /// New values. Their time is the request's sequence number.
    pub records: Vec<(Key, Vec<u8>)>,
    /// Entries for [`Table::Index`].
    pub index: Vec<Entry>,
    /// The journal entry.
    pub entry: Vec<u8>,
}

enum Queued {
    Commit(u64, Commit),
    Seal(Seal),
}

pub(crate) struct Journal {
    order: Mutex<Order>,
    pending: RwLock<Pending>,
    disk: Mutex<Disk>,
    written: Condvar,
}

struct Order {
    next: Position,
    queue: VecDeque<Queued>,
}

/// What the queue will write, with the sequence number that wrote it last.
#[derive(Default)]
struct Pending {
    records: HashMap<Key, Record>,
    index: HashMap<Vec<u8>, (u64, Vec<u8>)>,
}

#[derive(Clone, Copy)]
struct Disk {
    seq: u64,
    epochs: u64,
    writing: bool,
}

impl Journal {
    pub fn recover(db: &DB) -> Result<Self, StoreError> {
        let last = |name| db.iterator_cf(family(db, name), IteratorMode::End).next().transpose();
        let seq = last(JOURNAL)?.map_or(Ok(0), |(key, _)| number(&key))?;
        let seal =
            last(SEALS)?.map(|(key, value)| Seal::decode(number(&key)?, &value)).transpose()?;
        let (epochs, last_seal) = seal.map_or((0, 0), |seal| (seal.epoch, seal.last));
        let next = Position { seq: seq + 1, epoch: epochs + 1, last_seal };
        Ok(Self {
            order: Mutex::new(Order { next, queue: VecDeque::new() }),
            pending: RwLock::default(),
            disk: Mutex::new(Disk { seq, epochs, writing: false }),
            written: Condvar::new(),
        })
    }

    pub fn pending_record(&self, key: &Key) -> Option<Record> {
        self.pending.read().records.get(key).cloned()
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

    /// The same for consecutive positions, of which it returns the first. No seal comes between
    /// them, and they reach the disk together or not at all.
    pub fn append_all<E>(
        &self,
        run: impl FnOnce(Position) -> Result<Vec<Commit>, E>,
    ) -> Result<u64, E> {
        let mut order = self.journal.order.lock();
        let (first, commits) = (order.next.seq, run(order.next)?);
        let mut pending = self.journal.pending.write();
        for (seq, commit) in (first..).zip(commits) {
            for (key, value) in &commit.records {
                pending.records.insert(*key, Record { time: seq, value: value.clone() });
            }
            for (key, value) in &commit.index {
                pending.index.insert(key.clone(), (seq, value.clone()));
            }
            order.queue.push_back(Queued::Commit(seq, commit));
            order.next.seq += 1;
        }
        Ok(first)
    }

    /// Returns once every request up to `seq` is on the disk.
    pub fn sync(&self, seq: u64) -> Result<(), StoreError> {
        let seq = seq.min(self.position().seq - 1);
        self.write_until(|disk| disk.seq >= seq)
    }

    /// Returns once every request and seal so far is on the disk.
    pub fn sync_all(&self) -> Result<(), StoreError> {
        let Position { seq, epoch, .. } = self.position();
        self.write_until(|disk| disk.seq + 1 >= seq && disk.epochs + 1 >= epoch)
    }

    /// Ends the open epoch, if it has a request. Returns the latest seal, once that is durable.
    pub fn seal(&self, sealed_at: u64) -> Result<Option<Seal>, StoreError> {
        let mut order = self.journal.order.lock();
        let Position { seq, epoch, last_seal } = order.next;
        if seq - 1 > last_seal {
            order.queue.push_back(Queued::Seal(Seal { epoch, last: seq - 1, sealed_at }));
            order.next = Position { seq, epoch: epoch + 1, last_seal: seq - 1 };
        }
        let latest = order.next.epoch - 1;
        drop(order);
        self.write_until(|disk| disk.epochs >= latest)?;
        self.seal_of(latest)
    }

    /// Where the next request will stand.
    pub fn position(&self) -> Position {
        self.journal.order.lock().next
    }

    /// The last durable sequence number, and the number of durable seals. No seal that is still to
    /// come lies before that sequence number.
    pub fn durable(&self) -> (u64, u64) {
        let disk = self.journal.disk.lock();
        (disk.seq, disk.epochs)
    }

    /// The latest entry of [`Table::Index`] under `key`, which may not be durable yet.
    pub fn latest_index(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        let pending = self.journal.pending.read().index.get(key).map(|(_, value)| value.clone());
        pending.map_or_else(|| self.get(Table::Index, key), |value| Ok(Some(value)))
    }

    /// The journal's entries for `range`, all of which have to be durable.
    pub fn entries(&self, range: RangeInclusive<u64>) -> Result<Vec<Vec<u8>>, StoreError> {
        let start = range.start().to_be_bytes();
        let mode = IteratorMode::From(&start, Direction::Forward);
        let mut stored = self.db.iterator_cf(family(&self.db, JOURNAL), mode);
        let entry = |seq: u64| match stored.next().transpose()? {
            Some((key, entry)) if *key == seq.to_be_bytes() => Ok(entry.into()),
            _ => Err(StoreError::Damaged("a gap in the journal")),
        };
        range.map(entry).collect()
    }

    /// Runs `action` while nobody writes the queue.
    pub(crate) fn as_writer<T>(&self, action: impl FnOnce() -> T) -> T {
        self.as_writer_unless(|_| false, action).expect("never skipped")
    }

    fn as_writer_unless<T>(
        &self,
        done: impl Fn(&Disk) -> bool,
        action: impl FnOnce() -> T,
    ) -> Option<T> {
        let Journal { disk, written, .. } = &self.journal;
        let mut state = disk.lock();
        written.wait_while(&mut state, |state| state.writing && !done(state));
        if done(&state) {
            return None;
        }
        state.writing = true;
        drop(state);
        let output = action();
        disk.lock().writing = false;
        written.notify_all();
        Some(output)
    }

    fn write_until(&self, done: impl Fn(&Disk) -> bool) -> Result<(), StoreError> {
        let write_queue = || {
            let mut queue = std::mem::take(&mut self.journal.order.lock().queue);
            self.write_all(&mut queue).inspect_err(|_| {
                let mut order = self.journal.order.lock();
                queue.append(&mut order.queue);
                order.queue = queue;
            })
        };
        self.as_writer_unless(done, write_queue).unwrap_or(Ok(()))
    }

    /// Takes from `queue` only what has been written.
    fn write_all(&self, queue: &mut VecDeque<Queued>) -> Result<(), StoreError> {
        while let Some(front) = queue.front() {
            if let Queued::Seal(seal) = front {
                self.write_seal(seal)?;
                self.journal.disk.lock().epochs = seal.epoch;
                queue.pop_front();
                continue;
            }
            let commits = queue.iter().map_while(|queued| match queued {
                Queued::Commit(seq, commit) => Some((*seq, commit)),
                Queued::Seal(_) => None,
            });
            let commits: Vec<_> = commits.collect();
            self.write_commits(&commits)?;
            queue.drain(..commits.len());
        }
        Ok(())
    }

    fn write_commits(&self, commits: &[(u64, &Commit)]) -> Result<(), StoreError> {
        let [records, index, journal] =
            [RECORDS, Table::Index.name(), JOURNAL].map(|name| family(&self.db, name));
        let mut batch = WriteBatch::default();
        for &(seq, commit) in commits {
            for (key, value) in &commit.records {
                batch.put_cf(records, key, Record { time: seq, value: value.clone() }.encode());
            }
            commit.index.iter().for_each(|(key, value)| batch.put_cf(index, key, value));
            batch.put_cf(journal, seq.to_be_bytes(), &commit.entry);
        }
        self.write(batch)?;

        let last = commits[commits.len() - 1].0;
        let mut pending = self.journal.pending.write();
        pending.records.retain(|_, record| record.time > last);
        pending.index.retain(|_, (seq, _)| *seq > last);
        drop(pending);
        self.journal.disk.lock().seq = last;
        self.journal.written.notify_all();
        Ok(())
    }
}
