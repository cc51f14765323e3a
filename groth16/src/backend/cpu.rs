//! The CPU back end, on every core of rayon's pool.

use std::sync::Arc;
use std::time::{Duration, Instant};

use blstrs::G1Projective;
use parking_lot::Mutex;
use sumac_gpu_kernels::Sums;

use super::{Backend, Usage};
use crate::cpu::{Domain, msm};
use crate::{BackendError, F, ProvingKey, Witness};

struct Cpu {
    keys: Vec<(Arc<ProvingKey>, Domain)>,
    busy: Mutex<Duration>,
}

/// Prepares the NTT tables of `keys`. The bases are used where they lie.
pub(crate) fn open(keys: &[Arc<ProvingKey>]) -> Box<dyn Backend> {
    let keys = keys.iter().map(|key| (key.clone(), Domain::new(key.r1cs().log_domain())));
    Box::new(Cpu { keys: keys.collect(), busy: Mutex::default() })
}

impl Backend for Cpu {
    fn sums(&self, key: usize, witness: &Witness) -> Result<Sums, BackendError> {
        let started = Instant::now();
        let ((key, domain), z) = (&self.keys[key], witness.assignment());
        let a = || msm(&key.a.bases, &key.a.scalars(z));
        let b = || msm(&key.b.bases, &key.b.scalars(z));
        let hl = || {
            let mut scalars = domain.quotient(key.r1cs().products(z));
            scalars.extend(key.hl.scalars(z));
            msm(&key.hl.bases, &scalars)
        };
        let (hl, (b, a)) = rayon::join(hl, || rayon::join(b, a));
        *self.busy.lock() += started.elapsed();
        Ok(Sums { a, b, hl })
    }

    fn early_sum(&self, key: usize, values: &[F]) -> Result<G1Projective, BackendError> {
        let started = Instant::now();
        let sum = msm(self.keys[key].0.early().bases, values);
        *self.busy.lock() += started.elapsed();
        Ok(sum)
    }

    fn lanes(&self) -> usize {
        1
    }

    fn usage(&self) -> Usage {
        Usage { busy: *self.busy.lock(), ..Usage::default() }
    }
}
