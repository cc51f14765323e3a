//! Why a request gets no receipt.

use sumac_framework::app::{Invalid, ViewError};
use sumac_protocol::request::NonceError;
use sumac_storage::StoreError;
use sumac_wire::{Code, Problem};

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
    #[error("it would be request {0}")]
    Expired(u64),
    #[error("{0}")]
    Unprovable(String),
    #[error("an earlier request got an error")]
    Skipped,
    #[error("{0} requests are not final: this request did not run, and may be repeated")]
    Backlog(u64),
    #[error("{0}")]
    Halted(String),
    /// The store, or the app's screening of the request, has failed in a way that a read can too.
    #[error("{1}")]
    Reading(Code, String),
    #[error("the call panicked")]
    Panicked,
}

impl Cause {
    pub fn code(&self) -> Code {
        match *self {
            Self::Malformed(_) => Code::Malformed,
            Self::TooLarge(_) => Code::TooLarge,
            Self::BadSignature(_) => Code::BadSignature,
            Self::LoneLeg | Self::BadGroup(_) => Code::BadGroup,
            Self::GroupTooLong { .. } => Code::GroupTooLong,
            Self::Nonce(NonceError::Used) => Code::NonceUsed,
            Self::Nonce(_) => Code::NonceTooOld,
            Self::RanWithOtherLegs { has_reference: false, .. } => Code::NonceUsed,
            Self::RanWithOtherLegs { .. } | Self::ReferenceConflict(_) => Code::ReferenceConflict,
            Self::Expired(_) => Code::Expired,
            Self::Unprovable(_) => Code::Unprovable,
            Self::Skipped => Code::Skipped,
            Self::Backlog(_) => Code::Backlog,
            Self::Halted(_) => Code::Halted,
            Self::Reading(code, _) => code,
            Self::Panicked => Code::Unknown,
        }
    }
}

impl RequestError {
    fn reading(error: impl Into<Problem>) -> Self {
        let Problem { code, detail, .. } = error.into();
        Cause::Reading(code, detail).into()
    }

    /// Whether another request has used this request's nonce, or may have.
    pub(super) fn has_rival(&self) -> bool {
        matches!(self.cause.code(), Code::NonceUsed | Code::NonceTooOld)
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
        Self::reading(error)
    }
}

impl From<ViewError> for RequestError {
    fn from(error: ViewError) -> Self {
        Self::reading(error)
    }
}
