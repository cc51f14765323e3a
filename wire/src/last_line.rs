//! Telling a whole stream from one that was cut.
//!
//! HTTP/1.1 marks the end of a body, but a proxy that speaks HTTP/1.0 to the daemon takes a closed
//! connection for the end, and marks it so. The caller therefore chooses a line, which the daemon
//! sends after all else. The line is random, so that no memo in the stream can pass for it.

use std::io::{self, BufRead, Read};

use serde::{Deserialize, Serialize};
use sumac_protocol::encoding::Bytes;
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{ObjectBuilder, RefOr, Schema, Type},
};

/// The name of the query parameter.
pub const LAST_LINE: &str = "last_line";

const MAX_LENGTH: usize = 64;

/// The line with which a caller asks a stream to end: from 1 to 64 ASCII letters and digits.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct LastLine(String);

/// Text that cannot be a stream's last line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{LAST_LINE}` has from 1 to {MAX_LENGTH} ASCII letters and digits")]
pub struct NotALastLine;

impl TryFrom<String> for LastLine {
    type Error = NotALastLine;

    fn try_from(text: String) -> Result<Self, NotALastLine> {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let is_fit = is_plain && (1..=MAX_LENGTH).contains(&text.len());
        is_fit.then_some(Self(text)).ok_or(NotALastLine)
    }
}

impl LastLine {
    /// A line that nobody else can guess.
    pub fn random() -> Self {
        Self(Bytes::<16>::random().to_string())
    }

    /// The line as it is sent, with its line feed.
    pub fn to_line(&self) -> String {
        format!("{}\n", self.0)
    }

    /// Reads `body` up to this line. If the body ends without it, that is an `UnexpectedEof`.
    pub fn ending<R: BufRead>(&self, body: R) -> Whole<R> {
        Whole { body, last: self.to_line().into_bytes(), read: Vec::new(), is_over: false }
    }
}

impl PartialSchema for LastLine {
    fn schema() -> RefOr<Schema> {
        let about = "Text to send as the answer's last line. An answer without it was cut short";
        let schema = ObjectBuilder::new().schema_type(Type::String).description(Some(about));
        schema.pattern(Some(format!("^[A-Za-z0-9]{{1,{MAX_LENGTH}}}$"))).into()
    }
}

impl ToSchema for LastLine {}

/// A body without its last line, which ends in an error unless that line came.
pub struct Whole<R> {
    body: R,
    last: Vec<u8>,
    /// What has been read and not yet passed on.
    read: Vec<u8>,
    is_over: bool,
}

impl<R> Whole<R> {
    /// How many of the bytes read cannot be part of the last line. Only the others are held back, so
    /// an event is passed on as soon as it has come.
    fn settled(&self) -> usize {
        let (length, first) = (self.read.len(), self.read.len().saturating_sub(self.last.len()));
        (first..length).find(|&at| self.last.starts_with(&self.read[at..])).unwrap_or(length)
    }
}

impl<R: BufRead> Read for Whole<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.settled() == 0 && !self.is_over {
            let more = self.body.fill_buf()?;
            let length = more.len();
            self.read.extend_from_slice(more);
            self.body.consume(length);
            self.is_over = length == 0;
        }
        if self.is_over && self.read != self.last {
            let cause = "the stream ended before its last line";
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, cause));
        }
        let length = self.settled().min(buffer.len());
        buffer[..length].copy_from_slice(&self.read[..length]);
        self.read.drain(..length);
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use super::*;

    #[test]
    fn a_body_is_whole_only_with_all_of_its_last_line_in_pieces_of_any_size() {
        let (last, text) = (LastLine("aab".to_owned()), "a\naa\naaab,\n");
        let body = format!("{text}{}", last.to_line());
        for (length, piece) in (0..=body.len()).flat_map(|l| (1..8).map(move |piece| (l, piece))) {
            let pieces = BufReader::with_capacity(piece, &body.as_bytes()[..length]);
            let read = io::read_to_string(last.ending(pieces)).map_err(|error| error.kind());
            let whole = (length == body.len()).then(|| text.to_owned());
            assert_eq!(read, whole.ok_or(io::ErrorKind::UnexpectedEof));
        }
    }
}
