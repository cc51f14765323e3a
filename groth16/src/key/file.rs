//! The key file. `docs/prover.md` has the layout. A plain key is in format 1. A key for two rounds is
//! in format 2, which adds one count to the header and the early part to the end of the body.
//!
//! A header of counts fixes the file's length, so a cut-off file is refused before any of its body
//! is read. Memory grows only as the body is decoded, never from a count alone. The last 32 bytes
//! are SHA-256 of the rest. That guards against damage, not against an author who lies: every
//! index is checked and every point is on its curve, but subgroups are left to [`ProvingKey::check`].
//!
//! A file is written under a temporary name, synced and renamed, so that after a crash the path
//! holds either the old file or the whole new one.

use std::{fs::File, io, path::Path};

use blstrs::{G1Affine, G2Affine};
use sumac_host::{draft::Draft, files::ORDINARY};

use super::{Early, ProvingKey, Sparse};
use crate::{
    F, MAX_LOG_DOMAIN, R1cs, VerifyingKey,
    codec::{CHECKSUM_BYTES, Item, ReadError, Reader, Writer},
    r1cs::MAX_SPARE_VARIABLES,
    require,
};

const MAGIC: [u8; 8] = *b"SUMAC-PK";
const PLAIN_FORMAT: u32 = 1;
const TWO_ROUND_FORMAT: u32 = 2;
/// The length of the part of the header that both formats have.
const HEADER_BYTES: u64 = 8 + 4 + 4 * Counts::FIELDS as u64;

/// Why a key file could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum KeyFileError {
    /// The operating system reported an error.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is not a Sumac proving key.
    #[error("this is not a Sumac proving key")]
    NotAKey,
    /// The file is in a format that this version does not know.
    #[error("the key is in format {0}, and this version reads formats 1 and 2")]
    Version(u32),
    /// The file is shorter than its header says.
    #[error("the key is cut off: it has {found} bytes of {expected}")]
    CutOff {
        /// The length that the header implies, or a header's length if the header itself is cut off.
        expected: u64,
        /// The file's length.
        found: u64,
    },
    /// The contents do not match the checksum.
    #[error("the key is damaged: its checksum does not match")]
    Checksum,
    /// The contents do not follow the format.
    #[error("the key is damaged or malformed: {0}")]
    Malformed(&'static str),
}

impl From<ReadError> for KeyFileError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Io(error) => Self::Io(error),
            ReadError::Item => Self::Malformed("a point or a coefficient is invalid"),
            ReadError::Checksum => Self::Checksum,
        }
    }
}

impl ProvingKey {
    /// Writes the key to `path`, atomically replacing any file that is there.
    pub fn write(&self, path: &Path) -> Result<(), KeyFileError> {
        let draft = Draft::new(path, ORDINARY)?;
        draft.fill(|file| self.encode(Writer::new(file)))?;
        Ok(draft.publish().map(drop)?)
    }

    /// Reads a key, without subgroup checks. For one from someone else, call [`check`](Self::check).
    pub fn read(path: &Path) -> Result<Self, KeyFileError> {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        let mut reader = Reader::new(&file);
        let counts = read_header(&mut reader, length)?;
        let key = Self::decode(&mut reader, &counts)?;
        reader.checksum()?;
        key.validate().map_err(KeyFileError::Malformed)?;
        Ok(key)
    }

    fn encode(&self, mut writer: Writer) -> io::Result<()> {
        let (vk, r1cs) = (&self.verifying_key, &self.r1cs);
        writer.bytes(&MAGIC)?;
        writer.items(&[if self.early.is_some() { TWO_ROUND_FORMAT } else { PLAIN_FORMAT }])?;
        writer.items(&Counts::words_of(self))?;
        if self.early.is_some() {
            writer.items(&[r1cs.early.len() as u32])?;
        }
        writer.items(&[vk.alpha_g1, vk.beta_g1, vk.delta_g1])?;
        writer.items(&[vk.beta_g2, vk.gamma_g2, vk.delta_g2])?;
        writer.items(&vk.ic)?;
        writer.items(&self.a.bases)?;
        writer.items(&self.b.bases)?;
        writer.items(&self.hl.bases)?;
        writer.items(&self.a.variables)?;
        writer.items(&self.b.variables)?;
        writer.items(&self.hl.variables)?;
        writer.items(&r1cs.coefficients)?;
        writer.items(&r1cs.form_offsets)?;
        writer.items(&r1cs.terms)?;
        r1cs.matrices.iter().try_for_each(|matrix| writer.items(matrix))?;
        if let Some(early) = &self.early {
            writer.items(&[early.eta_g1])?;
            writer.items(&[early.eta_g2])?;
            writer.items(&early.query.bases)?;
            writer.items(&r1cs.early)?;
        }
        writer.checksum()
    }

    fn decode(reader: &mut Reader, counts: &Counts) -> Result<Self, KeyFileError> {
        let [alpha_g1, beta_g1, delta_g1] = [reader.item()?, reader.item()?, reader.item()?];
        let [beta_g2, gamma_g2, delta_g2] = [reader.item()?, reader.item()?, reader.item()?];
        let ic = reader.items(counts.inputs + 1)?;
        let verifying_key =
            VerifyingKey { alpha_g1, beta_g1, delta_g1, beta_g2, gamma_g2, delta_g2, ic };
        let (a_bases, b_bases) = (reader.items(counts.a)?, reader.items(counts.b)?);
        let hl_bases = reader.items(counts.h() + counts.l)?;
        // The fields are evaluated, and so read, in the order written here.
        let mut key = Self {
            verifying_key,
            a: Sparse { bases: a_bases, variables: reader.items(counts.a)? },
            b: Sparse { bases: b_bases, variables: reader.items(counts.b)? },
            hl: Sparse { bases: hl_bases, variables: reader.items(counts.l)? },
            r1cs: R1cs {
                inputs: counts.inputs as usize,
                variables: counts.variables as usize,
                coefficients: reader.items(counts.coefficients)?,
                form_offsets: reader.items(counts.forms + 1)?,
                terms: reader.items(counts.terms)?,
                matrices: [
                    reader.items(counts.rows)?,
                    reader.items(counts.rows)?,
                    reader.items(counts.rows)?,
                ],
                early: Vec::new(),
            },
            early: None,
        };
        if counts.early > 0 {
            let (eta_g1, eta_g2) = (reader.item()?, reader.item()?);
            let bases = reader.items(counts.early)?;
            key.r1cs.early = reader.items(counts.early)?;
            let query = Sparse { variables: key.r1cs.early.clone(), bases };
            key.early = Some(Early { eta_g1, eta_g2, query });
        }
        Ok(key)
    }

    /// Checks every index that a back end will follow.
    fn validate(&self) -> Result<(), &'static str> {
        self.r1cs.validate()?;
        let (first_auxiliary, end) = (self.r1cs.inputs + 1, self.r1cs.variables);
        require(
            self.a.increases_within(0..end)
                && self.b.increases_within(0..end)
                && self.hl.increases_within(first_auxiliary..end),
            "a query's variables are out of order or out of range",
        )
    }
}

/// The header's counts. Each is stored in 32 bits, so no sum of sizes overflows 64.
struct Counts {
    inputs: u64,
    variables: u64,
    rows: u64,
    coefficients: u64,
    forms: u64,
    terms: u64,
    a: u64,
    b: u64,
    l: u64,
    /// Zero in format 1, which does not store it, and never zero in format 2.
    early: u64,
}

impl Counts {
    const FIELDS: usize = 9;

    fn words_of(key: &ProvingKey) -> [u32; Self::FIELDS] {
        let r1cs = &key.r1cs;
        let (coefficients, terms) = (r1cs.coefficients.len(), r1cs.terms.len());
        let [a, b, l] = [&key.a.variables, &key.b.variables, &key.hl.variables].map(Vec::len);
        [r1cs.inputs, r1cs.variables, r1cs.rows(), coefficients, r1cs.forms(), terms, a, b, l]
            .map(|count| count as u32)
    }

    fn from_words(words: &[u32], early: u64) -> Result<Self, KeyFileError> {
        let [inputs, variables, rows, coefficients, forms, terms, a, b, l] =
            std::array::from_fn(|index| u64::from(words[index]));
        let possible = rows <= 1 << MAX_LOG_DOMAIN
            && variables <= 2 << MAX_LOG_DOMAIN
            && variables <= terms + MAX_SPARE_VARIABLES as u64
            && inputs < rows.min(variables)
            && forms <= 3 * rows + 1
            && coefficients <= terms + 2
            && a.max(b).max(l).max(early) <= variables;
        possible
            .then_some(Self { inputs, variables, rows, coefficients, forms, terms, a, b, l, early })
            .ok_or(KeyFileError::Malformed("the header's counts are impossible"))
    }

    fn h(&self) -> u64 {
        self.rows.next_power_of_two() - 1
    }

    fn file_bytes(&self) -> u64 {
        let g1 = 3 + self.inputs + 1 + self.a + self.h() + self.l;
        let words = self.a + self.b + self.l + self.forms + 1 + 2 * self.terms + 3 * self.rows;
        HEADER_BYTES
            + g1 * G1Affine::BYTES as u64
            + (3 + self.b) * G2Affine::BYTES as u64
            + self.coefficients * F::BYTES as u64
            + words * u32::BYTES as u64
            + self.early_bytes()
            + CHECKSUM_BYTES
    }

    /// What format 2 adds: the count, `η` in both groups, and a base and an index for each variable.
    fn early_bytes(&self) -> u64 {
        if self.early == 0 {
            return 0;
        }
        (1 + self.early) * (G1Affine::BYTES + u32::BYTES) as u64 + G2Affine::BYTES as u64
    }
}

/// Reads the header, and holds the file's length against it.
fn read_header(reader: &mut Reader, length: u64) -> Result<Counts, KeyFileError> {
    let cut_off = |expected| KeyFileError::CutOff { expected, found: length };
    require(reader.starts_like(&MAGIC)?, KeyFileError::NotAKey)?;
    require(length >= HEADER_BYTES, cut_off(HEADER_BYTES))?;
    let version = reader.item()?;
    require(matches!(version, PLAIN_FORMAT | TWO_ROUND_FORMAT), KeyFileError::Version(version))?;
    let words = reader.items(Counts::FIELDS as u64)?;
    let mut early = 0u32;
    if version == TWO_ROUND_FORMAT {
        let header_bytes = HEADER_BYTES + u32::BYTES as u64;
        require(length >= header_bytes, cut_off(header_bytes))?;
        early = reader.item()?;
        require(early > 0, KeyFileError::Malformed("it is in format 2 and has no early variable"))?;
    }
    let counts = Counts::from_words(&words, early.into())?;
    require(length >= counts.file_bytes(), cut_off(counts.file_bytes()))?;
    require(length == counts.file_bytes(), KeyFileError::Malformed("bytes follow its end"))?;
    Ok(counts)
}
