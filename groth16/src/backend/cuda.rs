//! The CUDA back end.

use std::sync::Arc;

use super::{Backend, BackendError, Card};
use crate::ProvingKey;

const NOT_COMPILED: &str = "this build has no CUDA support";

/// The usable cards, at least one; or a clause that says why there is none.
pub(crate) fn cards() -> Result<Vec<Card>, String> {
    Err(NOT_COMPILED.into())
}

/// Makes `keys` resident on `card`.
pub(crate) fn open(
    _card: &Card,
    _keys: &[Arc<ProvingKey>],
) -> Result<Box<dyn Backend>, BackendError> {
    Err(BackendError::Fault(NOT_COMPILED.into()))
}
