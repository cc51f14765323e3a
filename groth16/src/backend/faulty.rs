//! A back end that fails on cue, for testing what is built on the prover.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use blstrs::G1Projective;
use group::Group;
use parking_lot::Mutex;
use sumac_gpu_kernels::Sums;

use super::{Backend, Usage};
use crate::{BackendError, F, Witness};

/// What is still to come for one kind of call: a fault, or `None` for a call that succeeds. A device's
/// clones and rebuilds share it.
pub(crate) type Cues = Arc<Mutex<VecDeque<Option<BackendError>>>>;

/// The faults that a device is to suffer.
#[derive(Clone, Debug, Default)]
pub(crate) struct Script {
    pub proofs: Cues,
    pub commitments: Cues,
}

/// The cues for `successes` calls that succeed, and then for `faults`.
pub(crate) fn cues(successes: usize, faults: impl IntoIterator<Item = BackendError>) -> Cues {
    let cues = std::iter::repeat_n(None, successes).chain(faults.into_iter().map(Some));
    Arc::new(Mutex::new(cues.collect()))
}

struct Faulty {
    inner: Box<dyn Backend>,
    script: Script,
    known_answer_key: usize,
    /// Like a CUDA context, this stays broken after a fault until it is rebuilt.
    broken: OnceLock<BackendError>,
}

/// Wraps `inner`, which holds `keys` keys.
pub(crate) fn wrap(inner: Box<dyn Backend>, keys: usize, script: Script) -> Box<dyn Backend> {
    Box::new(Faulty { inner, script, known_answer_key: keys - 1, broken: OnceLock::new() })
}

impl Faulty {
    /// Takes the next of `cues` for a call under `key`. Returns the point to add to the call's sum.
    fn damage(&self, cues: &Cues, key: usize) -> Result<G1Projective, BackendError> {
        if let Some(fault) = self.broken.get() {
            return Err(fault.clone());
        }
        let testing = key == self.known_answer_key;
        let due = |next: &mut Option<_>| testing == (*next == Some(BackendError::KnownAnswer));
        let fault = cues.lock().pop_front_if(due).flatten();
        match fault {
            None => Ok(G1Projective::identity()),
            Some(BackendError::WrongResult | BackendError::KnownAnswer) => {
                Ok(G1Projective::generator())
            }
            Some(fault @ BackendError::OutOfMemory(_)) => Err(fault),
            Some(fault) => Err(self.broken.get_or_init(|| fault).clone()),
        }
    }
}

impl Backend for Faulty {
    fn sums(&self, key: usize, witness: &Witness) -> Result<Sums, BackendError> {
        let damage = self.damage(&self.script.proofs, key)?;
        let sums = self.inner.sums(key, witness)?;
        Ok(Sums { hl: sums.hl + damage, ..sums })
    }

    fn early_sum(&self, key: usize, values: &[F]) -> Result<G1Projective, BackendError> {
        let damage = self.damage(&self.script.commitments, key)?;
        Ok(self.inner.early_sum(key, values)? + damage)
    }

    fn lanes(&self) -> usize {
        self.inner.lanes()
    }

    fn usage(&self) -> Usage {
        self.inner.usage()
    }
}
