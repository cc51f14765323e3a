//! Reading requests' entries and writes back from the journal.

use std::{collections::BTreeMap, iter::Peekable, ops::RangeInclusive};

use crate::{
    Key, Record, Result, Store, StoreError,
    frame::{Change, Frame, Mark},
};

/// About the most that [`Store::written`] reads while it holds the store's locks. Once a pruning or a
/// reopening waits for one of them, so does every other reader.
const STEP_BYTES: usize = 1 << 20;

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
        let mut from = Mark { seq: *range.start(), step: 0 };
        let (mut records, mut wanted) = (BTreeMap::new(), range.peekable());
        while wanted.peek().is_some() {
            from = self.add_written(from, &mut wanted, &mut records)?;
        }
        Ok(records)
    }

    /// Adds to `records` what the next requests `wanted` wrote, from about [`STEP_BYTES`] of the frames
    /// at `from`. Returns where to go on.
    fn add_written(
        &self,
        mut from: Mark,
        wanted: &mut Peekable<RangeInclusive<u64>>,
        records: &mut BTreeMap<Key, Record>,
    ) -> Result<Mark> {
        let pruned = self.pruned.read();
        if let Some(&seq) = wanted.peek().filter(|seq| **seq <= pruned.requests()) {
            return Err(StoreError::Pruned(seq));
        }
        self.with_database(|database| {
            let (mut frames, mut bytes) = (database.frames_from(from), 0);
            while let Some(&next) = wanted.peek().filter(|_| bytes < STEP_BYTES) {
                let frame = frames.next().transpose()?;
                let frame = frame.filter(|frame| frame.previous.requests() < next);
                let frame = frame.ok_or(StoreError::Journal("a part of it is missing"))?;
                let Mark { seq, step } = frame.point.mark;
                (from, bytes) = (Mark { seq, step: step + 1 }, bytes + frame.bytes.len());
                if step > 0 {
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
            Ok(from)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Commit, StoreKey, Table};

    #[test]
    fn a_long_epoch_is_read_in_bounded_steps_that_miss_no_frame() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::create(folder.path(), &StoreKey::new(&[0; 32])).unwrap();
        let value = |seq: u8| vec![seq; if seq < 3 { STEP_BYTES } else { 1 }];
        for seq in 1..=4 {
            let records = vec![([seq; 32], value(seq))];
            let commit: Commit = Commit { records, ..Commit::default() };
            store.append(store.lock([]), |_| Ok::<_, ()>(vec![commit])).unwrap();
            store.put(&[(Table::Notes, vec![seq], vec![0; STEP_BYTES])]).unwrap();
        }

        // Frames that hold no request count towards a step too.
        let (mut wanted, mut records) = ((1..=4).peekable(), BTreeMap::new());
        let mut from = Mark { seq: 1, step: 0 };
        for count in [1, 1, 2, 2, 3, 4] {
            from = store.add_written(from, &mut wanted, &mut records).unwrap();
            assert_eq!(records.len(), count);
        }
        let record = |seq: u8| ([seq; 32], Record { time: seq.into(), value: value(seq) });
        assert!(store.written(1..=4).unwrap().into_iter().eq((1..=4).map(record)));
    }
}
