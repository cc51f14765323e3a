//! Upgrades: how a service moves, between two epochs, to new proving keys or a new signing key.

use serde::{Deserialize, Serialize};

use crate::{
    F,
    encoding::{Bytes, Hash, Transcript},
    keys::KeySet,
    log,
    operator::{Operator, OperatorKey, OperatorSignature},
    trace,
    verifier::Progress,
};

/// A change of the operator's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Succession {
    /// The new key.
    pub key: OperatorKey,
    /// The last request for which a receipt under the old key counts.
    pub last_request: u64,
}

/// An entry that changes the keys for all that follows it. The state stays as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Upgrade {
    /// The number of statements before it.
    pub position: u64,
    /// The new verifying keys, if they change.
    pub keys: Option<KeySet>,
    /// The new signing key, if it changes.
    pub operator: Option<Succession>,
    /// The signature on the statement by the key in force before it. With this a client can follow
    /// the keys without reading the epochs between.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub signature: OperatorSignature,
    /// The checkpoint over every statement up to this one, by the key in force after it.
    pub checkpoint: String,
}

impl Upgrade {
    /// The upgrade that follows `progress`. A `successor` comes with the last request so far.
    pub fn sign(
        service: F,
        progress: &Progress,
        keys: Option<KeySet>,
        operator: &Operator,
        successor: Option<(&Operator, u64)>,
    ) -> Self {
        let mut upgrade = Self {
            position: progress.log.size(),
            keys,
            operator: successor
                .map(|(new, last_request)| Succession { key: new.public(), last_request }),
            signature: Bytes([0; 64]),
            checkpoint: String::new(),
        };
        upgrade.signature = operator.sign(&upgrade.digest(service).0);
        let checkpoint = trace::append(&mut progress.log.clone(), upgrade.leaf(service));
        upgrade.checkpoint = checkpoint.sign(service, successor.map_or(operator, |(new, _)| new));
        upgrade
    }

    /// The statement's leaf in the log.
    pub fn leaf(&self, service: F) -> Hash {
        log::leaf_hash(&self.digest(service).0)
    }

    pub(crate) fn digest(&self, service: F) -> Hash {
        Transcript::new("sumac/upgrade")
            .element(service)
            .number(self.position)
            .list(self.keys.as_slice(), |transcript, keys| keys.hash_into(transcript))
            .list(self.operator.as_slice(), |t, new| t.bytes(new.key.0.0).number(new.last_request))
            .finish()
    }
}
