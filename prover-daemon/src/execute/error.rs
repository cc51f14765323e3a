//! Why a request gets no receipt.

use sumac_framework::app::{Invalid, StateError, ViewError};
use sumac_protocol::request::NonceError;
use sumac_storage::StoreError;

/// Why a request, or a group, has not run or is not yet durable.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct RequestError {
    pub cause: Cause,
    /// The leg at fault, from 0, if the request is a group and one of its legs is at fault.
    pub leg: Option<usize>,
}

/// The kinds of [`RequestError`].
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("{0}")]
    Malformed(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    BadSignature(&'static str),
    #[error("a leg runs only with the others")]
    LoneLeg,
    #[error("{0}")]
    BadGroup(String),
    #[error("it has {legs} legs, and this service proves at most {slots} at once")]
    GroupTooLong { legs: usize, slots: u32 },
    #[error(transparent)]
    Nonce(#[from] NonceError),
    #[error("it ran as request {seq}, with other legs than these")]
    RanWithOtherLegs { seq: u64, has_reference: bool },
    #[error("{0}")]
    ReferenceConflict(String),
    /// The app has screened the request, and something that the request names does not exist.
    #[error("{0}")]
    NotFound(String),
    #[error("it would be request {0}")]
    Expired(u64),
    #[error("{0}")]
    Unprovable(String),
    #[error("an earlier request got an error")]
    Skipped,
    #[error("{0} requests are not final")]
    Backlog(u64),
    #[error("{0}")]
    Halted(String),
    #[error("{0}")]
    Pruned(String),
    /// The store has failed in a way that may pass. The details may name files, so only the log has them.
    #[error("see the daemon's log")]
    Storage,
    #[error("the call panicked")]
    Panicked,
}

impl RequestError {
    /// Whether the same request may succeed later.
    pub(super) fn may_pass(&self) -> bool {
        matches!(self.cause, Cause::Backlog(_) | Cause::Storage)
    }

    /// Whether another request has used this request's nonce, or may have.
    pub(super) fn has_rival(&self) -> bool {
        matches!(self.cause, Cause::Nonce(_) | Cause::RanWithOtherLegs { has_reference: false, .. })
    }
}

/// Returns a function that names the request at `index` as the leg at fault, if there are several `legs`.
pub(super) fn blame<E: Into<RequestError>>(
    index: usize,
    legs: usize,
) -> impl Fn(E) -> RequestError {
    move |error| RequestError { leg: (legs > 1).then_some(index), ..error.into() }
}

impl From<Cause> for RequestError {
    fn from(cause: Cause) -> Self {
        Self { cause, leg: None }
    }
}

impl From<Invalid> for RequestError {
    fn from(Invalid(reason): Invalid) -> Self {
        Cause::Malformed(reason).into()
    }
}

impl From<StoreError> for RequestError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Pruned(_) => Cause::Pruned(error.to_string()).into(),
            _ if error.halts() => Cause::Halted(error.to_string()).into(),
            _ => ViewError::State(StateError(error.to_string())).into(),
        }
    }
}

impl From<ViewError> for RequestError {
    fn from(error: ViewError) -> Self {
        let cause = match error {
            ViewError::BadQuery(reason) => Cause::Malformed(reason),
            ViewError::NotFound(reason) => Cause::NotFound(reason),
            ViewError::State(error) => {
                tracing::error!(%error, "the store failed");
                Cause::Storage
            }
        };
        cause.into()
    }
}
