//! The trace: a genesis entry, one entry for each epoch or upgrade, and an end mark, as lines of JSON.
//!
//! The operator signs each entry's *statement*, which holds its public inputs. Proofs are not signed,
//! because their bytes differ on every run. The statements' digests are the leaves of the service's log.
//!
//! See docs/protocol.md#the-trace.

mod batch;
pub mod checkpoint;
pub mod cosigner;
mod end;
mod epoch;
mod genesis;
pub mod upgrade;

use serde::{Deserialize, Serialize};

// The parts of an epoch's entry, which the memory check defines.
pub use crate::{
    memory::{
        epoch_sum::audit::{AuditProof, TreeAudit},
        set_hash::epoch::{Chunk, ChunkStatement, Combination},
    },
    proof::Attestation,
};
pub use batch::{Batch, BatchStatement};
pub use checkpoint::append;
pub use end::End;
pub use epoch::{Epoch, EpochStatement};
pub use genesis::{Genesis, TRACE_VERSION};
use upgrade::Upgrade;

/// One line of a trace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[allow(missing_docs)]
pub enum Entry {
    Genesis(Box<Genesis>),
    Epoch(Epoch),
    Upgrade(Upgrade),
    End(End),
}
