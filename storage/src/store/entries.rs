//! Reading requests' entries and writes back from the journal.

use std::{collections::BTreeMap, iter::Peekable, ops::RangeInclusive};

use crate::{
    Key, Record, Result, Store, StoreError,
    frame::{Change, Frame, Mark},
};

impl Store {
    /// The journal's entries for `range`, all of which have to be durable. Those that are pruned come
    /// from the archive.
    pub fn entries(&self, range: RangeInclusive<u64>) -> Result<Vec<Vec<u8>>> {
        let (mut entries, mut wanted) = (Vec::new(), range.peekable());
        while let Some(entry) = wanted.peek().and_then(|&seq| self.long_frames.entry(seq)) {
            entries.extend(wanted.next().map(|_| entry));
        }
        while let Some(&seq) = wanted.peek() {
            let pruned = self.pruned.read();
            if (1..=pruned.requests()).contains(&seq) {
                drop(pruned);
                match self.take(&self.pruned_frame(seq)?, &mut wanted, &mut entries)? {
                    true => continue,
                    false => break,
                }
            }
            self.with_database(|database| {
                // A frame is stored under its last request, so the first one found holds `seq`.
                let mut frames = database.frames_from(Mark { seq, step: 0 });
                while wanted.peek().is_some() {
                    let Some(frame) = frames.next().transpose()? else { break };
                    if frame.point.mark.step == 0
                        && !self.take(&frame, &mut wanted, &mut entries)?
                    {
                        break;
                    }
                }
                Ok(())
            })?;
            break;
        }
        wanted.peek().map_or(Ok(entries), |_| Err(StoreError::Damaged("a gap in the journal")))
    }

    /// The last record that the requests of `range` wrote under each key. It reads only their frames,
    /// which have to be durable and not pruned.
    pub fn written(&self, range: RangeInclusive<u64>) -> Result<BTreeMap<Key, Record>> {
        let (mut records, mut wanted) = (BTreeMap::new(), range.peekable());
        let pruned = self.pruned.read();
        let Some(&seq) = wanted.peek() else { return Ok(records) };
        if seq <= pruned.requests() {
            return Err(StoreError::Pruned(seq));
        }
        self.with_database(|database| {
            let mut frames = database.frames_from(Mark { seq, step: 0 });
            while let Some(&next) = wanted.peek() {
                let frame = frames.next().transpose()?;
                let frame = frame.filter(|frame| frame.previous.requests() < next);
                let frame = frame.ok_or(StoreError::Journal("a part of it is missing"))?;
                if frame.point.mark.step > 0 {
                    continue;
                }
                let Change::Requests(commits) = frame.change()? else { continue };
                for (time, commit) in (frame.previous.requests() + 1..).zip(commits) {
                    if wanted.next_if_eq(&time).is_some() {
                        let timed = |(key, value)| (key, Record { time, value });
                        records.extend(commit.records.into_iter().map(timed));
                    }
                }
            }
            Ok(records)
        })
    }

    /// Adds to `entries` the next ones `wanted` that `frame` has. Returns whether it had any.
    fn take(
        &self,
        frame: &Frame,
        wanted: &mut Peekable<RangeInclusive<u64>>,
        entries: &mut Vec<Vec<u8>>,
    ) -> Result<bool> {
        let Change::Requests(commits) = frame.change()? else { return Ok(false) };
        let (first, before) = (frame.previous.requests() + 1, entries.len());
        self.long_frames.keep(first, &commits);
        for (seq, commit) in (first..).zip(commits) {
            entries.extend(wanted.next_if_eq(&seq).map(|_| commit.entry));
        }
        Ok(entries.len() > before)
    }
}
