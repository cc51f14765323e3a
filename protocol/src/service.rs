//! A service's charter and id, and the derivation of its salts and blindings from a secret.
//!
//! See docs/protocol.md#services.

use std::{collections::BTreeMap, fmt, str::FromStr};

use ff::Field;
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub enum Mode {
    /// Nothing.
    #[default]
    Private,
    /// Every record: each epoch lists those that it touched, and no commitment is blinded.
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

/// A service's id, `Poseidon(admin, rest)`, together with the preimage that a circuit opens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The service's id.
    pub id: F,
    /// The admin's first key.
    pub admin: F,
    /// The hash of the rest of the charter.
    pub rest: F,
}

impl Identity {
    /// Computes the id from the admin's first key and the hash of the rest of the charter.
    pub fn new(admin: F, rest: F) -> Self {
        Self { id: hash(Domain::Service, &[admin, rest]), admin, rest }
    }
}

/// The source of a service's salts and blindings. It cannot be printed or serialised.
///
/// Each salt or blinding is derived from the service's secret, its place and the value that it hides. A
/// repeated proof therefore has the same public inputs, and one blinding never hides two different
/// values. A prover on another host gets only the [values for its own proof](Self::given).
#[derive(Clone)]
pub struct Blinder {
    source: Source,
    mode: Mode,
}

#[derive(Clone)]
enum Source {
    Secret(Transcript),
    Given { salts: BTreeMap<u64, F>, blindings: Vec<(Place, F)> },
}

/// The position of a commitment in the trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Place {
    pub epoch: u64,
    pub role: &'static str,
    pub index: u64,
}

impl Blinder {
    /// Creates a blinder, in private mode, that derives its values from a service's secret.
    pub fn new(secret: &[u8; 32]) -> Self {
        let source = Source::Secret(Transcript::new("sumac/blinding").bytes(secret));
        Self { source, mode: Mode::Private }
    }

    /// A blinder that knows only these salts, by sequence number, and these blindings.
    ///
    /// Every other salt or blinding is zero. Zero suits a batch's padding, whose salts affect no public
    /// input. Anywhere else, it yields a statement that differs from the service's.
    pub fn given(salts: BTreeMap<u64, F>, blindings: Vec<(Place, F)>) -> Self {
        Self { source: Source::Given { salts, blindings }, mode: Mode::Private }
    }

    /// Sets the service's mode. A published service still has salts, but its blindings are zero.
    #[must_use]
    pub fn in_mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// The service's mode.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The salt in the leaf of request `seq`.
    pub fn salt(&self, seq: u64, message: F) -> F {
        match &self.source {
            Source::Secret(secret) => {
                secret.clone().bytes("salt").number(seq).element(message).finish_in_field()
            }
            Source::Given { salts, .. } => salts.get(&seq).copied().unwrap_or(F::ZERO),
        }
    }

    /// Returns the opening, with its blinding, of the commitment to `point` at `place`.
    pub fn point(&self, place: Place, point: Point) -> PointOpening {
        PointOpening { point, blinding: Element(self.blinding(place, &[point.u, point.v])) }
    }

    /// Returns the opening, with its blinding, of the commitment to the record key `key` at `place`.
    pub fn key(&self, place: Place, key: F) -> KeyOpening {
        KeyOpening { key, blinding: self.blinding(place, &[key]) }
    }

    fn blinding(&self, place: Place, content: &[F]) -> F {
        match (&self.source, self.mode) {
            (_, Mode::Published) => F::ZERO,
            (Source::Secret(secret), Mode::Private) => {
                let at = secret.clone().bytes(place.role).number(place.epoch).number(place.index);
                content.iter().copied().fold(at, Transcript::element).finish_in_field()
            }
            (Source::Given { blindings, .. }, Mode::Private) => {
                let given = blindings.iter().find(|(at, _)| *at == place);
                given.map_or(F::ZERO, |(_, blinding)| *blinding)
            }
        }
    }
}
