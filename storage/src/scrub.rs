//! Checking that a store is as it was written: the state on opening, and the history while it runs.
//!
//! A tag shows on every read that a value was once written. Only a family's whole sum shows that none
//! is missing or has been put back to an older one. So the families on which a signature rests are
//! read whole on opening. The others grow with the requests, and a *scrub* reads them in steps.

use std::{io, thread};

use rocksdb::ReadOptions;
use serde::{Deserialize, Serialize};

use crate::{
    Point, Store, StoreError, Table,
    database::{Database, Family, JOURNAL, Sums},
};

/// What is read on opening: the state, the work in progress, and 16 bytes for each epoch.
const ON_OPENING: [Family; 3] = [Family::Records, Family::Seals, Family::Table(Table::Chunks)];

/// About how much a scrub reads in one step.
const STEP_BYTES: usize = 1 << 20;

/// How far a scrub has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scrubbed {
    /// The values and frames that it has read.
    pub checked: u64,
    /// An estimate of how many there are. Once it has finished, it is `checked`.
    pub total: u64,
    /// Whether it has read them all, and found them sound.
    pub finished: bool,
}

/// What opening a database has found: the sum of each family, or why it is not sound.
pub(crate) struct Findings {
    pub journal: Result<(), StoreError>,
    pub families: [Result<u128, StoreError>; 8],
}

impl Database {
    /// Checks the database, whose journal runs from `pruned` to `end`. With the `stored` sums it reads
    /// only the families of [`ON_OPENING`] and the last frame, and without them it reads everything.
    pub fn check(&self, pruned: Point, end: Point, stored: Option<Sums>) -> Findings {
        let sum = |family: Family| match stored {
            Some(sums) if !ON_OPENING.contains(&family) => Ok(sums[family.number()]),
            _ => self.verify(family),
        };
        let start = if stored.is_some() { end } else { pruned };
        thread::scope(|scope| {
            let families = Family::all().map(|family| scope.spawn(move || sum(family)));
            let journal = self.follow_journal(start, end, usize::MAX);
            Findings {
                journal: journal.and_then(|_| self.require_last_frame(end)),
                families: families.map(|thread| thread.join().expect("reading does not panic")),
            }
        })
    }

    /// Reads a whole family, and returns its sum if that is the one that the head was written with.
    pub fn verify(&self, family: Family) -> Result<u128, StoreError> {
        let mut tally = Tally::new(family);
        tally.read(self, usize::MAX, ReadOptions::default())?;
        Ok(tally.sum)
    }

    fn require_last_frame(&self, end: Point) -> Result<(), StoreError> {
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
    fn follow_journal(
        &self,
        mut at: Point,
        end: Point,
        limit: usize,
    ) -> Result<(Point, u64), StoreError> {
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

    fn estimate_entries(&self, family: &str) -> Result<u64, StoreError> {
        let property = rocksdb::properties::ESTIMATE_NUM_KEYS;
        Ok(self.db.property_int_value_cf(self.handle(family), property)?.unwrap_or(0))
    }
}

const FOREIGN_FRAME: StoreError = StoreError::Journal("a frame is from another history");

/// A family's sum, as far as the family has been read.
struct Tally {
    family: Family,
    sum: u128,
    /// The first key that has not been read, if there is one.
    next: Option<Vec<u8>>,
    /// Where the journal ended in what has been read.
    point: Option<Point>,
}

impl Tally {
    fn new(family: Family) -> Self {
        Self { family, sum: 0, next: Some(Vec::new()), point: None }
    }

    /// Reads about `limit` more bytes, and returns how many values they held. At the family's end, it
    /// fails unless the sum is the one that the head was written with.
    fn read(
        &mut self,
        database: &Database,
        limit: usize,
        mut options: ReadOptions,
    ) -> Result<u64, StoreError> {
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
            return Err(family.altered());
        }
        Ok(count)
    }
}

impl Store {
    /// Reads all that opening did not, while writes go on. Damage halts the store.
    ///
    /// It calls `go_on` between steps, and stops early if that returns false.
    pub fn scrub(&self, mut go_on: impl FnMut() -> bool) -> Result<(), StoreError> {
        let families = Family::all().into_iter().filter(|family| !ON_OPENING.contains(family));
        let names = families.clone().map(Family::name).chain([JOURNAL]);
        let total =
            self.with_database(|database| names.map(|name| database.estimate_entries(name)).sum())?;
        *self.scrubbed.lock() = Scrubbed { checked: 0, total, finished: false };

        let (mut at, end) = (Point::default(), self.end());
        // The index comes first: while a lost entry is not noticed, its reference can be used again.
        for family in families {
            let scrubbed = self.scrub_family(family, &mut go_on);
            if matches!(scrubbed, Err(StoreError::Damaged(_))) {
                self.altered.write().push(family);
            }
            if !scrubbed? {
                return Ok(());
            }
        }
        while at.is_before(&end) {
            let pruned = self.pruned.read();
            at = if at.is_before(&pruned) { *pruned } else { at };
            if !at.is_before(&end) {
                break;
            }
            let count;
            (at, count) =
                self.with_database(|database| database.follow_journal(at, end, STEP_BYTES))?;
            drop(pruned);
            self.count_scrubbed(count);
            if !go_on() {
                return Ok(());
            }
        }
        let mut scrubbed = self.scrubbed.lock();
        (scrubbed.total, scrubbed.finished) = (scrubbed.checked, true);
        Ok(())
    }

    /// Checks one table now, and holds up writes meanwhile. Damage halts the store.
    pub fn check(&self, table: Table) -> Result<(), StoreError> {
        let (family, _writer) = (Family::Table(table), self.writer.lock());
        let checked = self.read(family, |database| database.verify(family));
        if matches!(checked, Err(StoreError::Damaged(_))) {
            self.altered.write().push(family);
        }
        checked.map(drop)
    }

    /// How far the latest scrub has come.
    pub fn scrubbed(&self) -> Scrubbed {
        *self.scrubbed.lock()
    }

    /// Reads a family as it stands now. Returns whether it came to the end.
    fn scrub_family(
        &self,
        family: Family,
        go_on: &mut impl FnMut() -> bool,
    ) -> Result<bool, StoreError> {
        let (moment, mut tally) = (self.keep_moment()?, Tally::new(family));
        while tally.next.is_some() {
            self.renew_moment(moment)?;
            let count = self.with_database(|database| {
                database
                    .db
                    .reading(Some(moment), |options| tally.read(database, STEP_BYTES, options))
            })?;
            self.count_scrubbed(count);
            if !go_on() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn count_scrubbed(&self, count: u64) {
        let mut scrubbed = self.scrubbed.lock();
        scrubbed.checked += count;
        scrubbed.total = scrubbed.total.max(scrubbed.checked);
    }
}
