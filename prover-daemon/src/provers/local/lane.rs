//! The threads that feed a device, and what they do when it fails.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use crossbeam_channel::{Receiver, Sender, select_biased};
use parking_lot::{Mutex, RwLock};
use sumac_groth16::{BackendError, ProveError, Prover, ProvingKey};
use sumac_protocol::{
    F,
    encoding::Element,
    proof::{Commitment, Proof, Share},
    trace::Attestation,
};

use super::queues::Queues;
use crate::{
    Exit,
    provers::{
        commitments::{Authors, Bar},
        job::{ATTEMPTS, Input, Job, Opening, Outcome, Unproved},
        status::Tally,
    },
    stop::Stop,
};

/// How long a device rests after a failure.
const REST: Duration = Duration::from_secs(1);

/// How often a lane tries to reopen its device before it takes work again. A device that is still
/// closed then fails each witness at once, which counts towards the witness's [`ATTEMPTS`]. A device
/// that only lacks memory is waited for without limit, since another process may give that back.
const REOPENINGS: u32 = 3;

/// Counts a job as unfinished for as long as it is held.
pub(super) type Ticket = Arc<()>;

/// A job with what a device needs for it.
pub(crate) struct Solved {
    pub job: Job,
    pub input: Input,
    /// Whether it has been through so many faults that no other job may be on any device with it.
    pub suspect: bool,
}

/// A device, and how it has fared.
pub(super) struct Card {
    pub prover: Prover,
    pub tally: Mutex<Tally>,
    /// Its last failure. A loss is never replaced.
    pub fault: Mutex<Option<BackendError>>,
    /// While this is in force, the CPU makes the device's commitments.
    bar: Mutex<Bar>,
}

impl Card {
    fn note(&self, error: &BackendError) {
        let mut fault = self.fault.lock();
        if !matches!(*fault, Some(BackendError::Lost(_))) {
            *fault = Some(error.clone());
        }
    }
}

/// What all lanes share.
pub(super) struct Shared {
    pub cards: Vec<Card>,
    pub keys: Vec<Arc<ProvingKey>>,
    /// Shared by all lanes while they prove, and held by one alone while it proves a suspect.
    company: RwLock<()>,
    /// The position of the card that made each commitment. A proof is known by its blinding `κ`.
    authors: Mutex<Authors<F, usize>>,
}

impl Shared {
    pub fn new(provers: Vec<Prover>, keys: &[Arc<ProvingKey>]) -> Self {
        let card = |prover| {
            let (tally, fault, bar) = Default::default();
            Card { prover, tally, fault, bar }
        };
        let (cards, keys) = (provers.into_iter().map(card).collect(), keys.to_vec());
        let (company, authors) = Default::default();
        Self { cards, keys, company, authors }
    }
}

/// A witness that waits for a lane.
pub(super) struct Ready {
    pub solved: Solved,
    pub ticket: Ticket,
    /// How often each device has failed on the witness.
    pub failures: Vec<u32>,
}

/// One thread that feeds one device.
pub(super) struct Lane {
    pub shared: Arc<Shared>,
    /// The device's position among all of them.
    pub position: usize,
    pub ready: Queues<Receiver<Ready>>,
    /// Witnesses that a device failed on, for any lane to take. Each lane adds at most one.
    pub returned: (Sender<Ready>, Receiver<Ready>),
    pub stop: Stop,
}

impl Lane {
    pub fn run(self) {
        loop {
            let next = select_biased! {
                recv(self.stop.stopped) -> _ => return,
                recv(self.returned.1) -> ready => ready,
                recv(self.ready.commitments) -> ready => ready,
                recv(self.ready.proofs) -> ready => ready,
            };
            let Ok(ready) = next else { return };
            self.prove(ready);
        }
    }

    fn card(&self) -> &Card {
        &self.shared.cards[self.position]
    }

    fn prove(&self, ready: Ready) {
        let (card, Solved { job, input, suspect }) = (self.card(), &ready.solved);
        let company = &self.shared.company;
        let company = (suspect.then(|| company.write()), (!suspect).then(|| company.read()));
        if self.stop.reason() == Some(Exit::DeviceLost) {
            return;
        }
        card.tally.lock().jobs += 1;
        let result = catch_unwind(AssertUnwindSafe(|| self.compute(job.key, input)));
        card.tally.lock().jobs -= 1;
        if let Ok(Err(ProveError::Backend(error @ BackendError::Lost(_)))) = &result {
            // This comes before another lane can start, so that its job is not blamed.
            card.note(error);
            self.stop.set(Exit::DeviceLost);
        }
        drop(company);

        let outcome = match result {
            Ok(Ok(outcome)) => Ok(outcome),
            Ok(Err(ProveError::WrongCommitment)) => return self.void(ready),
            Ok(Err(ProveError::Backend(error))) => return self.fail(ready, &error),
            Ok(Err(error)) => Err(Unproved::Unfit(error.to_string())),
            Err(_) => Err(Unproved::Unfit("the prover panicked".to_owned())),
        };
        if let Ok(Outcome::Proof(_)) = outcome {
            card.tally.lock().prove(job.operations);
            tracing::debug!(job = job.name, device = %card.prover.device(), "proved");
        }
        finish(ready, outcome);
    }

    fn compute(&self, key: usize, input: &Input) -> Result<Outcome, ProveError> {
        let prover = &self.card().prover;
        let (proof, share) = match *input {
            Input::FirstRound(ref opening) => {
                return self.commit(key, opening).map(Outcome::Commitment);
            }
            Input::Plain(ref witness) => (prover.prove(key, witness)?, None),
            Input::SecondRound { ref witness, kappa, commitment } => {
                let point = commitment.point().ok_or(ProveError::WrongCommitment)?;
                let share =
                    witness.inputs().last().map(|&sum| Share { commitment, sum: Element(sum) });
                (prover.prove_committed(key, witness, kappa, point)?, share)
            }
        };
        let groth16 = Proof::new(&proof.a, &proof.b, &proof.c);
        let backend = prover.device().backend().to_owned();
        Ok(Outcome::Proof(Attestation { groth16, share, backend }))
    }

    fn commit(&self, key: usize, opening: &Opening) -> Result<Commitment, ProveError> {
        let (Shared { keys, authors, .. }, card) = (&*self.shared, self.card());
        if card.bar.lock().is_in_force() {
            return opening.commit_on_cpu(&keys[key]).ok_or(ProveError::OtherRounds(key));
        }
        let commitment =
            Commitment::new(&card.prover.commit(key, &opening.early, opening.kappa)?);
        commitment.point().ok_or(BackendError::WrongResult)?;
        authors.lock().note(opening.kappa, commitment, self.position);
        Ok(commitment)
    }

    /// Ends a second round whose commitment the CPU has found wrong, and sees to the device that made it.
    fn void(&self, ready: Ready) {
        let author = match ready.solved.input {
            Input::SecondRound { kappa, commitment, .. } => {
                self.shared.authors.lock().of(kappa, commitment)
            }
            _ => None,
        };
        let culprit = author.map(|position| &self.shared.cards[position]);
        if let Some(card) = culprit {
            let (job, device) = (&ready.solved.job.name, card.prover.device());
            tracing::error!(job, %device, "a wrong commitment: the CPU commits for the device for now");
            card.note(&BackendError::WrongResult);
            card.tally.lock().rejected += 1;
            card.bar.lock().impose();
        }
        finish(ready, Ok(Outcome::WrongCommitment));
        culprit.into_iter().for_each(|card| self.reopen(card));
    }

    /// Hands the witness on, or gives it up, and then sees to the device.
    fn fail(&self, mut ready: Ready, error: &BackendError) {
        let device = self.card().prover.device();
        tracing::warn!(job = ready.solved.job.name, %device, %error, "the device gave no proof");
        self.card().note(error);
        match error {
            BackendError::WrongResult => self.card().tally.lock().rejected += 1,
            _ => self.card().tally.lock().lost += 1,
        }

        let cause = format!("{device}: {error}");
        if matches!(error, BackendError::Lost(_)) {
            return finish(ready, Err(Unproved::DeviceLost(cause)));
        }
        ready.failures[self.position] += 1;
        if ready.failures.iter().all(|&failures| failures >= ATTEMPTS) {
            finish(ready, Err(Unproved::Exhausted(cause)));
        } else {
            _ = self.returned.0.send(ready);
        }
        self.reopen(self.card());
    }

    fn reopen(&self, card: &Card) {
        let prover = &card.prover;
        let mut failures = 0;
        while failures < REOPENINGS {
            // The pause also lets another device take the witness.
            if !self.stop.sleep(REST) {
                return;
            }
            let Err(error) = prover.recover() else { return };
            tracing::warn!(device = %prover.device(), %error, "the device is not back yet");
            card.note(&error);
            if matches!(error, BackendError::Lost(_)) {
                return self.stop.set(Exit::DeviceLost);
            }
            failures += u32::from(!matches!(error, BackendError::OutOfMemory(_)));
        }
    }
}

fn finish(Ready { solved, ticket: _held, .. }: Ready, outcome: Result<Outcome, Unproved>) {
    drop(solved.input);
    _ = catch_unwind(AssertUnwindSafe(|| (solved.job.finish)(outcome)));
}
