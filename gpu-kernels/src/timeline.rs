//! Timing a card's work by its own clock, stage by stage.

use std::ops::AddAssign;
use std::time::Duration;

use crate::card::Stream;
use crate::{Card, Error, ffi};

/// A part of a proof's work on the card. sppark's MSM counts wholly as its query's stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Evaluating the linear forms, and gathering rows and scalars.
    Sparse,
    /// The six NTTs and the pointwise steps between them.
    Quotient,
    /// Sorting the digits of all three MSMs.
    Sort,
    /// Accumulating the buckets of H and L, and of the early bases in a commitment.
    Hl,
    /// Accumulating the buckets of A.
    A,
    /// Accumulating the buckets of B, in G2.
    B,
    /// Merging and reducing the buckets of all three MSMs.
    Reduce,
}

impl Stage {
    /// Every stage, in the order in which a proof first reaches it.
    pub const ALL: [Self; 7] =
        [Self::Sparse, Self::Quotient, Self::Sort, Self::Hl, Self::A, Self::B, Self::Reduce];

    /// The stage's name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sparse => "sparse products",
            Self::Quotient => "quotient",
            Self::Sort => "sorts",
            Self::Hl => "H and L",
            Self::A => "A",
            Self::B => "B",
            Self::Reduce => "bucket reduction",
        }
    }
}

/// The time that a card has spent in each [`Stage`] of some proofs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StageTimes {
    proofs: u64,
    times: [Duration; Stage::ALL.len()],
}

impl StageTimes {
    /// How many proofs were timed.
    pub fn proofs(&self) -> u64 {
        self.proofs
    }

    /// The total time that the timed proofs spent in one stage.
    pub fn of(&self, stage: Stage) -> Duration {
        self.times[stage as usize]
    }

    /// These times, as those of a commitment: part of a proof that is counted when it ends.
    pub(crate) fn of_first_round(self) -> Self {
        Self { proofs: 0, ..self }
    }

    pub(crate) fn count(&mut self, stage: Stage, time: Duration) {
        self.times[stage as usize] += time;
    }

    /// The total time that the timed proofs spent in all stages.
    pub fn total(&self) -> Duration {
        self.times.iter().sum()
    }
}

impl AddAssign for StageTimes {
    fn add_assign(&mut self, more: Self) {
        self.proofs += more.proofs;
        self.times.iter_mut().zip(more.times).for_each(|(time, more)| *time += more);
    }
}

/// A mark in a stream's work, at which the card notes the time.
pub(crate) struct Event {
    device: i32,
    handle: ffi::Handle,
}

impl Event {
    pub fn new(card: &Card) -> Result<Self, Error> {
        let mut handle = ffi::Handle::default();
        // SAFETY: the pointer is to a live handle.
        unsafe { ffi::sumac_event_create(card.id(), &mut handle) }.check()?;
        Ok(Self { device: card.id(), handle })
    }

    /// Moves the mark to the end of the work that is now queued on `stream`.
    pub fn record(&mut self, stream: &Stream) -> Result<(), Error> {
        // SAFETY: the stream and the event are live.
        unsafe { ffi::sumac_event_record(stream.handle(), self.handle) }.check()
    }

    /// Sleeps until the card passes the mark. Later work on the stream is not waited for.
    pub fn wait(&self) -> Result<(), Error> {
        // SAFETY: the event is live.
        unsafe { ffi::sumac_event_wait(self.device, self.handle) }.check()
    }

    /// The time between two marks that the card has passed.
    fn since(&self, earlier: &Self) -> Result<Duration, Error> {
        let mut millis = 0.0;
        // SAFETY: both events are live, and the pointer is to a live float.
        unsafe { ffi::sumac_event_elapsed(self.device, earlier.handle, self.handle, &mut millis) }
            .check()?;
        Ok(Duration::try_from_secs_f32(millis / 1000.0).unwrap_or_default())
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is live, and is not used again.
        let _ = unsafe { ffi::sumac_event_destroy(self.device, self.handle) };
    }
}

/// Divides a stretch of the work on a card's stream into stages.
pub(crate) struct Timeline {
    card: Card,
    /// Stage `i` lies between events `i` and `i + 1`. Spare events wait to be used again.
    events: Vec<Event>,
    stages: Vec<Stage>,
}

impl Timeline {
    pub fn new(card: &Card) -> Result<Self, Error> {
        Ok(Self { card: card.clone(), events: vec![Event::new(card)?], stages: Vec::new() })
    }

    /// Forgets the last stretch, and begins another after the work that is now queued.
    pub fn start(&mut self) -> Result<(), Error> {
        self.stages.clear();
        self.events[0].record(self.card.stream())
    }

    /// Counts the work that has been queued since the last mark as `stage`.
    pub fn mark(&mut self, stage: Stage) -> Result<(), Error> {
        let next = self.stages.len() + 1;
        if next == self.events.len() {
            self.events.push(Event::new(&self.card)?);
        }
        self.events[next].record(self.card.stream())?;
        self.stages.push(stage);
        Ok(())
    }

    /// Sleeps until the card passes the last mark, and gives the stretch as one proof's times.
    pub fn wait(&self) -> Result<StageTimes, Error> {
        self.events[self.stages.len()].wait()?;
        let mut proof = StageTimes { proofs: 1, ..StageTimes::default() };
        for (&stage, ends) in self.stages.iter().zip(self.events.windows(2)) {
            proof.count(stage, ends[1].since(&ends[0])?);
        }
        Ok(proof)
    }
}
