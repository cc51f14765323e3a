//! Every way in which a call can fail.

use std::{
    io,
    path::{Path, PathBuf},
};

use sumac_framework::app::{Invalid, ReportError};
use sumac_protocol::{
    encoding::Element,
    name::{Name, NameError},
    verifier::{Fault, TraceError},
};
use sumac_wire::{AnyRequest, Problem, ReceiptReport};

/// The result of a client's call.
pub type Result<T, E = ClientError> = std::result::Result<T, E>;

/// Why a client's call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// The app refused the request, for example for lack of funds. It has a receipt, and moved nothing.
    #[error("request {} was refused: {reason}", receipts[*leg].receipt.seq)]
    Refused {
        /// The app's name for the refusal, such as `insufficient_funds`.
        reason: String,
        /// The index in `receipts` of the receipt that names the refusal.
        leg: usize,
        /// The request's receipt, or one for each leg of a group.
        receipts: Vec<ReceiptReport>,
    },
    /// The request may have run, or may still run. Send the same request again: it cannot run twice.
    #[error("the outcome is unknown, so send the same request again: {cause}")]
    OutcomeUnknown {
        /// The request, or the legs of a group.
        requests: Vec<AnyRequest>,
        /// The error that prevented an answer.
        cause: Box<ClientError>,
    },
    /// The request never ran and never can, because the request with this receipt used its nonce.
    #[error("request {} took this request's nonce, so it is safe to sign again", .0.receipt.seq)]
    Superseded(Box<ReceiptReport>),
    /// The service answered with an error. Only the operator's word says that nothing ran.
    #[error(transparent)]
    Problem(#[from] Problem),
    /// The time ran out, and no request of this call can run.
    #[error("timed out: {0}")]
    Timeout(String),
    /// The caller cancelled the call.
    #[error("the call was cancelled")]
    Cancelled,
    /// The service cannot be reached, and either the call has no timeout or a retry cannot help.
    #[error("cannot reach {}: {}", .0, sumac_host::http::explain(.1))]
    Transport(String, Box<ureq::Error>),
    /// An argument is invalid, so nothing was sent.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// A key, a token or a certificate cannot be read or written.
    #[error("{}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
    /// The user's state folder cannot be read or written.
    #[error(transparent)]
    State(io::Error),
    /// The service runs an app that this client does not support.
    #[error("the service runs the app {0:?}, which this client does not have")]
    UnknownApp(String),
    /// The service that answers is not the pinned one.
    #[error("this is another service: {0}")]
    OtherService(Element),
    /// An answer does not have the form that its route should return.
    #[error("the service's answer cannot be read: {0}")]
    Answer(String),
    /// The service's genesis or upgrades fail a check.
    #[error("the service's genesis or upgrades fail a check: {0}")]
    Genesis(#[from] Fault),
    /// A receipt or its evidence fails a check.
    #[error(transparent)]
    Receipt(#[from] ReportError),
    /// A receipt is valid, but is not the one that was asked for.
    #[error("the service answered with another request's receipt")]
    WrongReceipt,
    /// The operator says that this request took the nonce, but the caller's key did not sign it.
    #[error(
        "request {0} is said to have taken the nonce, but this key did not sign it. If an earlier key of yours did, use a new reference"
    )]
    ForeignRival(u64),
    /// The operator names a next nonce that it has no evidence for.
    #[error(
        "the service says that the next nonce is {0}, but shows no request of this key before it"
    )]
    UnfoundedNonce(u64),
    /// An asset's decimals cannot be trusted.
    #[error(transparent)]
    Asset(#[from] AssetError),
    /// A trace cannot be read, or fails a check.
    #[error(transparent)]
    Trace(#[from] TraceError),
    /// The service's history contradicts the history that this user has verified.
    #[error("{fault}. Keep {} as evidence, or delete it to accept the new history", folder.display())]
    OtherHistory {
        /// Whether the fault is a fork or a rollback.
        fault: Fault,
        /// Where the verified history is kept.
        folder: PathBuf,
    },
    /// A trace is valid as far as it goes, but does not establish what was asked.
    #[error("{0}")]
    NotCovered(String),
}

/// Why an asset's decimals cannot be trusted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum AssetError {
    #[error("\"{asset}\" has {known} decimals, and not {claimed}")]
    Changed { asset: Name, known: u8, claimed: u8 },
    #[error("there is no asset \"{asset}\": the name only shares its 64-bit id with \"{other}\"")]
    Collision { asset: Name, other: Name },
    #[error(
        "the service shows no `create_asset` for \"{0}\" that its admin has signed, as after a \
         takeover. The admin can sign it again, or you can state the decimals: see `sumac asset`"
    )]
    Unproved(Name),
}

impl From<NameError> for ClientError {
    fn from(error: NameError) -> Self {
        Invalid(error.to_string()).into()
    }
}

impl ClientError {
    /// Returns a function that makes an error about the file at `path`.
    pub(crate) fn in_file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::File(path.to_owned(), error)
    }

    /// Whether the same call may succeed later.
    pub(crate) fn is_transient(&self) -> bool {
        use ureq::Error::*;
        match self {
            Self::Problem(problem) => problem.retryable,
            Self::Transport(_, error) => match &**error {
                // This is how rustls reports a certificate that it does not trust.
                Io(error) => error.kind() != io::ErrorKind::InvalidData,
                // A proxy answers so for a service that is restarting.
                ConnectProxyFailed(_) => true,
                ConnectionFailed | HostNotFound | Protocol(_) | Timeout(_) => true,
                _ => false,
            },
            _ => false,
        }
    }
}

/// Returns the receipts, or an error if the app refused their request. A request is refused if any
/// outcome has a `result` other than `ok`.
pub fn unless_refused(receipts: Vec<ReceiptReport>) -> Result<Vec<ReceiptReport>> {
    let results = receipts.iter().map(|report| report.outcome["result"].as_str().unwrap_or("ok"));
    let refusals = results.enumerate().filter(|&(_, result)| result != "ok");
    match refusals.min_by_key(|&(_, result)| result == "group_failed") {
        Some((leg, reason)) => {
            Err(ClientError::Refused { reason: reason.to_owned(), leg, receipts })
        }
        None => Ok(receipts),
    }
}
