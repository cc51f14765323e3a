//! How much a call may make the daemon hold.
//!
//! | What | Is bounded by |
//! |---|---|
//! | A request, in every form that it takes | [`MAX_BODY_BYTES_HELD`], for as long as any form exists |
//! | An answer that is being made | A few *turns*, for which calls wait with nothing in hand |
//! | A short answer that waits for its reader | The limit on connections |
//! | A long one | [`MAX_ANSWER_BYTES_HELD`] with a token, and the [crowd's](super::crowd) limit without |
//!
//! Callers with a token and callers without one share none of these.

use std::{sync::Arc, time::Duration};

use axum::{body::Bytes, http::Extensions};
use sumac_wire::{Code, Problem};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::crowd::Seat;

/// The most bytes that requests take at once, as bodies and in their parsed forms.
pub const MAX_BODY_BYTES_HELD: usize = 256 << 20;

/// The most bytes of long answers that wait for callers with a token to read them.
const MAX_ANSWER_BYTES_HELD: usize = 128 << 20;

/// An answer up to this length is never refused. A payment's receipt is one.
const SHORT_ANSWER_BYTES: usize = 16 << 10;

/// The most answers that are made at once for callers with a token, and for those without.
const BEARER_TURNS: usize = 8;
const STRANGER_TURNS: usize = 4;

/// What all of a server's calls draw on.
pub(super) struct Memory {
    request_bytes: Arc<Semaphore>,
    answer_bytes: Arc<Semaphore>,
    bearer_turns: Arc<Semaphore>,
    stranger_turns: Arc<Semaphore>,
}

impl Default for Memory {
    fn default() -> Self {
        let limit = |permits| Arc::new(Semaphore::new(permits));
        Self {
            request_bytes: limit(MAX_BODY_BYTES_HELD),
            answer_bytes: limit(MAX_ANSWER_BYTES_HELD),
            bearer_turns: limit(BEARER_TURNS),
            stranger_turns: limit(STRANGER_TURNS),
        }
    }
}

/// What one call may take.
#[derive(Clone)]
pub(crate) struct Allowance {
    /// The time in which its body has to arrive.
    pub time: Duration,
    pub(super) memory: Arc<Memory>,
    pub(super) seat: Arc<Seat>,
}

impl Allowance {
    pub fn of(call: &Extensions) -> Self {
        call.get::<Self>().expect("the server gives each call one").clone()
    }

    /// Notes that the call bears a valid token.
    pub fn note_bearer(&self) {
        self.seat.note_bearer();
    }

    /// Counts bytes of a request until the permit is dropped.
    pub fn reserve(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Problem> {
        take(&self.memory.request_bytes, bytes)
            .ok_or_else(|| Code::Busy.because("too many bytes are on their way in"))
    }

    /// Waits for a turn, and runs `work`, which makes an answer or a piece of one, where it may block.
    pub async fn in_turn<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let Memory { bearer_turns, stranger_turns, .. } = &*self.memory;
        let turns = if self.seat.has_bearer() { bearer_turns } else { stranger_turns };
        let (turn, this) = (turns.clone().acquire_owned().await, self.clone());
        blocking(move || (work(&this), turn).0).await
    }

    /// Counts an answer, or a piece of one, until the last of it has been written to the socket.
    pub fn hold(&self, mut answer: Vec<u8>) -> Result<Bytes, Problem> {
        answer.shrink_to_fit();
        self.seat.note_progress();
        if answer.len() <= SHORT_ANSWER_BYTES {
            return Ok(answer.into());
        }
        if !self.seat.has_bearer() {
            return Ok(Bytes::from_owner(Counted { _count: self.seat.hold(answer.len()), answer }));
        }
        // An answer that is longer than the limit is sent alone.
        let permit = take(&self.memory.answer_bytes, answer.len().min(MAX_ANSWER_BYTES_HELD));
        let permit =
            permit.ok_or_else(|| Code::Busy.because("too many bytes are on their way out"))?;
        Ok(Bytes::from_owner(Counted { answer, _count: permit }))
    }
}

/// Runs `work` where it may block.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work).await.map_err(panicked)?
}

pub(crate) fn panicked<E>(_: E) -> Problem {
    Code::Unknown.because("the call panicked")
}

/// Takes one of the `places` for calls of some kind, or fails at once.
pub(crate) fn take_place(places: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit, Problem> {
    take(places, 1).ok_or_else(|| Code::Busy.because("too many calls of this kind are in progress"))
}

fn take(pool: &Arc<Semaphore>, bytes: usize) -> Option<OwnedSemaphorePermit> {
    pool.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()
}

struct Counted<T> {
    answer: Vec<u8>,
    _count: T,
}

impl<T> AsRef<[u8]> for Counted<T> {
    fn as_ref(&self) -> &[u8] {
        &self.answer
    }
}

#[cfg(test)]
mod tests {
    use futures_util::StreamExt;

    use super::{super::Crowd, *};
    use crate::server::stream::pulled;

    /// Returns the allowances of new connections to one server.
    fn server() -> impl Fn() -> Allowance {
        let (memory, crowd) = (Arc::<Memory>::default(), Arc::<Crowd>::default());
        move || Allowance { time: Duration::ZERO, memory: memory.clone(), seat: crowd.join() }
    }

    #[test]
    fn unread_answers_of_token_holders_are_bounded_and_keep_out_no_receipt_and_no_stranger() {
        let connect = server();
        let (caller, long) = (connect(), || vec![0; MAX_ANSWER_BYTES_HELD / 4]);
        caller.note_bearer();
        let mut unread: Vec<_> = (0..4).map(|_| caller.hold(long()).unwrap()).collect();
        assert_eq!(caller.hold(long()).unwrap_err().code, Code::Busy);
        caller.hold(vec![0; SHORT_ANSWER_BYTES]).unwrap();
        connect().hold(long()).unwrap();
        unread.pop();
        caller.hold(long()).unwrap();
    }

    #[tokio::test]
    async fn a_trace_that_fails_first_gives_what_was_read_before_the_failure() {
        let damage = sumac_storage::StoreError::Damaged("the third piece");
        let pieces = [Ok(b"one ".to_vec()), Ok(b"two".to_vec()), Err(damage)];
        let mut body = pulled(server()(), Box::new(pieces.into_iter())).into_data_stream();
        assert_eq!(body.next().await.unwrap().unwrap(), "one two");
        body.next().await.unwrap().unwrap_err();
    }

    #[tokio::test]
    async fn readers_who_stop_in_the_middle_of_a_trace_hold_up_no_other() {
        let (connect, mut stopped) = (server(), Vec::new());
        for _ in 0..100 {
            let endless = Box::new(std::iter::repeat_with(|| Ok(vec![0; 1000])));
            let mut body = pulled(connect(), endless).into_data_stream();
            body.next().await.unwrap().unwrap();
            stopped.push(body);
        }
        assert_eq!(connect().memory.stranger_turns.available_permits(), STRANGER_TURNS);
    }
}
