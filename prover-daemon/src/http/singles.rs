//! Calls that carry one request each.
//!
//! They wait in one queue, which has a runner for each core. A runner takes whatever is waiting, and
//! runs it as one *turn*. In an idle service a request runs alone and at once. In a busy one, many
//! share an fsync and a hand-over between threads, as the requests of a bulk call do. Each still
//! succeeds or fails alone.

use std::{
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use parking_lot::Mutex;
use sumac_wire::Problem;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::requests::parse;
use crate::{
    execute::{Executor, Outcome, Place, contained},
    server::{
        Allowance, Held,
        extract::{MAX_REQUEST_BYTES, Text},
        panicked,
    },
};

/// The most requests in one turn. Each waits for the others, so this bounds the added latency.
const MAX_TURN: usize = 32;

/// Even on one core, one runner can work while another waits for the disk.
const MIN_RUNNERS: usize = 2;

pub(super) struct Singles {
    executor: Arc<Executor>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Single>,
    /// The threads that are running turns. None stops while a call is waiting.
    runners: usize,
}

/// A request that is durable, and its receipt unless there was no room for that.
type Ran = (Place, Result<Held, Problem>);

struct Single {
    body: Text<MAX_REQUEST_BYTES>,
    allowance: Allowance,
    answer: oneshot::Sender<Result<Ran, Problem>>,
    /// Held until the request has run, even if its caller has gone. This bounds the queue.
    _permit: OwnedSemaphorePermit,
}

impl Singles {
    pub fn new(executor: Arc<Executor>) -> Arc<Self> {
        Arc::new(Self { executor, queue: Mutex::default() })
    }

    /// Runs one request, and returns once it is durable.
    pub async fn submit(
        self: &Arc<Self>,
        body: Text<MAX_REQUEST_BYTES>,
        allowance: Allowance,
        permit: OwnedSemaphorePermit,
    ) -> Result<Ran, Problem> {
        let (answer, answered) = oneshot::channel();
        if self.enqueue(Single { body, allowance, answer, _permit: permit }) {
            let singles = self.clone();
            tokio::task::spawn_blocking(move || {
                while let Some(turn) = singles.next_turn() {
                    // A panic drops the turn, which its callers are told. The queue goes on.
                    _ = catch_unwind(AssertUnwindSafe(|| singles.run_turn(turn)));
                }
            });
        }
        answered.await.map_err(panicked)?
    }

    /// Returns whether the caller has to start another runner.
    fn enqueue(&self, single: Single) -> bool {
        let mut queue = self.queue.lock();
        queue.waiting.push_back(single);
        let starts = queue.runners < MIN_RUNNERS.max(self.executor.threads());
        queue.runners += usize::from(starts);
        starts
    }

    /// The calls that have waited longest. If there are none, the runner that asks has to stop.
    fn next_turn(&self) -> Option<Vec<Single>> {
        let mut queue = self.queue.lock();
        let count = queue.waiting.len().min(MAX_TURN);
        queue.runners -= usize::from(count == 0);
        (count > 0).then(|| queue.waiting.drain(..count).collect())
    }

    fn run_turn(&self, turn: Vec<Single>) {
        let service = &self.executor.service;
        let read =
            |Single { body, .. }: &Single| contained(|| parse(service, &body.text, body.values));
        let placed = self.executor.submit_apart(turn.iter().map(read));
        // The answers go out together, so that one wake-up of the server's threads serves them all.
        let report = |(placed, Single { allowance, .. }): (Outcome, &Single)| {
            let placed = placed?;
            Ok((placed.place(), contained(|| Held::new(allowance, &placed.report(service)?))))
        };
        let reports: Vec<_> = placed.into_iter().zip(&turn).map(report).collect();
        for (Single { answer, .. }, report) in turn.into_iter().zip(reports) {
            _ = answer.send(report);
        }
    }
}
