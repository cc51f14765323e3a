//! Every way in which a call can fail.

use std::{io, path::PathBuf};

use sumac_circuits::app::{Invalid, ReportError};
use sumac_protocol::{
    encoding::Element,
    name::NameError,
    verifier::{Fault, TraceError},
};
use sumac_wire::{AnyRequest, Problem, ReceiptReport};

use crate::AssetError;

/// A result of this crate.
pub type Result<T, E = ClientError> = std::result::Result<T, E>;

/// Why a call has no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// The app refused the request, as for want of funds. It has a receipt, and moved nothing.
    #[error("request {} was refused: {reason}", receipts[*leg].receipt.seq)]
    Refused {
        /// The app's name for the refusal, such as `insufficient_funds`.
        reason: String,
        /// Which of the receipts names it.
        leg: usize,
        /// The request's receipt, or one for each leg of a group.
        receipts: Vec<ReceiptReport>,
    },
    /// The request may have run, or may yet. Send the same again: it cannot run twice.
    #[error("the outcome is unknown, so send the same request again: {cause}")]
    OutcomeUnknown {
        /// The request, or the legs of a group.
        requests: Vec<AnyRequest>,
        /// What kept the answer away.
        cause: Box<ClientError>,
    },
    /// The request never ran and never can: this is the receipt of another one with its nonce.
    #[error("request {} took this request's nonce, so it is safe to sign again", .0.receipt.seq)]
    Superseded(Box<ReceiptReport>),
    /// The service answered with an error. That nothing ran is the operator's word.
    #[error(transparent)]
    Problem(#[from] Problem),
    /// The time ran out, and no request of this call can run.
    #[error("timed out: {0}")]
    Timeout(String),
    /// The caller gave up.
    #[error("the call was cancelled")]
    Cancelled,
    /// A call that is tried only once, or that no further try can help, got no answer.
    #[error("cannot reach {}: {}", .0, sumac_auditor::http::explain(.1))]
    Transport(String, Box<ureq::Error>),
    /// An argument is not what the protocol allows. Nothing was sent.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// A key, a token or a certificate cannot be read or written.
    #[error("{}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
    /// The user's state folder cannot be read or written.
    #[error(transparent)]
    State(io::Error),
    /// The service runs an app that the caller does not speak.
    #[error("the service runs the app {0:?}, which this client does not have")]
    UnknownApp(String),
    /// The service that answers is not the pinned one.
    #[error("this is another service: {0}")]
    OtherService(Element),
    /// An answer is not what the route returns.
    #[error("the service's answer cannot be read: {0}")]
    Answer(String),
    /// The service's genesis or upgrades fail a check.
    #[error("the service's genesis or upgrades fail a check: {0}")]
    Genesis(#[from] Fault),
    /// A receipt or its evidence fails a check.
    #[error(transparent)]
    Receipt(#[from] ReportError),
    /// A receipt holds, but is not the one that was asked for.
    #[error("the service answered with another request's receipt")]
    WrongReceipt,
    /// The request that is said to have taken a nonce is not signed by the key that is signing.
    #[error(
        "request {0} is said to have taken the nonce, but this key did not sign it. If an earlier key of yours did, use a new reference"
    )]
    ForeignRival(u64),
    /// The operator names a next nonce that it has no evidence for.
    #[error(
        "the service says that the next nonce is {0}, but shows no request of this key before it"
    )]
    UnfoundedNonce(u64),
    /// An asset's decimals cannot be believed.
    #[error(transparent)]
    Asset(#[from] AssetError),
    /// A trace cannot be read, or fails a check.
    #[error(transparent)]
    Trace(#[from] TraceError),
    /// The service has left the history that this user has verified.
    #[error("{fault}. Keep {} as evidence, or delete it to accept the new history", folder.display())]
    OtherHistory {
        /// Whether it is a fork or a rollback.
        fault: Fault,
        /// Where the verified history is kept.
        folder: PathBuf,
    },
    /// A trace holds as far as it goes, but does not show what it was to.
    #[error("{0}")]
    NotCovered(String),
}

impl From<NameError> for ClientError {
    fn from(error: NameError) -> Self {
        Invalid(error.to_string()).into()
    }
}

impl ClientError {
    /// Whether the same call may succeed later.
    pub(crate) fn is_transient(&self) -> bool {
        use ureq::Error::{
            ConnectProxyFailed, ConnectionFailed, HostNotFound, Io, Protocol, Timeout,
        };
        match self {
            Self::Problem(problem) => problem.retryable,
            Self::Transport(_, error) => match &**error {
                // This is how rustls reports a certificate that it does not trust.
                Io(error) => error.kind() != io::ErrorKind::InvalidData,
                // A proxy answers so for a service that is restarting.
                ConnectProxyFailed(_) => true,
                other => {
                    matches!(other, ConnectionFailed | HostNotFound | Protocol(_) | Timeout(_))
                }
            },
            _ => false,
        }
    }
}

/// The receipts, unless the app has refused their request: that is, unless an outcome has a
/// `result` other than `ok`.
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
