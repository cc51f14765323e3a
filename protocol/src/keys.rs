//! The verifying keys of a service's circuits, and the pins that record which keys an auditor trusts.
//!
//! See docs/protocol.md#proofs-and-keys.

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

/// Which of the three circuits a key is for.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Role {
    /// Ψ_req: a batch of requests.
    Request,
    /// Ψ_audit: a chunk of an epoch's final records.
    Audit,
    /// Ψ_combine: a sum of committed points.
    Combine,
}

/// One circuit's verifying key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CircuitKey {
    /// Which of the three circuits the key is for.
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
    /// Whether the key was made from [`development_secrets`]. The test looks at the key's own `δ`, so
    /// relabelling a development key does not hide it.
    pub fn is_development(&self) -> bool {
        let [.., delta] = development_secrets();
        self.key.delta.0 == G2Affine::from(G2Affine::generator() * delta).to_compressed()
    }
}

/// The setup secrets `τ, α, β, γ, δ` of development keys. With them anyone can prove anything.
pub fn development_secrets() -> [F; 5] {
    ["tau", "alpha", "beta", "gamma", "delta"]
        .map(|name| Transcript::new("sumac/development keys").bytes(name).finish_in_field())
}

/// The keys that a service proves with: one or more for requests, one each for the other roles.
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
