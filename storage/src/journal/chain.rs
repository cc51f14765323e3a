//! The queue between the ordering lock and the writer.
//!
//! A change gets its [`Place`] under the ordering lock, and is encoded after that lock is released.
//! Changes therefore arrive here in any order. Each becomes a frame once the one before it has,
//! because its hash covers that frame's. The writer is given only frames, so it never sees a gap.

use std::{collections::BTreeMap, mem};

use parking_lot::{Condvar, Mutex};

use super::stopwatch::Stopwatch;
use crate::{
    Point, StoreKey,
    frame::{Frame, Mark},
    layout::Weighed,
};

/// A change's place in the order.
#[must_use = "nothing after this place is written until its change is added to the chain"]
pub(crate) struct Place {
    pub previous: Mark,
    pub mark: Mark,
}

pub(crate) struct Chain {
    links: Mutex<Links>,
    grown: Condvar,
    pub chaining: Stopwatch,
}

struct Links {
    /// The end of the last frame that was made.
    end: Point,
    /// The frames that the writer has not taken.
    frames: Vec<Frame>,
    /// Changes that wait for an earlier one, each under the mark before its own.
    waiting: BTreeMap<Mark, Unlinked>,
}

struct Unlinked {
    mark: Mark,
    change: Vec<u8>,
    weighed: Option<Weighed>,
}

impl Chain {
    pub fn new(end: Point) -> Self {
        let links = Links { end, frames: Vec::new(), waiting: BTreeMap::new() };
        Self { links: Mutex::new(links), grown: Condvar::new(), chaining: Stopwatch::default() }
    }

    /// Adds an encoded change, and makes a frame of every change that no longer has to wait.
    pub fn add(&self, key: &StoreKey, place: Place, change: Vec<u8>, weighed: Option<Weighed>) {
        let Links { end, frames, waiting } = &mut *self.links.lock();
        self.chaining.time(|| {
            waiting.insert(place.previous, Unlinked { mark: place.mark, change, weighed });
            while let Some(Unlinked { mark, change, weighed }) = waiting.remove(&end.mark) {
                let frame = Frame { weighed, ..Frame::new(key, *end, mark, &change) };
                *end = frame.point;
                frames.push(frame);
                self.grown.notify_all();
            }
        });
    }

    /// Returns once every change up to `mark` is a frame.
    pub fn wait_for(&self, mark: Mark) {
        self.grown.wait_while(&mut self.links.lock(), |links| links.end.mark < mark);
    }

    /// Takes all the frames there are, to write them.
    pub fn take(&self) -> Vec<Frame> {
        mem::take(&mut self.links.lock().frames)
    }

    /// Returns frames that were taken and could not be written.
    pub fn put_back(&self, frames: impl Iterator<Item = Frame>) {
        self.links.lock().frames.splice(..0, frames);
    }
}
