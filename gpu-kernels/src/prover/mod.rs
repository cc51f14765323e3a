//! Whole proofs on one card: from a witness to the sums of the A, B, and H and L queries.
//!
//! All memory is allocated by [`Prover::new`]. A proof takes a lane, uploads its witness on the
//! lane's own stream, queues its kernels behind those of the proof before, and sleeps until they
//! are done. So with two callers, the card goes from one proof to the next without a gap.
//!
//! The first round of a proof in two rounds is one more sum, and takes a lane in the same way.

mod calibration;
mod key;
mod tuning;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use blstrs::{G1Projective, G2Projective, Scalar};
use parking_lot::{Mutex, MutexGuard};

use crate::error::require;
use crate::memory::Inbox;
use crate::msm::PartialSums;
use crate::timeline::Timeline;
use crate::{Buffer, Card, Error, Ntt, Settings, Stage, StageTimes};
use key::{PendingSums, ResidentKey, Scratch};

pub use calibration::{Failure, Fallback};
pub use key::{HostKey, Query};
pub use tuning::Tuning;

/// How many threads should call [`Prover::prove`] at once. More may, and wait their turn.
pub const LANES: usize = 2;

/// Proofs begun in this process, for [`Settings::corrupt_proof`].
static PROOFS: AtomicU64 = AtomicU64::new(0);

/// A proof's three sums, each of a query's bases weighted by its scalars.
///
/// Anyone who saw these could test a guess at the witness, so the type must never be `Debug`,
/// `Clone` or serialisable.
pub struct Sums {
    /// The A query's sum, `Σ z_i · [u_i(τ)]₁`.
    pub a: G1Projective,
    /// The B query's sum, `Σ z_i · [v_i(τ)]₂`.
    pub b: G2Projective,
    /// The sums of the H and L queries, added together.
    pub hl: G1Projective,
}

/// Keys resident on a card. Threads may share it, and dropping it frees all that it holds.
pub struct Prover {
    card: Card,
    ntt: Ntt,
    keys: Vec<ResidentKey>,
    /// Held while a proof is queued. The stream's order then keeps proofs out of each other's way.
    scratch: Mutex<Scratch>,
    lanes: [Mutex<Lane>; LANES],
    next_lane: AtomicUsize,
    busy: Mutex<StageTimes>,
    tuning: Vec<Tuning>,
    fallback: Option<Fallback>,
    corrupt_proof: Option<u64>,
}

/// What one proof has to itself.
struct Lane {
    witness: Inbox<Scalar>,
    partial_sums: [PartialSums; 3],
    timeline: Timeline,
}

impl Lane {
    fn new(card: &Card, variables: usize) -> Result<Mutex<Self>, Error> {
        let partial_sums = || PartialSums::new(card);
        Ok(Mutex::new(Self {
            witness: Inbox::new(card, variables)?,
            partial_sums: [partial_sums()?, partial_sums()?, partial_sums()?],
            timeline: Timeline::new(card)?,
        }))
    }
}

impl Prover {
    /// Makes `host_keys` resident on `card`, then builds tables in the memory that is left, and
    /// picks each query's MSM. It runs out of memory only if the card cannot do without tables.
    pub fn new(card: &Card, host_keys: &[HostKey], settings: &Settings) -> Result<Self, Error> {
        let ntt = Ntt::new(card)?;
        let (mut keys, mut variables, mut scalars_len, mut arena_len) = (Vec::new(), 0, 0, 0);
        for host_key in host_keys {
            let key = ResidentKey::new(card, host_key, settings)?;
            variables = key.variables.max(variables);
            scalars_len = key.scalars_len().max(scalars_len);
            arena_len = key.arena_len()?.max(arena_len);
            keys.push(key);
        }
        let scratch = Scratch {
            scalars: Buffer::new(card, scalars_len)?,
            arena: Buffer::new(card, arena_len)?,
        };
        let lanes = [Lane::new(card, variables)?, Lane::new(card, variables)?];
        let (tuning, fallback) = tuning::tune(card, &mut keys, &scratch, settings)?;
        Ok(Self {
            card: card.clone(),
            ntt,
            keys,
            scratch: Mutex::new(scratch),
            lanes,
            next_lane: AtomicUsize::new(0),
            busy: Mutex::default(),
            tuning,
            fallback,
            corrupt_proof: settings.corrupt_proof,
        })
    }

    /// Computes the sums for `witness` under the key at index `key`.
    ///
    /// Nothing here checks that the witness satisfies the circuit, or that the card computed
    /// rightly: the caller verifies the proof. After any error but [`Error::Lost`], the call may
    /// be made again.
    pub fn prove(&self, key: usize, witness: &[Scalar]) -> Result<Sums, Error> {
        let key = self.keys.get(key).ok_or(Error::Invalid("there is no such key"))?;
        require(witness.len() == key.variables, "the witness has the wrong length")?;
        if self.corrupt_proof == Some(PROOFS.fetch_add(1, Relaxed) + 1) {
            key.forms.corrupt()?;
        }

        let lane = &mut *self.take_lane();
        let witness = lane.witness.receive(witness)?;
        let PendingSums { a, b, hl } = {
            let scratch = self.scratch.lock();
            key.start(witness, &self.ntt, &scratch, &mut lane.partial_sums, &mut lane.timeline)?
        };
        let elapsed = lane.timeline.wait()?;
        *self.busy.lock() += elapsed;
        // SAFETY: the card has passed the last mark, which follows all three MSMs.
        unsafe { Ok(Sums { a: a.finish()?, b: b.finish()?, hl: hl.finish()? }) }
    }

    /// Computes `Σ values[j] · early[j]` over the early bases of the key at index `key`.
    ///
    /// The sum is not blinded, so it must stay as secret as [`Sums`]. Errors are as for
    /// [`prove`](Self::prove).
    pub fn commit(&self, key: usize, values: &[Scalar]) -> Result<G1Projective, Error> {
        let key = self.keys.get(key).ok_or(Error::Invalid("there is no such key"))?;
        let early = key.early.as_ref().ok_or(Error::Invalid("the key has no early bases"))?;
        require(values.len() == early.msm.len(), "there must be one value for each early base")?;

        let Lane { witness, partial_sums: [partial_sums, ..], timeline } = &mut *self.take_lane();
        let values = witness.receive(values)?;
        let pending = {
            let scratch = self.scratch.lock();
            timeline.start()?;
            let arena = scratch.arena.whole();
            early.msm.start(early.method, values, arena, partial_sums, (timeline, Stage::Hl))?
        };
        let elapsed = timeline.wait()?;
        *self.busy.lock() += elapsed.of_first_round();
        // SAFETY: the card has passed the last mark, which follows the MSM.
        unsafe { pending.finish() }
    }

    /// The card that holds the keys, which can report its peak use of memory.
    pub fn card(&self) -> &Card {
        &self.card
    }

    /// The time that the card has spent on proofs, by its own clock.
    pub fn busy(&self) -> StageTimes {
        *self.busy.lock()
    }

    /// What was chosen for each query of each key.
    pub fn tuning(&self) -> &[Tuning] {
        &self.tuning
    }

    /// The methods that failed calibration, if any did.
    pub fn fallback(&self) -> Option<&Fallback> {
        self.fallback.as_ref()
    }

    /// A free lane or, if there is none, each in turn.
    fn take_lane(&self) -> MutexGuard<'_, Lane> {
        let wait = || self.lanes[self.next_lane.fetch_add(1, Relaxed) % LANES].lock();
        self.lanes.iter().find_map(Mutex::try_lock).unwrap_or_else(wait)
    }
}
