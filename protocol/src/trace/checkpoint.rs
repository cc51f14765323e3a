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
//! A note may have further signature lines, such as those of cosigners: see [`crate::trace::cosigner`].
//!
//! See docs/protocol.md#checkpoints.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use sha2::{Digest, Sha256};

use crate::{
    encoding::{Bytes, Element, Hash},
    log::Frontier,
    operator::{Operator, OperatorKey},
    service::ServiceId,
};

/// The byte that marks a signed note's key as a plain Ed25519 key.
const ED25519: u8 = 1;

/// The most signature lines that a note may have.
const MAX_SIGNATURES: usize = 100;

/// The size limit of a note. Signature lines are not themselves signed, so anyone can add more.
const MAX_NOTE_BYTES: usize = 256 << 10;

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

/// The size and Merkle root of a service's log at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    /// The number of statements, genesis included.
    pub size: u64,
    /// The Merkle root over the log's statements.
    pub root: Hash,
}

/// Appends a statement's leaf to `log`, and returns the new checkpoint for the operator to sign.
pub fn append(log: &mut Frontier, leaf: Hash) -> Checkpoint {
    log.push(leaf);
    Checkpoint { size: log.size(), root: log.root() }
}

/// The name of a service's log, and of the key that signs it.
pub fn origin(service: ServiceId) -> String {
    format!("sumac/{}", Element::from(service))
}

impl Checkpoint {
    fn text(&self, origin: &str) -> String {
        format!("{origin}\n{}\n{}\n", self.size, BASE64.encode(self.root.0))
    }

    /// Signs the checkpoint, and returns it as a C2SP signed note.
    pub fn sign(&self, service: ServiceId, operator: &Operator) -> String {
        let origin = origin(service);
        let text = self.text(&origin);
        let signature = operator.sign(text.as_bytes());
        let line = [&key_id(&origin, ED25519, &operator.public().0.0)[..], &signature.0].concat();
        format!("{text}\n— {origin} {}\n", BASE64.encode(line))
    }

    /// Parses a signed note into a checkpoint, and checks the operator's signature on the note.
    pub fn open(
        note: &str,
        service: ServiceId,
        operator: &OperatorKey,
    ) -> Result<Self, CheckpointError> {
        let origin = origin(service);
        let (text, signatures) = split_note(note).ok_or(CheckpointError::Malformed)?;
        if text.lines().next() != Some(&origin) {
            return Err(CheckpointError::Origin);
        }
        let (_, checkpoint) = Self::in_text(text).ok_or(CheckpointError::Malformed)?;

        let id = key_id(&origin, ED25519, &operator.0.0);
        let (_, line) = signatures
            .iter()
            .find(|(name, bytes)| *name == origin && bytes.starts_with(&id))
            .ok_or(CheckpointError::Signature)?;
        let signature = line[id.len()..].try_into().map_err(|_| CheckpointError::Signature)?;
        let signed = operator.verify(text.as_bytes(), &Bytes(signature));
        signed.then_some(checkpoint).ok_or(CheckpointError::Signature)
    }

    /// Parses a note's text into its origin and checkpoint. Returns `None` unless the text is canonical.
    pub(crate) fn in_text(text: &str) -> Option<(&str, Self)> {
        let origin = text.lines().next()?;
        Some((origin, Self::parse(text).filter(|parsed| parsed.text(origin) == text)?))
    }

    fn parse(text: &str) -> Option<Self> {
        let mut lines = text.lines().skip(1);
        let size = lines.next()?.parse().ok()?;
        let root = BASE64.decode(lines.next()?).ok()?.try_into().ok()?;
        Some(Self { size, root: Bytes(root) })
    }
}

/// A note's signature line: the key's name, and the bytes of the key id followed by the signature.
type SignatureLine<'a> = (&'a str, Vec<u8>);

/// Splits a note into its text and its signature lines. Returns `None` if the note is malformed.
pub(crate) fn split_note(note: &str) -> Option<(&str, Vec<SignatureLine<'_>>)> {
    if note.len() > MAX_NOTE_BYTES || note.contains(|c: char| c.is_control() && c != '\n') {
        return None;
    }
    let end = note.rfind("\n\n")? + 1;
    let lines = note[end + 1..].strip_suffix('\n')?.split('\n');
    let signatures = lines.take(MAX_SIGNATURES + 1).map(|line| {
        let (name, encoded) = line.strip_prefix("— ")?.split_once(' ')?;
        Some((name, BASE64.decode(encoded).ok()?))
            .filter(|(name, bytes)| is_key_name(name) && bytes.len() > 4)
    });
    let signatures: Vec<_> = signatures.collect::<Option<_>>()?;
    (signatures.len() <= MAX_SIGNATURES).then_some((&note[..end], signatures))
}

pub(crate) fn is_key_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || c == '+')
}

/// Computes the four-byte id by which a note refers to a key. `kind` is the key's type byte.
pub(crate) fn key_id(name: &str, kind: u8, key: &[u8]) -> [u8; 4] {
    let digest = Sha256::digest([name.as_bytes(), &[b'\n', kind], key].concat());
    std::array::from_fn(|i| digest[i])
}

/// Formats the operator's key as a C2SP verifier key, for configuring a cosigner.
pub fn verifier_key(service: ServiceId, operator: &OperatorKey) -> String {
    let (origin, typed) = (origin(service), [&[ED25519][..], &operator.0.0].concat());
    format!("{origin}+{}+{}", Bytes(key_id(&origin, ED25519, &operator.0.0)), BASE64.encode(typed))
}
