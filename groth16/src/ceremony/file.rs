//! Reads and writes the ceremony file. See docs/ceremony.md#the-ceremony-file.
//!
//! Format 1 is for circuits in one round. Format 2, for circuits in two, adds to each circuit the
//! number of its early variables and their bases, and to each contribution an update of each `η`.
//!
//! The transcript comes first, and then each circuit's queries. Each of these parts ends with its
//! own SHA-256, which detects accidental damage but not a dishonest author. The transcript determines
//! the file's length, so a truncated file is rejected before any query is read.
//!
//! A file is never changed in place. It is written under a temporary name, synced and renamed.

use std::{
    fs::File,
    io::{self, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use blstrs::{G1Affine, G2Affine};
use sumac_host::{draft::Draft, files::ORDINARY};

use super::{
    CeremonyError, CircuitEntry, Contribution, FileError, MAX_CIRCUITS, MAX_CONTRIBUTIONS, Rounds,
    Text, Transcript,
    contribution::{Divisor, Update},
    error::at,
    queries::Queries,
};
use crate::{
    MAX_LOG_DOMAIN,
    codec::{CHECKSUM_BYTES, Item, ReadError, Reader, Writer},
    key::Sparse,
    require,
};

const MAGIC: [u8; 8] = *b"SUMAC-P2";

const WORD: u64 = u32::BYTES as u64;
const G1: u64 = G1Affine::BYTES as u64;
const G2: u64 = G2Affine::BYTES as u64;
const TEXT: u64 = Text::BYTES as u64;
const HEADER: u64 = MAGIC.len() as u64 + 3 * WORD;
const CIRCUIT: u64 = 32 + 64 + 5 * WORD;
const UPDATE: u64 = 3 * G1 + 2 * G2;

/// The transcript's length in bytes. While the counts are within their limits, no size overflows.
fn transcript_bytes(rounds: Rounds, circuits: usize, contributions: usize) -> u64 {
    let circuit = if rounds == Rounds::Two { CIRCUIT + WORD } else { CIRCUIT };
    let contribution = TEXT + circuits as u64 * rounds as u64 * UPDATE;
    HEADER + TEXT + circuits as u64 * circuit + contributions as u64 * contribution + CHECKSUM_BYTES
}

fn queries_bytes(circuit: &CircuitEntry) -> u64 {
    let [inputs, a, b, l, early] =
        [circuit.inputs, circuit.a, circuit.b, circuit.l, circuit.early].map(u64::from);
    let h = (1 << circuit.log_domain) - 1;
    (inputs + 1 + a + h + l + early) * G1 + b * G2 + (a + b + l + early) * WORD + CHECKSUM_BYTES
}

/// An open ceremony file. Its transcript is well formed and its length is right; nothing in it has
/// been verified.
#[derive(Debug)]
pub struct Ceremony {
    path: PathBuf,
    /// The open file, positioned at the queries of the first unread circuit.
    file: File,
    pub(super) transcript: Transcript,
}

impl Ceremony {
    /// Reads the transcript, and none of the queries.
    pub fn open(path: &Path) -> Result<Self, CeremonyError> {
        let file = File::open(path).map_err(at(path))?;
        let transcript = read_transcript(&file).map_err(at(path))?;
        Ok(Self { path: path.to_owned(), file, transcript })
    }

    /// The file's transcript, which has not been verified.
    pub fn transcript(&self) -> &Transcript {
        &self.transcript
    }

    /// Reads the next queries, which are those of `circuit`.
    pub(super) fn next_queries(
        &mut self,
        circuit: &CircuitEntry,
    ) -> Result<Queries, CeremonyError> {
        read_queries(Reader::new(&self.file), circuit).map_err(at(&self.path))
    }
}

fn read_transcript(file: &File) -> Result<Transcript, FileError> {
    let (length, mut reader) = (file.metadata()?.len(), Reader::new(file));
    require(reader.starts_like(&MAGIC)?, FileError::NotACeremony)?;
    FileError::unless_reaches(HEADER, length)?;
    let rounds = match reader.item::<u32>()? {
        1 => Rounds::One,
        2 => Rounds::Two,
        format => return Err(FileError::Version(format)),
    };
    let (circuits, contributions) =
        (reader.item::<u32>()? as usize, reader.item::<u32>()? as usize);
    require(
        (1..=MAX_CIRCUITS).contains(&circuits) && contributions <= MAX_CONTRIBUTIONS,
        FileError::Malformed("the header's counts are impossible"),
    )?;
    let start = transcript_bytes(rounds, circuits, contributions);
    FileError::unless_reaches(start, length)?;

    let transcript = Transcript {
        subject: read_text(&mut reader)?,
        circuits: (0..circuits)
            .map(|_| read_circuit(&mut reader, rounds))
            .collect::<Result<_, _>>()?,
        contributions: (0..contributions)
            .map(|_| read_contribution(&mut reader, circuits * rounds as usize))
            .collect::<Result<_, _>>()?,
    };
    reader.checksum()?;
    let queries: u64 = transcript.circuits.iter().map(queries_bytes).sum();
    FileError::unless_ends_at(start + queries, length)?;
    Ok(transcript)
}

fn read_text(reader: &mut Reader) -> Result<Text, FileError> {
    Text::decode(&reader.bytes()?).ok_or(FileError::Malformed("a name or the subject is not text"))
}

// Here and below, fields are evaluated, and so read, in the order in which they are written.
fn read_circuit(reader: &mut Reader, rounds: Rounds) -> Result<CircuitEntry, FileError> {
    let circuit = CircuitEntry {
        digest: reader.bytes()?,
        phase1: reader.bytes()?,
        log_domain: reader.item()?,
        inputs: reader.item()?,
        a: reader.item()?,
        b: reader.item()?,
        l: reader.item()?,
        early: if rounds == Rounds::Two { reader.item()? } else { 0 },
    };
    let possible = circuit.log_domain <= MAX_LOG_DOMAIN
        && circuit.inputs < 1 << circuit.log_domain
        && circuit.a.max(circuit.b).max(circuit.l).max(circuit.early) <= 2 << MAX_LOG_DOMAIN
        && circuit.rounds() == rounds;
    possible.then_some(circuit).ok_or(FileError::Malformed("a circuit's counts are impossible"))
}

fn read_contribution(reader: &mut Reader, divisors: usize) -> Result<Contribution, FileError> {
    let name = read_text(reader)?;
    let update = |_| -> Result<Update, ReadError> {
        let divisor = Divisor { g1: reader.item()?, g2: reader.item()? };
        Ok(Update { divisor, s: reader.item()?, xs: reader.item()?, xr: reader.item()? })
    };
    Ok(Contribution { name, updates: (0..divisors).map(update).collect::<Result<_, _>>()? })
}

fn read_queries(mut reader: Reader, circuit: &CircuitEntry) -> Result<Queries, ReadError> {
    fn sparse<G: Item>(reader: &mut Reader, count: u32) -> Result<Sparse<G>, ReadError> {
        Ok(Sparse { bases: reader.items(count.into())?, variables: reader.items(count.into())? })
    }
    let queries = Queries {
        ic: reader.items(u64::from(circuit.inputs) + 1)?,
        a: sparse(&mut reader, circuit.a)?,
        b: sparse(&mut reader, circuit.b)?,
        h: reader.items((1 << circuit.log_domain) - 1)?,
        l: sparse(&mut reader, circuit.l)?,
        early: sparse(&mut reader, circuit.early)?,
    };
    reader.checksum()?;
    Ok(queries)
}

/// A ceremony file being written: the queries one circuit at a time, and last the transcript, in
/// the room left for it at the front.
pub(super) struct Output(Draft);

impl Output {
    pub fn new(
        path: &Path,
        rounds: Rounds,
        circuits: usize,
        contributions: usize,
    ) -> io::Result<Self> {
        let draft = Draft::new(path, ORDINARY)?;
        draft.file().seek(SeekFrom::Start(transcript_bytes(rounds, circuits, contributions)))?;
        Ok(Self(draft))
    }

    pub fn push(&mut self, queries: &Queries) -> io::Result<()> {
        fn sparse<G: Item>(writer: &mut Writer, query: &Sparse<G>) -> io::Result<()> {
            writer.items(&query.bases)?;
            writer.items(&query.variables)
        }
        let mut writer = Writer::new(self.0.file());
        writer.items(&queries.ic)?;
        sparse(&mut writer, &queries.a)?;
        sparse(&mut writer, &queries.b)?;
        writer.items(&queries.h)?;
        sparse(&mut writer, &queries.l)?;
        sparse(&mut writer, &queries.early)?;
        writer.checksum()
    }

    pub fn publish(self, transcript: &Transcript) -> io::Result<()> {
        let Transcript { subject, circuits, contributions } = transcript;
        self.0.file().rewind()?;
        let mut writer = Writer::new(self.0.file());
        writer.bytes(&MAGIC)?;
        writer.items(&[
            transcript.rounds() as u32,
            circuits.len() as u32,
            contributions.len() as u32,
        ])?;
        writer.bytes(&subject.encode())?;
        circuits.iter().try_for_each(|circuit| writer.bytes(&circuit.encode()))?;
        contributions.iter().try_for_each(|contribution| writer.bytes(&contribution.encode()))?;
        writer.checksum()?;
        self.0.publish().map(drop)
    }
}
