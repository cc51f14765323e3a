//! A back end that fails on cue, for testing what is built on the prover.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use blstrs::G1Projective;
use group::Group;
use parking_lot::Mutex;
use sumac_gpu_kernels::Sums;

use super::{Backend, Usage};
use crate::{BackendError, Witness};

/// What is still to come: a fault, or `None` for a proof that succeeds. A device's clones and
/// rebuilds share it.
pub(crate) type Script = Arc<Mutex<VecDeque<Option<BackendError>>>>;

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

impl Backend for Faulty {
    fn sums(&self, key: usize, witness: &Witness) -> Result<Sums, BackendError> {
        if let Some(fault) = self.broken.get() {
            return Err(fault.clone());
        }
        let testing = key == self.known_answer_key;
        let due = |next: &mut Option<_>| testing == (*next == Some(BackendError::KnownAnswer));
        let fault = self.script.lock().pop_front_if(due).flatten();
        match fault {
            None => self.inner.sums(key, witness),
            Some(BackendError::WrongResult | BackendError::KnownAnswer) => {
                let sums = self.inner.sums(key, witness)?;
                Ok(Sums { hl: sums.hl + G1Projective::generator(), ..sums })
            }
            Some(fault @ BackendError::OutOfMemory(_)) => Err(fault),
            Some(fault) => Err(self.broken.get_or_init(|| fault).clone()),
        }
    }

    fn lanes(&self) -> usize {
        self.inner.lanes()
    }

    fn usage(&self) -> Usage {
        self.inner.usage()
    }
}
