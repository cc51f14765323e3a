//! Choosing where proofs are computed.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::ProvingKey;
#[cfg(feature = "testing")]
use crate::backend::faulty;
use crate::backend::{Backend, BackendError, Card, cpu, cuda, icicle};

/// The back end that an operator asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Choice {
    /// Every usable GPU, or the CPU if there is none.
    #[default]
    Auto,
    /// Every usable GPU; an error if there is none.
    Cuda,
    /// The CPU.
    Cpu,
    /// The ICICLE installation in this folder.
    Icicle(PathBuf),
}

/// What a [`Choice`] comes to on this machine.
#[derive(Clone, Debug)]
pub struct Selection {
    /// One device for each GPU, or the CPU alone. Never empty.
    pub devices: Vec<Device>,
    /// Which back end was chosen and why, for the operator's log.
    pub reason: String,
}

/// Why the back end that was asked for cannot be had.
#[derive(Debug, thiserror::Error)]
pub enum SelectError {
    /// CUDA is not compiled in, or there is no driver, too old a driver, or no device.
    #[error("the CUDA back end is unavailable: {0}")]
    Cuda(String),
    /// ICICLE could not be loaded.
    #[error("the ICICLE back end is unavailable: {0}")]
    Icicle(String),
}

/// Something that one [`Prover`](crate::Prover) runs on.
#[derive(Clone, Debug)]
pub struct Device(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Cpu,
    Cuda(Card),
    Icicle(icicle::Target),
    #[cfg(feature = "testing")]
    Faulty(Box<Device>, faulty::Script),
}

/// Finds the devices for `choice`. Only [`Choice::Auto`] ever falls back to the CPU.
pub fn select(choice: &Choice) -> Result<Selection, SelectError> {
    fn each<T>(found: Vec<T>, kind: fn(T) -> Kind) -> Vec<Device> {
        found.into_iter().map(kind).map(Device).collect()
    }
    let asked = |devices| (devices, "as asked".to_owned());
    let (devices, why) = match choice {
        Choice::Auto => match cuda::cards() {
            Ok(cards) => (each(cards, Kind::Cuda), "because a usable GPU was found".into()),
            Err(why) => (vec![Device::cpu()], format!("because CUDA is unavailable: {why}")),
        },
        Choice::Cuda => asked(each(cuda::cards().map_err(SelectError::Cuda)?, Kind::Cuda)),
        Choice::Cpu => asked(vec![Device::cpu()]),
        Choice::Icicle(path) => {
            asked(each(icicle::targets(path).map_err(SelectError::Icicle)?, Kind::Icicle))
        }
    };
    let names: Vec<String> = devices.iter().map(Device::to_string).collect();
    Ok(Selection { reason: format!("proving on {}, {why}", names.join(" and ")), devices })
}

impl Device {
    /// The CPU, which is always there.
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

    /// For tests: this device, but it suffers `faults` in order and then works.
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

    /// For tests: this device, but once it has made `proofs` proofs it suffers `faults`, as
    /// [`with_faults`](Self::with_faults) describes.
    #[cfg(feature = "testing")]
    pub fn with_faults_after(
        self,
        proofs: usize,
        faults: impl IntoIterator<Item = BackendError>,
    ) -> Self {
        let script = faulty::Script::default();
        script.lock().extend(std::iter::repeat_n(None, proofs).chain(faults.into_iter().map(Some)));
        Self(Kind::Faulty(Box::new(self), script))
    }

    pub(crate) fn open(&self, keys: &[Arc<ProvingKey>]) -> Result<Box<dyn Backend>, BackendError> {
        match &self.0 {
            Kind::Cpu => Ok(cpu::open(keys)),
            Kind::Cuda(card) => cuda::open(card, keys),
            Kind::Icicle(target) => icicle::open(target, keys),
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
            Kind::Icicle(target) => write!(f, "{target:?}"),
            #[cfg(feature = "testing")]
            Kind::Faulty(device, _) => write!(f, "{device} with injected faults"),
        }
    }
}
