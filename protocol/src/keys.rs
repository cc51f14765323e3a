//! The verifying keys of a service's circuits, and the pins that record which keys an auditor trusts.
//!
//! See docs/protocol.md#proofs-and-keys.

use std::{fmt, str::FromStr};

use blstrs::G2Affine;
use group::CurveAffine;
use serde::{Deserialize, Serialize};

use crate::{
    F,
    encoding::{Element, Hash, Transcript},
    proof::VerifyingKey,
    service::{Charter, Mode},
};

/// The version of the pin file.
pub const PINS_VERSION: u32 = 1;

/// The memory check that a service proves with. It follows from the service's keys, and never changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "u8", try_from = "u8")]
pub enum Protocol {
    /// Protocol 1, which hashes each access to a curve and audits every record in each epoch.
    #[default]
    SetHash = 1,
    /// Protocol 2, which has one sum for each epoch and audits only the records that were touched.
    EpochSum = 2,
}

impl Protocol {
    /// The roles of the protocol's circuits, in the order of a [`KeySet`].
    pub fn roles(self) -> [Role; 3] {
        match self {
            Self::SetHash => [Role::Request, Role::Audit, Role::Combine],
            Self::EpochSum => [Role::Request, Role::Node, Role::Leaf],
        }
    }
}

impl From<Protocol> for u8 {
    fn from(protocol: Protocol) -> Self {
        protocol as Self
    }
}

impl TryFrom<u8> for Protocol {
    type Error = &'static str;

    fn try_from(number: u8) -> Result<Self, Self::Error> {
        let found =
            [Self::SetHash, Self::EpochSum].into_iter().find(|known| *known as u8 == number);
        found.ok_or("a protocol is 1 or 2")
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        u8::from(*self).fmt(f)
    }
}

impl FromStr for Protocol {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<u8>().unwrap_or(0).try_into()
    }
}

/// Which circuit a key is for.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Role {
    /// Ψ_req: a batch of requests.
    Request,
    /// Ψ_audit, in protocol 1: a chunk of an epoch's final records.
    Audit,
    /// Ψ_combine, in protocol 1: a sum of committed points.
    Combine,
    /// Ψ_node, in protocol 2: the nodes of the tree of records that an epoch changed.
    Node,
    /// Ψ_leaf, in protocol 2: the leaves of that tree that an epoch changed.
    Leaf,
}

/// One circuit's verifying key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CircuitKey {
    /// Which circuit the key is for.
    pub role: Role,
    /// The circuit has at most `2^size` constraints.
    pub size: u8,
    /// The number of the circuit's slots, records or terms.
    pub capacity: u32,
    /// The key's points, compressed.
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub key: VerifyingKey,
}

impl CircuitKey {
    /// Whether the key was made from [`development_secrets`] or [`development_eta`]. The test looks at
    /// the key's own `δ` and `η`, so relabelling a development key does not hide it.
    pub fn is_development(&self) -> bool {
        let [.., delta] = development_secrets();
        let known = [delta, development_eta()]
            .map(|secret| G2Affine::from(G2Affine::generator() * secret).to_compressed());
        [self.key.delta].iter().chain(&self.key.eta).any(|point| known.contains(&point.0))
    }
}

/// The setup secrets `τ, α, β, γ, δ` of development keys. With them anyone can prove anything.
pub fn development_secrets() -> [F; 5] {
    ["tau", "alpha", "beta", "gamma", "delta"].map(development_secret)
}

/// The further setup secret `η` of development keys for proofs in two rounds.
pub fn development_eta() -> F {
    development_secret("eta")
}

fn development_secret(name: &str) -> F {
    Transcript::new("sumac/development keys").bytes(name).finish_in_field()
}

/// The keys that a service proves with: one or more for each role of its protocol.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct KeySet {
    /// The app's name.
    pub app: String,
    /// The version of the app's circuits.
    pub version: u32,
    /// The mode of the services that these circuits serve.
    pub mode: Mode,
    /// The keys, by role and then by size.
    pub circuits: Vec<CircuitKey>,
}

impl KeySet {
    /// The protocol that these keys are for. The verifier rejects a set that mixes two.
    pub fn protocol(&self) -> Protocol {
        let has_two_rounds = self.circuits.iter().any(|circuit| circuit.key.eta.is_some());
        if has_two_rounds { Protocol::EpochSum } else { Protocol::SetHash }
    }

    /// Whether these keys have the same app and mode as `charter`.
    pub fn serves(&self, charter: &Charter) -> bool {
        self.app == charter.app && self.mode == charter.mode
    }

    /// Computes the pin of each key, which includes the key's fingerprint.
    pub fn pins(&self) -> Vec<Pin> {
        let pin = |circuit: &CircuitKey| {
            let transcript = Transcript::new("sumac/key fingerprint")
                .bytes(&self.app)
                .number(self.version.into())
                .bytes(self.mode.name())
                .bytes(circuit.role.to_string())
                .number(circuit.size.into())
                .number(circuit.capacity.into());
            Pin {
                app: self.app.clone(),
                mode: self.mode,
                role: circuit.role,
                size: circuit.size,
                fingerprint: circuit.key.hash_into(transcript).finish(),
            }
        };
        self.circuits.iter().map(pin).collect()
    }

    /// Appends the fingerprint of every key to `transcript`.
    pub fn hash_into(&self, transcript: Transcript) -> Transcript {
        transcript.list(&self.pins(), |transcript, pin| transcript.bytes(pin.fingerprint.0))
    }
}

/// Identifies a verifying key that an auditor trusts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Pin {
    pub app: String,
    pub mode: Mode,
    pub role: Role,
    pub size: u8,
    /// The hash of the key and of all that the verifier assumes about its circuit.
    pub fingerprint: Hash,
}

/// A pin file: the id of the service that an auditor expects, and the keys that the auditor trusts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pins {
    /// The file's format version, which must be [`PINS_VERSION`].
    pub version: u32,
    /// The service's id.
    pub service: Element,
    /// The trusted verifying keys.
    pub keys: Vec<Pin>,
}
