//! Why a worker fails, and which failures may pass.

use std::io;

use sumac_host::http;
use sumac_wire::{Code, Problem};

use crate::StartError;

/// Why a worker cannot do something.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum WorkerError {
    #[error("cannot reach the daemon: {0}")]
    Unreachable(String),
    #[error("the daemon says: {0}")]
    Refused(Problem),
    #[error("the broker cannot be used: {0}")]
    Broker(String),
    #[error("{0}")]
    Unfit(String),
    #[error(transparent)]
    Start(#[from] StartError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl WorkerError {
    /// Whether the error may pass with nobody's help.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Unreachable(_) | Self::Broker(_) | Self::Refused(Problem { retryable: true, .. })
        )
    }

    pub(super) fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused(Problem { code: Code::NotFound, .. }))
    }
}

impl From<ureq::Error> for WorkerError {
    fn from(error: ureq::Error) -> Self {
        Self::Unreachable(http::explain(&error))
    }
}
