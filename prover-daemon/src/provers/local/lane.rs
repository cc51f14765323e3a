//! The threads that feed a device, and what they do when it fails.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use crossbeam_channel::{Receiver, Sender, select_biased};
use parking_lot::{Mutex, RwLock};
use sumac_groth16::{BackendError, ProveError, Prover, Witness};
use sumac_protocol::{proof::Proof, trace::Attestation};

use crate::{
    Exit,
    provers::{
        job::{ATTEMPTS, Job, Unproved},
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

/// A job with its witness.
pub(crate) struct Solved {
    pub job: Job,
    pub witness: Witness,
    /// Whether it has been through so many faults that no other job may be on any device with it.
    pub suspect: bool,
}

/// A device, and how it has fared.
pub(super) struct Card {
    pub prover: Prover,
    pub tally: Mutex<Tally>,
    /// Its last failure. A loss is never replaced.
    pub fault: Mutex<Option<BackendError>>,
}

impl Card {
    fn note(&self, error: &BackendError) {
        let mut fault = self.fault.lock();
        if !matches!(*fault, Some(BackendError::Lost(_))) {
            *fault = Some(error.clone());
        }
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
    pub card: Arc<Card>,
    /// The device's position among all of them.
    pub position: usize,
    pub ready: Receiver<Ready>,
    /// Witnesses that a device failed on, for any lane to take. Each lane adds at most one.
    pub returned: (Sender<Ready>, Receiver<Ready>),
    /// Shared by all lanes while they prove, and held by one alone while it proves a suspect.
    pub company: Arc<RwLock<()>>,
    pub stop: Stop,
}

impl Lane {
    pub fn run(self) {
        loop {
            let next = select_biased! {
                recv(self.stop.stopped) -> _ => return,
                recv(self.returned.1) -> ready => ready,
                recv(self.ready) -> ready => ready,
            };
            let Ok(ready) = next else { return };
            self.prove(ready);
        }
    }

    fn prove(&self, ready: Ready) {
        let Card { prover, tally, .. } = &*self.card;
        let (Solved { job, witness, suspect }, device) = (&ready.solved, prover.device());
        let company =
            (suspect.then(|| self.company.write()), (!suspect).then(|| self.company.read()));
        if self.stop.reason() == Some(Exit::DeviceLost) {
            return;
        }
        tally.lock().jobs += 1;
        let result = catch_unwind(AssertUnwindSafe(|| prover.prove(job.key, witness)));
        tally.lock().jobs -= 1;
        if let Ok(Err(ProveError::Backend(error @ BackendError::Lost(_)))) = &result {
            // This comes before another lane can start, so that its job is not blamed.
            self.card.note(error);
            self.stop.set(Exit::DeviceLost);
        }
        drop(company);

        let outcome = match result {
            Ok(Ok(proof)) => {
                tally.lock().prove(job.operations);
                tracing::debug!(job = job.name, %device, "proved");
                let groth16 = Proof::new(&proof.a, &proof.b, &proof.c);
                Ok(Attestation { groth16, backend: device.backend().to_owned() })
            }
            Ok(Err(ProveError::Backend(error))) => return self.fail(ready, &error),
            Ok(Err(error)) => Err(Unproved::Unfit(error.to_string())),
            Err(_) => Err(Unproved::Unfit("the prover panicked".to_owned())),
        };
        finish(ready, outcome);
    }

    /// Hands the witness on, or gives it up, and then sees to the device.
    fn fail(&self, mut ready: Ready, error: &BackendError) {
        let device = self.card.prover.device();
        tracing::warn!(job = ready.solved.job.name, %device, %error, "the device gave no proof");
        self.card.note(error);
        match error {
            BackendError::WrongResult => self.card.tally.lock().rejected += 1,
            _ => self.card.tally.lock().lost += 1,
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
        self.reopen();
    }

    fn reopen(&self) {
        let prover = &self.card.prover;
        let mut failures = 0;
        while failures < REOPENINGS {
            // The pause also lets another device take the witness.
            if !self.stop.sleep(REST) {
                return;
            }
            let Err(error) = prover.recover() else { return };
            tracing::warn!(device = %prover.device(), %error, "the device is not back yet");
            self.card.note(&error);
            if matches!(error, BackendError::Lost(_)) {
                return self.stop.set(Exit::DeviceLost);
            }
            failures += u32::from(!matches!(error, BackendError::OutOfMemory(_)));
        }
    }
}

fn finish(Ready { solved, ticket: _held, .. }: Ready, outcome: Result<Attestation, Unproved>) {
    drop(solved.witness);
    _ = catch_unwind(AssertUnwindSafe(|| (solved.job.finish)(outcome)));
}
