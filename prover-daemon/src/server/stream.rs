//! Answers that are sent as they are made. If one fails part way its connection is cut, and it lacks
//! the [last line](sumac_wire::last_line) that its caller has asked for.

use std::{
    io::{self, BufWriter, Write},
    iter::Peekable,
};

use axum::{
    body::{Body, Bytes},
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use sumac_wire::{Problem, last_line::LastLine};
use tokio::sync::mpsc;
use utoipa::IntoParams;

use super::{Allowance, extract::ListPlace};
use crate::service::trace::Pieces;

/// The most bytes in one of the pieces that wait for a slow client.
const PIECE_BYTES: usize = 64 << 10;

/// The query of a route that answers with text, and has no other parameter.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct TextQuery {
    #[param(inline)]
    last_line: Option<LastLine>,
}

impl TextQuery {
    /// Returns `text`, and then the last line if one was asked for.
    pub fn answer(self, text: String) -> String {
        text + &self.last_line.map(|line| line.to_line()).unwrap_or_default()
    }
}

/// The query of a trace.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct TraceQuery {
    /// Leave out the receipts' leaves.
    compact: Option<bool>,
    /// After genesis, leave out the statements under the checkpoint of this size.
    #[param(value_type = Option<u64>)]
    after: Option<ListPlace>,
    #[param(inline)]
    last_line: Option<LastLine>,
}

impl TraceQuery {
    /// Sends the trace that `open` returns, given whether it is compact and the position to start from.
    pub fn answer(self, allowance: Allowance, open: impl FnOnce(bool, u64) -> Pieces) -> Response {
        let pieces = open(self.compact.unwrap_or(false), self.after.unwrap_or_default().0);
        let body = ended(pulled(allowance, pieces), self.last_line);
        ([(CONTENT_TYPE, "application/jsonl")], body).into_response()
    }
}

/// `body`, and then `last_line` unless the body has failed.
pub(crate) fn ended(body: Body, last_line: Option<LastLine>) -> Body {
    let Some(line) = last_line else { return body };
    // The server reads no further than an error.
    Body::from_stream(body.into_data_stream().chain(stream::iter([Ok(line.to_line().into())])))
}

/// A body that takes a turn to make each piece, once the client is ready for it. A client that
/// stops reading holds no thread and no place, so anyone may be given one.
pub(super) fn pulled(allowance: Allowance, pieces: Pieces) -> Body {
    let next = |(allowance, mut pieces): (Allowance, Peekable<Pieces>)| async move {
        let gather = move |allowance: &Allowance| {
            let mut bytes = pieces.next().transpose()?.unwrap_or_default();
            while bytes.len() < PIECE_BYTES {
                // An error waits for the next turn, so that the bytes before it are sent.
                let Some(piece) = pieces.next_if(|piece| piece.is_ok() || bytes.is_empty()) else {
                    break;
                };
                bytes.extend(piece?);
            }
            Ok((allowance.hold(bytes)?, pieces))
        };
        let (bytes, pieces) = allowance.in_turn(gather).await?;
        Ok::<_, Problem>((!bytes.is_empty()).then_some((bytes, (allowance, pieces))))
    };
    let body = stream::try_unfold((allowance, pieces.peekable()), next);
    Body::from_stream(body.inspect_err(|error| tracing::warn!(%error, "an answer was cut short")))
}

/// The body that `write` writes, as fast as the client reads it. It has a thread to itself, so the
/// caller has to limit how many there are.
pub(crate) fn streamed(
    write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
) -> Body {
    let (sender, mut receiver) = mpsc::channel(4);
    let writer = tokio::task::spawn_blocking(move || {
        let mut output = BufWriter::with_capacity(PIECE_BYTES, Pipe(&sender));
        if let Err(error) = write(&mut output).and_then(|()| output.flush()) {
            tracing::warn!(%error, "an answer was cut short");
            _ = sender.blocking_send(Err(error));
        }
    });
    // A writer that panics closes the channel, as one that has finished does.
    let panicked = stream::once(writer).filter_map(async |end| end.err().map(|e| Err(e.into())));
    Body::from_stream(stream::poll_fn(move |context| receiver.poll_recv(context)).chain(panicked))
}

struct Pipe<'a>(&'a mpsc::Sender<io::Result<Bytes>>);

impl Write for Pipe<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(PIECE_BYTES)];
        let sent = self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes)));
        sent.map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
