//! Upgrades: how a service moves, between two epochs, to new proving keys or a new signing key.
//!
//! See docs/protocol.md#upgrades.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::checkpoint::append;
use crate::{
    encoding::{Bytes, Hash, Transcript},
    keys::KeySet,
    log::{self, Frontier},
    operator::{Operator, OperatorKey, OperatorSignature},
    service::ServiceId,
};

/// A change of the operator's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Succession {
    /// The operator's new key.
    pub key: OperatorKey,
    /// The last request for which a receipt under the old key counts.
    pub last_request: u64,
}

/// A change of operator that the old operator did not sign. Only a published service allows one.
///
/// Anyone who holds the state can make a takeover, so a verifier follows only those that its user
/// accepts. The text form is the position, a colon and the key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Takeover {
    /// The number of statements in the log before the takeover.
    pub position: u64,
    /// The new operator's key.
    pub key: OperatorKey,
}

impl fmt::Display for Takeover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.position, self.key.0)
    }
}

impl FromStr for Takeover {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(position, key): (&str, &str)| {
            Some(Self { position: position.parse().ok()?, key: OperatorKey(key.parse().ok()?) })
        };
        text.split_once(':').and_then(parse).ok_or("expected a position, a colon and 64 hex digits")
    }
}

/// An entry that changes the keys for all that follows it. The state stays as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Upgrade {
    /// The number of statements in the log before this upgrade.
    pub position: u64,
    /// The new verifying keys, if they change.
    pub keys: Option<KeySet>,
    /// The new signing key, if it changes.
    pub operator: Option<Succession>,
    /// The signature on the upgrade by the operator's previous key, or in a takeover by the new key.
    /// It lets a client follow the keys without reading the epochs in between.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub signature: OperatorSignature,
    /// The checkpoint over every statement up to this one, signed by the key in force afterwards.
    pub checkpoint: String,
}

impl Upgrade {
    /// Signs the upgrade that follows `log`. To change the signing key, pass as `successor` the new
    /// key and the sequence number of the last request so far.
    pub fn sign(
        service: ServiceId,
        log: &Frontier,
        keys: Option<KeySet>,
        operator: &Operator,
        successor: Option<(&Operator, u64)>,
    ) -> Self {
        let mut upgrade = Self {
            position: log.size(),
            keys,
            operator: successor
                .map(|(new, last_request)| Succession { key: new.public(), last_request }),
            signature: Bytes([0; 64]),
            checkpoint: String::new(),
        };
        upgrade.signature = operator.sign(&upgrade.digest(service).0);
        let checkpoint = append(&mut log.clone(), upgrade.leaf(service));
        upgrade.checkpoint = checkpoint.sign(service, successor.map_or(operator, |(new, _)| new));
        upgrade
    }

    /// The takeover that a verifier must accept if only the new operator signed this upgrade. Returns
    /// `None` if the upgrade names no new operator key.
    pub fn takeover(&self) -> Option<Takeover> {
        self.operator.map(|new| Takeover { position: self.position, key: new.key })
    }

    /// Hashes the upgrade's statement into its leaf in the log.
    pub fn leaf(&self, service: ServiceId) -> Hash {
        log::leaf_hash(&self.digest(service).0)
    }

    pub(crate) fn digest(&self, service: ServiceId) -> Hash {
        Transcript::new("sumac/upgrade")
            .element(service.0)
            .number(self.position)
            .list(self.keys.as_slice(), |transcript, keys| keys.hash_into(transcript))
            .list(self.operator.as_slice(), |t, new| t.bytes(new.key.0.0).number(new.last_request))
            .finish()
    }
}
