//! Calls that carry one request each.
//!
//! They wait in one queue, which has a runner for each core. A runner takes whatever is waiting, and
//! runs it as one *turn*. In an idle service a request runs alone and at once. In a busy one, many
//! share an fsync and a hand-over between threads, as the requests of a bulk call do. Each still
//! succeeds or fails alone.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::{Executor, Place, Placed, contained, panicked};
use crate::{
    Problem,
    http::{answer::Held, extract::Received},
    server::Allowance,
};

/// The most requests in one turn. Each waits for the others, so this bounds the added latency.
const MAX_TURN: usize = 32;

/// Even on one core, one runner can work while another waits for the disk.
const MIN_RUNNERS: usize = 2;

#[derive(Default)]
pub(super) struct Singles {
    waiting: VecDeque<Single>,
    /// The threads that are running turns. None stops while a call is waiting.
    runners: usize,
}

/// A request that is durable, and its receipt unless there was no room for that.
type Ran = (Place, Result<Held, Problem>);

struct Single {
    body: Received,
    allowance: Allowance,
    answer: oneshot::Sender<Result<Ran, Problem>>,
    /// Held until the request has run, even if its caller has gone. This bounds the queue.
    _permit: OwnedSemaphorePermit,
}

impl Executor {
    /// Runs one request, and returns once it is durable.
    pub async fn submit_single(
        self: &Arc<Self>,
        body: Received,
        allowance: Allowance,
        permit: OwnedSemaphorePermit,
    ) -> Result<Ran, Problem> {
        let (answer, answered) = oneshot::channel();
        if self.enqueue(Single { body, allowance, answer, _permit: permit }) {
            let executor = self.clone();
            tokio::task::spawn_blocking(move || {
                while let Some(turn) = next_turn(&executor.singles) {
                    // A panic drops the turn, which its callers are told. The queue goes on.
                    _ = contained(|| {
                        executor.run_turn(turn);
                        Ok(())
                    });
                }
            });
        }
        answered.await.map_err(|_| panicked())?
    }

    /// Returns whether the caller has to start another runner.
    fn enqueue(&self, single: Single) -> bool {
        let most = MIN_RUNNERS.max(self.threads.current_num_threads());
        let mut singles = self.singles.lock();
        singles.waiting.push_back(single);
        let starts = singles.runners < most;
        singles.runners += usize::from(starts);
        starts
    }

    /// The requests are from different callers, so not even a panic in one may fail another.
    fn run_turn(&self, turn: Vec<Single>) {
        let room = self.has_room(self.service.store.position());
        let place =
            |single: &Single| contained(|| self.place_one(self.admit(&single.body, &room)?));
        let placed = self.durable(turn.iter().map(place).collect());
        // The answers go out together, so that one wake-up of the server's threads serves them all.
        let report = |(placed, single): (Result<Placed, _>, &Single)| {
            let placed = placed?;
            Ok((placed.place(), contained(|| Held::new(&single.allowance, &self.report(placed)?))))
        };
        let reports: Vec<_> = placed.into_iter().zip(&turn).map(report).collect();
        for (Single { answer, .. }, report) in turn.into_iter().zip(reports) {
            _ = answer.send(report);
        }
    }
}

/// The calls that have waited longest. If there are none, the runner that asks has to stop.
fn next_turn(singles: &Mutex<Singles>) -> Option<Vec<Single>> {
    let mut singles = singles.lock();
    let count = singles.waiting.len().min(MAX_TURN);
    if count == 0 {
        singles.runners -= 1;
        return None;
    }
    Some(singles.waiting.drain(..count).collect())
}
