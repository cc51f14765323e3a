//! Checking that a store is as it was written: the state on opening, and the history while it runs.
//!
//! A tag shows on every read that a value was once written. Only a family's whole sum shows that none
//! is missing or has been put back to an older one. So the families on which a signature rests are
//! read whole on opening. The others grow with the requests, and a *scrub* reads them in steps.

use std::{io, thread};

use rocksdb::ReadOptions;

use super::{Database, Head};
use crate::{
    Point, Result, StoreError, Table,
    layout::{Family, Sums},
};

/// The most seals that an opening reads. A service that seals every second has as many in 12 days.
const MAX_SEALS_ON_OPENING: u64 = 1 << 20;

/// Whether opening a store of this many `epochs` reads all of `family`. It reads the state, the work
/// in progress, and 16 bytes for each epoch. No seal is ever replaced, and a missing seal is an error
/// where it is needed, so a long history of seals is left to the scrub.
pub(crate) fn is_read_on_opening(family: Family, epochs: u64) -> bool {
    match family {
        Family::Records | Family::Table(Table::Chunks) => true,
        Family::Seals => epochs <= MAX_SEALS_ON_OPENING,
        Family::Table(_) => false,
    }
}

impl Database {
    /// Checks the database, whose journal runs from `pruned` to its head. With the `stored` sums it
    /// reads only [some families](is_read_on_opening) and the last frame, and without them everything.
    ///
    /// Returns each family's sum. Even if it fails, it removes the sound families from `doubtful`.
    pub fn check(
        &self,
        pruned: Point,
        Head { point: end, epochs, .. }: Head,
        stored: Option<Sums>,
        doubtful: &mut Vec<Family>,
    ) -> Result<Sums> {
        let sum = |family: Family| match stored {
            Some(sums) if !is_read_on_opening(family, epochs) => Ok(sums[family.number()]),
            _ => self.verify(family),
        };
        let start = if stored.is_some() { end } else { pruned };
        let (journal, families) = thread::scope(|scope| {
            let families = Family::all().map(|family| scope.spawn(move || sum(family)));
            let journal = self.follow_journal(start, end, usize::MAX);
            let journal = journal.and_then(|_| self.require_last_frame(end));
            (journal, families.map(|thread| thread.join().expect("reading does not panic")))
        });
        doubtful.retain(|family| families[family.number()].is_err());
        // Damage to the journal comes first, since it decides the remedy.
        journal?;
        let sums: Vec<_> = families.into_iter().collect::<Result<_, _>>()?;
        Ok(sums.try_into().expect("each family has a sum"))
    }

    /// Reads a whole family, and returns its sum if that is the one that the head was written with.
    pub fn verify(&self, family: Family) -> Result<u128> {
        let mut tally = Tally::new(family);
        tally.read(self, usize::MAX, ReadOptions::default())?;
        Ok(tally.sum)
    }

    fn require_last_frame(&self, end: Point) -> Result<()> {
        let mut last = self.frames_from(end.mark).map(|frame| frame.map(|frame| frame.point));
        match (last.next().transpose()?, last.next().transpose()?) {
            (None, _) if end == Point::default() => Ok(()),
            (Some(point), None) if point == end => Ok(()),
            (None, _) => Err(StoreError::Journal("its last part is altered or missing")),
            (Some(_), None) => Err(FOREIGN_FRAME),
            (Some(_), Some(_)) => Err(StoreError::Damaged("its head has been altered")),
        }
    }

    /// Follows the journal's chain from `at` towards `end`, for about `limit` bytes. Returns where it
    /// stopped, and how many frames it read.
    pub fn follow_journal(&self, mut at: Point, end: Point, limit: usize) -> Result<(Point, u64)> {
        let (mut frames, mut count, mut bytes) = (self.frames(at, end.mark), 0, 0);
        while at.is_before(&end) && bytes < limit {
            let frame = match frames.next().expect("they reach their goal or end in an error") {
                Err(StoreError::Forked) => return Err(FOREIGN_FRAME),
                frame => frame?,
            };
            (at, count, bytes) = (frame.point, count + 1, bytes + frame.bytes.len());
        }
        if at == end || at.is_before(&end) { Ok((at, count)) } else { Err(FOREIGN_FRAME) }
    }

    pub fn estimate_entries(&self, family: &str) -> Result<u64> {
        let property = rocksdb::properties::ESTIMATE_NUM_KEYS;
        Ok(self.db.property_int_value_cf(self.handle(family), property)?.unwrap_or(0))
    }
}

const FOREIGN_FRAME: StoreError = StoreError::Journal("a frame is from another history");

/// A family's sum, as far as the family has been read.
pub(crate) struct Tally {
    family: Family,
    sum: u128,
    /// The first key that has not been read, if there is one.
    pub next: Option<Vec<u8>>,
    /// Where the journal ended in what has been read.
    point: Option<Point>,
}

impl Tally {
    pub fn new(family: Family) -> Self {
        Self { family, sum: 0, next: Some(Vec::new()), point: None }
    }

    /// Reads about `limit` more bytes, and returns how many values they held. At the family's end, it
    /// fails unless the sum is the one that the head was written with.
    pub fn read(
        &mut self,
        database: &Database,
        limit: usize,
        mut options: ReadOptions,
    ) -> Result<u64> {
        let (family, Some(start)) = (self.family, &self.next) else { return Ok(0) };
        let (head, checks) = database.head_with(&options)?;
        // After the database is opened again, another moment can have the same number.
        if *self.point.get_or_insert(head.point) != head.point {
            return Err(io::Error::other("a moment is no longer kept").into());
        }

        options.fill_cache(false);
        let mut entries = database.db.raw_iterator_cf_opt(database.handle(family.name()), options);
        let (mut count, mut bytes) = (0, 0);
        entries.seek(start);
        while let Some((key, stored)) = entries.item().filter(|_| bytes < limit) {
            self.sum = self.sum.wrapping_add(database.authentic(family, key, stored)?.1);
            (count, bytes) = (count + 1, bytes + key.len() + stored.len());
            entries.next();
        }
        entries.status()?;
        self.next = entries.key().map(<[u8]>::to_vec);

        let check = database.key.check(family, self.sum, &head.point.hash);
        if self.next.is_none() && check != checks[family.number()] {
            return Err(StoreError::Damaged(family.complaint()));
        }
        Ok(count)
    }
}
