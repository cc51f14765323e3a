//! What a back end does for the prover: the three sums that make up nearly all of a proof's cost.
//!
//! A back end is not trusted to be right. The [`Prover`](crate::Prover) checks a witness's shape
//! before calling it, and verifies every proof afterwards.

pub(crate) mod cpu;
pub(crate) mod cuda;
#[cfg(feature = "testing")]
pub(crate) mod faulty;
pub(crate) mod icicle;

use std::time::Duration;

use blstrs::{G1Projective, G2Projective};

use crate::{StageTimes, Witness};

/// A device with keys resident on it. Each back end's `open` takes `&[Arc<ProvingKey>]`, and
/// dropping the result frees all that it holds.
///
/// The last key is always that of the known-answer test, which has a domain of 2^7.
pub(crate) trait Backend: Send + Sync {
    /// The sums for the key at index `key`, which is in range and has `witness`'s shape.
    ///
    /// Any number of threads may call this at once; those beyond [`lanes`](Self::lanes) may wait.
    /// An unsatisfying witness is no error here: it gives sums that do not verify.
    fn sums(&self, key: usize, witness: &Witness) -> Result<RawSums, BackendError>;

    /// How many concurrent callers keep the device busy.
    fn lanes(&self) -> usize;

    /// The total time for which the device has computed since it was opened.
    fn busy(&self) -> Duration;

    /// The most card memory in use at once, if there is a card.
    fn memory_bytes(&self) -> Option<u64>;

    /// The time since it was opened by stage, if the device can tell.
    fn stages(&self) -> StageTimes {
        StageTimes::default()
    }

    /// What the device does in place of a method that it found unfit, and why, as a clause.
    fn fallback(&self) -> Option<String> {
        None
    }
}

/// The queries of a [`ProvingKey`](crate::ProvingKey), each summed with its scalars. `α` and `β`
/// are not included.
///
/// These are a deterministic function of the witness, so anyone who saw them could test a guess
/// at it. The type is private to the crate, and must never be `Debug`, `Clone` or serialisable.
pub(crate) struct RawSums {
    /// `Σ z_i · [u_i(τ)]₁`.
    pub a: G1Projective,
    /// `Σ z_i · [v_i(τ)]₂`.
    pub b: G2Projective,
    /// The sums of H and of L, added.
    pub hl: G1Projective,
}

/// A GPU that the CUDA back end can use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Card {
    /// The CUDA device ordinal.
    pub ordinal: usize,
    /// The product's name.
    pub name: String,
}

/// A failure of the device, not of the witness.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BackendError {
    /// The device has too little free memory.
    #[error("the device is out of memory: {0}")]
    OutOfMemory(String),
    /// The device or its library reported an error.
    #[error("the device failed: {0}")]
    Fault(String),
    /// A kernel faulted, and CUDA refuses this process the card from now on. Recovering cannot
    /// help: only a new process can use that card again, or be sure of the host's other cards.
    #[error("the device is lost until the process restarts: {0}")]
    Lost(String),
    /// An environment variable of the back end has a value that means nothing.
    #[error("{0}")]
    Setting(String),
    /// The device reported success, but a satisfying witness gave a proof that does not verify.
    #[error("the device returned a wrong result")]
    WrongResult,
    /// The device got the start-up test wrong.
    #[error("the device failed its known-answer test")]
    KnownAnswer,
}
