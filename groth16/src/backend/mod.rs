//! What a back end does for the prover: the sums that make up nearly all of a proof's cost.
//!
//! A back end is not trusted to be right. The [`Prover`](crate::Prover) checks a witness's shape
//! before calling it, and verifies every proof afterwards.

pub(crate) mod cpu;
pub(crate) mod cuda;
#[cfg(feature = "testing")]
pub(crate) mod faulty;
pub(crate) mod icicle;

use std::time::Duration;

use blstrs::G1Projective;
use sumac_gpu_kernels::Sums;

use crate::{BackendError, F, StageTimes, Witness};

/// A device with keys resident on it. Each back end's `open` takes `&[Arc<ProvingKey>]`, and
/// dropping the result frees all that it holds.
///
/// The last key is always that of the known-answer test, which has a domain of 2^7.
pub(crate) trait Backend: Send + Sync {
    /// The sums for the key at index `key`, which is in range and has `witness`'s shape. They do not
    /// include `α` and `β`, and must never leave this crate, because they are not yet blinded.
    ///
    /// Any number of threads may call this at once; those beyond [`lanes`](Self::lanes) may wait.
    /// An unsatisfying witness is no error here: it gives sums that do not verify.
    fn sums(&self, key: usize, witness: &Witness) -> Result<Sums, BackendError>;

    /// The sum of the early query of the key at index `key`, which is in range and has one early variable
    /// for each of `values`, and at least one. Like the other sums, it is not yet blinded.
    fn early_sum(&self, key: usize, values: &[F]) -> Result<G1Projective, BackendError>;

    /// How many concurrent callers keep the device busy.
    fn lanes(&self) -> usize;

    /// What the device has used since it was opened.
    fn usage(&self) -> Usage;
}

/// A device's report on its own work.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// The total time for which the device has computed.
    pub busy: Duration,
    /// The computing time by stage, from CUDA events. Other back ends time no stages.
    pub stages: StageTimes,
    /// The most card memory in use at once, if the device can tell.
    pub memory_bytes: Option<u64>,
    /// A clause that names the MSM in use and says why, if another MSM failed calibration.
    pub fallback: Option<String>,
}
