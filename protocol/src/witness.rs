//! Witnesses, who cosign a checkpoint once they have seen that it extends the last one they signed.
//!
//! The formats are C2SP's: Ed25519 cosignatures, and verifier keys of type 4.

use std::str::FromStr;

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};

use crate::{
    checkpoint::{is_key_name, key_id, split_note},
    encoding::{Bytes, Hash},
    operator::OperatorKey,
};

/// The type of an Ed25519 cosignature.
const COSIGNATURE: u8 = 4;

/// Text that is not a witness's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected NAME+ID+KEY, the verifier key of an Ed25519 cosigner")]
pub struct WitnessKeyError;

/// A witness's name and key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Witness {
    /// Its name.
    pub name: String,
    key: OperatorKey,
}

impl FromStr for Witness {
    type Err = WitnessKeyError;

    fn from_str(text: &str) -> Result<Self, WitnessKeyError> {
        let parse = || {
            let (name, rest) = text.split_once('+')?;
            let (id, encoded) = rest.split_once('+')?;
            let bytes = BASE64.decode(encoded).ok()?;
            let key = OperatorKey(Bytes(bytes.strip_prefix(&[COSIGNATURE])?.try_into().ok()?));
            let right =
                is_key_name(name) && id.parse() == Ok(Bytes(key_id(name, COSIGNATURE, &key)));
            right.then(|| Self { name: name.to_owned(), key })
        };
        parse().ok_or(WitnessKeyError)
    }
}

impl Witness {
    /// This witness's line in `note`, if it has one that holds.
    pub fn cosignature(&self, note: &str) -> Option<String> {
        let (text, lines) = split_note(note)?;
        let id = key_id(&self.name, COSIGNATURE, &self.key);
        let (_, line) =
            lines.iter().find(|(name, line)| *name == self.name && line.starts_with(&id))?;
        let (time, signature) = line[id.len()..].split_first_chunk()?;
        let message = format!("cosignature/v1\ntime {}\n{text}", u64::from_be_bytes(*time));
        let holds = self.key.verify(message.as_bytes(), &Bytes(signature.try_into().ok()?));
        holds.then(|| format!("— {} {}\n", self.name, BASE64.encode(line)))
    }
}

/// The body of a call to `add-checkpoint`, for a witness that last saw a log of size `old`.
pub fn add_checkpoint(old: u64, consistency: &[Hash], note: &str) -> String {
    let proof: String = consistency.iter().map(|hash| BASE64.encode(hash.0) + "\n").collect();
    format!("old {old}\n{proof}\n{note}")
}
