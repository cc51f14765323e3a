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

mod chain;
mod pending;
mod stopwatch;
mod writer;

use std::mem;

use parking_lot::{Condvar, Mutex, RwLock};

use crate::{
    Commit, Result,
    database::Head,
    frame::{Change, Frame, Mark},
    layout::Values,
};
use chain::{Chain, Place};
use pending::Pending;

pub use stopwatch::SerialTimes;
pub(crate) use stopwatch::Stopwatch;
pub(crate) use writer::Writer;

/// Where the next request will stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JournalPosition {
    /// The request's sequence number, counted from 1.
    pub seq: u64,
    /// The request's epoch, counted from 1.
    pub epoch: u64,
    /// The last sequence number of the epoch before, or 0.
    pub last_seal: u64,
}

pub(crate) struct Journal {
    pub order: Mutex<Order>,
    /// It changes only under the ordering lock, and after `pending`. It is read without that lock.
    pub next: Mutex<JournalPosition>,
    pub pending: RwLock<Pending>,
    pub chain: Chain,
    disk: Mutex<Disk>,
    written: Condvar,
    pub ordering: Stopwatch,
    pub writing: Stopwatch,
}

/// What the ordering lock guards.
pub(crate) struct Order {
    /// The last place that was given out.
    pub end: Mark,
    /// The place of the last change to the records or the index that `pending` does not show.
    unseen: Mark,
}

struct Disk {
    head: Head,
    writing: bool,
}

impl Journal {
    pub fn new(head: Head) -> Self {
        let Head { point, epochs, last_seal } = head;
        Self {
            order: Mutex::new(Order { end: point.mark, unseen: Mark::default() }),
            next: Mutex::new(JournalPosition {
                seq: point.requests() + 1,
                epoch: epochs + 1,
                last_seal,
            }),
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
    pub fn place_requests<T>(
        &self,
        order: &mut Order,
        commits: &[Commit<T>],
    ) -> (Place, Option<Values>) {
        let mut pending = self.pending.write();
        let replaced = pending.add(order.end.seq + 1, commits);
        let replaced = (order.unseen <= pending.durable).then_some(replaced);
        drop(pending);
        let mark = Mark { seq: order.end.seq + commits.len() as u64, step: 0 };
        self.next.lock().seq = mark.seq + 1;
        (Place { previous: mem::replace(&mut order.end, mark), mark }, replaced)
    }

    /// Gives the next place to a change that is not a request.
    pub fn place_change(&self, order: &mut Order, change: &Change) -> Place {
        let mark = match change {
            Change::Adopt(seal, ..) => Mark { seq: seal.last, step: 0 },
            _ => Mark { step: order.end.step + 1, ..order.end },
        };
        if change.touches_requests_data() {
            order.unseen = mark;
        }
        if let Change::Seal(seal) | Change::SealWithoutSnapshot(seal) | Change::Adopt(seal, ..) =
            change
        {
            *self.next.lock() =
                JournalPosition { seq: seal.last + 1, epoch: seal.epoch + 1, last_seal: seal.last };
        }
        Place { previous: mem::replace(&mut order.end, mark), mark }
    }

    /// Where the disk stands.
    pub fn durable(&self) -> Head {
        self.disk.lock().head
    }

    /// Returns once the disk has reached `mark`. If no other thread takes it there, this one gives
    /// every queued frame to `write`, which returns how far the disk has come.
    pub fn write_until(
        &self,
        mark: Mark,
        write: impl FnOnce(&[Frame]) -> (Head, Result<()>),
    ) -> Result<()> {
        self.chain.wait_for(mark);
        let mut disk = self.disk.lock();
        self.written.wait_while(&mut disk, |disk| disk.writing && disk.head.point.mark < mark);
        if disk.head.point.mark >= mark {
            return Ok(());
        }
        disk.writing = true;
        drop(disk);

        // The frames are freed once the next writer can start.
        let mut frames = self.chain.take();
        let (head, result) = self.writing.time(|| {
            let (head, result) = write(&frames);
            if result.is_err() {
                self.chain.put_back(frames.drain(..).filter(|f| head.point.is_before(&f.point)));
            }
            let mut pending = self.pending.write();
            pending.advance(head.point.mark);
            pending.failure = result.as_ref().err().filter(|e| !e.halts()).map(ToString::to_string);
            (head, result)
        });
        *self.disk.lock() = Disk { head, writing: false };
        self.written.notify_all();
        // What failed may have been only what came after.
        if head.point.mark >= mark { Ok(()) } else { result }
    }
}
