//! Reading requests' entries back from the journal.

use std::{iter::Peekable, ops::RangeInclusive};

use crate::{
    Result, Store, StoreError,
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
