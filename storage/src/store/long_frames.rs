//! A cache of the entries of long frames.

use std::collections::VecDeque;

use parking_lot::RwLock;

use crate::Commit;

/// A frame of this many requests is long. To read one entry of a frame is to read all of it, so the
/// entries of the last few long frames that were read are kept.
const LONG_FRAME: usize = 64;
const LONG_FRAMES_KEPT: usize = 8;

/// The entries of each long frame that is kept, with its first sequence number.
#[derive(Default)]
pub(crate) struct LongFrames(RwLock<VecDeque<(u64, Vec<Vec<u8>>)>>);

impl LongFrames {
    pub fn entry(&self, seq: u64) -> Option<Vec<u8>> {
        let frames = self.0.read();
        frames
            .iter()
            .find_map(|(first, entries)| entries.get(seq.checked_sub(*first)? as usize))
            .cloned()
    }

    pub fn keep(&self, first: u64, commits: &[Commit]) {
        if commits.len() >= LONG_FRAME && self.entry(first).is_none() {
            let entries = commits.iter().map(|commit| commit.entry.clone()).collect();
            let mut frames = self.0.write();
            frames.truncate(LONG_FRAMES_KEPT - 1);
            frames.push_front((first, entries));
        }
    }
}
