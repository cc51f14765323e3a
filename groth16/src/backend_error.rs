//! The ways in which a device can fail.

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
    /// An environment variable of the back end has an invalid value.
    #[error("{0}")]
    Setting(String),
    /// The device reported success, but a satisfying witness gave a proof that does not verify.
    #[error("the device returned a wrong result")]
    WrongResult,
    /// The device gave a wrong answer in the test that it runs at start-up.
    #[error("the device failed its known-answer test")]
    KnownAnswer,
}
