//! Calls that carry one request each.
//!
//! They wait in one queue, which has a runner for each core. A runner takes whatever is waiting, and
//! runs it as one *turn*. In an idle service a request runs alone and at once. In a busy one, many
//! share an fsync and a hand-over between threads, as the requests of a bulk call do. Each still
//! succeeds or fails alone.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use sumac_wire::Problem;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::{
    Api,
    answer::Held,
    extract::Received,
    requests::{panicked, parse},
};
use crate::{
    execute::{Place, Placed, RequestError, contained},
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

impl Api {
    /// Runs one request, and returns once it is durable.
    pub(super) async fn submit_single(
        self: &Arc<Self>,
        body: Received,
        allowance: Allowance,
        permit: OwnedSemaphorePermit,
    ) -> Result<Ran, Problem> {
        let (answer, answered) = oneshot::channel();
        if self.enqueue(Single { body, allowance, answer, _permit: permit }) {
            let api = self.clone();
            tokio::task::spawn_blocking(move || {
                while let Some(turn) = next_turn(&api.singles) {
                    // A panic drops the turn, which its callers are told. The queue goes on.
                    _ = contained(|| {
                        api.run_turn(turn);
                        Ok::<_, Problem>(())
                    });
                }
            });
        }
        answered.await.map_err(|_| panicked())?
    }

    /// Returns whether the caller has to start another runner.
    fn enqueue(&self, single: Single) -> bool {
        let most = MIN_RUNNERS.max(self.executor.threads());
        let mut singles = self.singles.lock();
        singles.waiting.push_back(single);
        let starts = singles.runners < most;
        singles.runners += usize::from(starts);
        starts
    }

    fn run_turn(&self, turn: Vec<Single>) {
        let requests = turn.iter().map(|single| contained(|| parse(self.service(), &single.body)));
        let placed = self.executor.submit_apart(requests);
        // The answers go out together, so that one wake-up of the server's threads serves them all.
        let report = |(placed, single): (Result<Placed, RequestError>, &Single)| {
            let placed = placed?;
            Ok((
                placed.place(),
                contained(|| Held::new(&single.allowance, &placed.report(self.service())?)),
            ))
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
