//! Short untrusted text, such as a contributor's name. See docs/ceremony.md#the-ceremony-file.

use std::fmt;
use std::str::FromStr;

/// From 1 to [`Text::BYTES`] bytes of UTF-8, none of them zero.
///
/// The text is displayed on one line, with control and invisible characters, backslashes and double
/// quotes escaped. Printed between double quotes, it cannot control a terminal or imitate other output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text(String);

/// The error for a string that is not a valid [`Text`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the text must have from 1 to {} bytes, none of them zero", Text::BYTES)]
pub struct InvalidText;

impl Text {
    /// The maximum length of a text in bytes, and the space that every text takes in a file.
    pub const BYTES: usize = 256;

    /// The text with nothing escaped: for parsing, not for printing.
    pub fn unescaped(&self) -> &str {
        &self.0
    }

    /// Encodes the text, padded with zeros.
    pub(super) fn encode(&self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes[..self.0.len()].copy_from_slice(self.0.as_bytes());
        bytes
    }

    pub(super) fn decode(bytes: &[u8; Self::BYTES]) -> Option<Self> {
        str::from_utf8(bytes).ok()?.trim_end_matches('\0').parse().ok()
    }
}

impl FromStr for Text {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        let fits = (1..=Self::BYTES).contains(&text.len()) && !text.contains('\0');
        fits.then(|| Self(text.to_owned())).ok_or(InvalidText)
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // `escape_debug` would escape apostrophes too, and names have them.
        let parts: Vec<_> =
            self.0.split('\'').map(|part| part.escape_debug().to_string()).collect();
        f.write_str(&parts.join("'"))
    }
}
