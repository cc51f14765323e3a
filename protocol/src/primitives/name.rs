//! Names that users choose, such as those of assets and accounts, and the references of requests.
//!
//! See docs/protocol.md#encodings.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

/// The longest name, in bytes of UTF-8 after normalisation.
pub const MAX_NAME_BYTES: usize = 255;

/// Why text is not a name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum NameError {
    #[error("a name cannot be empty")]
    Empty,
    #[error("a name cannot be longer than {MAX_NAME_BYTES} bytes")]
    TooLong,
    #[error("a name cannot contain control characters")]
    Control,
}

/// Text in Unicode normal form C, from 1 to [`MAX_NAME_BYTES`] bytes, with no control character.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    /// The normalised text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        // Normalising shrinks text at most fourfold, so longer text can be rejected at once.
        if text.len() > 4 * MAX_NAME_BYTES {
            return Err(NameError::TooLong);
        }
        let name: String = text.nfc().collect();
        match name.len() {
            0 => Err(NameError::Empty),
            length if length > MAX_NAME_BYTES => Err(NameError::TooLong),
            _ if name.chars().any(char::is_control) => Err(NameError::Control),
            _ => Ok(Self(name)),
        }
    }
}

impl TryFrom<String> for Name {
    type Error = NameError;

    fn try_from(text: String) -> Result<Self, NameError> {
        text.parse()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
