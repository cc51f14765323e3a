//! A ceremony's limits, and why a step failed. Messages count circuits and contributions from 1.
//! See docs/ceremony.md#what-is-checked.

use std::io;
use std::path::{Path, PathBuf};

use crate::codec::ReadError;
use crate::{CompileError, MAX_LOG_DOMAIN, SetupError, require};

/// The most circuits in one ceremony.
pub const MAX_CIRCUITS: usize = 32;
/// The most contributions to one ceremony.
pub const MAX_CONTRIBUTIONS: usize = 1024;

/// Why a step of a ceremony failed.
#[derive(Debug, thiserror::Error)]
pub enum CeremonyError {
    /// A file could not be read or written, so there is no verdict on the ceremony.
    #[error("{}: {problem}", path.display())]
    File {
        /// The path of the ceremony file or the phase 1 file.
        path: PathBuf,
        /// What is wrong with the file.
        problem: FileError,
    },
    /// The files are well formed, but their contents are invalid or unsafe.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// A circuit could not be compiled.
    #[error(transparent)]
    Compile(#[from] CompileError),
    /// The secrets are degenerate, which does not happen with random secrets.
    #[error(transparent)]
    Setup(#[from] SetupError),
    /// There are no circuits, or the circuits, rows or contributions exceed their limit.
    #[error(
        "a ceremony has 1 to {MAX_CIRCUITS} circuits of at most 2^{MAX_LOG_DOMAIN} rows, \
         and at most {MAX_CONTRIBUTIONS} contributions"
    )]
    Limit,
    /// Some circuits have early variables, and others have none.
    #[error("a ceremony's circuits are all in one round, or all in two")]
    MixedRounds,
}

/// Why a file could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// The operating system reported an error.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is not a Sumac ceremony file.
    #[error("this is not a Sumac ceremony")]
    NotACeremony,
    /// The file is in a format that this version does not know.
    #[error("the ceremony is in format {0}, which this version does not read")]
    Version(u32),
    /// The file is truncated.
    #[error("the file is cut off: it has {found} bytes, and needs at least {expected}")]
    CutOff {
        /// The minimum length that the readable part of the file implies.
        expected: u64,
        /// The file's length.
        found: u64,
    },
    /// A phase 1 file is too small to be folded to a domain of `2^.0`.
    #[error("this phase 1 is too small for a circuit of 2^{0} rows")]
    TooSmall(u32),
    /// The contents do not match a checksum.
    #[error("the file is damaged: a checksum does not match")]
    Checksum,
    /// The contents do not follow the format.
    #[error("the file is damaged or malformed: {0}")]
    Malformed(&'static str),
}

/// Why a ceremony must not be used. Indices count from 0.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    /// The file of phase 1 for the domain `2^.0` fails the check that is named.
    #[error("phase1radix2m{0} is not a phase 1: {1}")]
    Phase1(u32, &'static str),
    /// The ceremony began from another file for the domain `2^.0`.
    #[error("the ceremony began from another phase1radix2m{0} than this one")]
    OtherPhase1(u32),
    /// The ceremony has this many circuits, but the caller expects a different number.
    #[error("the ceremony has {0} circuits, which is not the number expected")]
    CircuitCount(usize),
    /// The circuit at this index has different constraints from the caller's circuit.
    #[error("circuit {} of the ceremony is not the circuit that was compiled", .0 + 1)]
    OtherCircuit(usize),
    /// In this circuit, this auxiliary variable's base is a combination of other bases.
    #[error(
        "circuit {} uses its private variable {} only in a fixed combination with others, so whoever \
         handles the files could forge proofs. Replace those hints with one for the combination",
        .0 + 1, .1
    )]
    DependentVariable(usize, usize),
    /// Nobody has contributed, so `δ` is still 1.
    #[error("nobody has contributed, so anyone could forge proofs")]
    NoContribution,
    /// This contribution does not follow from those before it.
    #[error("contribution {} is invalid: {}", .0 + 1, .1)]
    Contribution(usize, Flaw),
    /// The contributions to this circuit cancel, up to sign.
    #[error("circuit {} has gamma equal to delta, up to sign, so anyone could forge proofs", .0 + 1)]
    GammaIsDelta(usize),
    /// The contributions to this circuit's `η` cancel, up to sign.
    #[error("circuit {} has gamma equal to eta, up to sign, so anyone could forge proofs", .0 + 1)]
    GammaIsEta(usize),
    /// A `δ` or `η` of the first circuit is, up to sign, also one of the second. The two circuits may be
    /// the same one.
    #[error(
        "a delta or eta of circuit {} equals another of circuit {}, up to sign, so proofs could be forged",
        .0 + 1, .1 + 1
    )]
    SharedSecret(usize, usize),
    /// A point of this circuit is on its curve but outside the prime-order subgroup.
    #[error("circuit {} has a point outside the prime-order subgroup", .0 + 1)]
    Subgroup(usize),
    /// The named query of this circuit does not follow from phase 1 and the contributions.
    #[error("the {} query of circuit {} does not follow from phase 1 and the contributions", .1, .0 + 1)]
    Query(usize, &'static str),
}

/// What is wrong with a contribution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    /// One of the contribution's points is the identity, or is outside the prime-order subgroup.
    #[error("a point does not generate the prime-order subgroup")]
    Subgroup,
    /// The contribution's secret is 1 or −1, so it adds no secrecy.
    #[error("its secret is 1 or −1")]
    TrivialSecret,
    /// The proof of knowledge fails: the contribution was altered, or was made after different ones.
    #[error("its proof of knowledge fails, so it or what precedes it was altered or moved")]
    Proof,
    /// A new `δ` or `η` is not the previous one times the secret, in G1 or in G2.
    #[error("its delta or eta is not the previous one times its secret")]
    Delta,
}

impl From<ReadError> for FileError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Io(error) => Self::Io(error),
            ReadError::Item => Self::Malformed("a point is the identity, or is not on its curve"),
            ReadError::Checksum => Self::Checksum,
        }
    }
}

impl FileError {
    /// Fails unless the file's length, `found`, is at least `expected`.
    pub(super) fn unless_reaches(expected: u64, found: u64) -> Result<(), Self> {
        require(found >= expected, Self::CutOff { expected, found })
    }

    /// Fails unless the file's length, `found`, is exactly `expected`.
    pub(super) fn unless_ends_at(expected: u64, found: u64) -> Result<(), Self> {
        Self::unless_reaches(expected, found)?;
        require(found == expected, Self::Malformed("bytes follow its end"))
    }
}

/// Returns a closure for `map_err` that attaches `path` to a file error.
pub(super) fn at<E: Into<FileError>>(path: &Path) -> impl Fn(E) -> CeremonyError {
    move |problem| CeremonyError::File { path: path.to_owned(), problem: problem.into() }
}
