//! Cosigners: outside parties who sign a checkpoint after checking that it extends the last one that
//! they signed. C2SP calls them witnesses.
//!
//! The formats are those of C2SP's `tlog-cosignature`. A cosigner uses Ed25519 or ML-DSA-44.
//!
//! See docs/protocol.md#cosigners.

use std::str::FromStr;

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use fips204::{
    ml_dsa_44,
    traits::{SerDes, Verifier},
};

use crate::{
    encoding::{Bytes, Hash},
    operator::OperatorKey,
    trace::checkpoint::{Checkpoint, is_key_name, key_id, split_note},
};

/// The first byte of a verifier key gives its type. This type is an Ed25519 cosigner's.
const ED25519_COSIGNER: u8 = 4;
const ML_DSA_44_COSIGNER: u8 = 6;

/// The error for text that is not a cosigner's verifier key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected NAME+ID+KEY, the verifier key of an Ed25519 or ML-DSA-44 cosigner")]
pub struct CosignerKeyError;

/// A cosigner's name and public key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cosigner {
    /// The name that the cosigner's signature lines carry.
    pub name: String,
    id: [u8; 4],
    key: Key,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Key {
    Ed25519(OperatorKey),
    MlDsa44(Box<[u8; ml_dsa_44::PK_LEN]>),
}

impl FromStr for Cosigner {
    type Err = CosignerKeyError;

    fn from_str(text: &str) -> Result<Self, CosignerKeyError> {
        let parse = || {
            let (name, rest) = text.split_once('+')?;
            let (stated_id, encoded) = rest.split_once('+')?;
            let typed = BASE64.decode(encoded).ok()?;
            let (&kind, bytes) = typed.split_first()?;
            let key = match kind {
                ED25519_COSIGNER => Key::Ed25519(OperatorKey(Bytes(bytes.try_into().ok()?))),
                ML_DSA_44_COSIGNER => Key::MlDsa44(Box::new(bytes.try_into().ok()?)),
                _ => return None,
            };
            let id = key_id(name, kind, bytes);
            let right = is_key_name(name) && stated_id.parse() == Ok(Bytes(id));
            right.then(|| Self { name: name.to_owned(), id, key })
        };
        parse().ok_or(CosignerKeyError)
    }
}

impl Cosigner {
    /// Returns this cosigner's signature line from `note`, or `None` if the line is missing or invalid.
    pub fn cosignature(&self, note: &str) -> Option<String> {
        let (text, lines) = split_note(note)?;
        let (_, line) =
            lines.iter().find(|(name, line)| *name == self.name && line.starts_with(&self.id))?;
        let (time, signature) = line[self.id.len()..].split_first_chunk()?;
        let time = u64::from_be_bytes(*time);
        let holds = match &self.key {
            Key::Ed25519(key) => {
                let message = format!("cosignature/v1\ntime {time}\n{text}");
                key.verify(message.as_bytes(), &Bytes(signature.try_into().ok()?))
            }
            Key::MlDsa44(key) => {
                let key = ml_dsa_44::PublicKey::try_from_bytes(**key).ok()?;
                key.verify(&self.subtree_message(time, text)?, signature.try_into().ok()?, &[])
            }
        };
        holds.then(|| format!("— {} {}\n", self.name, BASE64.encode(line)))
    }

    /// The message that an ML-DSA-44 cosigner signs for a checkpoint: the subtree from leaf 0 to the
    /// log's size. A time of 0 is rejected, because it does not assert that the cosigner has seen no
    /// larger log.
    fn subtree_message(&self, time: u64, text: &str) -> Option<Vec<u8>> {
        let (origin, Checkpoint { size, root }) = Checkpoint::in_text(text).filter(|_| time > 0)?;
        let counted =
            |text: &str| Some([&[u8::try_from(text.len()).ok()?], text.as_bytes()].concat());
        let parts: [&[u8]; 7] = [
            b"subtree/v1\n\0",
            &counted(&self.name)?,
            &time.to_be_bytes(),
            &counted(origin)?,
            &0u64.to_be_bytes(),
            &size.to_be_bytes(),
            &root.0,
        ];
        Some(parts.concat())
    }
}

/// Builds the body of an `add-checkpoint` call, for a cosigner that last saw a log of size `old`.
pub fn add_checkpoint(old: u64, consistency: &[Hash], note: &str) -> String {
    let proof: String = consistency.iter().map(|hash| BASE64.encode(hash.0) + "\n").collect();
    format!("old {old}\n{proof}\n{note}")
}
