//! What can go wrong, sorted by what the caller should do about it.

/// Why there is no card to use.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    /// The build found no nvcc.
    #[error("CUDA is not compiled in (nvcc was not found when this was built)")]
    NotCompiled,
    /// The driver's library could not be loaded.
    #[error("there is no NVIDIA driver (in a container, pass the GPUs through)")]
    NoDriver,
    /// The driver predates the CUDA runtime in this build. Versions are `1000·major + 10·minor`.
    #[error(
        "the NVIDIA driver is too old: it supports CUDA {}.{}, and this build needs {}.0",
        driver / 1000, driver % 1000 / 10, runtime / 1000
    )]
    DriverTooOld {
        /// The newest CUDA that the driver supports.
        driver: i32,
        /// The version of CUDA that Sumac was built with.
        runtime: i32,
    },
    /// The driver works, but shows no card.
    #[error("the NVIDIA driver shows no device")]
    NoDevice,
    /// There are cards, but this build has code for none of them.
    #[error(
        "{name} is sm_{architecture}, and this build has code for {:?} (see SUMAC_CUDA_ARCHS)",
        crate::ARCHITECTURES
    )]
    Architecture {
        /// The first card's name.
        name: String,
        /// The first card's architecture, where 90 means sm_90.
        architecture: u32,
    },
    /// The driver is there, but does not start.
    #[error("the NVIDIA driver does not start: {0}")]
    Driver(String),
}

/// A failure to set up or use a card.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// There is no such card.
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    /// An environment variable has an invalid value.
    #[error("{name} is {value:?}; expected {expected}")]
    Setting {
        /// The variable's name.
        name: &'static str,
        /// The value that the variable has.
        value: String,
        /// The values that the variable may have.
        expected: &'static str,
    },
    /// The arguments do not fit together. Nothing was sent to the card.
    #[error("invalid argument: {0}")]
    Invalid(&'static str),
    /// The card, or the host's pinned memory, is full. The card still works.
    #[error("{0}")]
    OutOfMemory(String),
    /// A call failed, and the card still works: trying again may help.
    #[error("{message} (CUDA error {code})")]
    Failed {
        /// CUDA's error code, a `cudaError_t`.
        code: i32,
        /// What was being done, and what went wrong.
        message: String,
    },
    /// A kernel faulted. CUDA now refuses this process every use of the card, and perhaps of the
    /// host's other cards too. Only a new process can be sure of having them again.
    #[error("{message} (CUDA error {code})")]
    Lost {
        /// CUDA's error code, a `cudaError_t`.
        code: i32,
        /// What was being done when the fault came to light.
        message: String,
    },
    /// No method of computing an MSM gave the right sum in calibration.
    #[error("every MSM gave a wrong sum in calibration")]
    WrongSums,
}

/// [`Error::Invalid`] with `problem`, unless `condition` holds.
pub(crate) fn require(condition: bool, problem: &'static str) -> Result<(), Error> {
    if condition { Ok(()) } else { Err(Error::Invalid(problem)) }
}
