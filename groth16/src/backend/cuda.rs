//! The CUDA back end: `sumac-gpu-kernels` behind the [`Backend`] trait.

use std::sync::Arc;
use std::time::Instant;

use blstrs::G1Projective;
use sumac_gpu_kernels as gpu;

use super::{Backend, Usage};
use crate::{BackendError, F, ProvingKey, Witness};

/// Makes `keys` resident on `card`, with the settings that the environment gives.
pub(crate) fn open(
    card: &gpu::Device,
    keys: &[Arc<ProvingKey>],
) -> Result<Box<dyn Backend>, BackendError> {
    let (started, settings) = (Instant::now(), gpu::Settings::from_env().map_err(translate)?);
    let keys: Vec<_> = keys.iter().map(|key| host_key(key)).collect();
    let prover = gpu::Card::open(card.ordinal)
        .and_then(|card| gpu::Prover::new(&card, &keys, &settings))
        .map_err(translate)?;

    let tuning = prover.tuning();
    let count = |kind| tuning.iter().filter(|query| query.method.kind() == kind).count();
    tracing::info!(
        card = card.ordinal,
        sumac_msms = count(gpu::MsmKind::Sumac),
        sppark_msms = count(gpu::MsmKind::Sppark),
        table_mib = tuning.iter().map(|query| query.table_bytes).sum::<u64>() >> 20,
        peak_mib = prover.card().peak_bytes() >> 20,
        elapsed = ?started.elapsed(),
        "the keys are on the card"
    );
    Ok(Box::new(prover))
}

fn host_key(key: &ProvingKey) -> gpu::HostKey<'_> {
    let r1cs = key.r1cs();
    gpu::HostKey {
        variables: r1cs.variables(),
        domain: 1 << r1cs.log_domain(),
        coefficients: r1cs.coefficients(),
        form_offsets: &r1cs.form_offsets,
        terms: r1cs.terms(),
        matrices: r1cs.matrices(),
        a: key.a(),
        b: key.b(),
        hl: key.hl.query(),
        early: key.early().bases,
    }
}

impl Backend for gpu::Prover {
    fn sums(&self, key: usize, witness: &Witness) -> Result<gpu::Sums, BackendError> {
        self.prove(key, witness.assignment()).map_err(translate)
    }

    fn early_sum(&self, key: usize, values: &[F]) -> Result<G1Projective, BackendError> {
        self.commit(key, values).map_err(translate)
    }

    fn lanes(&self) -> usize {
        gpu::LANES
    }

    fn usage(&self) -> Usage {
        let (stages, fallback) = (self.busy(), self.fallback().map(ToString::to_string));
        Usage {
            busy: stages.total(),
            stages,
            memory_bytes: Some(self.card().peak_bytes()),
            fallback,
        }
    }
}

fn translate(error: gpu::Error) -> BackendError {
    let message = error.to_string();
    match error {
        gpu::Error::OutOfMemory(_) => BackendError::OutOfMemory(message),
        gpu::Error::Lost { .. } => BackendError::Lost(message),
        gpu::Error::Setting { .. } => BackendError::Setting(message),
        gpu::Error::WrongSums => BackendError::WrongResult,
        gpu::Error::Unavailable(_) | gpu::Error::Invalid(_) | gpu::Error::Failed { .. } => {
            BackendError::Fault(message)
        }
    }
}
