//! A job that is out: what it takes back, who holds it, and who has failed on it.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use axum::body::Bytes;
use sumac_protocol::{
    F,
    encoding::scalars,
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
    Commitment(Arc<FirstRound>),
    /// A proof in two rounds, with this share and no other. If it fails, its first round is repeated.
    SecondRound(Task, Share, Arc<FirstRound>),
}

/// The task of computing a commitment, and how the daemon does that task itself.
pub(crate) struct FirstRound {
    pub task: Task,
    pub open: fn(&Task, &Key) -> Result<Opening, String>,
}

pub(super) struct Open {
    pub job: Job,
    /// The public inputs that its proof has to hold for.
    inputs: Vec<F>,
    /// What a worker is sent to prove. A job that wants a commitment has none.
    task: Option<Bytes>,
    share: Option<Share>,
    pub first_round: Option<Arc<FirstRound>>,
    pub doubt: Option<Doubt>,
    /// Who has recomputed its commitment, and found it right.
    pub confirmer: Confirmer,
    pub holder: Option<Holder>,
    /// Whether the daemon's own CPU is computing its commitment.
    pub is_at_home: bool,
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

/// Why a second round is held up until its commitment has been recomputed.
pub(super) struct Doubt {
    pub commitment: Commitment,
    /// The worker that made the commitment, if that is known.
    pub author: Option<String>,
    /// The worker that had the second round, and gave no proof that holds.
    pub prover: String,
    /// Whether that worker said that the commitment is wrong. If not, it sent a wrong proof.
    pub is_reported: bool,
    pub since: Instant,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Confirmer {
    #[default]
    Nobody,
    Worker,
    Daemon,
}

impl Open {
    pub fn new(job: Job, wanted: Wanted) -> Self {
        let (task, share, first_round) = match wanted {
            Wanted::Proof(task) => (Some(task), None, None),
            Wanted::Commitment(first_round) => (None, None, Some(first_round)),
            Wanted::SecondRound(task, share, first) => (Some(task), Some(share), Some(first)),
        };
        Self {
            job,
            inputs: task.as_ref().map_or_else(Vec::new, |task| scalars(&task.inputs)),
            task: task.map(|task| task.encode().into()),
            share,
            first_round,
            doubt: None,
            confirmer: Confirmer::Nobody,
            holder: None,
            is_at_home: false,
            announced: None,
            offered: None,
            failures: BTreeMap::new(),
            last_failure: String::new(),
            faults: 0,
        }
    }

    pub fn queue(&self) -> Queue {
        if self.task.is_some() { Queue::Proofs } else { Queue::Commitments }
    }

    /// Whether whoever takes the job now has to compute a commitment.
    pub fn needs_commitment(&self) -> bool {
        self.task.is_none() || self.doubt.is_some()
    }

    /// What a worker that takes the job now is sent.
    pub fn task(&self) -> Option<Bytes> {
        if self.needs_commitment() {
            return self.first_round.as_ref().map(|round| round.task.encode().into());
        }
        self.task.clone()
    }

    /// The commitment that its proof has to have, if it is a second round.
    pub fn commitment(&self) -> Option<Commitment> {
        self.share.map(|share| share.commitment)
    }

    /// What `proof` has to show, or `None` if it is not of the form that the job wants.
    pub fn claim(&self, proof: &Attestation) -> Option<Claim> {
        let (commitment, inputs) = (self.commitment(), self.inputs.clone());
        let fits = self.task.is_some() && proof.share == self.share;
        fits.then_some(Claim { proof: proof.groth16, commitment, inputs })
    }

    /// Whether a worker's word cannot settle the doubt: the author is unknown and so might be asked,
    /// or a worker has confirmed the commitment before.
    pub fn is_for_the_daemon(&self) -> bool {
        self.doubt
            .as_ref()
            .is_some_and(|doubt| doubt.author.is_none() || self.confirmer == Confirmer::Worker)
    }

    /// Whether `worker` has a stake in the doubt, and so may not settle it.
    pub fn has_party(&self, worker: &str) -> bool {
        let names =
            |doubt: &Doubt| doubt.prover == worker || doubt.author.as_deref() == Some(worker);
        self.doubt.as_ref().is_some_and(names)
    }

    pub fn is_waiting(&self) -> bool {
        self.holder.is_none() && !self.is_at_home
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
