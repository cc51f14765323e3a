//! The first entry of a trace. See docs/protocol.md#the-trace.

use serde::{Deserialize, Serialize};

use super::checkpoint::append;
use crate::{
    F,
    commitment::ZERO,
    encoding::{Element, Hash, Transcript},
    keys::{KeySet, Protocol},
    log::{self, Frontier},
    memory::epoch_sum::tree::FIRST_STATE,
    operator::Operator,
    service::{Charter, ServiceId},
};

/// The version of the trace format.
pub const TRACE_VERSION: u32 = 1;

/// The first entry: what the service is, and the keys it starts with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Genesis {
    /// The version of the trace format.
    pub version: u32,
    /// The service's id.
    pub service: Element,
    /// Everything that the service's id commits to.
    pub charter: Charter,
    /// The verifying keys that the service starts with.
    pub keys: KeySet,
    /// A commitment to records that no request wrote. Only a benchmark has one.
    pub preloaded: Option<Element>,
    /// The operator's checkpoint over a log that holds only this entry.
    pub checkpoint: String,
}

impl Genesis {
    /// Creates the genesis entry of a new service, and signs its first checkpoint.
    pub fn sign(
        charter: Charter,
        keys: KeySet,
        preloaded: Option<Element>,
        operator: &Operator,
    ) -> Self {
        let (service, checkpoint) = (charter.identity().id.into(), String::new());
        let mut genesis =
            Self { version: TRACE_VERSION, service, charter, keys, preloaded, checkpoint };
        genesis.checkpoint =
            append(&mut Frontier::default(), genesis.leaf()).sign(genesis.id(), operator);
        genesis
    }

    /// The service's id.
    pub fn id(&self) -> ServiceId {
        self.service.into()
    }

    /// Hashes the genesis statement into the first leaf of the log.
    pub fn leaf(&self) -> Hash {
        let header = Transcript::new("sumac/genesis").number(self.version.into());
        let transcript = self.keys.hash_into(header.element(self.service.0));
        log::leaf_hash(&transcript.element(self.state()).finish().0)
    }

    /// The commitment to the state before the first request.
    pub fn state(&self) -> F {
        let empty = match self.keys.protocol() {
            Protocol::SetHash => *ZERO,
            Protocol::EpochSum => FIRST_STATE,
        };
        self.preloaded.map_or(empty, |state| state.0)
    }
}
