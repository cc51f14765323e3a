//! The last line of a trace. See docs/protocol.md#the-end-mark.

use serde::{Deserialize, Serialize};

use crate::{
    encoding::{Hash, Transcript},
    log::Frontier,
    operator::{Operator, OperatorKey, OperatorSignature},
    service::ServiceId,
};

/// The last line: the operator's word that, when it wrote the trace, the log went no further.
///
/// A checkpoint cannot say this, because whoever cuts a trace short is left holding an earlier one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct End {
    /// When the trace was written, in seconds since 1970.
    pub at: u64,
    /// The operator's signature on the service's id, the log's size and root, and `at`.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub signature: OperatorSignature,
}

impl End {
    /// Signs the end mark, at time `at`, of a trace whose statements make up `log`.
    pub fn sign(service: ServiceId, log: &Frontier, at: u64, operator: &Operator) -> Self {
        Self { at, signature: operator.sign(&Self::digest(service, log, at).0) }
    }

    /// Whether this is the operator's end mark for `log`.
    #[must_use]
    pub fn verify(&self, service: ServiceId, log: &Frontier, operator: &OperatorKey) -> bool {
        operator.verify(&Self::digest(service, log, self.at).0, &self.signature)
    }

    fn digest(service: ServiceId, log: &Frontier, at: u64) -> Hash {
        let transcript = Transcript::new("sumac/end").element(service.0).number(log.size());
        transcript.bytes(log.root().0).number(at).finish()
    }
}
