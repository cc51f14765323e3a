//! A service's identity, and the secret from which its blindings come.

use serde::{Deserialize, Serialize};

use crate::{
    F,
    commitment::{KeyOpening, PointOpening},
    curve::Point,
    encoding::{Element, Hash, Transcript},
    operator::OperatorKey,
    poseidon::{Domain, hash},
    signature::PublicKey,
};

/// What a service shows of its state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub enum Mode {
    /// Nothing.
    Private,
}

impl Mode {
    /// The mode as it is hashed.
    pub fn name(self) -> &'static str {
        match self {
            Self::Private => "private",
        }
    }
}

/// Everything that a service's id commits to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Charter {
    /// The app's name.
    pub app: String,
    /// The version of its circuits at genesis.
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
    /// The opening of the service's id.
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

/// A service's id, `Poseidon(admin, rest)`, with the two inputs that a circuit opens it to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The id.
    pub id: F,
    /// The admin's first key.
    pub admin: F,
    /// The hash of the rest of the charter.
    pub rest: F,
}

impl Identity {
    /// The identity with these two inputs.
    pub fn new(admin: F, rest: F) -> Self {
        Self { id: hash(Domain::Service, &[admin, rest]), admin, rest }
    }
}

/// The source of a service's salts and blindings. It neither prints nor serialises.
///
/// Each value depends on its place and on what it hides. So a proof made again has the same public
/// inputs, and no two different values are ever hidden by one blinding.
#[derive(Clone)]
pub struct Blinder(Transcript);

/// Where in the trace a commitment stands.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Place {
    pub epoch: u64,
    pub role: &'static str,
    pub index: u64,
}

impl Blinder {
    /// The blinder for a service's secret.
    pub fn new(secret: &[u8; 32]) -> Self {
        Self(Transcript::new("sumac/blinding").bytes(secret))
    }

    /// The salt in the leaf of request `seq`.
    pub fn salt(&self, seq: u64, message: F) -> F {
        self.0.clone().bytes("salt").number(seq).element(message).finish_in_field()
    }

    /// Blinds a point.
    pub fn point(&self, place: Place, point: Point) -> PointOpening {
        let blinding = self.at(place).element(point.u).element(point.v).finish_in_field();
        PointOpening { point, blinding: Element(blinding) }
    }

    /// Blinds a key.
    pub fn key(&self, place: Place, key: F) -> KeyOpening {
        KeyOpening { key, blinding: self.at(place).element(key).finish_in_field() }
    }

    fn at(&self, place: Place) -> Transcript {
        self.0.clone().bytes(place.role).number(place.epoch).number(place.index)
    }
}
