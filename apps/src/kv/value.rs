//! An item's value, and the one field element that stands for it.
//!
//! The element has 31 bytes. A value of up to 30 bytes is stored inline: its length, its bytes, then
//! zeros. For a longer value the element is `0xff` and the first 30 bytes of the value's hash, and the
//! value itself is kept in the block store.
//!
//! See docs/protocol.md#the-key-value-store.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use serde::{Deserialize, Serialize};
use sumac_framework::app::{IndexEntry, Invalid, State, StateError};
use sumac_protocol::{F, encoding::Transcript, field::from_be_bytes};
use utoipa::ToSchema;

/// The maximum length of an item's value, in bytes.
pub const MAX_VALUE_BYTES: usize = 32 * 1024;

const INLINE_BYTES: usize = 30;

/// An item's value: up to 32 KiB of text, or of any bytes in base64. Valid UTF-8 is returned as text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "a string, or {\"base64\": string}")]
#[schema(as = ItemValue)]
#[allow(missing_docs)]
pub enum Value {
    Text(String),
    Binary { base64: String },
}

impl From<Vec<u8>> for Value {
    fn from(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(
            |error| Self::Binary { base64: BASE64.encode(error.as_bytes()) },
            Self::Text,
        )
    }
}

impl Value {
    /// Decodes the value into bytes. Fails on invalid base64, or beyond [`MAX_VALUE_BYTES`].
    pub fn bytes(&self) -> Result<Vec<u8>, Invalid> {
        let bytes = match self {
            Self::Text(text) => text.clone().into_bytes(),
            Self::Binary { base64 } => {
                BASE64.decode(base64).map_err(|error| Invalid(format!("bad base64: {error}")))?
            }
        };
        if bytes.len() > MAX_VALUE_BYTES {
            return Err(Invalid(format!("a value cannot be longer than {MAX_VALUE_BYTES} bytes")));
        }
        Ok(bytes)
    }

    /// The element that a record holds for this value, and that a receipt's response shows.
    pub fn to_field(&self) -> Result<F, Invalid> {
        Ok(to_field(&self.bytes()?))
    }

    /// The entry in the block store, if the value needs one.
    pub(super) fn block(&self) -> Option<IndexEntry> {
        let bytes = self.bytes().ok().filter(|bytes| bytes.len() > INLINE_BYTES)?;
        Some((block_key(to_field(&bytes)), bytes))
    }

    /// The value that `data` stands for. A block is checked against its hash.
    pub(super) fn load(data: F, state: &dyn State) -> Result<Self, StateError> {
        let [_, length, inline @ ..] = data.to_bytes_be();
        if let Some(bytes) = inline.get(..usize::from(length)) {
            return Ok(bytes.to_vec().into());
        }
        let block = state.entry(&block_key(data))?.filter(|block| to_field(block) == data);
        block.map(Self::from).ok_or_else(|| StateError("a block is missing or damaged".to_owned()))
    }
}

fn to_field(bytes: &[u8]) -> F {
    let mut packed = [0; INLINE_BYTES + 1];
    if bytes.len() <= INLINE_BYTES {
        packed[0] = bytes.len() as u8;
        packed[1..=bytes.len()].copy_from_slice(bytes);
    } else {
        packed[0] = 0xff;
        let digest = Transcript::new("sumac/kv/value").bytes(bytes).finish();
        packed[1..].copy_from_slice(&digest.0[..INLINE_BYTES]);
    }
    from_be_bytes(&packed)
}

fn block_key(data: F) -> Vec<u8> {
    [b"block\0", &data.to_bytes_be()[..]].concat()
}
