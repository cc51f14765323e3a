//! A job that is out: what it takes back, who holds it, and who has failed on it.

use std::{collections::BTreeMap, time::Instant};

use axum::body::Bytes;
use sumac_protocol::{
    F,
    encoding::{Hash, scalars},
    proof::{Claim, Commitment, Share},
    trace::Attestation,
};

use crate::provers::{
    farm::messages::Task,
    job::{ATTEMPTS, FAULTS_OF_A_SUSPECT, Job, Opening, Queue},
    keyring::Key,
};

/// What the daemon takes back for a job.
pub(crate) enum Wanted {
    /// A proof in one round.
    Proof(Task),
    /// The commitment of a proof in two rounds.
    Commitment(Task, TwoRounds, Committer),
    /// A proof in two rounds, with this share and no other.
    SecondRound(Task, TwoRounds, Share),
}

/// What both jobs of a proof in two rounds have in common.
#[derive(Clone, Copy)]
pub(crate) struct TwoRounds {
    /// Tells the proof from every other, of any attempt and any service.
    pub proof: Hash,
    /// Computes the values to commit to, from the task of either round.
    pub open: fn(&Task, &Key) -> Result<Opening, String>,
}

/// Who may make a commitment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Committer {
    /// Any worker that is not barred, or else the daemon.
    Anyone,
    /// Only the daemon's own CPU.
    Daemon,
}

pub(super) struct Open {
    pub job: Job,
    /// The encoded [`Task`] that a worker is sent.
    pub task: Bytes,
    pub queue: Queue,
    /// The public inputs that its proof has to hold for.
    inputs: Vec<F>,
    share: Option<Share>,
    pub rounds: Option<TwoRounds>,
    committer: Committer,
    pub doubt: Option<Doubt>,
    /// Whether the daemon has recomputed its commitment, and found it right.
    pub is_confirmed: bool,
    pub holder: Option<Holder>,
    /// Whether the daemon's own CPU is computing its commitment.
    pub is_at_home: bool,
    /// When the daemon last failed to read the key for that.
    pub put_off: Option<Instant>,
    pub posted: Instant,
    pub announced: Option<Instant>,
    pub offered: Option<Instant>,
    /// How often each worker has reported a failure on the job, or sent a wrong proof for it. A
    /// lease that runs out is not counted, because a worker that stops loses its sound jobs too.
    failures: BTreeMap<String, u32>,
    pub last_failure: String,
    /// The kernel faults that it has been through.
    pub faults: u32,
}

pub(super) struct Holder {
    pub worker: String,
    pub since: Instant,
    pub heard: Instant,
}

/// Holds a second round up until the daemon has recomputed its commitment.
pub(super) struct Doubt {
    /// The worker that said that the commitment is wrong. There is none if a wrong proof was sent.
    pub reporter: Option<String>,
}

impl Open {
    pub fn new(job: Job, wanted: Wanted) -> Self {
        let (task, rounds, share, committer) = match wanted {
            Wanted::Proof(task) => (task, None, None, Committer::Anyone),
            Wanted::Commitment(task, rounds, committer) => (task, Some(rounds), None, committer),
            Wanted::SecondRound(task, rounds, share) => {
                (task, Some(rounds), Some(share), Committer::Anyone)
            }
        };
        Self {
            job,
            task: task.encode().into(),
            queue: task.queue(),
            inputs: scalars(&task.inputs),
            share,
            rounds,
            committer,
            doubt: None,
            is_confirmed: false,
            holder: None,
            is_at_home: false,
            put_off: None,
            posted: Instant::now(),
            announced: None,
            offered: None,
            failures: BTreeMap::new(),
            last_failure: String::new(),
            faults: 0,
        }
    }

    pub fn is_first_round(&self) -> bool {
        self.queue == Queue::Commitments
    }

    /// The commitment that its proof has to have, if it is a second round.
    pub fn commitment(&self) -> Option<Commitment> {
        self.share.map(|share| share.commitment)
    }

    /// What `proof` has to show, or `None` if it is not of the form that the job wants.
    pub fn claim(&self, proof: &Attestation) -> Option<Claim> {
        let (commitment, inputs) = (self.commitment(), self.inputs.clone());
        let fits = !self.is_first_round() && proof.share == self.share;
        fits.then_some(Claim { proof: proof.groth16, commitment, inputs })
    }

    /// Whether the job needs a commitment about which no worker is believed.
    pub fn is_for_the_daemon(&self) -> bool {
        self.doubt.is_some() || self.committer == Committer::Daemon
    }

    pub fn is_waiting(&self) -> bool {
        self.holder.is_none() && !self.is_at_home
    }

    pub fn is_waiting_for_a_worker(&self) -> bool {
        self.is_waiting() && !self.is_for_the_daemon()
    }

    pub fn is_held_by(&self, worker: &str) -> bool {
        self.holder.as_ref().is_some_and(|holder| holder.worker == worker)
    }

    pub fn is_suspect(&self) -> bool {
        self.faults >= FAULTS_OF_A_SUSPECT
    }

    /// Whether `worker` has had all its attempts at the job.
    pub fn has_spent(&self, worker: &str) -> bool {
        self.failures.get(worker).is_some_and(|&count| count >= ATTEMPTS)
    }

    pub fn has_spent_any(&self) -> bool {
        self.failures.keys().any(|worker| self.has_spent(worker))
    }

    /// Takes the job from whoever has it.
    pub fn release(&mut self) {
        (self.holder, self.is_at_home, self.announced) = (None, false, None);
    }

    /// Takes the job from its holder, who has failed on it that many `times`.
    pub fn fail(&mut self, worker: &str, times: u32, how: &str) {
        *self.failures.entry(worker.to_owned()).or_default() += times;
        self.release();
        self.last_failure = format!("the worker {worker}, which {how}");
    }
}
