//! A pair of queues that hold nothing, of which the commitments' is served first.

use crossbeam_channel::{Receiver, Sender, bounded};

use crate::provers::job::Queue;

/// One end of each queue.
#[derive(Clone)]
pub(super) struct Queues<End> {
    pub commitments: End,
    pub proofs: End,
}

impl<End> Queues<End> {
    pub fn get(&self, queue: Queue) -> &End {
        match queue {
            Queue::Commitments => &self.commitments,
            Queue::Proofs => &self.proofs,
        }
    }
}

/// The sending ends and the receiving ends of a new pair. A sender waits until its item is taken.
pub(super) fn queues<T>() -> (Queues<Sender<T>>, Queues<Receiver<T>>) {
    let (commitments, proofs) = (bounded(0), bounded(0));
    (
        Queues { commitments: commitments.0, proofs: proofs.0 },
        Queues { commitments: commitments.1, proofs: proofs.1 },
    )
}
