//! The scrub, which checks in steps the history that opening a store leaves unread.

use crate::{
    Point, Result, Scrubbed, Store, StoreError, Table,
    database::{Tally, is_read_on_opening},
    layout::{Family, JOURNAL},
};

/// About how much a scrub reads in one step.
const STEP_BYTES: usize = 1 << 20;

impl Store {
    /// Reads all that opening did not, while writes go on. Damage halts the store.
    ///
    /// It calls `go_on` between steps, and stops early if that returns false.
    pub fn scrub(&self, mut go_on: impl FnMut() -> bool) -> Result<()> {
        let (_, epochs) = self.durable();
        let families =
            Family::all().into_iter().filter(|family| !is_read_on_opening(*family, epochs));
        let names = families.clone().map(Family::name).chain([JOURNAL]);
        let total =
            self.with_database(|database| names.map(|name| database.estimate_entries(name)).sum())?;
        *self.scrubbed.lock() = Scrubbed { checked: 0, total, finished: false };

        let (mut at, end) = (Point::default(), self.end());
        // The index comes first: while a lost entry is not noticed, its reference can be used again.
        for family in families {
            if !self.scrub_family(family, &mut go_on).inspect_err(self.distrust(family))? {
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
    pub fn check(&self, table: Table) -> Result<()> {
        let (family, _writer) = (Family::Table(table), self.writer.lock());
        self.read(family, |database| database.verify(family).map(drop))
            .inspect_err(self.distrust(family))
    }

    /// Returns a function that closes `family` to readers if an error shows it to be damaged.
    fn distrust(&self, family: Family) -> impl Fn(&StoreError) {
        move |error| {
            if matches!(error, StoreError::Damaged(_)) {
                self.altered.write().push(family);
            }
        }
    }

    /// How far the latest scrub has come.
    pub fn scrubbed(&self) -> Scrubbed {
        *self.scrubbed.lock()
    }

    /// Reads a family as it stands now. Returns whether it came to the end.
    fn scrub_family(&self, family: Family, go_on: &mut impl FnMut() -> bool) -> Result<bool> {
        let (moment, mut tally) = (self.keep_moment()?, Tally::new(family));
        while tally.next.is_some() {
            self.renew_moment(moment)?;
            let count = self.with_database(|database| {
                let read = |options| tally.read(database, STEP_BYTES, options);
                database.db.reading(Some(moment), read)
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
