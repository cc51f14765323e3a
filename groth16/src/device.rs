//! Choosing where proofs are computed.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use sumac_gpu_kernels as gpu;

#[cfg(feature = "testing")]
use crate::backend::faulty;
use crate::backend::{Backend, cpu, cuda, icicle};
use crate::{BackendError, ProvingKey, ffi};

/// The back end that an operator asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Choice {
    /// Proves on every usable GPU, or on the CPU if there is none.
    #[default]
    Auto,
    /// Proves on every usable GPU, and fails if there is none.
    Cuda,
    /// Proves on the CPU.
    Cpu,
    /// Proves with the ICICLE installation in this folder.
    Icicle(PathBuf),
}

/// The devices that a [`Choice`] selects on this machine.
#[derive(Clone, Debug)]
pub struct Selection {
    /// One device for each GPU, or the CPU alone. The list is never empty.
    pub devices: Vec<Device>,
    /// Which back end was chosen and why, for the operator's log.
    pub reason: String,
}

/// Why the back end that was asked for is unavailable.
#[derive(Debug, thiserror::Error)]
pub enum SelectError {
    /// CUDA is not compiled in, or there is no driver, too old a driver, or no device.
    #[error("the CUDA back end is unavailable: {0}")]
    Cuda(String),
    /// ICICLE could not be loaded.
    #[error("the ICICLE back end is unavailable: {0}")]
    Icicle(String),
}

/// The CPU, a GPU or an ICICLE device, on which one [`Prover`](crate::Prover) runs.
#[derive(Clone, Debug)]
pub struct Device(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Cpu,
    Cuda(gpu::Device),
    Icicle(&'static ffi::icicle::Device),
    #[cfg(feature = "testing")]
    Faulty(Box<Device>, faulty::Script),
}

/// Finds the devices for `choice`. Only [`Choice::Auto`] ever falls back to the CPU.
pub fn select(choice: &Choice) -> Result<Selection, SelectError> {
    let cards = || gpu::devices().map_err(|why| why.to_string());
    let on_cards = |cards: Vec<_>| cards.into_iter().map(Kind::Cuda).map(Device).collect();
    let asked = |devices| (devices, "as asked".to_owned());
    let (devices, why): (Vec<Device>, String) = match choice {
        Choice::Auto => match cards() {
            Ok(cards) => (on_cards(cards), "because a usable GPU was found".into()),
            Err(why) => (vec![Device::cpu()], format!("because CUDA is unavailable: {why}")),
        },
        Choice::Cuda => asked(on_cards(cards().map_err(SelectError::Cuda)?)),
        Choice::Cpu => asked(vec![Device::cpu()]),
        Choice::Icicle(path) => {
            let found = icicle::devices(path).map_err(SelectError::Icicle)?;
            asked(found.iter().map(Kind::Icicle).map(Device).collect())
        }
    };
    let names: Vec<String> = devices.iter().map(Device::to_string).collect();
    Ok(Selection { reason: format!("proving on {}, {why}", names.join(" and ")), devices })
}

impl Device {
    /// Returns the CPU, which is always available.
    pub fn cpu() -> Self {
        Self(Kind::Cpu)
    }

    /// The back end's name: `cpu`, `cuda` or `icicle`.
    pub fn backend(&self) -> &'static str {
        match &self.0 {
            Kind::Cpu => "cpu",
            Kind::Cuda(_) => "cuda",
            Kind::Icicle(_) => "icicle",
            #[cfg(feature = "testing")]
            Kind::Faulty(device, _) => device.backend(),
        }
    }

    /// Wraps this device, for tests, so that it suffers `faults` in order and then works.
    ///
    /// | Fault | Effect |
    /// |---|---|
    /// | `OutOfMemory` | one proof fails |
    /// | `Fault`, or any other | every proof fails until [`Prover::recover`](crate::Prover::recover) |
    /// | `WrongResult` | one proof's sums are corrupted, for the prover to catch |
    /// | `KnownAnswer` | the next known-answer test's sums are corrupted |
    #[cfg(feature = "testing")]
    pub fn with_faults(self, faults: impl IntoIterator<Item = BackendError>) -> Self {
        self.with_faults_after(0, faults)
    }

    /// Wraps this device, for tests, so that it makes `proofs` proofs and then suffers `faults`, as
    /// [`with_faults`](Self::with_faults) describes.
    #[cfg(feature = "testing")]
    pub fn with_faults_after(
        self,
        proofs: usize,
        faults: impl IntoIterator<Item = BackendError>,
    ) -> Self {
        let script = faulty::Script { proofs: faulty::cues(proofs, faults), ..Default::default() };
        Self(Kind::Faulty(Box::new(self), script))
    }

    /// Wraps this device, for tests, so that it makes `commitments` commitments and then suffers `faults`
    /// in the next ones. `WrongResult` gives a wrong commitment and no error. The other faults have the
    /// effects that [`with_faults`](Self::with_faults) lists.
    #[cfg(feature = "testing")]
    pub fn with_commitment_faults(
        self,
        commitments: usize,
        faults: impl IntoIterator<Item = BackendError>,
    ) -> Self {
        let commitments = faulty::cues(commitments, faults);
        Self(Kind::Faulty(Box::new(self), faulty::Script { commitments, ..Default::default() }))
    }

    pub(crate) fn open(&self, keys: &[Arc<ProvingKey>]) -> Result<Box<dyn Backend>, BackendError> {
        match &self.0 {
            Kind::Cpu => Ok(cpu::open(keys)),
            Kind::Cuda(card) => cuda::open(card, keys),
            Kind::Icicle(device) => icicle::open(device, keys),
            #[cfg(feature = "testing")]
            Kind::Faulty(device, script) => {
                Ok(faulty::wrap(device.open(keys)?, keys.len(), script.clone()))
            }
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Cpu => write!(f, "the CPU ({} threads)", rayon::current_num_threads()),
            Kind::Cuda(card) => write!(f, "CUDA device {} ({})", card.ordinal, card.name),
            Kind::Icicle(device) => write!(f, "{device:?}"),
            #[cfg(feature = "testing")]
            Kind::Faulty(device, _) => write!(f, "{device} with injected faults"),
        }
    }
}
