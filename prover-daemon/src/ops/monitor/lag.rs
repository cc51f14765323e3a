//! When the receipts that are not yet final were signed.
//!
//! The journal has no clock, so this is sampled. It is saved now and then, in `lag.json`, or else a
//! daemon that keeps restarting would never raise the alarm. Nothing but the alarm rests on the file.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

/// Requests that run within this many seconds of one another share a mark.
const GRAIN: f64 = 0.25;

/// The most marks in memory, and in the file. Merging two only ever makes receipts seem older.
const MAX_MARKS: usize = 4096;
const MAX_SAVED_MARKS: usize = 128;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Timeline {
    version: u32,
    marks: VecDeque<Mark>,
}

/// The requests after the mark before, up to `last`, ran at `at` or soon after.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Mark {
    last: u64,
    /// In seconds since 1970.
    at: f64,
}

impl Timeline {
    /// What was saved, as far as it fits a store with `executed` requests.
    pub fn resume(saved: Option<Self>, executed: u64) -> Self {
        let saved = saved.filter(|saved| saved.version == VERSION);
        let mut marks = saved.map(|saved| saved.marks).unwrap_or_default();
        marks.retain(|mark| mark.last <= executed);
        Self { version: VERSION, marks }
    }

    pub fn observe(&mut self, now: f64, executed: u64, finalised: u64) {
        while self.marks.pop_front_if(|mark| mark.last <= finalised).is_some() {}
        match self.marks.back_mut() {
            Some(mark) if mark.last >= executed => {}
            Some(mark) if now - mark.at < GRAIN => mark.last = executed,
            _ if executed > finalised => self.marks.push_back(Mark { last: executed, at: now }),
            _ => {}
        }
        if self.marks.len() > MAX_MARKS {
            *self = self.merged(MAX_MARKS / 2);
        }
    }

    /// The age of the request after `seq`, or 0 if there is none.
    pub fn age_after(&self, seq: u64, now: f64) -> f64 {
        let mark = self.marks.get(self.marks.partition_point(|mark| mark.last <= seq));
        mark.map_or(0.0, |mark| (now - mark.at).max(0.0))
    }

    pub fn to_save(&self) -> Self {
        self.merged(MAX_SAVED_MARKS)
    }

    fn merged(&self, most: usize) -> Self {
        let marks: Vec<_> = self.marks.iter().copied().collect();
        let runs = marks.chunks(marks.len().div_ceil(most).max(1));
        let marks = runs.map(|run| Mark { last: run[run.len() - 1].last, at: run[0].at }).collect();
        Self { version: VERSION, marks }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_receipt_ages_until_it_is_passed() {
        let mut timeline = Timeline::resume(None, 0);
        for (now, executed) in [(10.0, 0), (11.0, 5), (11.125, 6), (20.0, 9), (30.0, 9)] {
            timeline.observe(now, executed, 0);
        }
        let ages = [0, 5, 6, 8, 9].map(|proven| timeline.age_after(proven, 30.0));
        assert_eq!(ages, [19.0, 19.0, 10.0, 10.0, 0.0]);
        timeline.observe(31.0, 9, 9);
        assert!(timeline.marks.is_empty());
    }

    #[test]
    fn a_long_stall_takes_bounded_room_and_never_makes_a_receipt_younger() {
        let mut timeline = Timeline::resume(None, 0);
        (1..=20_000).for_each(|seq| timeline.observe(seq as f64, seq, 0));
        assert!(timeline.marks.len() <= MAX_MARKS);
        let saved = timeline.to_save();
        assert!(saved.marks.len() <= MAX_SAVED_MARKS);
        assert!((0..20_000).all(|seq| saved.age_after(seq, 20_000.0) >= (19_999 - seq) as f64));
    }

    #[test]
    fn format_1_is_read_but_for_requests_that_the_store_does_not_have() {
        let saved = r#"{"version":1,"marks":[{"last":4,"at":100.0},{"last":9,"at":150.0}]}"#;
        let timeline = Timeline::resume(serde_json::from_str(saved).ok(), 4);
        assert_eq!([0, 4].map(|proven| timeline.age_after(proven, 160.0)), [60.0, 0.0]);
    }
}
