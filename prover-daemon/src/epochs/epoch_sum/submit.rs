//! Queueing the two rounds of a proof, for this host's devices or for a farm.

use sumac_circuits::request::SummedOutput;
use sumac_groth16::ProvingKey;
use sumac_protocol::{
    keys::CircuitKey,
    memory::epoch_sum::{hiding::Hiding, terms::Challenges},
    proof::Commitment,
};

use super::{statement, work::Hidden};
use crate::{
    epochs::{
        prove::{Order, Pool},
        stage::Failure,
    },
    provers::{
        farm::Committer,
        job::{Input, Outcome, Queue},
    },
    service::Service,
};

pub(crate) use super::work::Work;

/// Workers commit for this many attempts at an epoch, and a farm's daemon for all later ones. A bar
/// stops a worker with a faulty device after one, but not a hostile worker that takes a new name.
const ATTEMPTS_OF_WORKERS: usize = 2;

impl Pool {
    /// Queues the first round of a proof, and waits while the commitments' queue is full. `finish` gets
    /// a batch's output and the commitment, and gets them again while it cannot store them. It runs on
    /// a prover's thread, so it must queue no job. `voided` counts the epoch's earlier attempts.
    pub(super) fn commit(
        &self,
        name: String,
        key: &CircuitKey,
        work: Work,
        hiding: Hiding,
        voided: usize,
        finish: impl Fn(&Service, Option<&SummedOutput>, Commitment) -> Result<(), Failure>
        + Send
        + 'static,
    ) -> Result<(), Failure> {
        let hidden = Hidden { work, hiding, key: self.fingerprint(key) };
        let here = |hidden: Hidden, _: &ProvingKey| {
            hidden.first_round().map(|(opening, output)| (Input::FirstRound(opening), output))
        };
        let committer =
            if voided < ATTEMPTS_OF_WORKERS { Committer::Anyone } else { Committer::Daemon };
        let elsewhere = move |hidden| statement::first_round(hidden, committer);
        let order = Order { name, key, operations: 0, queue: Queue::Commitments };
        self.enqueue(
            order,
            hidden,
            here,
            elsewhere,
            move |service, output, outcome| match outcome {
                Outcome::Commitment(commitment) => finish(service, output.as_ref(), commitment),
                _ => unreachable!("a first round gives only a commitment"),
            },
        )
    }

    /// Queues the second round of a proof of this many `operations`, and waits while the proofs' queue
    /// is full. `finish` gets the verified proof or [`Outcome::WrongCommitment`], and is called as
    /// [`Self::commit`] calls it.
    #[allow(clippy::too_many_arguments, reason = "each has a type of its own")]
    pub(super) fn prove_committed(
        &self,
        name: String,
        key: &CircuitKey,
        work: Work,
        hiding: Hiding,
        commitment: Commitment,
        challenges: Challenges,
        operations: u64,
        finish: impl Fn(&Service, Outcome) -> Result<(), Failure> + Send + 'static,
    ) -> Result<(), Failure> {
        let hidden = Hidden { work, hiding, key: self.fingerprint(key) };
        let here = move |hidden: Hidden, key: &ProvingKey| {
            Ok((hidden.second_round(key, commitment, challenges)?, ()))
        };
        let elsewhere =
            move |hidden| Ok((statement::second_round(hidden, commitment, challenges)?, ()));
        let order = Order { name, key, operations, queue: Queue::Proofs };
        self.enqueue(order, hidden, here, elsewhere, move |service, (), outcome| {
            finish(service, outcome)
        })
    }
}
