//! The stream of events: each request's receipt, and then its two changes of status.

use std::{
    fmt,
    io::{self, BufRead, Read},
    iter,
    str::FromStr,
};

use serde::{Deserialize, Serialize};
use sumac_protocol::{
    encoding::{Bytes, Element},
    receipt::Status,
};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{ObjectBuilder, RefOr, Schema, Type},
};

use crate::ReceiptReport;

/// The most streams of one service's events that are open at once.
pub const MAX_EVENT_STREAMS: usize = 64;

/// The longest line that [`read`] takes. A request has at most 1 MiB, and so has what it read.
const MAX_LINE_BYTES: u64 = 16 << 20;

/// A request has reached a status.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Event {
    /// The event's id, from which a stream can be resumed.
    pub cursor: EventId,
    /// The status, which is also the event's type.
    pub status: Status,
    /// The request's sequence number.
    pub seq: u64,
    /// The request's id.
    pub id: Element,
    /// The request's receipt, if the status is `executed`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<Box<ReceiptReport>>,
}

impl Event {
    /// The event by which a stream came to `cursor`, for the request `id`.
    pub fn new(
        cursor: EventId,
        status: Status,
        id: Element,
        report: Option<ReceiptReport>,
    ) -> Self {
        Self { cursor, status, seq: cursor.sent[status as usize], id, report: report.map(Box::new) }
    }
}

/// How far a stream has come. That is all that a daemon needs to go on, so it remembers no reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct EventId {
    /// The last request that was sent as executed, as proven, and as final.
    pub sent: [u64; 3],
    /// The end of the id of the first of those, which no other service or history shares.
    pub tag: Bytes<8>,
}

impl EventId {
    /// The tag of a request's id.
    pub fn tag(request: Element) -> Bytes<8> {
        let bytes = request.0.to_bytes_be();
        Bytes(std::array::from_fn(|i| bytes[24 + i]))
    }
}

/// Text that does not have the form of an event's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not an event's id, such as 7-4-0-1f0c9a7be2d34410")]
pub struct NotAnEventId;

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sent: [executed, proven, finalised], tag } = self;
        write!(f, "{executed}-{proven}-{finalised}-{tag}")
    }
}

impl FromStr for EventId {
    type Err = NotAnEventId;

    fn from_str(text: &str) -> Result<Self, NotAnEventId> {
        let parse = || {
            let mut parts = text.splitn(4, '-');
            let mut number = || parts.next().filter(|digits| digits.len() <= 15)?.parse().ok();
            let sent = [number()?, number()?, number()?];
            Some(Self { sent, tag: parts.next()?.parse().ok()? })
        };
        parse().filter(|id| id.to_string() == text).ok_or(NotAnEventId)
    }
}

impl From<EventId> for String {
    fn from(id: EventId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for EventId {
    type Error = NotAnEventId;

    fn try_from(text: String) -> Result<Self, NotAnEventId> {
        text.parse()
    }
}

impl PartialSchema for EventId {
    fn schema() -> RefOr<Schema> {
        let schema = ObjectBuilder::new().schema_type(Type::String);
        let schema = schema.description(Some("A place in the stream of events"));
        schema.pattern(Some("^((0|[1-9][0-9]{0,14})-){3}[0-9a-f]{16}$")).into()
    }
}

impl ToSchema for EventId {}

/// The events in the body of `GET /v1/events`. A body that ends inside a line gives an error.
pub fn read(mut body: impl BufRead) -> impl Iterator<Item = io::Result<Event>> {
    // An event's data is one line, and repeats all that its other lines say.
    let mut next = move || loop {
        let mut line = Vec::new();
        if body.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        if !line.ends_with(b"\n") {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "an event is cut short"));
        }
        if let Some(data) = line.strip_prefix(b"data:") {
            let invalid = |error| io::Error::new(io::ErrorKind::InvalidData, error);
            return serde_json::from_slice(data).map(Some).map_err(invalid);
        }
    };
    iter::from_fn(move || next().transpose())
}
