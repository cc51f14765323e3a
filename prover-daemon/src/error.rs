//! Why a daemon does not start.

use std::{io, net::SocketAddr, path::PathBuf};

use sumac_groth16::BackendError;
use sumac_keys::KeyError;
use sumac_protocol::{keys::Protocol, verifier::Rejection};
use sumac_storage::StoreError;

use crate::folder::FolderError;

/// Why a service cannot be opened or served.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum StartError {
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error(transparent)]
    Keys(#[from] KeyError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("this build does not have the app {0:?}")]
    UnknownApp(String),
    #[error(
        "the service's keys are for version {keys} of its app, and this build has {build}: see `sumac upgrade`"
    )]
    Version { keys: u32, build: u32 },
    #[error("{0} requests are not final: close their epoch with the build that ran them")]
    NotFinal(u64),
    #[error(
        "{unclosed} requests are not final, and with circuits this small an epoch has at most {most}: \
         run `sumac seal --wait` first, or choose larger circuits"
    )]
    CircuitsTooSmall { unclosed: u64, most: u64 },
    #[error("the service keeps protocol {0}, and the new keys are for another")]
    OtherProtocol(Protocol),
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error("{0} belongs to another service than genesis.json")]
    Foreign(&'static str),
    #[error("{} is not the operator's key that the trace names: it is damaged, or another's", .0.display())]
    OperatorKey(PathBuf),
    #[error("no device can prove: {0}")]
    Device(#[from] BackendError),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error(
        "on {0}, tokens would cross the network over plain HTTP: set --https to use the service's own \
         certificate, or --tls-cert and --tls-key, or on a network that you trust --plain-http"
    )]
    PlainHttp(SocketAddr),
    #[error("{0}")]
    Setting(String),
    #[error("the service {name:?}: {source}")]
    Service { name: String, source: Box<Self> },
    #[error(transparent)]
    Io(#[from] io::Error),
}
