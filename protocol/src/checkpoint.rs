//! Checkpoints: the operator's signature on the log of statements, as a C2SP signed note.
//!
//! ```text
//! sumac/<service id>
//! <number of statements>
//! <base64 root>
//!
//! — sumac/<service id> <base64 of key id and signature>
//! ```
//!
//! Further signature lines, such as witnesses', are allowed and not looked at here.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use sha2::{Digest, Sha256};

use crate::{
    F,
    encoding::{Bytes, Element, Hash},
    operator::{Operator, OperatorKey},
};

/// The most signature lines that a note may have.
const MAX_SIGNATURES: usize = 100;

/// Why a note is not a checkpoint of the service.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum CheckpointError {
    #[error("the checkpoint is not a well-formed signed note")]
    Malformed,
    #[error("the checkpoint is another service's")]
    Origin,
    #[error("the checkpoint is not signed by the operator")]
    Signature,
}

/// A state of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    /// The number of statements, genesis included.
    pub size: u64,
    /// Their root.
    pub root: Hash,
}

/// The name of a service's log, and of the key that signs it.
pub fn origin(service: F) -> String {
    format!("sumac/{}", Element(service))
}

impl Checkpoint {
    fn text(&self, origin: &str) -> String {
        format!("{origin}\n{}\n{}\n", self.size, BASE64.encode(self.root.0))
    }

    /// The signed note.
    pub fn sign(&self, service: F, operator: &Operator) -> String {
        let origin = origin(service);
        let text = self.text(&origin);
        let signature = operator.sign(text.as_bytes());
        let line = [&key_id(&origin, &operator.public())[..], &signature.0].concat();
        format!("{text}\n— {origin} {}\n", BASE64.encode(line))
    }

    /// Reads a note, and checks the operator's signature on it.
    pub fn open(note: &str, service: F, operator: &OperatorKey) -> Result<Self, CheckpointError> {
        let origin = origin(service);
        let (text, signatures) = split_note(note).ok_or(CheckpointError::Malformed)?;
        if text.lines().next() != Some(&origin) {
            return Err(CheckpointError::Origin);
        }
        // Writing it again refuses every spelling but the canonical one.
        let checkpoint = Self::parse(text).filter(|parsed| parsed.text(&origin) == text);
        let checkpoint = checkpoint.ok_or(CheckpointError::Malformed)?;

        let id = key_id(&origin, operator);
        let (_, line) = signatures
            .iter()
            .find(|(name, bytes)| *name == origin && bytes.starts_with(&id))
            .ok_or(CheckpointError::Signature)?;
        let signature = line[id.len()..].try_into().map_err(|_| CheckpointError::Signature)?;
        let signed = operator.verify(text.as_bytes(), &Bytes(signature));
        signed.then_some(checkpoint).ok_or(CheckpointError::Signature)
    }

    fn parse(text: &str) -> Option<Self> {
        let mut lines = text.lines().skip(1);
        let size = lines.next()?.parse().ok()?;
        let root = BASE64.decode(lines.next()?).ok()?.try_into().ok()?;
        Some(Self { size, root: Bytes(root) })
    }
}

/// A key's name, with its id and signature.
type SignatureLine<'a> = (&'a str, Vec<u8>);

/// A note's text and its signature lines.
fn split_note(note: &str) -> Option<(&str, Vec<SignatureLine<'_>>)> {
    let end = note.rfind("\n\n")? + 1;
    let lines = note[end + 1..].strip_suffix('\n')?.split('\n');
    let signatures = lines.take(MAX_SIGNATURES + 1).map(|line| {
        let (name, encoded) = line.strip_prefix("— ")?.split_once(' ')?;
        Some((name, BASE64.decode(encoded).ok()?))
    });
    let signatures: Vec<_> = signatures.collect::<Option<_>>()?;
    (signatures.len() <= MAX_SIGNATURES).then_some((&note[..end], signatures))
}

/// The four bytes by which a note refers to an Ed25519 key, whose type is 1.
fn key_id(name: &str, key: &OperatorKey) -> [u8; 4] {
    let digest = Sha256::new().chain_update(name).chain_update(b"\n\x01").chain_update(key.0.0);
    let digest = digest.finalize();
    std::array::from_fn(|i| digest[i])
}
