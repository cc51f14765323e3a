//! A call's right to be served, which lasts only while its bearer token does.
//!
//! A token is checked before the call's body is read, again once the body has come, and then until
//! the last byte of the answer. So no wait, stream or download outlives a token that is retired.

use std::{io, sync::Arc, time::Duration};

use axum::{
    body::{Body, HttpBody},
    extract::Request,
    http::{HeaderMap, header::AUTHORIZATION},
    middleware::Next,
    response::Response,
};
use futures_util::{StreamExt, stream};
use sumac_wire::{Code, Problem};

use super::Allowance;
use crate::{reloading::MAX_STALENESS, tokens::Bearer};

/// How often a call that has nothing to send looks at its token. It is less than the time for which
/// [`retire`](crate::tokens::retire) waits.
const POLL: Duration = Duration::from_millis(250);

/// A bearer token that has been accepted.
#[derive(Clone)]
pub(crate) struct Grant {
    bearer: Arc<Bearer>,
    /// What the call has sent.
    shown: Arc<str>,
}

impl Grant {
    /// The label of the first of `bearers` that a call shows, and the call's grant.
    pub fn among<T: Copy>(
        bearers: &[(T, &Arc<Bearer>)],
        headers: &HeaderMap,
    ) -> Result<(T, Self), Problem> {
        let shown = shown(headers).ok_or_else(unauthorized)?;
        let find = |age| bearers.iter().find(|(_, bearer)| bearer.accepts(shown, age));
        // An unknown token may have been made a moment ago.
        let found = find(MAX_STALENESS).or_else(|| find(Duration::ZERO));
        let &(label, bearer) = found.ok_or_else(unauthorized)?;
        Ok((label, Self { bearer: bearer.clone(), shown: shown.into() }))
    }

    /// Fails if the token is no longer accepted.
    pub fn require(&self) -> Result<(), Problem> {
        let accepts = |age| self.bearer.accepts(&self.shown, age);
        if accepts(MAX_STALENESS) || accepts(Duration::ZERO) { Ok(()) } else { Err(retired()) }
    }

    /// Runs a call, and breaks it off if the token is retired meanwhile.
    pub async fn serve(self, mut request: Request, next: Next) -> Result<Response, Problem> {
        let is_read = request.method().is_safe();
        Allowance::of(request.extensions()).note_bearer();
        request.extensions_mut().insert(self.clone());
        let response = match self.during(next.run(request)).await {
            Some(response) => response,
            None if is_read => return Err(retired()),
            // A client takes 401 to mean that nothing ran, and might sign its request again.
            None => {
                return Err(Code::Unavailable.because(
                    "the token was retired during this call, which may have taken effect: send the \
                     same bytes with the new token",
                ));
            }
        };
        if is_read {
            self.require()?;
        }
        let is_streamed = response.body().size_hint().exact().is_none();
        Ok(if is_streamed { response.map(|body| self.guard(body)) } else { response })
    }

    /// A body that fails once the token is retired. That cuts the connection, so no client takes a
    /// part of the body for the whole.
    fn guard(self, body: Body) -> Body {
        let start = (self, body.into_data_stream());
        Body::from_stream(stream::try_unfold(start, |(grant, mut pieces)| async move {
            let piece = grant.during(pieces.next()).await.filter(|_| grant.require().is_ok());
            let piece = piece.ok_or_else(|| io::Error::other("the token has been retired"))?;
            let piece = piece.transpose().map_err(io::Error::other)?;
            io::Result::Ok(piece.map(|piece| (piece, (grant, pieces))))
        }))
    }

    /// The result of `work`, unless the token is retired before there is one.
    async fn during<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        loop {
            match tokio::time::timeout(POLL, &mut work).await {
                Ok(result) => return Some(result),
                Err(_) => self.require().ok()?,
            }
        }
    }
}

fn shown(headers: &HeaderMap) -> Option<&str> {
    let (scheme, shown) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(shown.trim())
}

fn unauthorized() -> Problem {
    Code::Unauthorized
        .because("send a token that has not been retired, as `Authorization: Bearer TOKEN`")
}

fn retired() -> Problem {
    Code::Unauthorized.because("the token has been retired")
}
