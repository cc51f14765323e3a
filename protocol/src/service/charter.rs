//! A service's charter, and the id that commits to it.
//!
//! See docs/protocol.md#services.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    F,
    encoding::{Element, Hash, Transcript},
    operator::OperatorKey,
    poseidon::{Domain, hash},
    signature::PublicKey,
};

/// What a service shows of its state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Mode {
    /// The service shows no record.
    #[default]
    Private,
    /// The service shows every record: each epoch lists those that it touched, and nothing is blinded.
    Published,
}

impl Mode {
    /// The mode's name, which is the text that transcripts hash.
    pub fn name(self) -> &'static str {
        match self {
            Self::Private => "private",
            Self::Published => "published",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Mode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mode = [Self::Private, Self::Published].into_iter().find(|mode| mode.name() == text);
        mode.ok_or("a mode is private or published")
    }
}

/// Everything that a service's id commits to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Charter {
    /// The app's name.
    pub app: String,
    /// The version of the app's circuits at genesis.
    pub version: u32,
    /// What the service shows of its state.
    pub mode: Mode,
    /// The key that owns the admin's record until that record is first written.
    pub admin: PublicKey,
    /// Further parameters, which the app defines.
    pub parameters: Vec<Element>,
    /// The operator's first key.
    pub operator: OperatorKey,
    /// A random value, so that no two services share an id.
    pub random: Hash,
}

impl Charter {
    /// Computes the service's id, together with the two inputs that hash to it.
    pub fn identity(&self) -> Identity {
        let rest = Transcript::new("sumac/service")
            .bytes(&self.app)
            .number(self.version.into())
            .bytes(self.mode.name())
            .list(&self.parameters, |transcript, parameter| transcript.element(parameter.0))
            .bytes(self.operator.0.0)
            .bytes(self.random.0);
        Identity::new(self.admin.to_field(), rest.finish_in_field())
    }
}

/// A service's id, `Poseidon(admin, rest)`. Every signature and every batch's proof is bound to it.
/// The wire carries it as an [`Element`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServiceId(pub F);

impl From<Element> for ServiceId {
    fn from(id: Element) -> Self {
        Self(id.0)
    }
}

impl From<ServiceId> for Element {
    fn from(id: ServiceId) -> Self {
        Self(id.0)
    }
}

/// A service's id, together with the preimage that a circuit opens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The service's id.
    pub id: ServiceId,
    /// The admin's first key.
    pub admin: F,
    /// The hash of the rest of the charter.
    pub rest: F,
}

impl Identity {
    /// Computes the id from the admin's first key and the hash of the rest of the charter.
    pub fn new(admin: F, rest: F) -> Self {
        Self { id: ServiceId(hash(Domain::SERVICE, &[admin, rest])), admin, rest }
    }
}
